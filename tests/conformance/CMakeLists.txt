set(harness harness/buffer.cpp harness/collective_trial.cpp harness/collectives.cpp
  harness/copies.cpp harness/main.cpp harness/message_trials.cpp harness/numbers.cpp
  harness/rms_norm_trial.cpp harness/suite.cpp harness/trials.cpp harness/typed_numbers.cpp)
set(tests atomic_test.cpp channel_test.cpp collective_test.cpp copy_test.cpp message_test.cpp
  ordering_test.cpp refusal_test.cpp region_test.cpp rms_norm_test.cpp runtime_test.cpp sum_order_test.cpp
  team_test.cpp typed_test.cpp wait_test.cpp)
set(gpu_tests gpu/caller_order_test.cpp gpu/device_test.cpp gpu/lifetime_test.cpp
  gpu/module_test.cpp gpu/progress_test.cpp gpu/stream_test.cpp gpu/tma_test.cpp
  gpu/typed_stream_test.cpp gpu/user_memory_test.cpp)

add_library(conformance_base INTERFACE)
target_include_directories(conformance_base INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(conformance_base INTERFACE warpshmem)

# The time goes to the references in the harness. Optimising the rest would only slow the build.
add_library(conformance_harness OBJECT ${harness})
target_compile_options(conformance_harness PRIVATE -O2 -fno-semantic-interposition)
add_library(conformance_common OBJECT ${tests} harness/host_executor.cpp)
target_compile_options(conformance_common PRIVATE -O0)
target_sources(conformance_common INTERFACE $<TARGET_OBJECTS:conformance_harness>)
foreach(target IN ITEMS conformance_harness conformance_common)
  target_link_libraries(${target} PUBLIC conformance_base GTest::gtest)
  target_compile_definitions(${target} PRIVATE WARPSHMEM_NO_CUDA_HEADERS)
endforeach()

add_executable(conformance_cpu harness/platform_cpu.cpp)
target_link_libraries(conformance_cpu PRIVATE conformance_common)
add_dependencies(conformance_cpu warpshmem-run)

find_program(MPIRUN mpirun)

# conformance_job(NAME PROGRAM PES [MPIRUN] [NIC_MODEL] [NODES node...] [FILTER pattern]
#                 [LABELS label...] [ENVIRONMENT v=x...])
function(conformance_job name program pes)
  cmake_parse_arguments(PARSE_ARGV 3 arg "MPIRUN;NIC_MODEL" FILTER "NODES;LABELS;ENVIRONMENT")
  set(launcher $<TARGET_FILE:warpshmem-run>)
  if(arg_MPIRUN)
    set(launcher ${MPIRUN} --allow-run-as-root --oversubscribe --bind-to none
      --mca oob_tcp_if_include lo)
  elseif(arg_NODES)
    set(launcher ${PROJECT_SOURCE_DIR}/tests/proxy/on_nodes.sh ${arg_NODES} --)
  endif()
  if(arg_NIC_MODEL)
    list(PREPEND launcher ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model)
    list(APPEND arg_ENVIRONMENT WARPSHMEM_REQUIRE_IBGDA=1)
    add_dependencies(${program} nic_model)
  endif()
  list(TRANSFORM arg_FILTER PREPEND --gtest_filter=)
  add_test(NAME conformance.${name}
    COMMAND ${launcher} -n ${pes} $<TARGET_FILE:${program}> ${arg_FILTER})
  set_tests_properties(conformance.${name} PROPERTIES
    LABELS "${arg_LABELS}" SKIP_RETURN_CODE 77 TIMEOUT 600 PROCESSORS 2
    ENVIRONMENT "CONFORMANCE_PES=${pes};CONFORMANCE_DEADLINE=60;${arg_ENVIRONMENT}")
  if(gpu IN_LIST arg_LABELS)
    set_tests_properties(conformance.${name} PROPERTIES RESOURCE_LOCK gpu)
  endif()
endfunction()

conformance_job(cpu.1 conformance_cpu 1)
conformance_job(cpu.2 conformance_cpu 2)
conformance_job(cpu.3 conformance_cpu 3 LABELS sanitize)
conformance_job(cpu.4.mpirun conformance_cpu 4 MPIRUN)
# On the CPU backend a stream call is a host call, so the larger jobs leave those out.
conformance_job(cpu.8 conformance_cpu 8 FILTER "-*/stream")
conformance_job(cpu.64 conformance_cpu 64 FILTER "Collective*/host:Teams.*:Job.Has*")

set(tcp NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=tcp)
set(shm NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=shm)
set(staged WARPSHMEM_PROXY_PATH=staged)
set(hostile LD_LIBRARY_PATH=$<TARGET_FILE_DIR:hostile_fabric>)
function(proxy_job name pes)
  conformance_job(proxy.${name} conformance_cpu ${pes} FILTER "-*/stream" ${ARGN})
endfunction()
proxy_job(tcp.direct 2 ENVIRONMENT ${tcp})
proxy_job(tcp.staged 2 LABELS sanitize ENVIRONMENT ${tcp} ${staged})
proxy_job(tcp.workers 2 ENVIRONMENT ${tcp} ${staged} WARPSHMEM_PROXY_WORKERS=2)
proxy_job(tcp.workers.hostile 3 LABELS full ENVIRONMENT ${tcp} ${hostile} WARPSHMEM_PROXY_WORKERS=3)
proxy_job(shm.direct 3 ENVIRONMENT ${shm})
proxy_job(shm.staged.depth-8 2 ENVIRONMENT ${shm} ${staged} WARPSHMEM_PROXY_DEPTH=8)
proxy_job(hostile.tcp 3 ENVIRONMENT ${tcp} ${hostile})
proxy_job(hostile.verbs.two-nics 3 LABELS full ENVIRONMENT ${hostile} HOSTILE_FABRIC_VERBS=6
  NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=verbs)
proxy_job(hostile.shm.staged 4 LABELS full ENVIRONMENT ${shm} ${staged} ${hostile})
# Within a node the data goes by P2P, so the atomics tests have both kinds of peer contend.
proxy_job(nodes.2+2+1 5 NODES 1 1 2 2 3)
proxy_job(nodes.3+3+1+1.staged 8 NODES 1 1 1 2 2 2 3 4 LABELS full ENVIRONMENT ${staged})

set(unmapped NVSHMEM_DISABLE_P2P=1)
function(ibgda_job name pes)
  conformance_job(ibgda.${name} conformance_cpu ${pes} NIC_MODEL FILTER "-*/stream" ${ARGN})
endfunction()
ibgda_job(infiniband 2 ENVIRONMENT ${unmapped})
ibgda_job(roce.relayed.depth-8 2 ENVIRONMENT ${unmapped} NIC_MODEL_NICS=roce NVSHMEM_QP_DEPTH=8
  NVSHMEM_IBGDA_NIC_HANDLER=cpu NIC_MODEL_ATOMIC_REPLY=big)
ibgda_job(nodes.2+1.two-nics 3 NODES 1 1 2
  ENVIRONMENT NIC_MODEL_NICS=ib,ib WARPSHMEM_IBGDA_NICS_PER_PE=2)
set(dc WARPSHMEM_IBGDA_MAX_RC=0 NVSHMEM_IBGDA_NUM_DCI=2)
ibgda_job(dc.nodes.2+1 3 NODES 1 1 2 LABELS full ENVIRONMENT ${dc})
ibgda_job(dc.roce.relayed.depth-8 2 LABELS full ENVIRONMENT ${unmapped} ${dc} NVSHMEM_QP_DEPTH=8
  NIC_MODEL_NICS=roce NVSHMEM_IBGDA_NIC_HANDLER=cpu)
ibgda_job(hostile 4 LABELS full ENVIRONMENT ${unmapped} NIC_MODEL_HOSTILITY=60 NIC_MODEL_SEED=2)
ibgda_job(nodes.2+2+1 5 NODES 1 1 2 2 3 LABELS full)

if(NOT WARPSHMEM_CUDA)
  return()
endif()

add_library(conformance_probe_objects OBJECT gpu/probe.cu gpu/probe_callee.cu
  gpu/probe_bystander.cu)
add_library(conformance_second_link STATIC gpu/second_link.cu)
# The executors are relocatable too: as one program, their functions take ptxas many times as long.
add_library(conformance_probe STATIC $<TARGET_OBJECTS:conformance_probe_objects>
  gpu/thread_executor.cu gpu/warp_executor.cu gpu/block_executor.cu)
target_compile_options(conformance_probe PRIVATE -maxrregcount=64)
add_library(conformance_plugin_rdc MODULE $<TARGET_OBJECTS:conformance_probe_objects>)
add_library(conformance_plugin MODULE gpu/probe.cu)
set_target_properties(conformance_probe_objects conformance_probe conformance_plugin_rdc
  conformance_second_link PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
foreach(target IN ITEMS probe_objects probe plugin_rdc plugin second_link)
  target_link_libraries(conformance_${target} PRIVATE conformance_base)
endforeach()

add_executable(conformance_gpu gpu/kernels.cu gpu/tma_kernels.cu gpu/platform_cuda.cpp ${gpu_tests})
set_source_files_properties(gpu/tma_kernels.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(conformance_gpu
  PRIVATE conformance_common conformance_probe conformance_second_link CUDA::nvrtc CUDA::toolkit
    ${CMAKE_DL_LIBS})
# The host's half of tma_kernels.cu must ask for the same shared memory.
target_compile_options(conformance_gpu PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-O0;-DWARPSHMEM_TMA>")
option(WARPSHMEM_SAMPLE_DEVICE_NAMES "Compile few device names, for a build that no GPU runs" OFF)
if(WARPSHMEM_SAMPLE_DEVICE_NAMES)
  target_compile_definitions(conformance_probe PRIVATE CONFORMANCE_SAMPLE)
endif()
add_dependencies(conformance_gpu conformance_plugin conformance_plugin_rdc warpshmem-run)
list(GET CUDAToolkit_INCLUDE_DIRS 0 cuda_headers)
set_source_files_properties(gpu/module_test.cpp PROPERTIES COMPILE_DEFINITIONS
  "CONFORMANCE_INCLUDE_DIR=\"${PROJECT_SOURCE_DIR}/device/include\";\
CONFORMANCE_CUDA_INCLUDE_DIR=\"${cuda_headers}\"")

foreach(pes IN ITEMS 1 2 3 4 8)
  conformance_job(gpu.${pes} conformance_gpu ${pes} LABELS gpu)
endforeach()
conformance_job(gpu.max-ctas conformance_gpu 4 FILTER "TypedKernels.*:TypedCalls.TakeEach*/stream"
  LABELS gpu ENVIRONMENT NVSHMEM_MAX_CTAS=3)
conformance_job(gpu.ipc conformance_gpu 2 LABELS gpu ENVIRONMENT NVSHMEM_DISABLE_CUDA_VMM=1)
conformance_job(gpu.sysmem conformance_gpu 2 LABELS gpu ENVIRONMENT NVSHMEM_HEAP_KIND=SYSMEM)
conformance_job(gpu.proxy.tcp conformance_gpu 3 LABELS gpu ENVIRONMENT ${tcp})
conformance_job(gpu.proxy.shm conformance_gpu 2 LABELS gpu ENVIRONMENT ${shm})
conformance_job(gpu.proxy.direct conformance_gpu 2 LABELS gpu
  ENVIRONMENT ${shm} NVSHMEM_HEAP_KIND=SYSMEM)
conformance_job(gpu.proxy.depth-8 conformance_gpu 2 LABELS gpu
  ENVIRONMENT ${shm} WARPSHMEM_PROXY_DEPTH=8)
conformance_job(gpu.ibgda conformance_gpu 2 NIC_MODEL LABELS gpu ENVIRONMENT ${unmapped})
conformance_job(gpu.ibgda.dc conformance_gpu 3 NIC_MODEL LABELS gpu ENVIRONMENT ${unmapped} ${dc})
conformance_job(gpu.ibgda.relayed conformance_gpu 3 NIC_MODEL LABELS gpu
  ENVIRONMENT ${unmapped} NIC_MODEL_NICS=roce NIC_MODEL_GPU_DOORBELL=refuse NIC_MODEL_DMABUF=0)
conformance_job(gpu.ibgda.sysmem conformance_gpu 2 NIC_MODEL LABELS gpu
  ENVIRONMENT ${unmapped} NVSHMEM_HEAP_KIND=SYSMEM NIC_MODEL_DMABUF=0 NIC_MODEL_PEERMEM=0)
