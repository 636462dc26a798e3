find_package(nlohmann_json 3.9 REQUIRED)

# scripts/compare compiles the same files against NVSHMEM.
add_executable(warpshmem-perf case.cpp cpu_backend.cpp files.cpp host_calls.cpp job.cpp layout.cpp main.cpp
  measure.cpp options.cpp rendezvous.cpp report.cpp suites.cpp)
if(WARPSHMEM_CUDA)
  target_sources(warpshmem-perf PRIVATE gpu_backend.cu kernels.cu moe.cu plain_kernels.cu
    tma_kernels.cu)
  set_source_files_properties(tma_kernels.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(warpshmem-perf PRIVATE no_gpu_backend.cpp)
endif()
target_link_libraries(warpshmem-perf PRIVATE
  warpshmem warpshmem_base warpshmem_command_line nlohmann_json::nlohmann_json)

add_executable(warpshmem-fabric-floor fabric/floor.cpp)
target_link_libraries(warpshmem-fabric-floor PRIVATE warpshmem_transports)
