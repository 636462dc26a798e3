add_executable(moe_test cluster.cpp protocol_test.cpp ../protocol/fake_network.cpp)
target_link_libraries(moe_test PRIVATE warpshmem_moe_engine GTest::gtest_main)
target_compile_options(moe_test PRIVATE -O0)

# add_moe_test(NAME FILTER LABEL...)
function(add_moe_test name filter)
  add_test(NAME moe.${name} COMMAND moe_test --gtest_filter=${filter})
  set_tests_properties(moe.${name} PROPERTIES LABELS "${ARGN}" TIMEOUT 900)
endfunction()
add_moe_test(protocol "Protocol.*:Traffic.Is*" sanitize tsan)
add_moe_test(model_gpu "ModelGpu.*")
add_moe_test(traffic "Traffic.OfAFull*" full)  # takes 6 GiB

if(NOT WARPSHMEM_PYTHON)
  return()
endif()

set(run $<TARGET_FILE:warpshmem-run> -n)
set(on_nodes ${PROJECT_SOURCE_DIR}/tests/proxy/on_nodes.sh)
set(model ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model)
set(unmapped NVSHMEM_DISABLE_P2P=1)
# The others take seconds for a timeout or a second job.
set(quick -k "not (silent or created_job)")

function(add_moe_job name)
  add_pytest(moe.${name} job/test_exchange.py ${ARGN})
  set_tests_properties(python.moe.${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()
add_moe_job(p2p LAUNCHER ${run} 3)
add_moe_job(tcp ${quick} LAUNCHER ${run} 2 SETTINGS ${unmapped} NVSHMEM_LIBFABRIC_PROVIDER=tcp)
add_moe_job(ibgda ${quick} LAUNCHER ${model} ${run} 2 SETTINGS ${unmapped} WARPSHMEM_REQUIRE_IBGDA=1)
add_moe_job(nodes.2+2 ${quick} LAUNCHER ${on_nodes} 1 1 2 2 -- -n 4)
add_moe_job(one_pe LAUNCHER ${run} 1 LABEL full)
add_moe_job(shm.staged LAUNCHER ${run} 3 LABEL full
  SETTINGS ${unmapped} NVSHMEM_LIBFABRIC_PROVIDER=shm WARPSHMEM_PROXY_PATH=staged)
add_moe_job(nodes.3+2+1 LAUNCHER ${on_nodes} 1 1 1 2 2 3 -- -n 6 LABEL full)
add_moe_job(ibgda.nodes.2+2 LAUNCHER ${model} ${on_nodes} 1 1 2 2 -- -n 4 LABEL full
  SETTINGS WARPSHMEM_REQUIRE_IBGDA=1)
add_pytest(moe.programs test_programs.py -k "not benchmark")
add_pytest(moe.torch job/test_torch.py LAUNCHER ${run} 2 SETTINGS GLOO_SOCKET_IFNAME=lo
  LABEL full torch TORCH)
add_pytest(moe.torch_over_proxy job/test_torch.py LAUNCHER ${run} 3
  SETTINGS GLOO_SOCKET_IFNAME=lo ${unmapped} LABEL full TORCH)
add_pytest(moe.benchmark test_programs.py -k benchmark LABEL full TORCH)
