# A doctor for each bug that tests/ibgda/planted.cmake has planted, built only by the long tests.

add_custom_target(doctor_planted)
add_dependencies(doctor_planted warpshmem-run nic_model)
file(GLOB copies LIST_DIRECTORIES true ${PROJECT_BINARY_DIR}/tests/ibgda/planted*/*)
foreach(copy IN LISTS copies)
  cmake_path(GET copy FILENAME name)
  # Headers include each other by relative paths, so the planted ones need a whole tree of links.
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/planted/${name})
  file(GLOB headers ${copy}/*.h)
  file(GLOB sources ${copy}/*.cpp)
  file(REMOVE_RECURSE ${folder}/include)
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND cp -rs ${PROJECT_SOURCE_DIR}/device/include ${folder})
  execute_process(COMMAND ln -sf ${headers} ${folder}/include/warpshmem/transport)

  set(program doctor_planted_${name})
  add_library(${program}_code OBJECT EXCLUDE_FROM_ALL
    ${PROJECT_SOURCE_DIR}/tools/doctor/validate/cpu_threads.cpp ${sources})
  target_include_directories(${program}_code BEFORE PRIVATE ${folder}/include)
  target_compile_options(${program}_code PRIVATE -O0 -w)
  target_link_libraries(${program}_code PRIVATE warpshmem_job)
  # The linker takes the first of two definitions, which is the planted one.
  add_executable(${program} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${program}_code>)
  target_link_libraries(${program} PRIVATE warpshmem_doctor)
  target_link_options(${program} PRIVATE LINKER:--allow-multiple-definition)
  set_target_properties(${program} PROPERTIES OUTPUT_NAME doctor RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_dependencies(doctor_planted ${program})
endforeach()

add_test(NAME doctor.build_long_tests COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
  --target doctor_planted)
set_tests_properties(doctor.build_long_tests PROPERTIES
  LABELS full FIXTURES_SETUP doctor_planted TIMEOUT 1200 RUN_SERIAL ON)
