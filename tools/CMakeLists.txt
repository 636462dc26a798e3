add_executable(warpshmem-run
  run/main.cpp run/mps.cpp run/options.cpp run/process.cpp run/relay.cpp run/supervisor.cpp)
target_compile_definitions(warpshmem-run PRIVATE WARPSHMEM_PROJECT_VERSION="${PROJECT_VERSION}")
target_link_libraries(warpshmem-run PRIVATE warpshmem_base)
