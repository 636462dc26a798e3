warpshmem_add_layer(storage
  SOURCES append.cpp buffer.cpp choice.cpp cufile.cpp file.cpp file_system.cpp mover.cpp
    replacement.cpp stage_pool.cpp transfer.cpp
  USES warpshmem_base warpshmem_cuda)
if(WARPSHMEM_CUDA)
  target_sources(warpshmem_storage PRIVATE gpu_buffer.cpp)
endif()

warpshmem_add_layer(team_storage SOURCES team_files.cpp USES warpshmem_storage warpshmem_job)
