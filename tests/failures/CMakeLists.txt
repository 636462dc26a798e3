add_executable(job_pe_saboteur pause_saboteur.cpp saboteur.cpp)
target_link_libraries(job_pe_saboteur PRIVATE job_scenarios job_platform_cpu ${CMAKE_DL_LIBS})
target_compile_options(job_pe_saboteur PRIVATE -O0)
set_target_properties(job_pe_saboteur PROPERTIES ENABLE_EXPORTS ON)

add_executable(failures_test
  deadlock_test.cpp death_test.cpp message_test.cpp pause_test.cpp release_test.cpp route_test.cpp)
target_link_libraries(failures_test PRIVATE job_runner warpshmem_job GTest::gtest_main)
target_compile_options(failures_test PRIVATE -O0)
add_dependencies(failures_test job_pe_cpu job_pe_saboteur nic_model)

# failures(NAME FILTER [label...])
function(failures name filter)
  add_test(NAME failures_${name} COMMAND failures_test --gtest_filter=${filter})
  set_tests_properties(failures_${name} PROPERTIES LABELS "${ARGN}" TIMEOUT 600)
endfunction()

failures(messages Message.*:Log.*:Typed.*:IgnoredCode.*)
failures(routes NoRoute.*:LocalStep.*:Traffic.*)
failures(different_calls DifferentCalls.*:DifferentCollectivesOfOneTeam.*)
failures(deadlock_detector WithKernels.* sanitize tsan)
failures(death Death.*-*Proxy*:*Ibgda*)
failures(pause Pause.*)
failures(half_init HalfInit.*-*Proxy* sanitize)
failures(cycles HundredCycles.*-*Proxy*)

# Each start of libfabric takes half a second, and these make many.
failures(half_init_of_proxy HalfInit.*Proxy* sanitize full)
failures(death_and_cycles_of_proxy Death.*Proxy*:HundredCycles.*Proxy* full)
add_test(NAME failures_death_under_ibgda COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model
  $<TARGET_FILE:failures_test> --gtest_filter=Death.*Ibgda*)
set_tests_properties(failures_death_under_ibgda PROPERTIES LABELS full TIMEOUT 300)

# These look for stray files, and would find those of another test's job.
set_tests_properties(failures_death failures_death_and_cycles_of_proxy failures_death_under_ibgda
  PROPERTIES RUN_SERIAL ON)
