// The program of docs/tutorial.md. Each PE's kernel sends four numbers to the next PE, adds up the
// four that it receives, and reports the sum to PE 0.
//   warpshmem-run -n 4 first_kernel
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdint>
#include <cstdio>

constexpr int kCount = 4;

__global__ void exchange(int* inbox, uint64_t* ready, int* sums) {
  const int me = nvshmem_my_pe();
  const int next = (me + 1) % nvshmem_n_pes();

  // Send the numbers. The fence keeps the signal from overtaking them.
  for (int i = 0; i < kCount; ++i) nvshmem_int_p(&inbox[i], 10 * me + i, next);
  nvshmem_fence();
  nvshmemx_signal_op(ready, 1, NVSHMEM_SIGNAL_SET, next);

  // Wait for the previous PE's signal, then read its numbers from our own memory.
  nvshmem_signal_wait_until(ready, NVSHMEM_CMP_EQ, 1);
  int sum = 0;
  for (int i = 0; i < kCount; ++i) sum += inbox[i];

  // Report to PE 0. The quiet returns once the sum has arrived there.
  nvshmem_int_p(&sums[me], sum, 0);
  nvshmem_quiet();
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  nvshmem_global_exit(1);
}

int main() {
  nvshmem_init();
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));
  const int pes = nvshmem_n_pes();

  auto* inbox = static_cast<int*>(nvshmem_calloc(kCount, sizeof(int)));
  auto* ready = static_cast<uint64_t*>(nvshmem_calloc(1, sizeof(uint64_t)));
  auto* sums = static_cast<int*>(nvshmem_calloc(pes, sizeof(int)));

  exchange<<<1, 1>>>(inbox, ready, sums);
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
  nvshmem_sync_all();  // after this, every PE's kernel has passed its quiet

  int wrong = 0;
  if (nvshmem_my_pe() == 0) {
    for (int pe = 0; pe < pes; ++pe) {
      const int sender = (pe + pes - 1) % pes;
      int sum = 0;
      check(cudaMemcpy(&sum, &sums[pe], sizeof sum, cudaMemcpyDeviceToHost));
      const bool right = sum == 10 * sender * kCount + kCount * (kCount - 1) / 2;
      std::printf("PE %d got the sum %d from PE %d: %s\n", pe, sum, sender, right ? "ok" : "WRONG");
      if (!right) ++wrong;
    }
  }

  nvshmem_free(sums);
  nvshmem_free(ready);
  nvshmem_free(inbox);
  nvshmem_finalize();
  return wrong == 0 ? 0 : 1;
}
