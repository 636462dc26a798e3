# The device calls as LLVM bitcode, for Triton and other compilers that link it into their kernels.
# A reader must be at least as new as the writer, and Triton's LLVM is newer than 19.
find_program(WARPSHMEM_CLANG clang-19 DOC "The clang 19 that builds libnvshmem_device.bc")
if(NOT WARPSHMEM_CLANG)
  message(WARNING "clang-19 was not found, so this build leaves out libnvshmem_device.bc, and "
    "Triton kernels cannot call warpshmem. All else is built, Numba's support included. To have "
    "it, install clang-19, or pass -DWARPSHMEM_CLANG=PATH.")
  return()
endif()

# The reader optimises what a kernel uses. To do so here would inline each of thousands of calls.
set(flags -xcuda --cuda-device-only --cuda-gpu-arch=sm_80 --cuda-feature=+ptx82 -nocudainc
  -nocudalib -std=c++17 -O2 -fno-strict-aliasing -Xclang -disable-llvm-passes -w
  -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/device/include)

function(add_bitcode name source)
  set(bitcode ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${name})
  set(text ${CMAKE_CURRENT_BINARY_DIR}/${name}.ll)
  # Clang's module flag nvvm-reflect-ftz would clash with Triton's, and end the process. Lambdas are
  # inlined like all else, since a call in a kernel costs registers and serialises its wgmma.
  add_custom_command(OUTPUT ${bitcode} DEPENDS ${source} DEPFILE ${text}.d
    COMMAND ${WARPSHMEM_CLANG} ${flags} -MD -MF ${text}.d -MT ${bitcode} -S -emit-llvm
      ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${text}
    COMMAND sed -i -e "/^!llvm.module.flags/d" -e "/^attributes/s/inlinehint/alwaysinline/" ${text}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}
    COMMAND ${WARPSHMEM_CLANG} -cc1 -triple nvptx64-nvidia-cuda -disable-llvm-passes
      -disable-llvm-verifier -emit-llvm-bc ${text} -o ${bitcode}
    COMMAND ${CMAKE_COMMAND} -E rm ${text}
    COMMENT "Building ${name}" VERBATIM)
  install(FILES ${bitcode} DESTINATION lib)
  set(bitcode_files ${bitcode_files} ${bitcode} PARENT_SCOPE)
endfunction()

add_bitcode(libnvshmem_device.bc library.cu)
add_bitcode(libwarpshmem_torch_triton.bc torch_calls.cu)
add_custom_target(warpshmem_bitcode ALL DEPENDS ${bitcode_files})
