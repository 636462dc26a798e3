add_library(job_scenarios OBJECT failure_scenarios.cpp heap_scenarios.cpp
  life_cycle_scenarios.cpp proxy_scenarios.cpp scenario.cpp)
target_include_directories(job_scenarios PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(job_scenarios PUBLIC warpshmem Threads::Threads)
target_compile_options(job_scenarios PRIVATE -O0)

add_library(job_platform_cpu OBJECT platform_cpu.cpp)
target_link_libraries(job_platform_cpu PUBLIC job_scenarios)
add_executable(job_pe_cpu)
target_link_libraries(job_pe_cpu PRIVATE job_scenarios job_platform_cpu)

add_library(job_runner STATIC jobs.cpp)
target_link_libraries(job_runner PUBLIC test_support)
target_compile_options(job_runner PRIVATE -O0)

add_executable(job_test heap_test.cpp life_cycle_test.cpp proxy_test.cpp)
target_link_libraries(job_test PRIVATE job_runner GTest::gtest_main)
target_compile_options(job_test PRIVATE -O0)
target_compile_definitions(job_test PRIVATE AS_NODE="${PROJECT_SOURCE_DIR}/tests/soak/as_node.sh")
add_dependencies(job_test job_pe_cpu warpshmem-run hostile_fabric)
# Not for sanitizers: libpmix is not the product, UBSan needs descriptors of its own, and a forked
# child has lost the stacks of the other threads.
set(unsanitized "*/mpirun:*OutOfDescriptors:Exit.OfAForkedChild*")
set(long
  "Proxy.*FollowEachOther:Proxy.StandsIn*:Proxy.LargeTransfers*:Proxy.AFrozenPeer*:HostileFabric.*")
gtest_discover_tests(job_test NO_PRETTY_VALUES TEST_FILTER "-Gpu.*:${unsanitized}:${long}"
  PROPERTIES LABELS sanitize)
gtest_discover_tests(job_test NO_PRETTY_VALUES TEST_FILTER "${unsanitized}")
gtest_discover_tests(job_test NO_PRETTY_VALUES TEST_FILTER "${long}" PROPERTIES LABELS full)

if(WARPSHMEM_CUDA)
  add_executable(job_pe_gpu context_scenarios.cpp platform_gpu.cu)
  target_link_libraries(job_pe_gpu PRIVATE job_scenarios CUDA::toolkit)
  target_sources(job_test PRIVATE gpu_test.cpp)
  add_dependencies(job_test job_pe_gpu)
  add_test(NAME job.gpu COMMAND job_test --gtest_filter=Gpu.*)
  set_tests_properties(job.gpu PROPERTIES
    LABELS gpu RESOURCE_LOCK gpu SKIP_REGULAR_EXPRESSION "\\[  PASSED  \\] 0 tests.*SKIPPED")
endif()
