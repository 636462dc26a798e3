/* The calls that only the host can make. A result of type int is 0 or an NVSHMEMX_ERROR_* code. */
#pragma once

#include "../types/regions.h"
#include "../types/types.h"

WARPSHMEM_BEGIN_C

typedef struct CUmod_st* CUmodule;
typedef struct CUlib_st* CUlibrary;

/* Life cycle. Init and finalize are collective and counted. Only hostlib_init_attr returns after a
 * failure; the others end the process. */
WARPSHMEM_EXPORT void nvshmem_init(void);
WARPSHMEM_EXPORT int nvshmem_init_thread(int requested, int* provided);
WARPSHMEM_EXPORT int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t* attributes);
WARPSHMEM_EXPORT int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t* attributes);
WARPSHMEM_EXPORT void nvshmem_finalize(void);
WARPSHMEM_EXPORT void nvshmemx_hostlib_finalize(void);
WARPSHMEM_EXPORT int nvshmemx_init_status(void);
WARPSHMEM_EXPORT void nvshmem_query_thread(int* provided);
WARPSHMEM_EXPORT int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t* id);
WARPSHMEM_EXPORT int nvshmemx_set_attr_uniqueid_args(int rank, int nranks,
                                                     const nvshmemx_uniqueid_t* id,
                                                     nvshmemx_init_attr_t* attributes);
WARPSHMEM_EXPORT int nvshmemx_set_attr_mpi_comm_args(void* mpi_comm,
                                                     nvshmemx_init_attr_t* attributes);

/* Device code that was loaded through the driver API. */
WARPSHMEM_EXPORT int nvshmemx_cumodule_init(CUmodule module);
WARPSHMEM_EXPORT int nvshmemx_cumodule_finalize(CUmodule module);
WARPSHMEM_EXPORT int nvshmemx_culibrary_init(CUlibrary library);
WARPSHMEM_EXPORT int nvshmemx_culibrary_finalize(CUlibrary library);

/* The symmetric heap. Collective, except with a size of 0 or a null pointer. */
WARPSHMEM_EXPORT void* nvshmem_malloc(size_t size);
WARPSHMEM_EXPORT void* nvshmem_calloc(size_t count, size_t size);
WARPSHMEM_EXPORT void* nvshmem_align(size_t alignment, size_t size);
WARPSHMEM_EXPORT void nvshmem_free(void* address);
WARPSHMEM_EXPORT void* nvshmemx_buffer_register_symmetric(void* buffer, size_t size, int flags);
WARPSHMEM_EXPORT void* nvshmemx_buffer_register_symmetric_at_preferred_address(void* buffer,
                                                                               size_t size,
                                                                               void* preferred,
                                                                               int flags);
WARPSHMEM_EXPORT int nvshmemx_buffer_unregister_symmetric(void* address, size_t size);

/* Local buffers outside the heap. */
WARPSHMEM_EXPORT int nvshmemx_buffer_register(void* buffer, size_t size);
WARPSHMEM_EXPORT int nvshmemx_buffer_unregister(void* buffer);
WARPSHMEM_EXPORT void nvshmemx_buffer_unregister_all(void);

/* Teams. */
WARPSHMEM_EXPORT int nvshmem_team_split_strided(nvshmem_team_t parent, int start, int stride,
                                                int size, const nvshmem_team_config_t* config,
                                                long config_mask, nvshmem_team_t* team);
WARPSHMEM_EXPORT int nvshmem_team_split_2d(nvshmem_team_t parent, int xrange,
                                           const nvshmem_team_config_t* x_config, long x_mask,
                                           nvshmem_team_t* x_team,
                                           const nvshmem_team_config_t* y_config, long y_mask,
                                           nvshmem_team_t* y_team);
WARPSHMEM_EXPORT int nvshmemx_team_get_uniqueid(nvshmemx_team_uniqueid_t* id);
WARPSHMEM_EXPORT int nvshmemx_team_init(nvshmem_team_t* team, nvshmem_team_config_t* config,
                                        long config_mask, int npes, int my_index);
WARPSHMEM_EXPORT void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t* config);
WARPSHMEM_EXPORT void nvshmem_team_destroy(nvshmem_team_t team);

/* Gives `count` new channels in an array of host memory, for the caller to free(). */
WARPSHMEM_EXPORT int nvshmemx_qp_create(int count, nvshmemx_qp_handle_t** handles);

/* A stretch of the host's calls, in which a network may gather nonblocking puts and gets. */
WARPSHMEM_EXPORT int nvshmemx_region_start(nvshmemx_region_handle_t* handle,
                                           const nvshmemx_region_attrs_t* attributes);
WARPSHMEM_EXPORT int nvshmemx_region_stop(nvshmemx_region_handle_t handle);

#ifdef WARPSHMEM_HAS_CUDA_RUNTIME
typedef cudaLaunchConfig_t warpshmem_launch_config;
#else
/* NOLINTBEGIN(readability-identifier-naming): it stands in for cudaLaunchConfig_t */
typedef struct {
  warpshmem_dim3 gridDim;
  warpshmem_dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  void* attrs;
  unsigned numAttrs;
} warpshmem_launch_config;
/* NOLINTEND(readability-identifier-naming) */
#endif

typedef struct nvshmemx_collective_launch_attr {
  warpshmem_launch_config cuda_config;
} nvshmemx_collective_launch_attr_t;

/* Cooperative launches, whose blocks are all resident and so may wait for each other. */
WARPSHMEM_EXPORT int nvshmemx_collective_launch(const void* kernel, warpshmem_dim3 grid,
                                                warpshmem_dim3 block, void** arguments,
                                                size_t shared_bytes, cudaStream_t stream);
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow" /* NVSHMEM gives the struct the name of the call */
WARPSHMEM_EXPORT int nvshmemx_collective_launch_attr(const nvshmemx_collective_launch_attr_t* attr,
                                                     const void* kernel, void** arguments);
#pragma GCC diagnostic pop
WARPSHMEM_EXPORT int nvshmemx_collective_launch_query_gridsize(const void* kernel,
                                                               warpshmem_dim3 block,
                                                               void** arguments,
                                                               size_t shared_bytes, int* blocks);

WARPSHMEM_END_C
