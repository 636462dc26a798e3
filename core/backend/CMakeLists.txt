warpshmem_add_layer(backend SOURCES cpu_device.cpp module_registry.cpp selection.cpp
  ../collectives/requests.cpp
  USES warpshmem_transports)
if(NOT WARPSHMEM_CUDA)
  target_sources(warpshmem_backend PRIVATE gpu_absent.cpp)
  return()
endif()

# The kernels become fat binaries inside the library, which loads them through the driver. For the
# default job, those of point-to-point calls have no code for an abort flag.
warpshmem_add_kernels(collective_kernels collective_kernels.cu kernel_set.cpp)
warpshmem_add_kernels(multicast_kernels multicast_kernels.cu kernel_set.cpp)
warpshmem_add_kernels(kernels kernels.cu kernel_set.cpp)
warpshmem_add_kernels(abortable_kernels kernels.cu kernel_set.cpp -DWARPSHMEM_ABORTABLE_WAITS)
warpshmem_add_kernels(window_kernels window_kernels.cu kernel_set.cpp)

target_sources(warpshmem_backend PRIVATE
  gpu_copy_queue.cpp gpu_device_code.cpp gpu_device.cpp gpu_operations.cpp
  gpu_requests.cpp gpu_transport_access.cpp host_stream.cpp kernel_set.cpp queued_work.cpp stream_scope.cpp
  team_order.cpp gpu_ipc.cpp gpu_pages.cpp)
