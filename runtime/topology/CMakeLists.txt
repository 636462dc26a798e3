warpshmem_add_layer(topology SOURCES host.cpp USES warpshmem_base)
