// Starts from an MPI communicator, sums in a kernel, and compares with MPI's sum.
//   mpirun -n 4 mpi_start
#include <mpi.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <cstdio>

__global__ void add_to_every_pe(int* sum, int term) {
  for (int pe = 0; pe < nvshmem_n_pes(); ++pe) nvshmem_int_atomic_add(sum, term, pe);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
  nvshmem_global_exit(1);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm communicator = MPI_COMM_WORLD;
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  attributes.mpi_comm = &communicator;
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes);
  int gpus = 0;
  check(cudaGetDeviceCount(&gpus));
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % gpus));

  int rank = 0;
  MPI_Comm_rank(communicator, &rank);
  const int term = (rank + 1) * (rank + 1);
  auto* total = static_cast<int*>(nvshmem_calloc(1, sizeof(int)));
  add_to_every_pe<<<1, 1>>>(total, term);
  check(cudaGetLastError());
  nvshmemx_barrier_all_on_stream(nullptr);

  int sum = 0;
  int mpi_sum = 0;
  check(cudaMemcpy(&sum, total, sizeof sum, cudaMemcpyDeviceToHost));
  MPI_Allreduce(&term, &mpi_sum, 1, MPI_INT, MPI_SUM, communicator);
  const bool right = sum == mpi_sum && nvshmem_my_pe() == rank;
  std::printf("rank %d has the sum %d: %s\n", rank, sum, right ? "ok" : "WRONG");

  nvshmem_free(total);
  nvshmem_finalize();
  MPI_Finalize();
  return right ? 0 : 1;
}
