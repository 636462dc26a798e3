add_library(warpshmem_headers INTERFACE)
target_include_directories(warpshmem_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

# The headers as the runtime sees them: with plain stand-ins for the CUDA runtime's types.
add_library(warpshmem_plain_headers INTERFACE)
target_link_libraries(warpshmem_plain_headers INTERFACE warpshmem_headers)
target_compile_definitions(warpshmem_plain_headers INTERFACE WARPSHMEM_NO_CUDA_HEADERS)

add_subdirectory(bitcode)
