warpshmem_add_layer(backend SOURCES cpu_device.cpp module_registry.cpp selection.cpp
  ../collectives/requests.cpp
  USES warpshmem_transports)
if(NOT WARPSHMEM_CUDA)
  target_sources(warpshmem_backend PRIVATE gpu_absent.cpp)
  return()
endif()

# The kernels become fat binaries inside the library, which loads them through the driver. For the
# default job, those of point-to-point calls have no code for an abort flag.
set(architecture_flags "")
foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
  if(NOT architecture MATCHES "^([0-9]+[a-z]?)(-real|-virtual)?$")
    list(APPEND architecture_flags -arch=${architecture})
    continue()
  endif()
  set(number ${CMAKE_MATCH_1})
  set(form "${CMAKE_MATCH_2}")
  if(NOT form STREQUAL "-virtual")
    list(APPEND architecture_flags -gencode=arch=compute_${number},code=sm_${number})
  endif()
  if(NOT form STREQUAL "-real")
    list(APPEND architecture_flags -gencode=arch=compute_${number},code=compute_${number})
  endif()
endforeach()
if(CMAKE_CUDA_HOST_COMPILER)
  list(APPEND architecture_flags -ccbin=${CMAKE_CUDA_HOST_COMPILER})
endif()

# Of the flags for CUDA files, only this one applies. Others could change the bits of a result.
string(REGEX MATCH "--Ofast-compile=[a-z]+" haste "${CMAKE_CUDA_FLAGS}")

foreach(name IN ITEMS collective_kernels kernels abortable_kernels window_kernels)
  string(REPLACE abortable_ "" source ${name}.cu)
  set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
  list(APPEND images ${image})
  add_custom_command(OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -std=c++17 -O3 --threads=0 ${architecture_flags}
      ${haste}
      $<$<BOOL:${WARPSHMEM_WERROR}>:-Werror=all-warnings> -DWARPSHMEM_NO_CUDA_HEADERS
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/device/include -MD -MF ${image}.d
      $<$<STREQUAL:${name},abortable_kernels>:-DWARPSHMEM_ABORTABLE_WAITS>
      -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${image}.d
    COMMENT "Building the library's ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)
endforeach()

target_sources(warpshmem_backend PRIVATE
  gpu_copy_queue.cpp gpu_device_code.cpp gpu_device.cpp gpu_operations.cpp
  gpu_requests.cpp gpu_transport_access.cpp host_stream.cpp kernel_set.cpp queued_work.cpp stream_scope.cpp
  team_order.cpp gpu_ipc.cpp gpu_pages.cpp)
set_source_files_properties(kernel_set.cpp PROPERTIES
  OBJECT_DEPENDS "${images}"
  COMPILE_DEFINITIONS WARPSHMEM_KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
