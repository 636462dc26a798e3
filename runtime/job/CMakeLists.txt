warpshmem_add_layer(job
  SOURCES alarm_monitor.cpp assembly.cpp ending.cpp job.cpp local_buffers.cpp module_registry.cpp
    board_sharing.cpp freed_blocks.cpp host_budget.cpp launcher_watch.cpp meeting_board.cpp
    p2p_self_test.cpp
    network.cpp process.cpp reach_map.cpp resources.cpp roster.cpp symmetric_heap.cpp
    team_maker.cpp team_plan.cpp team_split.cpp deadlock_watch.cpp stall_texts.cpp watchdog.cpp
  USES warpshmem_bootstrap warpshmem_engine warpshmem_transports)
