# Only the headers of libfabric and rdma-core are needed to build; a job loads what it needs.
find_path(WARPSHMEM_LIBFABRIC_INCLUDE_DIR rdma/fabric.h DOC "The folder of rdma/fabric.h")
if(NOT WARPSHMEM_LIBFABRIC_INCLUDE_DIR)
  message(FATAL_ERROR
    "rdma/fabric.h is missing: install libfabric-dev, or set WARPSHMEM_LIBFABRIC_INCLUDE_DIR")
endif()
find_path(WARPSHMEM_VERBS_INCLUDE_DIR infiniband/mlx5dv.h DOC "The folder of infiniband/mlx5dv.h")
if(NOT WARPSHMEM_VERBS_INCLUDE_DIR)
  message(FATAL_ERROR "infiniband/mlx5dv.h is missing: install libibverbs-dev (rdma-core 43 or "
    "later), or set WARPSHMEM_VERBS_INCLUDE_DIR")
endif()

set(ibgda nic_buffer.cpp command.cpp completion_entry.cpp connection.cpp dc_targets.cpp
  doorbells.cpp error_monitor.cpp gid_choice.cpp ibgda_transport.cpp key_table.cpp nic.cpp
  queue_counts.cpp queue_set.cpp self_test.cpp verbs.cpp)
list(TRANSFORM ibgda PREPEND ibgda/)
set(proxy buffer_map.cpp descriptor_monitor.cpp device_choice.cpp direct_path.cpp endpoint.cpp
  endpoint_options.cpp frame.cpp gpu_atomics.cpp heap_map.cpp link_monitor.cpp messenger.cpp
  mailboxes.cpp node_proxy.cpp
  mover.cpp provider.cpp proxy_transport.cpp rails.cpp requester.cpp responder.cpp rings.cpp
  rma_trial.cpp service.cpp shm_file.cpp window_map.cpp worker.cpp write_set.cpp)
list(TRANSFORM proxy PREPEND proxy/)
warpshmem_add_layer(transports
  SOURCES buffer_table_writer.cpp host_pages.cpp port_choice.cpp progress_thread.cpp
    p2p/p2p_transport.cpp ${ibgda} ${proxy}
  USES warpshmem_heap)
# Tests link copies of this file with planted bugs in its place.
set_source_files_properties(ibgda/connection.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(warpshmem_transports SYSTEM
  PUBLIC ${WARPSHMEM_LIBFABRIC_INCLUDE_DIR} ${WARPSHMEM_VERBS_INCLUDE_DIR})
