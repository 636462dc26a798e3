#include "runtime/cuda/gpu.h"

#include <array>
#include <bit>

#include "runtime/base/error.h"
#include "runtime/cuda/nvml.h"

namespace warpshmem {
namespace {

int count_gpus() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "counting GPUs");
  return count;
}

/// 0 for memory that CUDA does not know. The singular call would fail for that, and a program under
/// compute-sanitizer would be shown each failure.
unsigned attribute_of(const void* address, CUpointer_attribute question) {
  unsigned value = 0;
  void* answer = &value;
  const CUresult result =
      driver().cuPointerGetAttributes(1, &question, &answer, to_device(address));
  return result == CUDA_SUCCESS ? value : 0;
}

unsigned memory_type(const void* address) {
  return attribute_of(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
}

std::optional<int> gpu_that_holds(const void* address) {
  int ordinal = -1;
  if (is_host_memory(address) ||
      driver().cuPointerGetAttribute(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                     to_device(address)) != CUDA_SUCCESS) {
    return {};
  }
  return ordinal;
}

/// Null if nobody has opened it.
CUcontext active_primary_context(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxGetState(device, &flags, &is_active), "reading the GPU's state");
  if (is_active != 0) check(driver().cuDevicePrimaryCtxRetain(&context, device), "opening the GPU");
  return context;
}

}  // namespace

bool Gpu::is_selected() { return current_context() != nullptr; }

void Gpu::select(int ordinal) {
  CUdevice device = 0;
  if (driver().cuDeviceGet(&device, ordinal) != CUDA_SUCCESS) {
    throw Error(Status::gpu_not_selected, "there is no GPU ", ordinal, "; this process sees ",
                count_gpus());
  }
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device), "opening the GPU");
  check(driver().cuCtxSetCurrent(context), "selecting the GPU");
}

Gpu Gpu::current() {
  if (!is_selected()) select(0);
  Gpu gpu;
  check(driver().cuCtxGetDevice(&gpu.device_), "finding the current GPU");
  CUcontext primary = active_primary_context(gpu.device_);
  gpu.is_primary_ = current_context() == primary || green_context_of(nullptr) != nullptr;
  gpu.context_ = Context(gpu.is_primary_ ? primary : current_context());
  return gpu;
}

std::vector<Gpu> Gpu::visible() {
  std::vector<Gpu> gpus(static_cast<std::size_t>(count_gpus()));
  for (int ordinal = 0; Gpu& gpu : gpus) {
    check(driver().cuDeviceGet(&gpu.device_, ordinal++), "listing GPUs");
  }
  return gpus;
}

// The call's first version, CUDA 12's default, gives all MIG instances of a GPU one UUID.
GpuId Gpu::id() const {
  CUuuid uuid{};
  check(driver().cuDeviceGetUuid_v2(&uuid, device_), "reading a GPU's UUID");
  return std::bit_cast<GpuId>(uuid);
}

std::string Gpu::name() const {
  std::array<char, 256> name{};
  check(driver().cuDeviceGetName(name.data(), name.size() - 1, device_), "reading a GPU's name");
  return name.data();
}

PciAddress Gpu::pci_address() const {
  const auto read = [&](CUdevice_attribute which) {
    return static_cast<unsigned>(attribute(which));
  };
  return {read(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID), read(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
          read(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID), 0};
}

std::size_t Gpu::total_memory() const {
  std::size_t bytes = 0;
  check(driver().cuDeviceTotalMem(&bytes, device_), "reading the GPU's memory size");
  return bytes;
}

std::size_t Gpu::free_memory() const {
  const ContextScope scope(context_);
  std::size_t free = 0;
  std::size_t total = 0;
  check(driver().cuMemGetInfo(&free, &total), "reading the GPU's free memory");
  return free;
}

bool Gpu::runs_under_mps() const {
  constexpr int kMpsEnabled = 133;  // CU_DEVICE_ATTRIBUTE_MPS_ENABLED, from CUDA 12.3 on
  return attribute(static_cast<CUdevice_attribute>(kMpsEnabled)) != 0;
}

bool Gpu::has_fabric_handles() const {
  constexpr int kFabricSupported =
      128;  // CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_FABRIC_SUPPORTED, likewise
  return attribute(static_cast<CUdevice_attribute>(kFabricSupported)) != 0;
}

bool Gpu::has_multicast() const {
  constexpr int kMulticastSupported = 132;  // CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED, from 12.1 on
  return driver().has_multicast() &&
         attribute(static_cast<CUdevice_attribute>(kMulticastSupported)) != 0;
}

Undo Gpu::pin(void* memory, std::size_t bytes) const {
  if (attribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0) {
    throw Error(Status::not_supported, "this GPU cannot use host addresses");
  }
  const ContextScope scope(context_);
  check(driver().cuMemHostRegister(memory, bytes,
                                   CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
        concat("pinning ", format_bytes(bytes), " of host memory"));
  return context_.undo([memory] { driver().cuMemHostUnregister(memory); });
}

void Gpu::make_memory_operations_synchronous() const {
  constexpr unsigned kSyncMemoryOperations = 0x80;  // CU_CTX_SYNC_MEMOPS, from CUDA 12.1 on
  constexpr const char* kAction = "making cudaMemset and cudaMemcpy synchronous";
  if (driver().set_context_flags == nullptr) {
    throw Error(Status::not_supported, kAction, " needs NVIDIA's driver 530 or later; update it");
  }
  const ContextScope scope(context_);
  unsigned flags = 0;
  check(driver().cuCtxGetFlags(&flags), kAction);
  check(driver().set_context_flags(flags | kSyncMemoryOperations), kAction);
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  return driver().cuDeviceGetAttribute(&value, which, device_) == CUDA_SUCCESS ? value : 0;
}

GpuLink Gpu::link_to(const GpuId& other) const {
  if (other == id()) return {};
  GpuLink link = {.same_gpu = false,
                  .visible = false,
                  .peer_access = false,
                  .peer_atomics = false,
                  .host_atomics = attribute(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) != 0};
  for (const Gpu& peer : visible()) {
    if (peer.id() != other) continue;
    int access = 0;
    int atomics = 0;
    link.visible = true;
    link.peer_access =
        driver().cuDeviceCanAccessPeer(&access, device_, peer.device_) == CUDA_SUCCESS &&
        access != 0;
    link.peer_atomics =
        link.peer_access &&
        driver().cuDeviceGetP2PAttribute(&atomics, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                         device_, peer.device_) == CUDA_SUCCESS &&
        atomics != 0;
  }
  if (link.visible) return link;
  if (const std::optional<PeerAbilities> abilities = ask_nvml_about_peer(id(), other)) {
    link.is_known_by_nvml = true;
    link.peer_access = abilities->access;
    link.peer_atomics = abilities->atomics;
  }
  return link;
}

bool Gpu::holds(const void* address) const { return gpu_that_holds(address) == device_; }

std::optional<int> Gpu::other_holder(const void* address) const {
  static const bool is_the_only_gpu = count_gpus() <= 1;
  if (is_the_only_gpu) return {};
  const std::optional<int> holder = gpu_that_holds(address);
  return holder == device_ ? std::nullopt : holder;
}

void Gpu::require_reach(const void* address) const {
  const std::optional<int> holder = other_holder(address);
  if (!holder || is_gpu_accessible(address)) return;
  throw Error(Status::invalid_value, "the buffer at ", address, " is on GPU ", *holder,
              ", which this PE's GPU ", device_, " cannot reach; allocate it while GPU ", device_,
              " is current, or enable peer access");
}

bool is_host_memory(const void* address) {
  const unsigned type = memory_type(address);
  return type == 0 || type == CU_MEMORYTYPE_HOST;
}

bool is_managed(const void* address) {
  return attribute_of(address, CU_POINTER_ATTRIBUTE_IS_MANAGED) != 0;
}

bool is_gpu_accessible(const void* address) {
  CUdeviceptr seen = 0;
  return memory_type(address) != 0 &&
         driver().cuPointerGetAttribute(&seen, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
                                        to_device(address)) == CUDA_SUCCESS &&
         seen == to_device(address);
}

}  // namespace warpshmem
