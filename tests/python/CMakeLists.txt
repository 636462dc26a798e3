if(NOT WARPSHMEM_PYTHON)
  return()
endif()

# add_pytest(NAME ARGUMENT... [LAUNCHER word...] [SETTINGS name=value...] [LABEL label...] [TORCH])
function(add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg TORCH "" "LABEL;LAUNCHER;SETTINGS")
  set(python ${Python_EXECUTABLE})
  set(fixture "")
  if(arg_TORCH)
    set(python ${WARPSHMEM_TORCH_VENV}/bin/python)
    set(fixture torch)
    list(APPEND arg_SETTINGS TORCH_EXTENSIONS_DIR=${CMAKE_CURRENT_BINARY_DIR}/extensions
      OMP_NUM_THREADS=1)
  endif()
  add_test(NAME python.${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python WARPSHMEM_BACKEND=cpu
      ${arg_SETTINGS} ${arg_LAUNCHER} ${python} -m pytest -q ${arg_UNPARSED_ARGUMENTS})
  set_tests_properties(python.${name} PROPERTIES
    LABELS "${arg_LABEL}" FIXTURES_REQUIRED "${fixture}")
endfunction()

set(three_pes $<TARGET_FILE:warpshmem-run> -n 3)
add_pytest(job job LAUNCHER ${three_pes})
add_pytest(job_over_proxy job LAUNCHER ${three_pes} LABEL full
  SETTINGS NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=shm)
add_pytest(collectives_on_4_pes job/test_collectives.py LAUNCHER $<TARGET_FILE:warpshmem-run> -n 4)
add_pytest(collectives_over_proxy job/test_collectives.py LAUNCHER $<TARGET_FILE:warpshmem-run> -n 2
  SETTINGS NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=shm)
add_pytest(programs . -m "not gpu and not torch")

add_test(NAME python.install_torch COMMAND sh -c
  [["$0" -m venv "$1" && "$1/bin/pip" install --quiet -r "$2"]]
  ${Python_EXECUTABLE} ${WARPSHMEM_TORCH_VENV} ${CMAKE_CURRENT_SOURCE_DIR}/frameworks.txt)
# The label `torch` marks those of the full tests that CI runs too.
set_tests_properties(python.install_torch PROPERTIES
  LABELS "full;torch" FIXTURES_SETUP torch TIMEOUT 1800)
add_pytest(job_with_torch job LAUNCHER ${three_pes} LABEL full TORCH)
add_pytest(programs_with_torch . -m "torch and not gpu" LABEL full TORCH)
set_tests_properties(python.programs_with_torch PROPERTIES TIMEOUT 1500)

add_pytest(torch_backend ../torch/job -m "not slow" LAUNCHER ${three_pes} LABEL full torch TORCH)
add_pytest(torch_backend_over_proxy ../torch/job LAUNCHER $<TARGET_FILE:warpshmem-run> -n 4
  LABEL full TORCH SETTINGS NVSHMEM_DISABLE_P2P=1 NVSHMEM_LIBFABRIC_PROVIDER=shm)
add_pytest(torch_programs ../torch/test_programs.py -k "not models" LABEL full TORCH)
add_pytest(torch_survivors ../torch/test_failures.py -k manuals LABEL full torch TORCH)
add_pytest(torch_failures ../torch/test_failures.py -k "not manuals" LABEL full TORCH)
add_pytest(torch_models ../torch/test_programs.py -k models LABEL full TORCH)
set_tests_properties(python.torch_backend python.torch_backend_over_proxy python.torch_programs
  python.torch_survivors python.torch_failures python.torch_models PROPERTIES TIMEOUT 1800)

if(WARPSHMEM_NVTX_INCLUDE_DIR)
  add_library(fake_profiler MODULE fake_profiler.c)
  target_include_directories(fake_profiler SYSTEM PRIVATE ${WARPSHMEM_NVTX_INCLUDE_DIR})
endif()

# job_with_torch runs the rest of test_compile.py, and all of it with Inductor too.
add_pytest(custom_ops job/test_compile.py job/test_teams.py job/test_checkpoints.py
  -k "aot_eager and not (again or ddp or shapes or tracers or budget or parameter) or of_torch or process_group"
  LAUNCHER $<TARGET_FILE:warpshmem-run> -n 2 LABEL torch TORCH)
set_tests_properties(python.custom_ops PROPERTIES TIMEOUT 600)
set_tests_properties(python.job_with_torch PROPERTIES TIMEOUT 2400)
