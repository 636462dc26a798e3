// A user's CUDA program of two files, both with kernels: each PE hands its number to the next.
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>

void launch_send(int* inbox);

__global__ void show(const int* inbox) { printf("%d got %d\n", nvshmem_my_pe(), *inbox); }

int main() {
  nvshmem_init();
  if (cudaSetDevice(0) != cudaSuccess) return 1;
  auto* inbox = static_cast<int*>(nvshmem_malloc(sizeof(int)));
  launch_send(inbox);
  nvshmemx_barrier_all_on_stream(nullptr);
  show<<<1, 1>>>(inbox);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  nvshmem_finalize();
  return 0;
}
