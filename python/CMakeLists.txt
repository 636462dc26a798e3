# The package warpshmem. In the build tree it can be imported from the folder python/; in a wheel
# the whole prefix is installed inside it.
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "nanobind is missing: run ${Python_EXECUTABLE} -m pip install nanobind")
endif()

# Our warnings are not for nanobind's own sources.
get_directory_property(our_options COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(warpshmem_python NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN warpshmem
  binding/collectives.cpp binding/files.cpp binding/gil_release.cpp binding/jobs.cpp
  binding/module.cpp binding/moe.cpp binding/span.cpp binding/streams.cpp binding/transfers.cpp
  binding/windows.cpp)
target_compile_options(warpshmem_python PRIVATE ${our_options})
target_include_directories(warpshmem_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(warpshmem_python PRIVATE warpshmem warpshmem_moe warpshmem_plain_headers)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON)

set(package ${CMAKE_CURRENT_BINARY_DIR}/warpshmem)
set_target_properties(warpshmem_python PROPERTIES OUTPUT_NAME _core UNITY_BUILD ON
  LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")

if(SKBUILD)
  install(TARGETS warpshmem_python LIBRARY DESTINATION .)
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS warpshmem/*.py warpshmem/*.pyi warpshmem/py.typed)
file(GLOB subpackages CONFIGURE_DEPENDS warpshmem/*/__init__.py)
list(TRANSFORM subpackages REPLACE "/__init__.py$" "")
foreach(path IN LISTS sources subpackages ITEMS ${PROJECT_SOURCE_DIR}/device/include
    ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  cmake_path(GET path FILENAME name)
  file(CREATE_LINK ${path} ${package}/${name} SYMBOLIC)
endforeach()
