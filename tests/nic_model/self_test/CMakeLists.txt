add_library(nic_model_fake_cuda SHARED fake_cuda.cpp)
target_compile_options(nic_model_fake_cuda PRIVATE -O0)
set_target_properties(nic_model_fake_cuda PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nic-model-fakes)

add_executable(nic_model_test child.cpp devx_rig.cpp rules_test.cpp traffic_test.cpp)
target_compile_options(nic_model_test PRIVATE -O0)
target_compile_definitions(nic_model_test PRIVATE FAKE_CUDA="$<TARGET_FILE:nic_model_fake_cuda>")
target_link_libraries(nic_model_test PRIVATE nic_model_verbs GTest::gtest_main ${CMAKE_DL_LIBS})
add_dependencies(nic_model_test nic_model nic_model_fake_cuda)
add_test(NAME nic_model
  COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model $<TARGET_FILE:nic_model_test>)
set_tests_properties(nic_model PROPERTIES
  ENVIRONMENT NIC_MODEL_NICS=ib,roce,ib+down,ib-grh TIMEOUT 120)
