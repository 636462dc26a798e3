// The fake driver's multicast objects. Each is a file that its members share.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>

#include "runtime/cuda/driver.h"
#include "tests/gpus/fake_machine.h"

using namespace fake;  // NOLINT(google-build-using-namespace): the driver's calls are global

namespace {

struct Binding {
  pid_t process;  ///< 0 once it is unbound
  int memory;     ///< a descriptor of that process
  std::size_t offset, bytes;
};

struct MulticastState {
  warpshmem::MulticastProperties properties;
  std::atomic<unsigned> joined;  ///< a bit for each GPU
  std::atomic<unsigned> count;
  Binding bindings[64];

  [[nodiscard]] bool is_whole() const {
    return static_cast<unsigned>(__builtin_popcount(joined)) == properties.devices;
  }
};

MulticastState& state_at(int file) {
  return *static_cast<MulticastState*>(
      mmap(nullptr, sizeof(MulticastState), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

unsigned bit_of(char gpu) { return 1U << (gpu - '0'); }

std::size_t multicast_granule() { return number("FAKE_MULTICAST_GRANULE", 2048) << 10; }

/// FAKE_MULTICAST_FAULT may name the call, as in "bind", or its Nth use, as in "bind2".
bool fails(const std::string& call, int use = 0) {
  const std::string_view fault = variable("FAKE_MULTICAST_FAULT");
  return fault == call || fault == call + std::to_string(use);
}

/// What the driver's manual leaves undefined, or lets block.
[[noreturn]] void forbid(const char* what) {
  std::fprintf(stderr, "fake driver: %s\n", what);
  std::abort();
}

}  // namespace

CUresult fake::check_multicast_mapping(int file, std::size_t bytes) {
  const MulticastState& state = state_at(file);
  if (!state.is_whole()) forbid("a multicast object is mapped before all have joined");
  return fails("map") || bytes != state.properties.bytes ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

void fake::store_to_members(int file, std::size_t offset, std::uint64_t bits) {
  const MulticastState& state = state_at(file);
  unsigned members = 0;
  for (const Binding& binding : state.bindings) {
    if (binding.process == 0 || offset - binding.offset >= binding.bytes) continue;
    ++members;
    if (fails("store") && binding.process != getpid()) continue;
    const int memory = open_descriptor_of(binding.process, binding.memory);
    if (pwrite(memory, &bits, sizeof bits, static_cast<off_t>(offset - binding.offset)) < 0) {
      forbid("bound memory is gone");
    }
    close(memory);
  }
  if (members != state.properties.devices) forbid("a store to multicast memory that is not bound");
}

CUresult multicast_granularity(std::size_t* bytes, const warpshmem::MulticastProperties*,
                               int) asm("cuMulticastGetGranularity");
CUresult multicast_granularity(std::size_t* bytes, const warpshmem::MulticastProperties*, int) {
  return give(bytes, multicast_granule());
}

CUresult multicast_create(
    CUmemGenericAllocationHandle* handle,
    const warpshmem::MulticastProperties* properties) asm("cuMulticastCreate");
CUresult multicast_create(CUmemGenericAllocationHandle* handle,
                          const warpshmem::MulticastProperties* properties) {
  if (variable("FAKE_MULTICAST").empty()) forbid("a multicast object on a machine without them");
  if (fails("create")) return CUDA_ERROR_OUT_OF_MEMORY;
  if (properties->devices < 2 || properties->bytes % multicast_granule() != 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const CUresult result = create_memory(handle, sizeof(MulticastState), kMulticast,
                                        static_cast<unsigned>(properties->handle_types));
  if (result == CUDA_SUCCESS) state_at(static_cast<int>(*handle)).properties = *properties;
  return result;
}

CUresult multicast_add(CUmemGenericAllocationHandle handle,
                       CUdevice device) asm("cuMulticastAddDevice");
CUresult multicast_add(CUmemGenericAllocationHandle handle, CUdevice device) {
  if (fails("add")) return CUDA_ERROR_NOT_PERMITTED;
  const unsigned bit = bit_of(gpu_at(device));
  const bool is_new = (state_at(static_cast<int>(handle)).joined.fetch_or(bit) & bit) == 0;
  return is_new ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult multicast_bind(CUmemGenericAllocationHandle handle, std::size_t offset,
                        CUdeviceptr address, std::size_t bytes,
                        unsigned long long) asm("cuMulticastBindAddr");
CUresult multicast_bind(CUmemGenericAllocationHandle handle, std::size_t offset,
                        CUdeviceptr address, std::size_t bytes, unsigned long long) {
  static int uses = 0;
  MulticastState& state = state_at(static_cast<int>(handle));
  if (!state.is_whole()) forbid("memory is bound before all have joined");
  if (fails("bind", ++uses)) return CUDA_ERROR_OUT_OF_MEMORY;
  const int memory = own_memory_at(address, bytes);
  if (memory < 0 || (offset | bytes) % multicast_granule() != 0 ||
      offset + bytes > state.properties.bytes) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return give(&state.bindings[state.count++], Binding{getpid(), memory, offset, bytes});
}

CUresult multicast_unbind(CUmemGenericAllocationHandle handle, CUdevice, std::size_t offset,
                          std::size_t bytes) asm("cuMulticastUnbind");
CUresult multicast_unbind(CUmemGenericAllocationHandle handle, CUdevice, std::size_t offset,
                          std::size_t bytes) {
  for (Binding& binding : state_at(static_cast<int>(handle)).bindings) {
    if (binding.process != getpid() || binding.offset != offset || binding.bytes != bytes) continue;
    if (fcntl(binding.memory, F_GETFD) < 0) forbid("memory is freed before it is unbound");
    return give(&binding.process, 0);
  }
  forbid("a range is unbound that was not bound as one");
}
