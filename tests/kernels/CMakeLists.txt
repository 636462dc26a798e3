# Kernels in Python are compiled here. scripts/gpu-check runs those of gpu/.
if(NOT WARPSHMEM_PYTHON)
  return()
endif()

# add_kernels_test(NAME PYTHON LABEL FIXTURE PYTEST_ARGUMENT...)
function(add_kernels_test name python label fixture)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_FUNCTION_LIST_DIR}
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python WARPSHMEM_BACKEND=cpu
      ${python} -m pytest -q ${ARGN})
  set_tests_properties(${name} PROPERTIES
    LABELS "${label}" FIXTURES_REQUIRED "${fixture}" TIMEOUT 1500)
endfunction()

add_kernels_test(kernels.calls ${Python_EXECUTABLE} "" "" test_kernel_calls.py)
if(TARGET warpshmem_bitcode)
  set(with_torch ${WARPSHMEM_TORCH_VENV}/bin/python)
  add_kernels_test(kernels.triton ${with_torch} torch torch test_triton.py -m "not full")
  add_kernels_test(kernels.triton_every_call ${with_torch} full torch test_triton.py -m full)
endif()
