find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

set(classes HostCompilers)
set(long_classes "")
if(WARPSHMEM_CUDA)
  list(APPEND classes Nvcc DeviceCode WideBlocks DeepEpAdapter Clang)
  set(long_classes NvccEveryMode DeviceCodeOnEveryGpu WideBlocksOfEveryCall ClangWideBlocks)
  find_program(WARPSHMEM_CUDA_CLANG clang++-22 DOC "A clang that takes the CUDA toolkit's headers")
  list(JOIN CUDAToolkit_INCLUDE_DIRS : cuda_include)
  if(TARGET CUDA::nvrtc)
    list(APPEND classes Nvrtc)
    list(APPEND long_classes NvrtcEveryMode)
    set(nvrtc $<TARGET_FILE:CUDA::nvrtc>)
  endif()
endif()

foreach(class IN LISTS classes long_classes)
  add_test(NAME headers.${class} COMMAND ${CMAKE_COMMAND} -E env
    CC=${CMAKE_C_COMPILER} CXX=${CMAKE_CXX_COMPILER} NVCC=${CMAKE_CUDA_COMPILER} NVRTC=${nvrtc}
    CUDA_INCLUDE=${cuda_include} VERSION=${PROJECT_VERSION} CLANG=${WARPSHMEM_CUDA_CLANG}
    ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/headers_test.py ${class})
  set_tests_properties(headers.${class} PROPERTIES SKIP_REGULAR_EXPRESSION "skipped 'needs")
endforeach()
foreach(class IN LISTS long_classes)
  set_tests_properties(headers.${class} PROPERTIES LABELS full TIMEOUT 1800)
endforeach()
