cmake_minimum_required(VERSION 3.22)
project(warpshmem VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "An open GPU SHMEM runtime that NVSHMEM programs recompile against")

option(WARPSHMEM_BUILD_TESTS "Build the tests" OFF)
option(WARPSHMEM_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(WARPSHMEM_WERROR "Make warnings errors" OFF)
set(WARPSHMEM_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as thread")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Targets.cmake)
include(cmake/Kernels.cmake)
include(cmake/Python.cmake)

foreach(folder IN ITEMS device runtime/base runtime/net runtime/control runtime/bootstrap
    runtime/topology runtime/cuda runtime/heap transports core moe tools perftest)
  add_subdirectory(${folder})
endforeach()
include(cmake/Nvtx.cmake)

# NVSHMEM's target names, for a project that adds this one as a subdirectory.
foreach(name IN ITEMS nvshmem nvshmem_host nvshmem_device)
  if(NOT TARGET nvshmem::${name})
    add_library(nvshmem::${name} ALIAS warpshmem)
  endif()
endforeach()

if(WARPSHMEM_PYTHON)
  add_subdirectory(python)
endif()
if(WARPSHMEM_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(WARPSHMEM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/Package.cmake)
endif()
