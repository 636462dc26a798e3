add_library(warpshmem_headers INTERFACE)
target_include_directories(warpshmem_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
