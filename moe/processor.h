// What runs an exchange's kernels: the calling thread, or a GPU.
#pragma once

#include <memory>

#include "moe/protocol/state.h"

namespace warpshmem::moe {

class Processor {
 public:
  virtual ~Processor() = default;

  /// Zeros at first. Kernels reach it at the same address.
  [[nodiscard]] virtual Status& status() = 0;
  /// Whether the host can read the arrays, and a kernel has ended when run() returns.
  [[nodiscard]] virtual bool is_host() const = 0;
  /// Between host memory and the heap, in either direction. It waits.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;

  /// The kernels of one call lie between these two, which order it after the call before.
  virtual void begin(cudaStream_t /*stream*/) {}
  virtual void end() {}
  virtual void run(Kernel kernel, const Context& context, const Step& step) = 0;
  [[nodiscard]] virtual bool is_captured(cudaStream_t /*stream*/) const { return false; }
  /// For the kernels of the last call.
  virtual void wait() {}
};

[[nodiscard]] std::unique_ptr<Processor> make_cpu_processor(warpshmem_job_t job);

}  // namespace warpshmem::moe

/// The entry of libwarpshmem_moe_cuda.so. That is loaded only for a job on a GPU, since a process
/// that holds device code does not get the CPU backend by default.
extern "C" WARPSHMEM_EXPORT warpshmem::moe::Processor* warpshmem_moe_make_gpu_processor(
    warpshmem_job_t job, int device, int sms);
