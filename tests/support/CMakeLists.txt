add_library(test_support STATIC process.cpp)
target_link_libraries(test_support PUBLIC warpshmem_base GTest::gmock)
