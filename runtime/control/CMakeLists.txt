warpshmem_add_layer(control
  SOURCES abort.cpp acceptor.cpp join.cpp matcher.cpp membership.cpp membership_server.cpp
    messages.cpp oob_group.cpp shm_allgather.cpp shm_allgather_setup.cpp slow_start.cpp
    survivors.cpp tree_control.cpp tree_node.cpp
  USES warpshmem_net warpshmem_plain_headers)
target_compile_definitions(warpshmem_control PRIVATE WARPSHMEM_RELEASE="${PROJECT_VERSION}")
