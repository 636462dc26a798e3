if(WARPSHMEM_SANITIZE)
  return() # launchers and libpmix are not the product; tests/bootstrap runs the same code
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

add_executable(launched_pe pe.c)
target_link_libraries(launched_pe PRIVATE warpshmem ${CMAKE_DL_LIBS})
target_compile_options(launched_pe PRIVATE -O0)
add_dependencies(launched_pe warpshmem-run hostile_fabric)

# add_launcher_test(FILE NAME [CLASSES CLASS...] [PROPERTIES ...]) runs the class NAME of
# FILE_test.py, or else the CLASSES side by side.
function(add_launcher_test file name)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "CLASSES;PROPERTIES")
  if(NOT test_CLASSES)
    set(test_CLASSES ${name})
  endif()
  add_test(NAME launchers.${name} COMMAND ${CMAKE_COMMAND} -E env
    BUILD=${PROJECT_BINARY_DIR} RELEASE=${PROJECT_VERSION}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/${file}_test.py ${test_CLASSES})
  set_tests_properties(launchers.${name} PROPERTIES SKIP_RETURN_CODE 77 ${test_PROPERTIES})
endfunction()

add_launcher_test(launchers Each CLASSES Mpirun Hydra SrunPmix SrunPmi2)
add_launcher_test(launchers SixteenPes)
add_launcher_test(faults Surroundings CLASSES Environment Locality UnknownClients)
add_launcher_test(waits Waits CLASSES SlowStart CutLink SlowPes StoppedProxy StoppedJob)
add_launcher_test(waits Outages CLASSES Outage OutageOfTheInterface CutProxyLink)
# Each starts dozens of jobs at once, whose init has to end within a short timeout.
set_tests_properties(launchers.Waits launchers.Outages PROPERTIES RESOURCE_LOCK many_jobs)
add_launcher_test(orphans Orphans CLASSES KilledLauncher TorchrunAgent)
add_launcher_test(shortages Shortages CLASSES SharedMemory Descriptors)
add_launcher_test(load ShortLoad)

if(WARPSHMEM_PYTHON)
  add_launcher_test(python Python PROPERTIES ENVIRONMENT PYTHON=${Python_EXECUTABLE})
  add_launcher_test(partition Partition PROPERTIES ENVIRONMENT PYTHON=${Python_EXECUTABLE})
  add_launcher_test(python Survivors PROPERTIES ENVIRONMENT PYTHON=${Python_EXECUTABLE} LABELS full)
  add_launcher_test(python Torchrun
    PROPERTIES ENVIRONMENT PYTHON=${WARPSHMEM_TORCH_VENV}/bin/python
    LABELS full FIXTURES_REQUIRED torch)
  add_launcher_test(backend TorchBackend PROPERTIES LABELS full FIXTURES_REQUIRED torch)
  set_property(TEST launchers.TorchBackend PROPERTY ENVIRONMENT
    PYTHON=${WARPSHMEM_TORCH_VENV}/bin/python
    TORCH_EXTENSIONS_DIR=${PROJECT_BINARY_DIR}/tests/python/extensions)
endif()

add_launcher_test(waits LongOutageOfTheInterface PROPERTIES LABELS full)
add_launcher_test(launchers PmixVersions PROPERTIES LABELS full)
add_launcher_test(launchers SixteenPesUnderTheOthers PROPERTIES LABELS full)
add_launcher_test(load FullLoad PROPERTIES LABELS full TIMEOUT 1800)
