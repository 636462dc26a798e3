# Sets WARPSHMEM_PYTHON to whether the Python package is built. By default it is built for a wheel,
# and with the tests where the checkout's .venv has nanobind.

set(venv ${PROJECT_SOURCE_DIR}/.venv)
file(GLOB venv_nanobind ${venv}/lib/python3*/site-packages/nanobind)
if(WARPSHMEM_BUILD_TESTS AND venv_nanobind AND NOT WARPSHMEM_SANITIZE)
  set(Python_EXECUTABLE ${venv}/bin/python CACHE FILEPATH "The Python to build the package for")
  set(python_wanted ON)
elseif(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  set(python_wanted ON)
else()
  set(python_wanted OFF)
endif()

set(WARPSHMEM_PYTHON AUTO CACHE STRING "Build the Python package: ON, OFF or AUTO")
if(WARPSHMEM_PYTHON STREQUAL "AUTO")
  set(WARPSHMEM_PYTHON ${python_wanted})
endif()
if(WARPSHMEM_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  set(WARPSHMEM_TORCH_VENV ${PROJECT_BINARY_DIR}/tests/python/frameworks CACHE PATH
    "The environment that the tests with PyTorch fill from tests/python/frameworks.txt")
endif()
