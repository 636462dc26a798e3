add_executable(protocol_test
  device_calls.cpp fake_network.cpp library_calls.cpp machine.cpp scenario.cpp test_router.cpp
  arithmetic_test.cpp collective_test.cpp copy_test.cpp crew_test.cpp message_test.cpp
  mismatch_test.cpp ordering_test.cpp sum_order_test.cpp tma_test.cpp traffic_test.cpp)
# These two are slow to compile, and change less often than the tests.
set_source_files_properties(device_calls.cpp library_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(protocol_test PRIVATE warpshmem_job warpshmem_plain_headers GTest::gmock GTest::gtest_main)
target_compile_options(protocol_test PRIVATE -O1)

# A list of labels does not survive gtest_discover_tests, so the tests run in a few batches.
function(add_protocol_tests name filter)
  add_test(NAME protocol_${name} COMMAND protocol_test --gtest_filter=${filter})
  set_tests_properties(protocol_${name} PROPERTIES LABELS "${ARGN}" TIMEOUT 600)
endfunction()

set(serial "NarrowFloat*:Reductions.*:*GroupCopy.*:PartialVectors.*:SpanParts.*")
add_protocol_tests(on_one_thread ${serial} sanitize)
add_protocol_tests(ordering "*/Ordering.*" sanitize tsan)
# The larger machines take most of the time, above all with large calls or under a sanitizer.
set(machines FiveUnevenNodes SevenNodes CrowdedNode LargestFlat InterleavedNodes UnorderedTeam
  StridedTeam UnorderedFlatTeam)
list(TRANSFORM machines PREPEND "*/" OUTPUT_VARIABLE large)
list(TRANSFORM machines PREPEND "*.CallsOfSeveralPieces*/" OUTPUT_VARIABLE long)
list(JOIN large : large)
list(JOIN long : long)
string(APPEND large ":NetworkTraffic.*")
add_protocol_tests(collectives "*/Collectives.*-${large}" sanitize tsan)
add_protocol_tests(between_pes "-${serial}:*/Ordering.*:*/Collectives.*:${large}" sanitize tsan)
if(WARPSHMEM_SANITIZE)
  add_protocol_tests(large_machines "${large}-*/Ordering.*" sanitize tsan full)
else()
  add_protocol_tests(large_machines "${large}-*/Ordering.*:${long}")
  add_protocol_tests(large_calls_on_large_machines ${long} full)
endif()

# With the release taken out, each litmus test must race. Otherwise its passing proves nothing.
function(add_mutant litmus machine)
  set(name ${litmus}_races_without_release_on_${machine})
  add_protocol_tests(${name} On/Ordering.${litmus}/${machine} tsan)
  set_tests_properties(protocol_${name} PROPERTIES
    ENVIRONMENT "PROTOCOL_TEST_WITHOUT_RELEASE=1;TSAN_OPTIONS=halt_on_error=1:symbolize=0"
    PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race")
endfunction()

if(WARPSHMEM_SANITIZE MATCHES thread)
  foreach(litmus IN ITEMS FenceKeepsAFlagBehindAPut QuietByAnyThreadCompletesTheGroupsPut
      SetSignalFollowsItsPut AddSignalFollowsItsPut)
    add_mutant(${litmus} OneNode)
  endforeach()
  foreach(litmus IN ITEMS BarrierCompletesEarlierPuts SyncShowsEarlierLocalStores
      BulkBroadcastHandsOverBothBuffers BulkReduceHandsOverBothBuffers)
    add_mutant(${litmus} OneNode)
    add_mutant(${litmus} CrowdedNode)
  endforeach()
  add_mutant(FetchedBroadcastHandsOverBothBuffers OneNode)
endif()
