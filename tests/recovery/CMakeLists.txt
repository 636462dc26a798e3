# Jobs beside the default one: their calls, their threads, and how they survive a PE.
add_library(recovery_workload OBJECT workload.cpp)
target_link_libraries(recovery_workload PUBLIC warpshmem)
target_include_directories(recovery_workload PUBLIC ${PROJECT_SOURCE_DIR})
add_executable(seeded_kills seeded_kills.cpp)
target_link_libraries(seeded_kills PRIVATE recovery_workload)
add_dependencies(seeded_kills nic_model)

set(on_cpu env WARPSHMEM_BACKEND=cpu NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo)
set(over_p2p ${on_cpu})
set(over_proxy ${on_cpu} NVSHMEM_DISABLE_P2P=1)
set(over_ibgda ${over_proxy} WARPSHMEM_REQUIRE_IBGDA=1
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model)

add_executable(recovery_test api_test.cpp device_job_test.cpp thread_test.cpp window_test.cpp)
target_link_libraries(recovery_test PRIVATE recovery_workload GTest::gmock GTest::gtest_main)
foreach(target IN ITEMS recovery_workload seeded_kills recovery_test)
  target_compile_options(${target} PRIVATE -O0)
  target_compile_definitions(${target} PRIVATE WARPSHMEM_NO_CUDA_HEADERS)
endforeach()
add_test(NAME recovery_calls COMMAND ${on_cpu} $<TARGET_FILE:recovery_test>)
add_test(NAME recovery.calls_over_proxy COMMAND ${over_proxy} $<TARGET_FILE:recovery_test>
  --gtest_filter=Threads.*:DeviceJobs.*:Jobs.Overlap*:Windows.*)
add_test(NAME recovery.calls_over_ibgda COMMAND ${over_ibgda} $<TARGET_FILE:recovery_test>
  --gtest_filter=Threads.*:DeviceJobs.*:Jobs.Overlap*:Windows.*)
set_tests_properties(recovery_calls PROPERTIES LABELS "sanitize;tsan" TIMEOUT 300)
set_tests_properties(recovery.calls_over_proxy recovery.calls_over_ibgda PROPERTIES TIMEOUT 300)

# In a job over P2P, a named provider carries the windows that peers cannot map.
set(over_window_proxy ${on_cpu} NVSHMEM_LIBFABRIC_PROVIDER=tcp)
foreach(route IN ITEMS p2p window_proxy proxy ibgda)
  add_test(NAME recovery.large_windows.${route} COMMAND ${over_${route}}
    $<TARGET_FILE:recovery_test> --gtest_also_run_disabled_tests --gtest_filter=*Windows.*)
  set_tests_properties(recovery.large_windows.${route} PROPERTIES LABELS full TIMEOUT 300)
endforeach()

# kills_test(NAME ROUTE LABELS ARGUMENT...)
function(kills_test name route labels)
  add_test(NAME recovery.${name} COMMAND ${over_${route}} $<TARGET_FILE:seeded_kills> ${ARGN})
  set_tests_properties(recovery.${name} PROPERTIES LABELS "${labels}" TIMEOUT 3000 PROCESSORS 2)
endfunction()

kills_test(kills.p2p p2p "" 12)
kills_test(kills.proxy proxy "" 2)
kills_test(kills.ibgda ibgda "" 2)
kills_test(kills.twelve_pes p2p "" 2 12)
foreach(route IN ITEMS p2p proxy ibgda)
  # In parts, since the NIC model keeps files for every process until its command ends.
  foreach(seed RANGE 1000 1900 100)
    kills_test(kills.${route}.from_${seed} ${route} full 100 4 ${seed})
  endforeach()
endforeach()

if(WARPSHMEM_CUDA)
  add_executable(recovery_kernel_pe kernel_pe.cu)
  target_link_libraries(recovery_kernel_pe PRIVATE warpshmem)
  add_test(NAME recovery.kernels COMMAND ${CMAKE_COMMAND} -E env NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME=lo
    $<TARGET_FILE:warpshmem-run> -n 3 --no-mps --keep-going $<TARGET_FILE:recovery_kernel_pe>)
  set_tests_properties(recovery.kernels PROPERTIES
    LABELS gpu RESOURCE_LOCK gpu SKIP_REGULAR_EXPRESSION "skipped" TIMEOUT 120)

  # Only scripts/gpu-check runs it, so it is built on request.
  add_executable(window_gpu_pe EXCLUDE_FROM_ALL window_pe.cu)
  target_link_libraries(window_gpu_pe PRIVATE warpshmem)
endif()
