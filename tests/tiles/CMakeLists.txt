# Tiles, regions, counted signals and transport policies. ASan would see little of them, since
# heaps are plain mappings.
if(WARPSHMEM_SANITIZE MATCHES address)
  return()
endif()

add_library(tile_scenarios STATIC scenario.cpp)
target_include_directories(tile_scenarios PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tile_scenarios PRIVATE warpshmem_plain_headers)
target_compile_options(tile_scenarios PRIVATE -O1)

# These share the made-up machines of tests/protocol, and run in its batch `between_pes`.
target_sources(protocol_test PRIVATE protocol_test.cpp)
target_link_libraries(protocol_test PRIVATE tile_scenarios)
add_test(NAME tiles.every_machine
  COMMAND protocol_test --gtest_also_run_disabled_tests --gtest_filter=Tiles.DISABLED_*)
set_tests_properties(tiles.every_machine PROPERTIES LABELS full TIMEOUT 900)
if(WARPSHMEM_SANITIZE MATCHES thread)
  add_test(NAME protocol_tiles_race_without_release
    COMMAND protocol_test --gtest_filter=Tiles.*InAFlatTeam)
  set_tests_properties(protocol_tiles_race_without_release PROPERTIES LABELS tsan
    ENVIRONMENT "PROTOCOL_TEST_WITHOUT_RELEASE=1;TSAN_OPTIONS=halt_on_error=1:symbolize=0"
    PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endif()
if(WARPSHMEM_SANITIZE)
  return()
endif()

add_executable(tiles_cpu job_test.cpp)
target_link_libraries(tiles_cpu PRIVATE tile_scenarios warpshmem_job GTest::gtest)
target_compile_options(tiles_cpu PRIVATE -O0)
add_dependencies(tiles_cpu warpshmem-run)

set(cpu WARPSHMEM_BACKEND=cpu)
set(unmapped NVSHMEM_DISABLE_P2P=1)
set(tcp ${unmapped} NVSHMEM_LIBFABRIC_PROVIDER=tcp)
set(long TILE_ROUNDS=30)
conformance_job(tiles.p2p tiles_cpu 2 ENVIRONMENT ${cpu})
conformance_job(tiles.proxy tiles_cpu 2 ENVIRONMENT ${cpu} ${tcp})
conformance_job(tiles.ibgda tiles_cpu 2 NIC_MODEL ENVIRONMENT ${cpu} ${unmapped})
conformance_job(tiles.proxy.nodes tiles_cpu 3 NODES 1 1 2 LABELS full ENVIRONMENT ${cpu} ${long})
conformance_job(tiles.proxy.depth-8 tiles_cpu 3 LABELS full
  ENVIRONMENT ${cpu} ${long} ${tcp} WARPSHMEM_PROXY_DEPTH=8 WARPSHMEM_PROXY_PATH=staged)
conformance_job(tiles.ibgda.nodes tiles_cpu 3 NIC_MODEL NODES 1 1 2 LABELS full ENVIRONMENT ${cpu}
  ${long} NIC_MODEL_NICS=ib,ib WARPSHMEM_IBGDA_NICS_PER_PE=2 NIC_MODEL_HOSTILITY=60)

if(NOT WARPSHMEM_CUDA)
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
list(JOIN CUDAToolkit_INCLUDE_DIRS : cuda_include)
foreach(class IN ITEMS Types WideTiles EveryTemplate)
  add_test(NAME tiles.${class} COMMAND ${CMAKE_COMMAND} -E env
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} NVCC=${CMAKE_CUDA_COMPILER}
    NVRTC=$<TARGET_FILE:CUDA::nvrtc> CUDA_INCLUDE=${cuda_include} VERSION=${PROJECT_VERSION}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/compile_test.py ${class})
endforeach()
set_tests_properties(tiles.EveryTemplate PROPERTIES LABELS full TIMEOUT 1800)

# A build that no GPU runs leaves it out.
if(WARPSHMEM_SAMPLE_DEVICE_NAMES)
  return()
endif()

add_executable(tiles_gpu gpu_calls_test.cu gpu_tile_test.cu)
target_link_libraries(tiles_gpu PRIVATE tile_scenarios warpshmem GTest::gtest)
add_dependencies(tiles_gpu warpshmem-run)
conformance_job(tiles.gpu tiles_gpu 4 LABELS gpu)
conformance_job(tiles.gpu.no-tma tiles_gpu 2 FILTER "GpuPolicies.*" LABELS gpu
  ENVIRONMENT NVSHMEM_TMA_POLICY=DISABLE)
conformance_job(tiles.gpu.proxy tiles_gpu 3 LABELS gpu ENVIRONMENT ${tcp})
conformance_job(tiles.gpu.ibgda tiles_gpu 2 NIC_MODEL LABELS gpu ENVIRONMENT ${unmapped})
