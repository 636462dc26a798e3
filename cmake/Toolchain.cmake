# Compilers and their flags. Sets WARPSHMEM_CUDA to whether the CUDA backend is built.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

# NVIDIA's installer does not put nvcc on the PATH, and pip would not show that CUDA was left out.
if(PROJECT_IS_TOP_LEVEL)
  set(ENV{PATH} "$ENV{PATH}:$ENV{CUDA_HOME}/bin:/usr/local/cuda/bin")
endif()
if(NOT DEFINED WARPSHMEM_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(cuda_found ON)
  endif()
endif()
option(WARPSHMEM_CUDA "Build the CUDA backend (the default where nvcc is found)" ${cuda_found})

if(WARPSHMEM_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    # PTX for sm_75 runs on every supported GPU; machine code spares the common ones its compilation.
    set(CMAKE_CUDA_ARCHITECTURES "75-virtual;80-real;90" CACHE STRING "The GPUs to build for")
  endif()
  enable_language(CUDA)
  find_package(CUDAToolkit 12.0 REQUIRED)
  set(CMAKE_CUDA_STANDARD 17)
  set(CMAKE_CUDA_STANDARD_REQUIRED ON)
endif()
message(STATUS "warpshmem: CUDA backend ${WARPSHMEM_CUDA}")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Most of a file's compile time goes to the standard headers, so a target is compiled as one file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
find_package(Threads REQUIRED)

# Our own files include what they use. Programs that link the library do not inherit this.
add_compile_definitions(WARPSHMEM_NO_IMPLIED_INCLUDES)

add_compile_options(
  "$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
if(WARPSHMEM_WERROR)
  add_compile_options(
    "$<$<COMPILE_LANGUAGE:C,CXX>:-Werror>" "$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()
if(WARPSHMEM_SANITIZE)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-fsanitize=${WARPSHMEM_SANITIZE};-g1>"
    "$<$<COMPILE_LANGUAGE:C,CXX>:-fno-sanitize-recover=all;-fno-omit-frame-pointer>")
  add_link_options(-fsanitize=${WARPSHMEM_SANITIZE})
endif()
