# Machines with several GPUs, behind a fake driver. The doctor's tests use it too.
if(NOT WARPSHMEM_CUDA OR WARPSHMEM_SANITIZE)
  return()
endif()

add_library(gpus_fake_driver MODULE
  fake_driver.cpp fake_driver_defaults.cpp fake_memory.cpp fake_multicast.cpp fake_streams.cpp
  fake_windows.cpp)
target_include_directories(gpus_fake_driver PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(gpus_fake_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(gpus_fake_driver PRIVATE warpshmem_plain_headers)
target_compile_options(gpus_fake_driver PRIVATE -O0)
set_target_properties(gpus_fake_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/gpu-fakes)
set_source_files_properties(fake_driver_defaults.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

add_library(gpus_fake_nvml MODULE fake_nvml.cpp)
target_include_directories(gpus_fake_nvml PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(gpus_fake_nvml SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_options(gpus_fake_nvml PRIVATE -O0)
set_target_properties(gpus_fake_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/gpu-fakes)
add_dependencies(gpus_fake_driver gpus_fake_nvml)

add_executable(fake_gpu_pe pe.cpp)
target_link_libraries(fake_gpu_pe PRIVATE warpshmem warpshmem_cuda ${CMAKE_DL_LIBS})
target_compile_options(fake_gpu_pe PRIVATE -O0)
add_dependencies(fake_gpu_pe gpus_fake_driver)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME made_up_gpus COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/gpus_test.py)
set_tests_properties(made_up_gpus PROPERTIES ENVIRONMENT BUILD=${PROJECT_BINARY_DIR} TIMEOUT 300)
foreach(class IN ITEMS HiddenGpus Domains DomainWindows DomainFaults Multicast)
  add_test(NAME made_up_gpus.${class}
    COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/nvlink_test.py ${class})
  set_tests_properties(made_up_gpus.${class} PROPERTIES
    ENVIRONMENT BUILD=${PROJECT_BINARY_DIR} TIMEOUT 600)
endforeach()
set_tests_properties(made_up_gpus.DomainFaults PROPERTIES LABELS full)
