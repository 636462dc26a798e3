warpshmem_add_layer(transports SOURCES p2p/p2p_transport.cpp USES warpshmem_heap)
