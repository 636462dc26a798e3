// Three PEs whose kernels take a job's handle. PE 0 is killed, with no kernel running, while the
// others' kernels wait for it. Those must end, and leave the GPU fit for the shrunk job.
#include "warpshmem_device_job.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr uint32_t kMillisecondsAllowed = 20000;
enum Word { inbox, arrived, never, verdict, words_in_all };

/// The verdict is what the left neighbour has sent.
__global__ void pass_on(const __grid_constant__ warpshmem::DeviceJob job, uint64_t* words) {
  const int me = job.nvshmem_my_pe();
  __shared__ uint64_t message;
  if (threadIdx.x == 0) message = static_cast<uint64_t>(me) + 10;
  job.nvshmemx_uint64_put_signal_block(words + inbox, &message, 1, words + arrived, 1,
                                       NVSHMEM_SIGNAL_SET, (me + 1) % job.nvshmem_n_pes());
  if (threadIdx.x != 0) return;
  if (job.signal_wait_until_for(words + arrived, NVSHMEM_CMP_EQ, 1, kMillisecondsAllowed) &&
      !job.signal_wait_until_for(words + never, NVSHMEM_CMP_EQ, 1, 2)) {
    words[verdict] = words[inbox];
  }
}

__global__ void await_the_dead(const __grid_constant__ warpshmem::DeviceJob job, uint64_t* words) {
  job.nvshmem_uint64_p(words + arrived, 2, (job.nvshmem_my_pe() + 1) % job.nvshmem_n_pes());
  job.nvshmem_signal_wait_until(words + never, NVSHMEM_CMP_EQ, 1);
  words[verdict] = job.has_failed() ? 1 : 0;
}

void require(bool holds, const char* what) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "%s went wrong: %s\n", what, warpshmem_last_error()));
  std::_Exit(1);
}

uint64_t verdict_of(const uint64_t* words) {
  uint64_t value = 0;
  require(cudaMemcpy(&value, words + verdict, sizeof value, cudaMemcpyDefault) == cudaSuccess,
          "a kernel");
  return value;
}

uint64_t* run_ring(warpshmem_job_t job, warpshmem::DeviceJob& handle) {
  require(warpshmem_job_select(job) == 0 && handle.open(job) == 0, "opening a handle");
  auto* const words = static_cast<uint64_t*>(nvshmem_calloc(words_in_all, sizeof(uint64_t)));
  pass_on<<<1, 64>>>(handle, words);
  const int left = (nvshmem_my_pe() + nvshmem_n_pes() - 1) % nvshmem_n_pes();
  require(verdict_of(words) == static_cast<uint64_t>(left) + 10, "the ring");
  require(nvshmem_barrier(NVSHMEM_TEAM_WORLD) == 0, "a barrier");
  return words;
}

}  // namespace

int main() {
  if (cudaSetDevice(0) != cudaSuccess) return std::puts("skipped: there is no GPU") < 0 ? 1 : 0;
  const warpshmem_job_options_t options = {0, kMillisecondsAllowed / 1e3};
  warpshmem_job_t job = WARPSHMEM_JOB_INVALID;
  require(warpshmem_job_create(nullptr, 0, 0, &options, &job) == 0, "creating the job");
  warpshmem::DeviceJob handle;
  uint64_t* const words = run_ring(job, handle);
  if (nvshmem_my_pe() == 0) {
    // PE 2's kernel writes this word, and only once PE 1's has begun.
    nvshmem_signal_wait_until(words + arrived, NVSHMEM_CMP_EQ, 2);
    static_cast<void>(std::raise(SIGKILL));
  }
  if (nvshmem_my_pe() == 2) nvshmem_signal_wait_until(words + arrived, NVSHMEM_CMP_EQ, 2);
  await_the_dead<<<1, 1>>>(handle, words);
  int failed = -1;
  require(verdict_of(words) == 1 && warpshmem_job_status(job) == WARPSHMEM_ERROR_JOB_FAILED &&
              warpshmem_last_failed_pes(&failed, 1) == 1 && failed == 0,
          "the end of the wait");
  warpshmem_job_t shrunk = WARPSHMEM_JOB_INVALID;
  require(warpshmem_job_shrink(job, 0, &shrunk) == 0 && warpshmem_job_close(job) == 0, "shrinking");
  run_ring(shrunk, handle);
  require(warpshmem_job_close(shrunk) == 0, "closing");
  std::puts("survived");
}
