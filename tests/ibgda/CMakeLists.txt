set(with_nic_model ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model)

add_executable(ibgda_pe pe.cpp)
target_link_libraries(ibgda_pe PRIVATE warpshmem Threads::Threads)
target_compile_options(ibgda_pe PRIVATE -O1)

add_executable(ibgda_test job_test.cpp port_choice_test.cpp scale_test.cpp wqe_test.cpp)
target_link_libraries(ibgda_test
  PRIVATE warpshmem_job nic_model_verbs test_support GTest::gtest_main)
target_compile_options(ibgda_test PRIVATE -O0)
target_compile_definitions(ibgda_test PRIVATE AS_NODE="${PROJECT_SOURCE_DIR}/tests/soak/as_node.sh")
add_dependencies(ibgda_test ibgda_pe job_pe_cpu nic_model warpshmem-run)
set(long "Fallback.EveryOtherObstacle*:Fallback.FollowsTheFailure*:Ibgda.QuietFindsItsPairs*\
:Ibgda.TheSelfTestWaits*:Dc.FollowsTheFailure*:Dc.QuietFinds*:Dc.GoesThrough*")
gtest_discover_tests(ibgda_test TEST_PREFIX ibgda. TEST_FILTER "Ibgda.*:Dc.*:Fallback.*-${long}")
gtest_discover_tests(ibgda_test TEST_PREFIX ibgda. TEST_FILTER "${long}" PROPERTIES LABELS full)
add_test(NAME ibgda.units COMMAND ibgda_test --gtest_filter=*Choice.*:QueueCounts.*:Masked*:CompletionTail.*)
set_tests_properties(ibgda.units PROPERTIES LABELS sanitize)
add_test(NAME ibgda.against_verbs COMMAND ${with_nic_model} $<TARGET_FILE:ibgda_test>
  --gtest_filter=*AgainstVerbs.*)
set_tests_properties(ibgda.against_verbs PROPERTIES ENVIRONMENT NIC_MODEL_NICS=ib,ib-grh,roce)

# scale_test(NAME LABELS): each needs a process of its own, whose counts the model reports.
function(scale_test name labels)
  add_test(NAME ibgda.scale.${name}
    COMMAND ${with_nic_model} $<TARGET_FILE:ibgda_test> --gtest_filter=Scale.${name})
  set_tests_properties(ibgda.scale.${name} PROPERTIES LABELS "${labels}" TIMEOUT 600)
endfunction()
scale_test(KernelsAndTheHostStayWithinTheTarget "")
scale_test(TheHostTakesDcBesideTheKernelsRcPairs "")
scale_test(AWholeInitCostsFewMessages "")

include(planted.cmake)

# doorbell_ptx(NAME PATTERN COMMAND...): the command writes doorbell.cu's PTX, which must match.
function(doorbell_ptx name pattern)
  add_test(NAME ibgda.doorbell.${name} COMMAND ${ARGN} -std=c++17 -DWARPSHMEM_NO_CUDA_HEADERS
    -I${PROJECT_SOURCE_DIR}/device/include ${CMAKE_CURRENT_SOURCE_DIR}/doorbell.cu -o -)
  set_tests_properties(ibgda.doorbell.${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "${pattern}" TIMEOUT 120)
endfunction()
set(mmio "st\\.mmio\\.relaxed\\.sys")
find_program(CLANG_CXX clang++)
if(CLANG_CXX)
  set(clang ${CLANG_CXX} -x cuda --cuda-device-only --cuda-gpu-arch=sm_80 -O2 -S
    -nocudainc -nocudalib)
  doorbell_ptx(clang ${mmio} ${clang})
  doorbell_ptx(clang.cuda-12.2 ${mmio} ${clang} -DCUDA_VERSION=12020)
  doorbell_ptx(clang.cuda-12.1 "st\\.relaxed\\.sys.*fence\\.acq_rel\\.sys"
    ${clang} -DCUDA_VERSION=12010)
endif()

if(NOT WARPSHMEM_CUDA)
  return()
endif()

if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.2)
  doorbell_ptx(nvcc ${mmio} ${CMAKE_CUDA_COMPILER} -arch=compute_80 -ptx)
endif()

add_executable(ibgda_gpu_pe gpu_pe.cu)
add_executable(ibgda_sink_bench sink_bench.cu)
target_link_libraries(ibgda_gpu_pe PRIVATE warpshmem)
target_link_libraries(ibgda_sink_bench PRIVATE warpshmem)
add_dependencies(ibgda_gpu_pe nic_model warpshmem-run)

function(gpu_job scenario)
  add_test(NAME ibgda.gpu.${scenario} COMMAND ${with_nic_model} $<TARGET_FILE:warpshmem-run> -n 2
    $<TARGET_FILE:ibgda_gpu_pe> ${scenario})
  set_tests_properties(ibgda.gpu.${scenario} PROPERTIES
    LABELS gpu RESOURCE_LOCK gpu SKIP_RETURN_CODE 77 TIMEOUT 120
    ENVIRONMENT "NVSHMEM_DISABLE_P2P=1;WARPSHMEM_REQUIRE_IBGDA=1;${ARGN}")
endfunction()
gpu_job(crowd NVSHMEM_QP_DEPTH=8)
gpu_job(wraps NVSHMEM_IBGDA_NUM_RC_PER_PE=1)
