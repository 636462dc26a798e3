# The watchdog, waits that give up, calls that disagree, and the macros by which a file checks its
# calls or leaves transports out.
add_executable(stuck_pe_cpu pe.cpp)
target_link_libraries(stuck_pe_cpu PRIVATE warpshmem Threads::Threads)
add_executable(survivor_pe survivor_pe.cpp)
target_link_libraries(survivor_pe PRIVATE warpshmem_job)
target_compile_options(survivor_pe PRIVATE -O0)

if(WARPSHMEM_CUDA)
  add_executable(stuck_pe_gpu gpu_pe.cu)
  target_link_libraries(stuck_pe_gpu PRIVATE warpshmem)
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
foreach(class IN ITEMS Cpu Gpu)
  add_test(NAME stuck.${class} COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/stuck_test.py
    ${class})
  set_tests_properties(stuck.${class} PROPERTIES ENVIRONMENT BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
set_tests_properties(stuck.Gpu PROPERTIES
  LABELS gpu RESOURCE_LOCK gpu SKIP_REGULAR_EXPRESSION "skipped=")
