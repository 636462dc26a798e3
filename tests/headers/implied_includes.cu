// A program that includes nothing but NVSHMEM's header. Without its kernel it is valid C and C++.
#include <nvshmem.h>

#ifdef __CUDACC__
__global__ void count(int* total) {
  cooperative_groups::this_thread_block().sync();
  cuda::atomic_ref<int, cuda::thread_scope_system>(*total).fetch_add(nvshmem_my_pe());
}
#endif

int main(void) {
#ifdef WARPSHMEM_HAS_CUDA_RUNTIME
  const CUresult result = cuInit(0);
  assert(result == CUDA_SUCCESS && CUDA_VERSION < INT_MAX);
#endif
  NVSHMEMI_ERROR_PRINT("a format alone");
  NVSHMEMI_ERROR_PRINT("%s: %s, %ld", nvshmemx_status_string(1), strerror(errno), nvshmem_error);
  exit(EXIT_SUCCESS);
}
