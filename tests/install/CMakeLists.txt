if(WARPSHMEM_SANITIZE)
  return() # a plain program cannot link an instrumented library
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

set(settings BUILD=${PROJECT_BINARY_DIR} CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER}
  CMAKE=${CMAKE_COMMAND} NVCC=${CMAKE_CUDA_COMPILER} CMAKE_GENERATOR=${CMAKE_GENERATOR}
  VERSION=${PROJECT_VERSION} NVCC_APPEND_FLAGS=-DWARPSHMEM_NO_IMPLIED_INCLUDES)

# add_install_test(CLASS [PROPERTY VALUE]...) runs one class of the file that `script` names.
function(add_install_test class)
  add_test(NAME install.${class} COMMAND ${CMAKE_COMMAND} -E env ${settings}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${class})
  set_tests_properties(install.${class} PROPERTIES ${ARGN})
endfunction()

set(script install_test.py)
add_install_test(Install FIXTURES_SETUP prefix)
foreach(class IN ITEMS Prefix LinkLines FindPackage Manual)
  add_install_test(${class} FIXTURES_REQUIRED prefix)
endforeach()
add_install_test(Packages FIXTURES_REQUIRED prefix LABELS full)
if(WARPSHMEM_CUDA)
  add_install_test(CudaBuilds FIXTURES_REQUIRED prefix FIXTURES_SETUP cuda_consumers LABELS full)
  add_install_test(CudaRuns FIXTURES_REQUIRED cuda_consumers LABELS gpu
    SKIP_REGULAR_EXPRESSION "skipped 'no GPU'")
  set_property(TEST install.CudaRuns APPEND PROPERTY LABELS full)
endif()

set(script rebuild_test.py)
foreach(class IN ITEMS FetchContent Wheel PipFromGit NvccOffThePath Cuda12)
  add_install_test(${class} LABELS full TIMEOUT 1800 SKIP_REGULAR_EXPRESSION "skipped '")
endforeach()

add_custom_target(update-symbols
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/symbols.py $<TARGET_FILE:warpshmem>
  VERBATIM)
