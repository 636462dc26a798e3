find_package(nlohmann_json 3.9 REQUIRED)

# scripts/compare compiles the same files against NVSHMEM.
add_executable(warpshmem-perf case.cpp cpu_backend.cpp files.cpp host_calls.cpp job.cpp layout.cpp main.cpp
  measure.cpp options.cpp rendezvous.cpp report.cpp suites.cpp windows.cpp)
if(WARPSHMEM_CUDA)
  target_sources(warpshmem-perf PRIVATE gpu_backend.cu kernels.cu moe.cu plain_kernels.cu
    tma_kernels.cu)
  set_source_files_properties(tma_kernels.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
else()
  target_sources(warpshmem-perf PRIVATE no_gpu_backend.cpp)
endif()
target_link_libraries(warpshmem-perf PRIVATE
  warpshmem warpshmem_base warpshmem_command_line nlohmann_json::nlohmann_json)

# One program for each library. scripts/compare builds that of NCCL.
add_library(warpshmem_collectives_benchmark STATIC
  collectives/cpu.cpp collectives/main.cpp collectives/trial.cpp rendezvous.cpp
  $<IF:$<BOOL:${WARPSHMEM_CUDA}>,collectives/gpu.cu,collectives/no_gpu.cpp>)
target_link_libraries(warpshmem_collectives_benchmark PUBLIC
  warpshmem_base warpshmem_command_line ${CMAKE_DL_LIBS})
add_executable(warpshmem-collectives collectives/with_warpshmem.cpp)
target_link_libraries(warpshmem-collectives PRIVATE warpshmem_collectives_benchmark warpshmem)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(warpshmem-collectives-mpi collectives/with_mpi.cpp)
  target_link_libraries(warpshmem-collectives-mpi PRIVATE warpshmem_collectives_benchmark MPI::MPI_CXX)
endif()

# A build that no GPU runs leaves it out.
if(WARPSHMEM_CUDA AND NOT WARPSHMEM_SAMPLE_DEVICE_NAMES)
  add_executable(warpshmem-tiles tiles.cu)
  target_link_libraries(warpshmem-tiles PRIVATE warpshmem)
endif()

add_executable(warpshmem-fabric-floor fabric/floor.cpp)
target_link_libraries(warpshmem-fabric-floor PRIVATE warpshmem_transports)
