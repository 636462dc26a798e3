# A user's project. PACKAGE is what it looks for, and TARGETS what it links.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

find_package(${PACKAGE} REQUIRED)
find_package(${PACKAGE} REQUIRED) # as a second folder of the project would

if(CMAKE_CUDA_ARCHITECTURES)
  enable_language(CUDA)
  add_executable(ring ring_main.cu ring_send.cu)
  set_target_properties(ring PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
else()
  add_executable(ring ring.c)
endif()
target_link_libraries(ring PRIVATE ${TARGETS})
