// A user's host program: each PE hands its number to the next.
#include <nvshmem.h>
#include <stdio.h>

int main(void) {
  nvshmem_init();
  const int me = nvshmem_my_pe();
  int* inbox = nvshmem_malloc(sizeof *inbox);
  nvshmem_int_p(inbox, me, (me + 1) % nvshmem_n_pes());
  nvshmem_barrier_all();
  printf("%d got %d\n", me, nvshmem_int_g(inbox, me));
  nvshmem_finalize();
  return 0;
}
