if(WARPSHMEM_SANITIZE)
  return() # the doctor leaves libraries loaded, and ends its children without their exit handlers
endif()
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

# add_doctor_test(CLASS [PROPERTY VALUE]...) runs one class of doctor_test.py.
function(add_doctor_test class)
  add_test(NAME doctor.${class} COMMAND ${CMAKE_COMMAND} -E env BUILD=${PROJECT_BINARY_DIR}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/doctor_test.py ${class})
  set_tests_properties(doctor.${class} PROPERTIES TIMEOUT 300 ${ARGN})
endfunction()

foreach(class IN ITEMS Alone Jobs Nics)
  add_doctor_test(${class})
endforeach()
add_doctor_test(Namespaces SKIP_REGULAR_EXPRESSION "skipped=")
add_doctor_test(Large LABELS full)
add_doctor_test(Installed FIXTURES_REQUIRED prefix)

# add_validate_test(CLASS [PROPERTY VALUE]...) does the same with validate_test.py.
function(add_validate_test class)
  add_test(NAME doctor.validate.${class} COMMAND ${CMAKE_COMMAND} -E env BUILD=${PROJECT_BINARY_DIR}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/validate_test.py ${class})
  set_tests_properties(doctor.validate.${class} PROPERTIES TIMEOUT 1200 ${ARGN})
endfunction()

include(planted.cmake)
add_validate_test(Quick)
add_validate_test(Long LABELS full)
add_validate_test(Planted LABELS full FIXTURES_REQUIRED doctor_planted)

set(validate ${PROJECT_SOURCE_DIR}/tools/doctor/validate)
add_executable(diagnosis_test diagnosis_test.cpp ${validate}/diagnosis.cpp ${validate}/pairing.cpp)
target_link_libraries(diagnosis_test PRIVATE warpshmem_base GTest::gtest_main)
target_compile_options(diagnosis_test PRIVATE -O0)
add_test(NAME doctor.validate.diagnosis COMMAND diagnosis_test)

if(WARPSHMEM_CUDA)
  add_doctor_test(FakeGpus)
  add_doctor_test(FakeGpusThatHang LABELS full)
endif()
