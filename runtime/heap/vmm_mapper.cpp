#include "runtime/heap/vmm_mapper.h"

#include <fcntl.h>

#include "runtime/heap/cuda_memory.h"

namespace warpshmem {

FileDescriptor export_descriptor(VmmHandle handle) {
  int fd = -1;
  check(driver().cuMemExportToShareableHandle(&fd, handle, kByDescriptor, 0),
        "sharing GPU memory, which needs CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR and a free "
        "descriptor (`ulimit -n`)");
  fcntl(fd, F_SETFD, FD_CLOEXEC);
  return FileDescriptor(fd);
}

FabricHandle export_to_fabric(VmmHandle handle) {
  FabricHandle exported = {};
  check(driver().cuMemExportToShareableHandle(&exported, handle, kByFabric, 0),
        "sharing GPU memory between nodes, which needs CU_MEM_HANDLE_TYPE_FABRIC unless "
        "NVSHMEM_DISABLE_MNNVL is set");
  return exported;
}

VmmHandle import_handle(const FileDescriptor& descriptor) {
  VmmHandle handle = 0;
  check(driver().cuMemImportFromShareableHandle(
            &handle, from_device(static_cast<CUdeviceptr>(descriptor.get())), kByDescriptor),
        "importing GPU memory");
  return handle;
}

VmmHandle import_handle(FabricHandle exported) {
  VmmHandle handle = 0;
  check(driver().cuMemImportFromShareableHandle(&handle, &exported, kByFabric),
        "importing GPU memory by a fabric handle");
  return handle;
}

VmmMapper::VmmMapper(const Gpu& gpu, CUmemAllocationHandleType sharing) : gpu_(gpu) {
  if (gpu.attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) == 0) {
    throw Error(Status::not_supported,
                "this GPU cannot share virtual memory; set NVSHMEM_DISABLE_CUDA_VMM=1");
  }
  properties_.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties_.requestedHandleTypes = sharing;
  properties_.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties_.location.id = gpu.device();
  properties_.allocFlags.gpuDirectRDMACapable = static_cast<unsigned char>(
      gpu.attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED));
  std::size_t granule = 0;
  check(
      cuda_.cuMemGetAllocationGranularity(&granule, &properties_, CU_MEM_ALLOC_GRANULARITY_MINIMUM),
      "reading the GPU's page size");
  if (kHeapPage % granule != 0) {
    throw Error(Status::not_supported, "this GPU maps memory in units of ", format_bytes(granule),
                "; set NVSHMEM_DISABLE_CUDA_VMM=1");
  }
}

Mapper::Reservation VmmMapper::reserve(std::size_t bytes) {
  const ContextScope scope(gpu_.context());
  CUdeviceptr start = 0;
  check(cuda_.cuMemAddressReserve(&start, bytes, kSlotAlignment, 0, 0),
        concat("reserving ", format_bytes(bytes),
               " of addresses (WARPSHMEM_MAX_HEAP_SIZE lowers that)"));
  return {from_device(start), Undo([this, start, bytes] { cuda_.cuMemAddressFree(start, bytes); })};
}

Undo VmmMapper::commit(char* address, Segment segment) {
  const ContextScope scope(gpu_.context());
  VmmHandle handle = 0;
  check_allocation(cuda_.cuMemCreate(&handle, segment.bytes, &properties_, 0), gpu_, segment.bytes);
  return map_own(address, segment.bytes, handle);
}

Undo VmmMapper::register_buffer(char* address, Segment segment, void* buffer) {
  const ContextScope scope(gpu_.context());
  const std::size_t bytes = segment.bytes;
  // The routes to a heap are those to its PE's GPU.
  if (const std::optional<int> holder = gpu_.other_holder(buffer)) {
    throw Error(Status::invalid_value, "the buffer at ", buffer, " is on GPU ", *holder,
                ", but this PE's heap is on GPU ", gpu_.device());
  }
  CUdeviceptr start = 0;
  std::size_t size = 0;
  VmmHandle handle = 0;
  if (cuda_.cuMemGetAddressRange(&start, &size, to_device(buffer)) != CUDA_SUCCESS ||
      start != to_device(buffer) || size != bytes ||
      cuda_.cuMemRetainAllocationHandle(&handle, buffer) != CUDA_SUCCESS) {
    throw Error(Status::invalid_value, "the ", format_bytes(bytes), " at ", buffer,
                " are not one whole allocation made by cuMemCreate and mapped by cuMemMap");
  }
  return map_own(address, bytes, handle);
}

FileDescriptor VmmMapper::share(char* address) {
  const ContextScope scope(gpu_.context());
  return export_descriptor(handles_.at(address));
}

FabricHandle VmmMapper::share_with_fabric(char* address) const {
  const ContextScope scope(gpu_.context());
  return export_to_fabric(handles_.at(address));
}

Undo VmmMapper::map(char* address, Segment segment, const FileDescriptor& memory) {
  const ContextScope scope(gpu_.context());
  return map_import(address, segment.bytes, import_handle(memory));
}

Undo VmmMapper::map(char* address, Segment segment, const FabricHandle& memory) const {
  const ContextScope scope(gpu_.context());
  return map_import(address, segment.bytes, import_handle(memory));
}

Undo VmmMapper::map_import(char* address, std::size_t bytes, VmmHandle handle) const {
  const Undo release([&] { cuda_.cuMemRelease(handle); });  // the mapping keeps the memory
  return map_handle(address, bytes, handle);
}

/// Takes over `handle`, which is the original: nothing promises that a NIC can register memory that
/// is mapped from an imported one.
Undo VmmMapper::map_own(char* address, std::size_t bytes, VmmHandle handle) {
  Undo release([this, address, handle] {
    handles_.erase(address);
    cuda_.cuMemRelease(handle);
  });
  handles_[address] = handle;
  Undo mapping = map_handle(address, bytes, handle);
  return std::move(release).then(std::move(mapping));
}

Undo VmmMapper::map_handle(char* address, std::size_t bytes, VmmHandle handle) const {
  check(cuda_.cuMemMap(to_device(address), bytes, 0, handle, 0), "mapping GPU memory");
  Undo mapping([this, address, bytes] { cuda_.cuMemUnmap(to_device(address), bytes); });
  const CUmemAccessDesc access = {properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(cuda_.cuMemSetAccess(to_device(address), bytes, &access, 1), "giving this GPU access");
  return mapping;
}

std::unique_ptr<Mapper> make_vmm_mapper(const Gpu& gpu) {
  return std::make_unique<VmmMapper>(gpu, kByDescriptor);
}

void check_allocation(CUresult result, const Gpu& gpu, std::size_t bytes, const char* remedy) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw Error(Status::out_of_memory, "cannot get ", format_bytes(bytes), " of GPU memory; ",
                format_bytes(gpu.free_memory()), " is free", remedy);
  }
  check(result, "allocating GPU memory");
}

}  // namespace warpshmem
