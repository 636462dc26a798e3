find_package(GTest REQUIRED)
include(GoogleTest)

foreach(folder IN ITEMS support unit bootstrap protocol conformance job tools perftest examples
    headers install)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
