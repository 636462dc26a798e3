if(WARPSHMEM_SANITIZE)
  return() # a plain program cannot link an instrumented library
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# add_install_test(CLASS [PROPERTY VALUE]...) runs one class of install_test.py.
function(add_install_test class)
  add_test(NAME install.${class} COMMAND ${CMAKE_COMMAND} -E env
    BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER} CMAKE=${CMAKE_COMMAND}
    NVCC=${CMAKE_CUDA_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py ${class})
  set_tests_properties(install.${class} PROPERTIES ${ARGN})
endfunction()

add_install_test(Install FIXTURES_SETUP prefix)
foreach(class IN ITEMS Prefix LinkLines FindPackage)
  add_install_test(${class} FIXTURES_REQUIRED prefix)
endforeach()
if(WARPSHMEM_CUDA)
  add_install_test(CudaBuilds FIXTURES_REQUIRED prefix FIXTURES_SETUP cuda_consumers)
  add_install_test(CudaRuns FIXTURES_REQUIRED cuda_consumers LABELS gpu
    SKIP_REGULAR_EXPRESSION "skipped 'no GPU'")
endif()
