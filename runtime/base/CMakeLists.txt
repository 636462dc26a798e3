warpshmem_add_layer(base
  SOURCES deadline.cpp descriptor_limit.cpp error.cpp log.cpp parse.cpp settings.cpp
    shared_library.cpp text.cpp thread.cpp token.cpp typed_settings.cpp
  USES Threads::Threads ${CMAKE_DL_LIBS})
