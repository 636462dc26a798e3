add_executable(unit_test
  descriptor_test.cpp heap_pages_test.cpp host_memory_test.cpp memory_bookkeeping_test.cpp
  messages_test.cpp routing_test.cpp settings_test.cpp settings_page_test.cpp shm_allgather_test.cpp
  team_test.cpp typed_settings_test.cpp)
target_link_libraries(unit_test PRIVATE warpshmem_job GTest::gmock GTest::gtest_main)
target_compile_definitions(unit_test PRIVATE DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
target_compile_options(unit_test PRIVATE -O0)

# A list of labels does not survive gtest_discover_tests, so these quick tests run in batches.
add_test(NAME unit_on_one_thread COMMAND unit_test --gtest_filter=-Descriptors.*:SharedMemory.*)
set_tests_properties(unit_on_one_thread PROPERTIES LABELS sanitize TIMEOUT 300)
add_test(NAME unit_descriptors COMMAND unit_test --gtest_filter=Descriptors.*)
set_tests_properties(unit_descriptors PROPERTIES LABELS "sanitize;tsan" TIMEOUT 300)
add_test(NAME unit_shm_allgather COMMAND unit_test --gtest_filter=SharedMemory.*)
set_tests_properties(unit_shm_allgather PROPERTIES LABELS "sanitize;tsan" TIMEOUT 300)

add_library(counted_allocator OBJECT ${PROJECT_SOURCE_DIR}/runtime/heap/offset_allocator.cpp)
target_include_directories(counted_allocator PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(counted_allocator PUBLIC warpshmem_plain_headers)
target_compile_options(counted_allocator PRIVATE -O0 -fsanitize-coverage=trace-pc)
add_executable(allocator_work_test allocator_work_test.cpp)
target_link_libraries(allocator_work_test PRIVATE counted_allocator GTest::gtest_main)
target_compile_options(allocator_work_test PRIVATE -O0)
add_test(NAME unit_allocator_work COMMAND allocator_work_test)
set_tests_properties(unit_allocator_work PROPERTIES TIMEOUT 300)
