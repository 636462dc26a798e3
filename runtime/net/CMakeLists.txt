warpshmem_add_layer(net
  SOURCES descriptor_exchange.cpp endpoint.cpp framed_socket.cpp host_probe.cpp interfaces.cpp
    socket.cpp
  USES warpshmem_base)
