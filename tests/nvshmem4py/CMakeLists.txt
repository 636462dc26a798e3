if(NOT WARPSHMEM_PYTHON)
  return()
endif()

set(venv ${CMAKE_CURRENT_BINARY_DIR}/venv)
add_test(NAME nvshmem4py.install COMMAND sh -c
  [["$0" -m venv "$1" && "$1/bin/pip" install --quiet -r "$2"]]
  ${Python_EXECUTABLE} ${venv} ${CMAKE_CURRENT_SOURCE_DIR}/requirements.txt)
set_tests_properties(nvshmem4py.install PROPERTIES LABELS full FIXTURES_SETUP nvshmem4py TIMEOUT 1800)

add_kernels_test(nvshmem4py.programs ${venv}/bin/python full nvshmem4py ${CMAKE_CURRENT_SOURCE_DIR})
add_kernels_test(kernels.numba ${venv}/bin/python full nvshmem4py test_numba.py)
if(TARGET warpshmem_bitcode)
  add_kernels_test(kernels.newest_triton ${venv}/bin/python full nvshmem4py
    test_triton.py -m "not full")
endif()
