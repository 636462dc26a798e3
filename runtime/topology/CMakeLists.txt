find_path(WARPSHMEM_HWLOC_INCLUDE_DIR hwloc.h DOC "The folder of hwloc.h")
find_library(WARPSHMEM_HWLOC_LIBRARY hwloc DOC "hwloc 2")
if(NOT WARPSHMEM_HWLOC_INCLUDE_DIR OR NOT WARPSHMEM_HWLOC_LIBRARY)
  message(FATAL_ERROR "hwloc is missing: install libhwloc-dev, or add it to CMAKE_PREFIX_PATH")
endif()

warpshmem_add_layer(topology SOURCES gpu_link.cpp host.cpp machine.cpp memory_pools.cpp
  pci_address.cpp rdma_devices.cpp
  USES warpshmem_base ${WARPSHMEM_HWLOC_LIBRARY})
target_include_directories(warpshmem_topology SYSTEM PRIVATE ${WARPSHMEM_HWLOC_INCLUDE_DIR})
