# warpshmem under the package and target names of NVSHMEM.
include("${CMAKE_CURRENT_LIST_DIR}/../warpshmem/warpshmemConfig.cmake")

get_filename_component(NVSHMEM_INCLUDE_DIR "${CMAKE_CURRENT_LIST_DIR}/../../../include" ABSOLUTE)
get_filename_component(NVSHMEM_LIBRARY_DIR "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)

if(NOT TARGET nvshmem::nvshmem_host)
  # Targets with a file of their own, for projects that ask for $<TARGET_FILE:...>.
  add_library(nvshmem::nvshmem_host SHARED IMPORTED)
  add_library(nvshmem::nvshmem_device STATIC IMPORTED)
  add_library(nvshmem::nvshmem SHARED IMPORTED)
  set_target_properties(nvshmem::nvshmem_host nvshmem::nvshmem PROPERTIES
    IMPORTED_LOCATION "${NVSHMEM_LIBRARY_DIR}/libwarpshmem.so")
  set_target_properties(nvshmem::nvshmem_device PROPERTIES
    IMPORTED_LOCATION "${NVSHMEM_LIBRARY_DIR}/libnvshmem_device.a")
  set_target_properties(nvshmem::nvshmem_host nvshmem::nvshmem_device nvshmem::nvshmem PROPERTIES
    INTERFACE_LINK_LIBRARIES warpshmem::warpshmem)
endif()
