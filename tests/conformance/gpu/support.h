// CUDA for the tests that need a GPU.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include <cstdlib>
#include <source_location>
#include <type_traits>

#include "tests/conformance/gpu/kernels.h"
#include "tests/conformance/harness/suite.h"

namespace conformance::gpu {

/// A CUDA error ends the job: most leave the context unusable.
void check(cudaError_t error, std::source_location where = std::source_location::current());
void check(CUresult error, std::source_location where = std::source_location::current());

/// The program does not link the driver, so that it can start, and skip, where there is none.
void* driver_symbol(const char* name);
#define DRIVER_SPELLING(function) #function
#define DRIVER(function) \
  reinterpret_cast<decltype(&function)>(conformance::gpu::driver_symbol(DRIVER_SPELLING(function)))

/// One of a few non-blocking streams. `platform::copy` uses none of them.
cudaStream_t stream(size_t index = 0);
inline void finish() { check(cudaStreamSynchronize(stream())); }

int attribute(cudaDeviceAttr which);

void enqueue(Program& program, cudaStream_t stream);

template <class... Parameters>
void launch_with(size_t shared_bytes, Kernel<Parameters...> kernel, dim3 grid, dim3 block,
                 std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {&arguments...};
  check(cudaLaunchKernel(reinterpret_cast<void*>(kernel), grid, block, pointers, shared_bytes,
                         stream()));
}

template <class... Parameters>
void launch(Kernel<Parameters...> kernel, dim3 grid, dim3 block,
            std::type_identity_t<Parameters>... arguments) {
  launch_with(0, kernel, grid, block, arguments...);
}

/// Keeps `stream` busy for far longer than a test takes to make its calls.
void linger(cudaStream_t stream);
void fill(int* words, size_t count, int value, cudaStream_t stream);

/// Waits for all streams first.
testing::AssertionResult are_all(const int* words, size_t count, int value);

inline bool heap_has_default_kind() {
  return std::getenv("NVSHMEM_DISABLE_CUDA_VMM") == nullptr &&
         std::getenv("NVSHMEM_HEAP_KIND") == nullptr;
}

/// Equal words in the heap. Construction is collective.
class Words {
 public:
  Words(size_t count, int value);

  int* get() const { return buffer_.at<int>(); }
  size_t count() const { return count_; }
  testing::AssertionResult are_all(int value) const { return gpu::are_all(get(), count_, value); }

 private:
  size_t count_;
  Buffer buffer_;
};

/// A value in the heap, zero at first, for a kernel's answer. Construction is collective.
template <class T>
class Cell {
 public:
  Cell() { buffer_.reset_to_zero(); }
  T* get() const { return buffer_.at<T>(); }

  /// Waits for `stream()` first.
  T value() const {
    finish();
    T copy;
    platform::copy(&copy, get(), sizeof copy);
    return copy;
  }

 private:
  Buffer buffer_{sizeof(T)};
};

}  // namespace conformance::gpu
