// The fake driver's memory: which GPU has it, and which may use it.
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>
#include <mutex>
#include <optional>

#include "tests/gpus/fake_machine.h"
#include "warpshmem/primitives/basics.h"

using namespace fake;  // NOLINT(google-build-using-namespace): the driver's calls are global

namespace {

constexpr std::size_t kGpuPage = std::size_t{2} << 20;
constexpr char kHost = 'h';
constexpr char kAnyGpu = '*';
/// A handle is a descriptor, with this bit if it is the original of memory that was made for NICs.
constexpr CUmemGenericAllocationHandle kForNics = 1ULL << 32;
/// It has this one if it is shared by fabric handles, and so not by descriptors.
constexpr CUmemGenericAllocationHandle kForFabric = 1ULL << 33;
constexpr unsigned kFabricType = 8;

struct Range {
  CUdeviceptr start;
  std::size_t size;
  char owner = 0;
  char user = 0;
  int memory = -1;  ///< a descriptor, whose position is the owner
  bool is_vmm = false;
  CUmemGenericAllocationHandle traits = 0;  ///< those two bits
};

class Ranges {
 public:
  CUresult add(const Range& range) {
    const std::lock_guard lock(mutex_);
    return give(&ranges_[range.start], range);
  }
  std::optional<Range> find(CUdeviceptr address) {
    const std::lock_guard lock(mutex_);
    for (const auto& [start, range] : ranges_) {
      if (address - start < range.size) return range;
    }
    return {};
  }
  CUresult remove(CUdeviceptr start) {
    const std::lock_guard lock(mutex_);
    // The library ignores the results of its releases.
    if (!ranges_.contains(start)) std::abort();
    close(ranges_.extract(start).mapped().memory);
    return CUDA_SUCCESS;
  }

 private:
  std::mutex mutex_;
  std::map<CUdeviceptr, Range> ranges_;
};

// Never destroyed, since the library may release memory while the process ends.
Ranges& reservations = *new Ranges;  // the bytes of each lie in the range that follows it
Ranges& mappings = *new Ranges;

struct IpcHandle {
  pid_t process;
  Range range;
};

struct FabricExport {
  pid_t process;
  int memory;
  char owner;
  std::size_t fabric, channel;
};

std::size_t granule() { return number("FAKE_GRANULE", kGpuPage >> 10) << 10; }

char owner_of(int memory) { return static_cast<char>(lseek(memory, 0, SEEK_CUR)); }

int make_memory(std::size_t size, char owner) {
  const int memory = memfd_create("fake-gpu", MFD_CLOEXEC);
  if (ftruncate(memory, static_cast<off_t>(size)) != 0) std::abort();
  lseek(memory, owner, SEEK_SET);
  return memory;
}

CUresult import_from_fabric(CUmemGenericAllocationHandle* handle, const FabricExport& exported) {
  if (exported.channel != number("FAKE_IMEX", 0)) return CUDA_ERROR_NOT_PERMITTED;
  if (exported.fabric != number("FAKE_FABRIC", 0)) return CUDA_ERROR_INVALID_HANDLE;
  const int memory = open_descriptor_of(exported.process, exported.memory);
  if (memory < 0) return CUDA_ERROR_INVALID_HANDLE;
  lseek(memory, exported.owner, SEEK_SET);
  return give(handle, memory);
}

bool may_import(char owner) {
  return ordinal_of(owner) >= 0 || (variable("FAKE_IMPORT") != "own" && !is_mig());
}

CUresult place(const Range& range, std::size_t skew) {
  const int sharing = swallows(current_gpu(), range.owner) ? MAP_PRIVATE : MAP_SHARED;
  const void* const mapped = mmap(bytes_at(range.start - skew), range.size + skew,
                                  PROT_READ | PROT_WRITE, sharing | MAP_FIXED, range.memory, 0);
  return mapped == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : mappings.add(range);
}

/// Maps an allocation of cuMemAlloc, wherever it was made, for the current GPU.
CUresult place_anywhere(CUdeviceptr* start, Range range, std::size_t skew) {
  if (current_gpu() == 0) return CUDA_ERROR_INVALID_CONTEXT;
  cuMemAddressReserve(start, warpshmem::round_up(range.size + skew, kGpuPage), kGpuPage, 0, 0);
  range.start = *start += skew;
  range.user = current_gpu();
  return place(range, skew);
}

}  // namespace

char* fake::bytes_at(CUdeviceptr address) {
  const std::optional<Range> range = reservations.find(address);
  return reinterpret_cast<char*>(address + (range ? range->size : 0));
}

bool fake::is_usable(CUdeviceptr address) {
  const std::optional<Range> range = mappings.find(address);
  return range && current_gpu() != 0 && (range->user == kAnyGpu || range->user == current_gpu());
}

bool fake::is_copyable(CUdeviceptr address) {
  const std::optional<Range> range = mappings.find(address);
  return range ? !range->is_vmm || is_usable(address) : !reservations.find(address);
}

CUresult fake::create_memory(CUmemGenericAllocationHandle* handle, std::size_t bytes, char owner,
                             unsigned handle_types) {
  const bool is_for_fabric = (handle_types & kFabricType) != 0;
  if (is_for_fabric && variable("FAKE_IMEX").empty()) return CUDA_ERROR_NOT_PERMITTED;
  return give(handle, make_memory(bytes, owner) | (is_for_fabric ? kForFabric : 0));
}

int fake::own_memory_at(CUdeviceptr address, std::size_t bytes) {
  const std::optional<Range> range = mappings.find(address);
  const bool is_own = range && range->is_vmm && range->owner == current_gpu();
  return is_own && range->start == address && bytes <= range->size ? range->memory : -1;
}

int fake::open_descriptor_of(int process, int descriptor) {
  const auto path = "/proc/" + std::to_string(process) + "/fd/" + std::to_string(descriptor);
  return open(path.c_str(), O_RDWR | O_CLOEXEC);
}

void fake::store_by_multicast(CUdeviceptr address, std::uint64_t bits) {
  const std::optional<Range> range = mappings.find(address);
  if (!is_usable(address) || range->owner != kMulticast) std::abort();
  store_to_members(range->memory, address - range->start, bits);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): cuda.h has its own style
CUresult cuMemAlloc(CUdeviceptr* start, size_t size) {
  const std::size_t skew = number("FAKE_SKEW", 0);
  const char gpu = current_gpu();
  return place_anywhere(start, {0, size, gpu, gpu, make_memory(size + skew, gpu)}, skew);
}
// Each process that has the memory open holds a lock on it, and freeing it then is undefined.
CUresult cuMemFree(CUdeviceptr start) {
  if (flock(mappings.find(start).value().memory, LOCK_EX | LOCK_NB) != 0) std::abort();
  return mappings.remove(start);
}
CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr start) {
  const std::optional<Range> range = mappings.find(start);
  if (!range || range->start != start || range->is_vmm) return CUDA_ERROR_INVALID_VALUE;
  const IpcHandle contents = {getpid(), *range};
  static_assert(sizeof contents <= sizeof *handle);
  std::memcpy(handle, &contents, sizeof contents);
  return CUDA_SUCCESS;
}
CUresult cuIpcOpenMemHandle(CUdeviceptr* start, CUipcMemHandle handle, unsigned) {
  IpcHandle contents{};
  std::memcpy(static_cast<void*>(&contents), &handle, sizeof contents);
  auto& [process, range] = contents;
  if (!may_import(range.owner)) return CUDA_ERROR_INVALID_VALUE;
  if (!has_access(current_gpu(), range.owner)) return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
  range.memory = open_descriptor_of(process, range.memory);
  flock(range.memory, LOCK_SH);
  return place_anywhere(start, range, range.start % kGpuPage);
}
CUresult cuIpcCloseMemHandle(CUdeviceptr start) {
  if (variable("FAKE_FAULT") == "slow-close") usleep(500'000);
  flock(mappings.find(start).value().memory, LOCK_UN);
  return mappings.remove(start);
}

CUresult cuMemHostRegister(void* start, size_t size, unsigned) {
  return mappings.add({warpshmem::address_bits(start), size, kHost, kAnyGpu});
}
CUresult cuMemHostUnregister(void* start) {
  return mappings.remove(warpshmem::address_bits(start));
}
CUresult cuMemHostAlloc(void** start, size_t size, unsigned) {
  *start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return cuMemHostRegister(*start, size, 0);
}

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return give(bytes, granule());
}
CUresult cuMemAddressReserve(CUdeviceptr* start, size_t size, size_t alignment, CUdeviceptr,
                             unsigned long long) {
  void* const space =
      mmap(nullptr, 2 * size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (space == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *start = warpshmem::round_up(reinterpret_cast<std::size_t>(space), alignment);
  return reservations.add({*start, size});
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size,
                     const CUmemAllocationProp* properties, unsigned long long) {
  if (size % granule() != 0) return CUDA_ERROR_INVALID_VALUE;
  const CUresult result = create_memory(handle, size, gpu_at(properties->location.id),
                                        properties->requestedHandleTypes);
  if (properties->allocFlags.gpuDirectRDMACapable != 0) *handle |= kForNics;
  return result;
}
CUresult cuMemExportToShareableHandle(void* exported, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long) {
  const auto memory = static_cast<int>(handle);
  const bool by_fabric = static_cast<unsigned>(type) == kFabricType;
  if (by_fabric != ((handle & kForFabric) != 0)) return CUDA_ERROR_INVALID_VALUE;
  if (!by_fabric) return give(static_cast<int*>(exported), fcntl(memory, F_DUPFD, kFirstExport));
  const FabricExport contents = {getpid(), memory, owner_of(memory), number("FAKE_FABRIC", 0),
                                 number("FAKE_IMEX", 0)};
  std::memcpy(exported, &contents, sizeof contents);
  return CUDA_SUCCESS;
}
CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* exported,
                                        CUmemAllocationHandleType type) {
  if (static_cast<unsigned>(type) == kFabricType) {
    FabricExport contents{};
    std::memcpy(&contents, exported, sizeof contents);
    return import_from_fabric(handle, contents);
  }
  const auto memory = static_cast<int>(reinterpret_cast<long>(exported));
  return may_import(owner_of(memory)) ? give(handle, dup(memory)) : CUDA_ERROR_NOT_SUPPORTED;
}
CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* address) {
  const std::optional<Range> range = mappings.find(warpshmem::address_bits(address));
  if (!range || !range->is_vmm) return CUDA_ERROR_INVALID_VALUE;
  return give(handle, dup(range->memory) | range->traits);
}
CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return close(static_cast<int>(handle)) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemMap(CUdeviceptr start, size_t size, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  if ((start | size) % granule() != 0 || !reservations.find(start) || mappings.find(start)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const int memory = dup(static_cast<int>(handle));
  const Range range = {
      start, size, owner_of(memory), 0, memory, true, handle & (kForNics | kForFabric)};
  if (range.owner != kMulticast) return place(range, 0);
  const CUresult result = check_multicast_mapping(memory, size);
  return result == CUDA_SUCCESS ? mappings.add(range) : result;
}
CUresult cuMemSetAccess(CUdeviceptr start, size_t, const CUmemAccessDesc* access, size_t) {
  std::optional<Range> range = mappings.find(start);
  if (!range) return CUDA_ERROR_INVALID_VALUE;
  range->user = gpu_at(access->location.id);
  return has_access(range->user, range->owner) ? mappings.add(*range) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuMemUnmap(CUdeviceptr start, size_t) { return mappings.remove(start); }
CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
  const std::optional<Range> range = mappings.find(address);
  if (!range) return CUDA_ERROR_NOT_FOUND;
  *start = range->start;
  return give(size, range->size);
}
CUresult cuMemGetHandleForAddressRange(void*, CUdeviceptr, size_t, CUmemRangeHandleType,
                                       unsigned long long) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  const std::optional<Range> range = mappings.find(address);
  if (!range) return CUDA_ERROR_INVALID_VALUE;
  if (which == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) {
    return give(static_cast<int*>(value), ordinal_of(range->owner));
  }
  if (which == CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE) {
    return give(static_cast<int*>(value), (range->traits & kForNics) != 0);
  }
  if (which == CU_POINTER_ATTRIBUTE_IS_MANAGED) return give(static_cast<unsigned*>(value), 0U);
  if (which == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
    return give(static_cast<CUmemorytype*>(value),
                range->owner == kHost ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
  }
  if (!is_usable(address)) return CUDA_ERROR_INVALID_VALUE;
  return give(static_cast<CUdeviceptr*>(value), address);
}
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* which, void** values,
                                CUdeviceptr address) {
  for (unsigned i = 0; i < count; ++i) cuPointerGetAttribute(values[i], which[i], address);
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
