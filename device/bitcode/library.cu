// libnvshmem_device.bc: every device call of calls.h, as an external function under its C name.
// Each call of thread or block scope also has an entry for Triton, warpshmem_triton_NAME.
#include "device/bitcode/prelude.h"

#include "device/bitcode/program.h"
#include "warpshmem.h"
#include "warpshmem/api/word_calls.h"

namespace warpshmem {

template <class Function>
__device__ __forceinline__ uint64_t call_from_program(Function function, Callers callers,
                                                      const uint64_t (&words)[kCallWords]) {
  return leave_call(callers, enter_call(callers) ? call_with_words(function, words) : 0);
}

}  // namespace warpshmem

#define WARPSHMEM_ENTRY __device__ __attribute__((always_inline))

// The headers' inline function has the name already, and is never emitted.
#define WARPSHMEM_C_ENTRY(Group, R, name, parameters, ...) \
  WARPSHMEM_ENTRY R exported_##name parameters asm(#name); \
  WARPSHMEM_ENTRY R exported_##name parameters {           \
    const WARPSHMEM_CALLER(Group, name);                   \
    return __VA_ARGS__;                                    \
  }

#define WARPSHMEM_TRITON_ENTRY(name, function)                                             \
  extern "C" WARPSHMEM_ENTRY uint64_t warpshmem_triton_##name(warpshmem::Callers callers,  \
                                                              WARPSHMEM_WORD_PARAMETERS) { \
    return warpshmem::call_from_program(function, callers, {WARPSHMEM_WORDS});             \
  }

// Triton's entry has a body of its own, since torch_calls.cu gives some C names another meaning.
#define WARPSHMEM_THREAD_SCOPE(R, name, parameters, ...)      \
  WARPSHMEM_C_ENTRY(Thread, R, name, parameters, __VA_ARGS__) \
  static WARPSHMEM_ENTRY R private_##name parameters {        \
    const WARPSHMEM_CALLER(Thread, name);                     \
    return __VA_ARGS__;                                       \
  }                                                           \
  WARPSHMEM_TRITON_ENTRY(name, private_##name)

#define WARPSHMEM_GROUP_SCOPE(Group, R, name, parameters, ...) \
  WARPSHMEM_C_ENTRY(Group, R, name, parameters, __VA_ARGS__)   \
  WARPSHMEM_TRITON_ENTRY_OF_##Group(name)
#define WARPSHMEM_TRITON_ENTRY_OF_Block(name) WARPSHMEM_TRITON_ENTRY(name, exported_##name)
#define WARPSHMEM_TRITON_ENTRY_OF_WarpGroup(name)
#define WARPSHMEM_TRITON_ENTRY_OF_Warp(name)

#define WARPSHMEM_STREAM_SCOPE(...)

WARPSHMEM_ALL_CALLS
