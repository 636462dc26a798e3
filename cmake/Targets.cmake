# warpshmem_add_layer(NAME SOURCES file... [USES target...])
# One folder of the runtime, as the static library warpshmem_NAME. Unit tests link a layer directly.
function(warpshmem_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(warpshmem_${name} STATIC ${arg_SOURCES})
  target_include_directories(warpshmem_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(warpshmem_${name} PUBLIC ${arg_USES})
  set_target_properties(warpshmem_${name} PROPERTIES
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()
