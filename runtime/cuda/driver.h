// The CUDA driver, loaded at run time. The library uses no CUDA runtime, so it shares a process
// with any version of it.
#pragma once

#include <cuda.h>

#include <string_view>

struct CUgreenCtx_st;

// clang-format off
#define WARPSHMEM_DRIVER_FUNCTIONS(X)                                                              \
  X(cuInit) X(cuGetErrorName) X(cuGetErrorString)                                                  \
  X(cuDeviceGet) X(cuDeviceGetCount) X(cuDeviceGetAttribute) X(cuDeviceGetUuid_v2)                 \
  X(cuDeviceTotalMem) X(cuDeviceCanAccessPeer) X(cuDeviceGetP2PAttribute)                          \
  X(cuDevicePrimaryCtxRetain) X(cuCtxGetCurrent) X(cuCtxSetCurrent) X(cuCtxGetDevice)              \
  X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuCtxSynchronize) X(cuCtxGetStreamPriorityRange)        \
  X(cuStreamCreateWithPriority) X(cuStreamDestroy) X(cuStreamSynchronize)                          \
  X(cuStreamWriteValue32) X(cuStreamWriteValue64)                                                  \
  X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree)                                                       \
  X(cuMemHostRegister) X(cuMemHostUnregister) X(cuMemcpyAsync) X(cuMemsetD8Async)                  \
  X(cuPointerGetAttribute) X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) X(cuIpcCloseMemHandle)       \
  X(cuMemAddressReserve) X(cuMemAddressFree) X(cuMemCreate) X(cuMemRelease) X(cuMemMap)            \
  X(cuMemUnmap) X(cuMemSetAccess) X(cuMemGetAllocationGranularity)                                 \
  X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle)                                \
  X(cuMemRetainAllocationHandle) X(cuMemGetAddressRange)                                           \
  X(cuModuleLoadData) X(cuCtxGetId) X(cuModuleGetFunction) X(cuModuleGetGlobal)                    \
  X(cuLibraryGetGlobal) X(cuFuncGetAttribute) X(cuLaunchKernelEx) X(cuLaunchCooperativeKernel)     \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor)                                                   \
  X(cuCtxDestroy) X(cuStreamQuery) X(cuStreamBatchMemOp) X(cuThreadExchangeStreamCaptureMode)      \
  X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventQuery)                              \
  X(cuMemGetHandleForAddressRange) X(cuFlushGPUDirectRDMAWrites) X(cuDriverGetVersion)           \
  X(cuCtxSetLimit) X(cuMemcpy2DAsync) X(cuMemHostGetDevicePointer) X(cuDeviceGetName)              \
  X(cuEventSynchronize) X(cuStreamIsCapturing) X(cuPointerGetAttributes)                           \
  X(cuCtxGetFlags) X(cuDevicePrimaryCtxGetState) X(cuStreamGetId) X(cuStreamWaitEvent)             \
  X(cuGraphAddEventRecordNode) X(cuGraphClone) X(cuGraphDestroy) X(cuGraphInstantiateWithFlags)    \
  X(cuGraphExecDestroy) X(cuGraphGetNodes) X(cuGraphNodeGetType) X(cuFuncGetModule) X(cuStreamGetCtx)
// clang-format on

namespace warpshmem {

/// A CUmulticastObjectProp, which the headers of CUDA 12.0 lack.
struct MulticastProperties {
  unsigned devices;
  std::size_t bytes;
  unsigned long long handle_types;
  unsigned long long flags;
};

struct Driver {
#define WARPSHMEM_DECLARE(name) decltype(::name)* name = nullptr;
  WARPSHMEM_DRIVER_FUNCTIONS(WARPSHMEM_DECLARE)
#undef WARPSHMEM_DECLARE
  // The versions that every driver has. The headers of CUDA 13 name only later ones.
  CUresult (*create_context)(CUcontext* context, unsigned flags, CUdevice device) = nullptr;
  CUresult (*capture_info)(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                           CUgraph* graph, const CUgraphNode** last_nodes,
                           std::size_t* count) = nullptr;
  CUresult (*add_graph_edges)(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to,
                              std::size_t count) = nullptr;

  // Null in a driver that is older than CUDA 12.1, 12.5, 12.4 and 12.8, in this order.
  CUresult (*set_context_flags)(unsigned flags) = nullptr;
  CUresult (*record_context)(CUcontext context, CUevent event) = nullptr;
#if CUDA_VERSION >= 12040
  decltype(cuStreamGetGreenCtx)* green_context_of = nullptr;
  decltype(cuGreenCtxGetDevResource)* green_context_resource = nullptr;
#endif
#if CUDA_VERSION >= 12080
  CUresult (*copy_batch)(CUdeviceptr* to, CUdeviceptr* from, std::size_t* bytes, std::size_t count,
                         CUmemcpyAttributes* attributes, std::size_t* first_copies,
                         std::size_t attribute_count, std::size_t* failed_copy,
                         CUstream stream) = nullptr;
#endif

  // All of these are null before CUDA 12.1.
  CUresult (*multicast_granularity)(std::size_t* bytes, const MulticastProperties* properties,
                                    int option) = nullptr;
  CUresult (*multicast_create)(CUmemGenericAllocationHandle* object,
                               const MulticastProperties* properties) = nullptr;
  CUresult (*multicast_add_device)(CUmemGenericAllocationHandle object, CUdevice device) = nullptr;
  CUresult (*multicast_bind)(CUmemGenericAllocationHandle object, std::size_t offset,
                             CUdeviceptr memory, std::size_t bytes,
                             unsigned long long flags) = nullptr;
  CUresult (*multicast_unbind)(CUmemGenericAllocationHandle object, CUdevice device,
                               std::size_t offset, std::size_t bytes) = nullptr;

  [[nodiscard]] bool has_multicast() const { return multicast_create != nullptr; }
};

/// Loads and initialises the driver on first use. Throws with the reason if there is no usable GPU.
const Driver& driver();

/// Throws unless `result` is success. `action` says what was tried, as in "mapping the heap".
void check(CUresult result, std::string_view action);

inline CUdeviceptr to_device(const void* address) { return reinterpret_cast<CUdeviceptr>(address); }

// NOLINTNEXTLINE(performance-no-int-to-ptr): the driver gives addresses as integers
inline char* from_device(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

}  // namespace warpshmem
