#include <nvshmem.h>

__global__ void send_to_next(int* inbox) {
  nvshmem_int_p(inbox, nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}

void launch_send(int* inbox) { send_to_next<<<1, 1>>>(inbox); }
