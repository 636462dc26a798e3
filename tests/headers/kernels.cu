// One call to a kernel, so that the registers and the PTX of each can be inspected.
// NVRTC compiles this file too.
#include <nvshmem.h>
#include <nvshmemx.h>

extern "C" {

__global__ void int_p(int* to, int value, int pe) { nvshmem_int_p(to, value, pe); }

__global__ void fetch_add(int* word, int pe, int* before) {
  *before = nvshmem_int_atomic_fetch_add(word, 1, pe);
}

__global__ void half_p(__half* to, __half value, int pe) { nvshmem_half_p(to, value, pe); }

__global__ void fence() { nvshmem_fence(); }

__global__ void quiet() { nvshmem_quiet(); }

__global__ void wait_until(int* flag, int value) {
  nvshmem_int_wait_until(flag, NVSHMEM_CMP_EQ, value);
}

__global__ void signal_wait(uint64_t* flag, uint64_t value) {
  nvshmem_signal_wait_until(flag, NVSHMEM_CMP_GE, value);
}

__global__ void thread_put_signal(int* to, const int* from, uint64_t* flag, int pe) {
  nvshmem_int_put_signal(to, from, 1, flag, 1, NVSHMEM_SIGNAL_ADD, pe);
}

__global__ void thread_barrier() { nvshmem_barrier_all(); }

__global__ void warp_put(void* to, const void* from, size_t bytes, int pe) {
  nvshmemx_putmem_nbi_warp(to, from, bytes, pe);
}

__global__ void warp_broadcast(nvshmem_team_t team, int* to, const int* from, size_t count) {
  nvshmemx_int_broadcast_warp(team, to, from, count, 0);
}

__global__ void block_put(void* to, const void* from, size_t bytes, int pe) {
  nvshmemx_putmem_block(to, from, bytes, pe);
}

__global__ void block_get(void* to, const void* from, size_t bytes, int pe) {
  nvshmemx_getmem_block(to, from, bytes, pe);
}

__global__ void block_put_signal(void* to, const void* from, size_t bytes, uint64_t* flag, int pe) {
  nvshmemx_putmem_signal_block(to, from, bytes, flag, 1, NVSHMEM_SIGNAL_SET, pe);
}

__global__ void block_barrier(nvshmem_team_t team) { nvshmemx_barrier_block(team); }

__global__ void block_sum(nvshmem_team_t team, float* to, const float* from, size_t count) {
  nvshmemx_float_sum_reduce_block(team, to, from, count);
}
}
