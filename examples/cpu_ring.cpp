// A ring shift on the CPU backend, where the heap is host memory. It needs no GPU and no nvcc.
//   warpshmem-run -n 4 cpu_ring
#include <nvshmem.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

int main() {
  setenv("WARPSHMEM_BACKEND", "cpu", 1);  // main reads the heap, so it must not be on a GPU
  nvshmem_init();
  const int me = nvshmem_my_pe();
  const int pes = nvshmem_n_pes();

  auto* inbox = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  auto* arrived = static_cast<uint64_t*>(nvshmem_calloc(1, sizeof(uint64_t)));
  const int message = 100 + me;
  nvshmem_int_put_signal(inbox, &message, 1, arrived, 1, NVSHMEM_SIGNAL_SET, (me + 1) % pes);
  nvshmem_signal_wait_until(arrived, NVSHMEM_CMP_EQ, 1);

  const bool right = *inbox == 100 + (me + pes - 1) % pes;
  std::printf("PE %d of %d received %d: %s\n", me, pes, *inbox, right ? "ok" : "WRONG");

  nvshmem_free(arrived);
  nvshmem_free(inbox);
  nvshmem_finalize();
  return right ? 0 : 1;
}
