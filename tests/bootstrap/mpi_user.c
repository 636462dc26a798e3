// The MPI calls of bootstrap_pe, built once for each MPI: into the program, and as a module that it
// loads with RTLD_LOCAL as Python loads mpi4py.

#include <mpi.h>
#include <string.h>

/// Does the named step. For a communicator's name, gives its address.
const void* mpi_step(const char* step) {
  static MPI_Comm comm;
  comm = MPI_COMM_NULL;
  if (strcmp(step, "init") == 0) {
    MPI_Init(NULL, NULL);
  } else if (strcmp(step, "finalize") == 0) {
    MPI_Finalize();
  } else if (strcmp(step, "barrier") == 0) {
    MPI_Barrier(MPI_COMM_WORLD);
  } else if (strcmp(step, "world") == 0) {
    comm = MPI_COMM_WORLD;
  } else if (strcmp(step, "reversed_halves") == 0) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &comm);
  }
  return &comm;
}
