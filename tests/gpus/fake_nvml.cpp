// A libnvidia-ml.so.1 for the machine of fake_machine.h. It sees the GPUs that CUDA hides.
#include <cstdint>
#include <cstring>

#include "tests/gpus/fake_machine.h"

using namespace fake;  // NOLINT(google-build-using-namespace): NVML's calls are global

namespace {

enum Result { kSuccess = 0, kInvalidArgument = 2, kNotSupported = 3, kNotFound = 6, kNoDriver = 9 };

/// A handle is the GPU's digit.
using Handle = std::intptr_t;

struct FabricInfoV2 {
  unsigned version;
  unsigned char cluster[16];
  int status;
  unsigned clique;
  unsigned char state;
  unsigned health;
};

}  // namespace

extern "C" {

int nvmlInit_v2() { return variable("FAKE_NVML").empty() ? kNoDriver : kSuccess; }

int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* device) {
  if (std::strlen(uuid) != 40 || std::strncmp(uuid, "GPU-a", 5) != 0) return kInvalidArgument;
  *device = static_cast<unsigned char>(uuid[5]);
  const bool is_hidden = variable("FAKE_NVML") == "container" && ordinal_of(uuid[5]) < 0;
  return is_hidden || is_mig() ? kNotFound : kSuccess;
}

int nvmlDeviceGetP2PStatus(Handle from, Handle to, int index, int* status) {
  constexpr int kAtomics = 3;
  constexpr int kPairLacksIt = 5;
  const bool has_it = has_access(static_cast<char>(from), static_cast<char>(to)) &&
                      (index != kAtomics || variable("FAKE_LINK").empty());
  *status = has_it ? 0 : kPairLacksIt;
  return kSuccess;
}

int nvmlDeviceGetGpuFabricInfoV(Handle /*device*/, FabricInfoV2* info) {
  constexpr unsigned char kCompleted = 3;
  if (info->version != (sizeof *info | 2U << 24)) return kInvalidArgument;
  const std::string_view fabric = variable("FAKE_FABRIC");
  if (fabric.empty()) return kNotSupported;
  *info = {info->version, {}, kSuccess, static_cast<unsigned>(fabric.at(1) - '0'), kCompleted, 0};
  info->cluster[7] = static_cast<unsigned char>(fabric[0] - '0');
  return kSuccess;
}
}
