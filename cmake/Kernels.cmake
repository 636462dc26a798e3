# warpshmem_add_kernels(NAME SOURCE EMBEDDER [NVCC_OPTION...])
# Compiles SOURCE to the fat binary NAME, which the C++ file EMBEDDER holds by WARPSHMEM_EMBED_KERNELS
# and loads through the driver.
function(warpshmem_add_kernels name source embedder)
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

  set(image ${CMAKE_CURRENT_BINARY_DIR}/${name}.fatbin)
  add_custom_command(OUTPUT ${image}
    COMMAND ${CMAKE_CUDA_COMPILER} -fatbin -std=c++17 -O3 --threads=0 ${architecture_flags}
      ${haste}
      $<$<BOOL:${WARPSHMEM_WERROR}>:-Werror=all-warnings> -DWARPSHMEM_NO_CUDA_HEADERS
      -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/device/include -MD -MF ${image}.d ${ARGN}
      -o ${image} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
    DEPENDS ${source}
    DEPFILE ${image}.d
    COMMENT "Building the ${name}"
    COMMAND_EXPAND_LISTS VERBATIM)
  set_property(SOURCE ${embedder} APPEND PROPERTY OBJECT_DEPENDS ${image})
  set_property(SOURCE ${embedder} PROPERTY
    COMPILE_DEFINITIONS WARPSHMEM_KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
