// The part of CUDA's driver API that the model uses, declared here so that it builds without CUDA.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpshmem::nic_model::cuda {

using Result = int;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;

inline constexpr Result kInvalidValue = 1;
inline constexpr Result kDeinitialized = 4;
inline constexpr Result kNotPermitted = 800;

inline constexpr int kPointerContext = 1;
inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDeviceOrdinal = 9;
inline constexpr unsigned kDeviceMemory = 2;

inline constexpr int kHas64BitStreamWrites = 122;
inline constexpr int kStackPrintfAndHeapLimits[] = {0, 1, 2};
inline constexpr int kRelaxedCapture = 2;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kPortable = 1;
inline constexpr unsigned kIoMemory = 4;
inline constexpr int kWriteValue32 = 2;
inline constexpr int kWriteValue64 = 5;

/// CUstreamBatchMemOpParams, as a write.
struct WriteValue {
  int operation;
  std::uint64_t address;
  std::uint64_t value;
  std::uint64_t flags_and_padding[3];
};
static_assert(sizeof(WriteValue) == 48);

// clang-format off
#define NIC_MODEL_CUDA_FUNCTIONS(X)                                                    \
  X(cuPointerGetAttributes, unsigned, const int*, void**, std::uint64_t)               \
  X(cuMemRetainAllocationHandle, std::uint64_t*, void*)                                \
  X(cuMemRelease, std::uint64_t)                                                       \
  X(cuDeviceGet, int*, int)                                                            \
  X(cuDeviceGetAttribute, int*, int, int)                                              \
  X(cuCtxCreate_v2, Context*, unsigned, int)                                           \
  X(cuCtxSetLimit, int, std::size_t)                                                   \
  X(cuCtxPushCurrent_v2, Context)                                                      \
  X(cuCtxPopCurrent_v2, Context*)                                                      \
  X(cuThreadExchangeStreamCaptureMode, int*)                                           \
  X(cuMemHostAlloc, void**, std::size_t, unsigned)                                     \
  X(cuStreamCreate, Stream*, unsigned)                                                 \
  X(cuStreamSynchronize, Stream)                                                       \
  X(cuStreamBatchMemOp_v2, Stream, unsigned, WriteValue*, unsigned)                    \
  X(cuMemcpyHtoDAsync_v2, std::uint64_t, const void*, std::size_t, Stream)             \
  X(cuMemcpyDtoHAsync_v2, void*, std::uint64_t, std::size_t, Stream)
// clang-format on

struct Driver {
#define NIC_MODEL_DECLARE(name, ...) Result (*name)(__VA_ARGS__);
  NIC_MODEL_CUDA_FUNCTIONS(NIC_MODEL_DECLARE)
#undef NIC_MODEL_DECLARE
};

}  // namespace warpshmem::nic_model::cuda
