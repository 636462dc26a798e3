add_subdirectory(backend)

# These folders are one library, so that the unity build reads their headers once.
warpshmem_add_layer(job
  SOURCES routing/network.cpp routing/p2p_self_test.cpp routing/peer_info.cpp
    routing/nvlink_domains.cpp routing/provider_choice.cpp routing/reach_map.cpp
    routing/window_proxy.cpp memory/multicast.cpp
    memory/host_budget.cpp memory/local_buffers.cpp memory/pending_frees.cpp
    memory/symmetric_heap.cpp memory/window_tables.cpp memory/windows.cpp
    team/team_maker.cpp team/team_plan.cpp team/team_split.cpp team/team_tree.cpp
    monitor/call_texts.cpp monitor/call_timer.cpp monitor/deadlock_detector.cpp
    monitor/device_error_monitor.cpp monitor/stall_texts.cpp monitor/watchdog.cpp
    job/job.cpp job/resources.cpp
  USES warpshmem_bootstrap warpshmem_backend)

add_subdirectory(storage)
add_subdirectory(api)
