#include "runtime/cuda/nvml.h"

#include "runtime/base/log.h"
#include "runtime/base/shared_library.h"

namespace warpshmem {
namespace {

// Many installations of the toolkit lack nvml.h. These follow NVML's manual.
using NvmlDevice = void*;
constexpr int kNvmlSuccess = 0;
enum class P2pQuestion : int { read = 0, write = 1, atomics = 3 };
constexpr int kP2pOk = 0;
constexpr int kP2pUnknown = 6;
constexpr std::uint8_t kFabricCompleted = 3;

/// nvmlGpuFabricInfo_v2_t
struct FabricInfo {
  unsigned version = sizeof(FabricInfo) | 2U << 24;
  std::array<std::uint8_t, 16> cluster = {};
  int status = 0;
  unsigned clique = 0;
  std::uint8_t state = 0;
  unsigned health = 0;
};
static_assert(sizeof(FabricInfo) == 36);

struct Nvml {
  int (*device_by_uuid)(const char* uuid, NvmlDevice* device) = nullptr;
  int (*p2p_status)(NvmlDevice one, NvmlDevice other, P2pQuestion question, int* status) = nullptr;
  /// Null in a driver that is older than 550.
  int (*fabric_info)(NvmlDevice device, FabricInfo* info) = nullptr;
};

std::optional<Nvml> load_nvml() {
  try {
    const SharedLibrary library({"libnvidia-ml.so.1"});
    Nvml functions;
    int (*init)() = nullptr;
    library.bind(init, "nvmlInit_v2");
    library.bind(functions.device_by_uuid, "nvmlDeviceGetHandleByUUID");
    library.bind(functions.p2p_status, "nvmlDeviceGetP2PStatus");
    functions.fabric_info =
        reinterpret_cast<decltype(Nvml::fabric_info)>(library.find("nvmlDeviceGetGpuFabricInfoV"));
    const int result = init();
    if (result == kNvmlSuccess) return functions;
    log_info(Topic::topo, "no NVML: nvmlInit gave error ", result);
  } catch (const Error& error) {
    log_info(Topic::topo, "no NVML: ", error.what());
  }
  return {};
}

const std::optional<Nvml>& nvml() {
  static const std::optional<Nvml> loaded = load_nvml();
  return loaded;
}

/// Null if NVML does not know it, as for a MIG instance.
NvmlDevice nvml_device(const GpuId& gpu) {
  NvmlDevice device = nullptr;
  const bool is_found =
      nvml() && nvml()->device_by_uuid(format_uuid(gpu).c_str(), &device) == kNvmlSuccess;
  return is_found ? device : nullptr;
}

}  // namespace

std::optional<PeerAbilities> ask_nvml_about_peer(const GpuId& own, const GpuId& peer) {
  NvmlDevice from = nvml_device(own);
  NvmlDevice to = nvml_device(peer);
  if (from == nullptr || to == nullptr) return {};
  const auto ask = [&](P2pQuestion question) {
    int status = kP2pUnknown;
    return nvml()->p2p_status(from, to, question, &status) == kNvmlSuccess ? status : kP2pUnknown;
  };
  const int reads = ask(P2pQuestion::read);
  const int writes = ask(P2pQuestion::write);
  if (reads == kP2pUnknown || writes == kP2pUnknown) return {};
  const bool access = reads == kP2pOk && writes == kP2pOk;
  return PeerAbilities{access, access && ask(P2pQuestion::atomics) == kP2pOk};
}

// The switches within one machine make a fabric too, whose cluster is all zeros.
std::optional<FabricId> ask_nvml_about_fabric(const GpuId& gpu) {
  NvmlDevice device = nvml_device(gpu);
  FabricInfo info;
  if (device == nullptr || nvml()->fabric_info == nullptr ||
      nvml()->fabric_info(device, &info) != kNvmlSuccess || info.state != kFabricCompleted ||
      info.status != kNvmlSuccess || info.cluster == FabricId().cluster) {
    return {};
  }
  return FabricId{info.cluster, info.clique};
}

}  // namespace warpshmem
