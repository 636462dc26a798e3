// Each PE's kernel puts a number into the memory of the next PE.
//   warpshmem-run -n 4 ring_shift
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>

__global__ void shift(int* inbox) {
  const int me = nvshmem_my_pe();
  nvshmem_int_p(inbox, 100 + me, (me + 1) % nvshmem_n_pes());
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
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();

  auto* inbox = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  shift<<<1, 1>>>(inbox);
  check(cudaGetLastError());
  nvshmemx_barrier_all_on_stream(nullptr);

  int received = 0;
  check(cudaMemcpy(&received, inbox, sizeof received, cudaMemcpyDeviceToHost));
  const bool right = received == 100 + (me + pes - 1) % pes;
  std::printf("PE %d of %d received %d: %s\n", me, pes, received, right ? "ok" : "WRONG");

  nvshmem_free(inbox);
  nvshmem_finalize();
  return right ? 0 : 1;
}
