#include <cstring>

#include "moe/processor.h"
#include "moe/protocol/kernels.h"
#include "warpshmem_device_job.hpp"

namespace warpshmem::moe {
namespace {

class CpuProcessor final : public Processor {
 public:
  explicit CpuProcessor(warpshmem_job_t job) : handle_(job) {
    if (const int code = job_.open(job); code != 0) throw Error(code, warpshmem_last_error());
  }

  Status& status() override { return status_; }
  [[nodiscard]] bool is_host() const override { return true; }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  void run(Kernel kernel, const Context& context, const Step& step) override {
    try {
      run_kernel(kernel, SoleWorker{}, job_, context, step, memory_);
    } catch (const WaitAborted&) {
      if (handle_ != WARPSHMEM_JOB_DEFAULT) {
        const int code = warpshmem_job_status(handle_);
        throw Error(code, warpshmem_last_error());
      }
    }
    // The default job has no status to ask for, and a process may outlive its failure.
    if (handle_ == WARPSHMEM_JOB_DEFAULT && context.ends_with_job && job_.has_failed()) {
      throw Error(WARPSHMEM_ERROR_JOB_FAILED, "the job has failed");
    }
  }

 private:
  warpshmem_job_t handle_;
  DeviceJob job_;
  Status status_ = {};
  BlockMemory memory_ = {};
};

}  // namespace

std::unique_ptr<Processor> make_cpu_processor(warpshmem_job_t job) {
  return std::make_unique<CpuProcessor>(job);
}

}  // namespace warpshmem::moe
