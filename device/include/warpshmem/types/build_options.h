/* The macros by which a build of NVSHMEM tells what it can do. A program's own build may have
 * defined them already. */
#pragma once

#ifndef NVSHMEM_MPI_SUPPORT
#define NVSHMEM_MPI_SUPPORT 1
#endif

#ifndef NVSHMEM_PMIX_SUPPORT
#define NVSHMEM_PMIX_SUPPORT 1
#endif

#ifndef NVSHMEM_LIBFABRIC_SUPPORT
#define NVSHMEM_LIBFABRIC_SUPPORT 1
#endif

#ifndef NVSHMEM_IBGDA_SUPPORT
#define NVSHMEM_IBGDA_SUPPORT 1
#endif
