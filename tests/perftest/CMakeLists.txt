find_package(nlohmann_json 3.9 REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_library(perftest_faulty_library MODULE faulty_library.c)
target_compile_definitions(perftest_faulty_library PRIVATE _GNU_SOURCE)
target_link_libraries(perftest_faulty_library PRIVATE ${CMAKE_DL_LIBS})

add_executable(perftest_test perftest_test.cpp)
target_compile_options(perftest_test PRIVATE -O0)
target_link_libraries(perftest_test PRIVATE
  test_support GTest::gtest_main nlohmann_json::nlohmann_json)
add_dependencies(perftest_test warpshmem-run warpshmem-perf perftest_faulty_library)
gtest_discover_tests(perftest_test TEST_FILTER "-Gpu*" PROPERTIES LABELS sanitize)
gtest_discover_tests(perftest_test TEST_FILTER "Gpu*" PROPERTIES LABELS gpu)

add_test(NAME CompareNvshmem
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/compare_test.py ${PROJECT_BINARY_DIR})
add_test(NAME CompareFabric
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/fabric_test.py ${PROJECT_BINARY_DIR})
add_test(NAME CompareCollectives
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/collectives_test.py ${PROJECT_BINARY_DIR})
add_test(NAME CollectivesBenchmark COMMAND Python3::Interpreter
  ${CMAKE_CURRENT_SOURCE_DIR}/collectives_benchmark_test.py ${PROJECT_BINARY_DIR})
set_tests_properties(CompareNvshmem CompareFabric CompareCollectives PROPERTIES LABELS full)
