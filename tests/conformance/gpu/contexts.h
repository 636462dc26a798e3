// CUDA contexts other than the one that was current at init.
#pragma once

#include "tests/conformance/gpu/support.h"

namespace conformance::gpu {

/// A context of the program's own on the PE's GPU, which is current while the object lives.
class SecondContext {
 public:
  SecondContext() {
    using Create = CUresult (*)(CUcontext*, unsigned, CUdevice);
    int device = 0;
    check(cudaGetDevice(&device));
    check(reinterpret_cast<Create>(driver_symbol("cuCtxCreate_v2"))(&context_, 0, device));
  }
  SecondContext(const SecondContext&) = delete;
  SecondContext& operator=(const SecondContext&) = delete;
  ~SecondContext() { check(DRIVER(cuCtxDestroy)(context_)); }

 private:
  CUcontext context_ = nullptr;
};

#if CUDA_VERSION >= 12050

/// A few of the GPU's SMs.
class GreenContext {
 public:
  /// It may not be for a client of MPS that has only a share of them.
  static bool is_possible() {
    CUdevResource part = {};
    return split(part) == CUDA_SUCCESS;
  }

  GreenContext() {
    int device = 0;
    CUdevResourceDesc description = nullptr;
    check(cudaGetDevice(&device));
    check(split(part_));
    check(DRIVER(cuDevResourceGenerateDesc)(&description, &part_, 1));
    check(DRIVER(cuGreenCtxCreate)(&green_, description, device, CU_GREEN_CTX_DEFAULT_STREAM));
    check(DRIVER(cuGreenCtxStreamCreate)(&stream_, green_, CU_STREAM_NON_BLOCKING, 0));
  }
  GreenContext(const GreenContext&) = delete;
  GreenContext& operator=(const GreenContext&) = delete;
  ~GreenContext() {
    if (is_current_) check(DRIVER(cuCtxPopCurrent)(nullptr));
    check(DRIVER(cuStreamDestroy)(stream_));
    check(DRIVER(cuGreenCtxDestroy)(green_));
  }

  /// Until the object ends.
  void make_current() {
    CUcontext context = nullptr;
    check(DRIVER(cuCtxFromGreenCtx)(&context, green_));
    check(DRIVER(cuCtxPushCurrent)(context));
    is_current_ = true;
  }

  cudaStream_t stream() const { return stream_; }
  unsigned multiprocessors() const { return part_.sm.smCount; }

 private:
  static CUresult split(CUdevResource& part) {
    int device = 0;
    CUdevResource all = {};
    unsigned parts = 1;
    check(cudaGetDevice(&device));
    check(DRIVER(cuDeviceGetDevResource)(device, &all, CU_DEV_RESOURCE_TYPE_SM));
    return DRIVER(cuDevSmResourceSplitByCount)(&part, &parts, &all, nullptr, 0, 16);
  }

  CUdevResource part_ = {};
  CUgreenCtx green_ = nullptr;
  CUstream stream_ = nullptr;
  bool is_current_ = false;
};

#endif

}  // namespace conformance::gpu
