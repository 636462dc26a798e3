add_library(warpshmem SHARED
  boundary.cpp channel_calls.cpp created_job.cpp default_job.cpp device_code_calls.cpp embedding.cpp
  embedding_streams.cpp file_calls.cpp gpu_choice.cpp host_caller.cpp job_calls.cpp job_table.cpp
  life_cycle_calls.cpp memory_calls.cpp
  nvtx_range.cpp team_caller.cpp team_calls.cpp typed_calls.cpp typed_collectives.cpp
  region_calls.cpp window_calls.cpp)
add_library(warpshmem::warpshmem ALIAS warpshmem)
target_link_libraries(warpshmem PUBLIC warpshmem_headers PRIVATE warpshmem_job warpshmem_team_storage)
set_target_properties(warpshmem PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nodelete: the job's threads and exit handler must outlive a dlclose.
target_link_options(warpshmem PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete)

add_library(warpshmem_link_end STATIC link_end.c)
set_target_properties(warpshmem_link_end PROPERTIES OUTPUT_NAME nvshmem_device EXPORT_NAME link_end
  ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
target_link_libraries(warpshmem INTERFACE warpshmem_link_end)
# Only GNU ld takes a member of an archive for a common symbol by itself.
target_link_options(warpshmem_link_end INTERFACE $<HOST_LINK:LINKER:--undefined=warpshmem_link_end>)
