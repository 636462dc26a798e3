warpshmem_add_layer(heap
  SOURCES descriptor_exchange.cpp host_mapper.cpp offset_allocator.cpp window_memory.cpp
  USES warpshmem_topology warpshmem_cuda warpshmem_plain_headers)
if(WARPSHMEM_CUDA)
  target_sources(warpshmem_heap PRIVATE ipc_memory.cpp pinned_mapper.cpp vmm_mapper.cpp)
endif()
