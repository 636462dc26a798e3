// What the GPU tests of this folder share. All PEs run the same tests in step.
#pragma once

#include <gtest/gtest.h>
#include <nvshmemx.h>

/// In a kernel with a parameter `failures`, which gets the line of one that does not hold.
#define REQUIRE(...) static_cast<void>((__VA_ARGS__) || atomicExch(failures, __LINE__))

namespace warpshmem::testing {

/// It starts as zeros.
template <class T>
class SymmetricBuffer {
 public:
  explicit SymmetricBuffer(size_t count)
      : data_(static_cast<T*>(nvshmem_calloc(count, sizeof(T)))) {}
  SymmetricBuffer(const SymmetricBuffer&) = delete;
  SymmetricBuffer& operator=(const SymmetricBuffer&) = delete;
  ~SymmetricBuffer() { nvshmem_free(data_); }

  T* get() const { return data_; }

 private:
  T* data_;
};

inline void copy_bytes(void* to, const void* from, size_t bytes) {
  EXPECT_EQ(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), cudaSuccess);
}

inline void expect_kernel_passed(const SymmetricBuffer<int>& failures) {
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  int line = -1;
  copy_bytes(&line, failures.get(), sizeof line);
  EXPECT_EQ(line, 0) << "is the line of the kernel that failed";
}

}  // namespace warpshmem::testing
