# Only the headers of libfabric are needed to build; the library is loaded when a job needs it.
find_path(WARPSHMEM_LIBFABRIC_INCLUDE_DIR rdma/fabric.h DOC "The folder of rdma/fabric.h")
if(NOT WARPSHMEM_LIBFABRIC_INCLUDE_DIR)
  message(FATAL_ERROR
    "rdma/fabric.h is missing: install libfabric-dev, or set WARPSHMEM_LIBFABRIC_INCLUDE_DIR")
endif()

set(proxy direct_path.cpp endpoint.cpp frame.cpp heap_map.cpp host_pages.cpp messenger.cpp mover.cpp
  progress_thread.cpp provider.cpp proxy_transport.cpp requester.cpp responder.cpp rings.cpp
  service.cpp write_set.cpp)
list(TRANSFORM proxy PREPEND proxy/)
warpshmem_add_layer(transports SOURCES p2p/p2p_transport.cpp ${proxy}
  USES warpshmem_bootstrap warpshmem_heap)
target_include_directories(warpshmem_transports SYSTEM PUBLIC ${WARPSHMEM_LIBFABRIC_INCLUDE_DIR})
