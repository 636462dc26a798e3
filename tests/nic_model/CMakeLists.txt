find_library(IBVERBS_LIBRARY ibverbs REQUIRED)
find_library(MLX5_LIBRARY mlx5 REQUIRED)

add_library(nic_model MODULE
  call.cpp chance.cpp completion.cpp connection.cpp cuda_hooks.cpp dc.cpp devx_commands.cpp dma.cpp
  engine.cpp fabric.cpp fetch.cpp gpu_copier.cpp model.cpp nic.cpp placement.cpp registration.cpp
  requester.cpp responder.cpp rules.cpp settings.cpp system_calls.cpp verbs_commands.cpp wqe.cpp)
# It is loaded into shells and launchers too, so it brings no sanitizer and shows no C++ library.
# Its dlsym needs a tail call in every kind of build.
target_compile_options(nic_model PRIVATE -O1 -foptimize-sibling-calls -fno-sanitize=all)
target_link_options(nic_model PRIVATE
  -fno-sanitize=all -static-libstdc++ LINKER:--exclude-libs,ALL LINKER:-z,defs)
target_link_libraries(nic_model PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(nic_model PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
configure_file(with-nic-model ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/with-nic-model COPYONLY)

add_library(nic_model_verbs STATIC verbs_pair.cpp)
target_compile_options(nic_model_verbs PRIVATE -O0)
target_include_directories(nic_model_verbs PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(nic_model_verbs PUBLIC ${MLX5_LIBRARY} ${IBVERBS_LIBRARY})

add_subdirectory(self_test)
