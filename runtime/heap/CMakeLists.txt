warpshmem_add_layer(heap
  SOURCES heap_mappings.cpp host_mapper.cpp offset_allocator.cpp peer_va_range.cpp
  USES warpshmem_net warpshmem_topology warpshmem_cuda warpshmem_plain_headers)
if(WARPSHMEM_CUDA)
  target_sources(warpshmem_heap PRIVATE
    fabric_memory.cpp ipc_memory.cpp multicast_object.cpp pinned_mapper.cpp vmm_mapper.cpp)
endif()
