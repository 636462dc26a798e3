// The fake driver's devices and contexts.
#include <unistd.h>

#include <cstring>
#include <map>
#include <sstream>
#include <vector>

#include "tests/gpus/fake_machine.h"

using namespace fake;  // NOLINT(google-build-using-namespace): the driver's calls are global

namespace {

// A context is its device's ordinal plus one.
thread_local std::vector<CUcontext> contexts = {nullptr};
CUcontext context_of(CUdevice device) { return reinterpret_cast<CUcontext>(device + 1L); }

int card_of(CUdevice device) { return is_mig() ? 0 : gpu_at(device) - '0'; }

CUresult give_uuid(CUuuid* uuid, int byte) {
  std::memset(uuid, byte, sizeof *uuid);
  return CUDA_SUCCESS;
}

}  // namespace

char fake::current_gpu() {
  CUdevice device = 0;
  return cuCtxGetDevice(&device) == CUDA_SUCCESS ? gpu_at(device) : '\0';
}

/// The first version, whichever cuda.h names.
CUresult uuid_of_card(CUuuid* uuid, CUdevice device) asm("cuDeviceGetUuid");
CUresult uuid_of_card(CUuuid* uuid, CUdevice device) {
  return give_uuid(uuid, 0xa0 + card_of(device));
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own style
CUresult cuInit(unsigned) {
  if (variable("FAKE_FAULT") == "crash") std::abort();
  while (variable("FAKE_FAULT") == "hang") pause();
  return visible_gpus().empty() ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}
CUresult cuGetErrorString(CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; }
CUresult cuDriverGetVersion(int* version) { return give(version, 12040); }
CUresult cuDeviceGetCount(int* count) { return give(count, visible_gpus().size()); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal < std::ssize(visible_gpus()) ? give(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::strncpy(name, "Fake GPU", static_cast<std::size_t>(size));
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return give_uuid(uuid, 0xa0 + gpu_at(device) - '0');
}
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return give(bytes, 1 << 30); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  constexpr int kFabricSupported = 128;
  constexpr int kMulticastSupported = 132;
  constexpr int kMpsEnabled = 133;
  std::map<int, int> special = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                {CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, 0},
                                {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, 0x20 + card_of(device)},
                                {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, 0},
                                {kMulticastSupported, variable("FAKE_MULTICAST") == "1"},
                                {kFabricSupported, !variable("FAKE_FABRIC").empty()},
                                {kMpsEnabled, variable("FAKE_MPS") == "1"}};
  std::istringstream wishes{std::string(variable("FAKE_ATTRIBUTES"))};
  for (int attribute = 0; wishes >> attribute;) wishes.ignore() >> special[attribute];
  return give(value, special.contains(which) ? special.at(which) : 1);
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice from, CUdevice to) {
  return give(can, from != to && has_access(gpu_at(from), gpu_at(to)));
}
CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute, CUdevice from, CUdevice to) {
  if (card_of(from) == card_of(to)) return CUDA_ERROR_INVALID_DEVICE;
  return give(value, variable("FAKE_LINK").empty() && has_access(gpu_at(from), gpu_at(to)));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return give(context, context_of(device));
}
extern "C" CUresult cuCtxCreate_v2(CUcontext* context, unsigned, CUdevice device) {
  return give(context, contexts.emplace_back(context_of(device)));
}
CUresult cuCtxGetCurrent(CUcontext* context) { return give(context, contexts.back()); }
CUresult cuCtxSetCurrent(CUcontext context) { return give(&contexts.back(), context); }
CUresult cuCtxPushCurrent(CUcontext context) { return give(&contexts.emplace_back(), context); }
CUresult cuCtxPopCurrent(CUcontext*) {
  contexts.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* device) {
  if (contexts.back() == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  return give(device, reinterpret_cast<long>(contexts.back()) - 1);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
