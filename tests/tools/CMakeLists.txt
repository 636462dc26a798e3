set(fakes ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/launcher-fakes)
add_library(launcher_fake_driver MODULE fake_driver.c)
set_target_properties(launcher_fake_driver PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${fakes})
configure_file(fake_mps_control.sh ${fakes}/nvidia-cuda-mps-control COPYONLY)

add_executable(launcher_test
  exit_test.cpp fixture.cpp mps_test.cpp output_test.cpp start_test.cpp)
target_compile_options(launcher_test PRIVATE -O0)
target_link_libraries(launcher_test PRIVATE test_support GTest::gtest_main)
add_dependencies(launcher_test warpshmem-run launcher_fake_driver)
# These wait out the launcher's periods of grace.
set(long "*.DeliversCtrlCOnce*:*.WaitsForASlowPe*:*.EndsADaemonThatDoesNotQuit")
gtest_discover_tests(launcher_test NO_PRETTY_VALUES TEST_FILTER "-${long}"
  PROPERTIES LABELS sanitize)
gtest_discover_tests(launcher_test NO_PRETTY_VALUES TEST_FILTER "${long}" PROPERTIES LABELS full)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME Layers COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.py)
