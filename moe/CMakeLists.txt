# The part that knows no job, which the tests also run on made-up machines.
warpshmem_add_layer(moe_engine SOURCES engine.cpp plan.cpp USES warpshmem_plain_headers)
target_include_directories(warpshmem_moe_engine PUBLIC include)

add_library(warpshmem_moe SHARED cpu_processor.cpp exchange.cpp)
add_library(warpshmem::moe ALIAS warpshmem_moe)
# The unity file must define this before any of the library's headers.
target_compile_definitions(warpshmem_moe PRIVATE WARPSHMEM_ABORTABLE_WAITS)
target_include_directories(warpshmem_moe PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(warpshmem_moe PUBLIC warpshmem PRIVATE warpshmem_moe_engine ${CMAKE_DL_LIBS})
set_target_properties(warpshmem_moe PROPERTIES EXPORT_NAME moe INSTALL_RPATH "$ORIGIN"
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(WARPSHMEM_CUDA)
  add_library(warpshmem_moe_cuda MODULE gpu_processor.cu)
  target_include_directories(warpshmem_moe_cuda PRIVATE ${PROJECT_SOURCE_DIR} include)
  target_link_libraries(warpshmem_moe_cuda PRIVATE warpshmem)
  set_target_properties(warpshmem_moe_cuda PROPERTIES INSTALL_RPATH "$ORIGIN"
    CUDA_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  add_dependencies(warpshmem_moe warpshmem_moe_cuda)
endif()
