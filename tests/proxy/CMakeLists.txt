add_executable(proxy_test bounce_test.cpp endpoint_test.cpp frame_test.cpp machine_test.cpp
  provider_test.cpp service_test.cpp)
target_link_libraries(proxy_test PRIVATE warpshmem_transports GTest::gmock GTest::gtest_main)
target_compile_options(proxy_test PRIVATE -O0)
add_test(NAME proxy_in_process COMMAND proxy_test)
set_tests_properties(proxy_in_process PROPERTIES LABELS sanitize TIMEOUT 300)
add_test(NAME proxy_threads COMMAND proxy_test --gtest_filter=Proxies.*/8:BouncePipeline.*)
set_tests_properties(proxy_threads PROPERTIES LABELS tsan TIMEOUT 300)
add_test(NAME proxy_long_fuzzing COMMAND proxy_test --gtest_filter=Frames.Mutated*)
set_tests_properties(proxy_long_fuzzing PROPERTIES
  LABELS "sanitize;full" ENVIRONMENT FUZZ_ROUNDS=3000000)

find_library(REAL_LIBFABRIC fabric REQUIRED)
add_library(hostile_fabric MODULE hostile_fabric.cpp)
target_include_directories(hostile_fabric SYSTEM PRIVATE ${WARPSHMEM_LIBFABRIC_INCLUDE_DIR})
target_compile_definitions(hostile_fabric PRIVATE REAL_LIBFABRIC="${REAL_LIBFABRIC}")
target_link_libraries(hostile_fabric PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(hostile_fabric PROPERTIES OUTPUT_NAME fabric SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/hostile)

add_executable(delay_line EXCLUDE_FROM_ALL delay_line.cpp)
