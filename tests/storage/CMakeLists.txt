# system_calls.cpp stands in for functions of libc, so the library must see the program's symbols.
add_executable(storage_test append_test.cpp engine_test.cpp failure_test.cpp fixture.cpp
  system_calls.cpp transfer_test.cpp)
target_link_libraries(storage_test PRIVATE
  warpshmem warpshmem_plain_headers warpshmem_base GTest::gmock_main)
target_link_options(storage_test PRIVATE -rdynamic)

add_test(NAME storage.host COMMAND storage_test --gtest_filter=-Huge*:CuFile*)
add_test(NAME storage.huge COMMAND storage_test --gtest_filter=Huge*)
set_tests_properties(storage.huge PROPERTIES LABELS full)

add_executable(storage_disk_test disk_test.cpp)
target_link_libraries(storage_disk_test PRIVATE warpshmem_storage GTest::gtest_main)
add_test(NAME storage.disks COMMAND storage_disk_test)
if(NOT WARPSHMEM_CUDA)
  return()
endif()

set(fakes ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/storage-fakes)
add_library(storage_fake_driver SHARED fake_driver.cpp ../gpus/fake_driver_defaults.cpp)
target_include_directories(storage_fake_driver PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(storage_fake_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(storage_fake_driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${fakes} UNITY_BUILD OFF)
add_library(storage_fake_cufile MODULE fake_cufile.c)
target_compile_definitions(storage_fake_cufile PRIVATE _GNU_SOURCE)
target_link_libraries(storage_fake_cufile PRIVATE storage_fake_driver)
target_link_options(storage_fake_cufile PRIVATE LINKER:--no-as-needed) # its one use of it is weak
set_target_properties(storage_fake_cufile PROPERTIES
  OUTPUT_NAME cufile SUFFIX .so.0 LIBRARY_OUTPUT_DIRECTORY ${fakes})

add_test(NAME storage.fake_gpu COMMAND storage_test --gtest_filter=-Huge*)
set_tests_properties(storage.fake_gpu PROPERTIES
  ENVIRONMENT "STORAGE_MEMORY=fake;LD_LIBRARY_PATH=${fakes}")
