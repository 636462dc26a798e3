// The values and layouts that programs hard-code. The test is that this compiles as C11 and C++.
#include <assert.h>
#include <limits.h>
#include <nvshmem.h>
#include <stddef.h>
#include <warpshmem/api/embedding.h>

#define IS(expression, value) static_assert((expression) == (value), #expression " is " #value)

IS(NVSHMEM_CMP_EQ, 0);
IS(NVSHMEM_CMP_NE, 1);
IS(NVSHMEM_CMP_GT, 2);
IS(NVSHMEM_CMP_LE, 3);
IS(NVSHMEM_CMP_LT, 4);
IS(NVSHMEM_CMP_GE, 5);

IS(NVSHMEM_SIGNAL_SET, 9);
IS(NVSHMEM_SIGNAL_ADD, 10);

IS(NVSHMEM_THREAD_SINGLE, 0);
IS(NVSHMEM_THREAD_FUNNELED, 1);
IS(NVSHMEM_THREAD_SERIALIZED, 2);
IS(NVSHMEM_THREAD_MULTIPLE, 3);

IS(NVSHMEM_STATUS_NOT_INITIALIZED, 0);
IS(NVSHMEM_STATUS_IS_BOOTSTRAPPED, 1);
IS(NVSHMEM_STATUS_IS_INITIALIZED, 2);
IS(NVSHMEM_STATUS_LIMITED_MPG, 3);
IS(NVSHMEM_STATUS_FULL_MPG, 4);
IS(NVSHMEM_STATUS_INVALID, INT_MAX);

IS(NVSHMEM_TEAM_INVALID, -1);
IS(NVSHMEM_TEAM_WORLD, 0);
IS(NVSHMEM_TEAM_SHARED, 1);
IS(NVSHMEMX_TEAM_NODE, 2);
IS(NVSHMEMX_TEAM_SAME_MYPE_NODE, 3);
IS(NVSHMEM_TEAM_MC_SHARED, 6);
IS(NVSHMEM_TEAM_CFT_SHARED, 7);
IS(NVSHMEM_TEAM_CFT_MC_SHARED, 8);
IS(NVSHMEM_TEAM_WORLD_INDEX, 0);
IS(NVSHMEM_TEAM_SHARED_INDEX, 1);
IS(NVSHMEM_TEAM_NODE_INDEX, 2);
IS(NVSHMEM_TEAM_SAME_MYPE_NODE_INDEX, 3);
IS(NVSHMEM_TEAM_SAME_GPU_INDEX, 4);
IS(NVSHMEM_TEAM_GPU_LEADERS_INDEX, 5);
IS(NVSHMEM_TEAM_MC_SHARED_INDEX, 6);
IS(NVSHMEM_TEAM_CFT_SHARED_INDEX, 7);
IS(NVSHMEM_TEAM_CFT_MC_SHARED_INDEX, 8);
IS(NVSHMEM_TEAMS_MIN, 9);
IS(NVSHMEM_TEAM_INDEX_MAX, INT_MAX);
IS(NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS, 1);
IS(NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, 2);

IS(NVSHMEMX_INIT_THREAD_PES, 1);
IS(NVSHMEMX_INIT_WITH_MPI_COMM, 2);
IS(NVSHMEMX_INIT_WITH_SHMEM, 4);
IS(NVSHMEMX_INIT_WITH_UNIQUEID, 8);

IS(NVSHMEMX_SUCCESS, 0);
IS(NVSHMEMX_ERROR_INVALID_VALUE, 1);
IS(NVSHMEMX_ERROR_OUT_OF_MEMORY, 2);
IS(NVSHMEMX_ERROR_NOT_SUPPORTED, 3);
IS(NVSHMEMX_ERROR_SYMMETRY, 4);
IS(NVSHMEMX_ERROR_GPU_NOT_SELECTED, 5);
IS(NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED, 6);
IS(NVSHMEMX_ERROR_INTERNAL, 7);

IS(NVSHMEMX_QP_HOST, 0);
IS(NVSHMEMX_QP_DEFAULT, 1);
IS(NVSHMEMX_QP_ANY, INT_MAX);
IS(NVSHMEMX_QP_ALL, INT_MAX);
IS(NVSHMEMX_PE_ANY, 32768);
IS(NVSHMEMX_PE_ALL, 32768);
IS(NVSHMEM_PE_INVALID, -1);

IS(NVSHMEM_CMP_SENTINEL, INT_MAX);
IS(NVSHMEM_THREAD_TYPE_SENTINEL, INT_MAX);
IS(NVSHMEMX_ERROR_SENTINEL, INT_MAX);
IS(NVSHMEMX_SMEM_AMOUNT_MAX, INT_MAX);
IS((unsigned)NVSHMEMX_INIT_MAX, 1U << 31);

IS(NVSHMEM_MPI_SUPPORT, 1);
IS(NVSHMEM_VENDOR_PACKAGE_VERSION, 0);
IS(NVSHMEM_MAJOR_VERSION, 1);
IS(NVSHMEM_MINOR_VERSION, 3);
IS(NVSHMEM_VENDOR_MAJOR_VERSION, 3);
IS(NVSHMEM_VENDOR_MINOR_VERSION, 9);
IS(NVSHMEM_VENDOR_PATCH_VERSION, 1);
IS(NVSHMEM_VENDOR_VERSION, 30901);
IS(NVSHMEM_MAX_NAME_LEN, 256);

IS(sizeof(NVSHMEM_VENDOR_STRING) <= NVSHMEM_MAX_NAME_LEN, 1);

IS(sizeof(nvshmem_team_t), 4);
IS(sizeof(nvshmemx_team_uniqueid_t), 8);
IS(sizeof(nvshmemx_qp_handle_t), 4);

IS(sizeof(nvshmemx_uniqueid_t), 128);
IS(offsetof(nvshmemx_uniqueid_t, version), 0);
IS(offsetof(nvshmemx_uniqueid_t, internal), 4);

IS(sizeof(nvshmemx_uniqueid_args_t), 24);
IS(offsetof(nvshmemx_uniqueid_args_t, version), 0);
IS(offsetof(nvshmemx_uniqueid_args_t, id), 8);
IS(offsetof(nvshmemx_uniqueid_args_t, myrank), 16);
IS(offsetof(nvshmemx_uniqueid_args_t, nranks), 20);

IS(sizeof(nvshmemx_init_args_t), 128);
IS(offsetof(nvshmemx_init_args_t, version), 0);
IS(offsetof(nvshmemx_init_args_t, uid_args), 8);
IS(offsetof(nvshmemx_init_args_t, cuda_device_id), 32);

IS(sizeof(nvshmemx_init_attr_t), 144);
IS(offsetof(nvshmemx_init_attr_t, version), 0);
IS(offsetof(nvshmemx_init_attr_t, mpi_comm), 8);
IS(offsetof(nvshmemx_init_attr_t, args), 16);

IS(sizeof(nvshmem_team_config_t), 64);
IS(offsetof(nvshmem_team_config_t, version), 0);
IS(offsetof(nvshmem_team_config_t, num_contexts), 4);
IS(offsetof(nvshmem_team_config_t, uniqueid), 8);

IS(sizeof(nvshmem_team_id_t), 4);
IS(sizeof(nvshmem_pe_index_t), 4);
IS(sizeof(nvshmemx_cmp_type_t), 4);
IS(sizeof(nvshmemx_signal_op_t), 4);
IS(sizeof(nvshmemx_thread_support_t), 4);
IS(sizeof(nvshmemx_init_status_t), 4);
IS(sizeof(nvshmemx_qp_handle_index_t), 4);

IS(sizeof(nvshmemx_uniqueid_v1), 128);
IS(sizeof(nvshmemx_uniqueid_args_v1), 24);
IS(sizeof(nvshmemx_init_args_v1), 128);
IS(sizeof(nvshmemx_init_args_v2), 128);
IS(sizeof(nvshmemx_init_attr_v1), 144);
IS(sizeof(nvshmemx_init_attr_v2), 144);
IS(sizeof(nvshmem_team_config_v1), 64);
IS(sizeof(nvshmem_team_config_v2), 64);

IS(sizeof(warpshmem_dim3), 12);
IS(sizeof(warpshmem_half), 2);
IS(sizeof(warpshmem_bfloat16), 2);

IS(WARPSHMEM_ATOMIC_READ, 0);
IS(WARPSHMEM_ATOMIC_SWAP, 1);
IS(WARPSHMEM_ATOMIC_COMPARE_SWAP, 2);
IS(WARPSHMEM_ATOMIC_ADD, 3);
IS(WARPSHMEM_ATOMIC_ADD_FLOAT, 4);
IS(WARPSHMEM_ATOMIC_AND, 5);
IS(WARPSHMEM_ATOMIC_OR, 6);
IS(WARPSHMEM_ATOMIC_XOR, 7);

#ifdef __cplusplus
// Every compiled CUDA file hands the library one of these.
#include <warpshmem/state/module.h>
IS(offsetof(warpshmem_module, locate_state), 0);
IS(offsetof(warpshmem_module, locate_kernel), 8);
#endif

#ifdef __cplusplus
#define INITIALISED(expression, value) IS(expression, value)
#define CONSTANT constexpr
#else  // C cannot look into a struct at compile time
#define INITIALISED(expression, value) IS(sizeof(expression), sizeof(int))
#define CONSTANT const
#endif

CONSTANT nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
CONSTANT nvshmemx_init_attr_t attr = NVSHMEMX_INIT_ATTR_INITIALIZER;
CONSTANT nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
CONSTANT nvshmemx_init_attr_v1 first_attr = NVSHMEMX_INIT_ATTR_V1_INITIALIZER;
INITIALISED(first_attr.version, (1 << 16) + 144);
INITIALISED(first_attr.args.version, (1 << 16) + 128);
INITIALISED(id.version, (1 << 16) + 128);
INITIALISED(attr.version, (2 << 16) + 144);
INITIALISED(attr.args.version, (2 << 16) + 128);
INITIALISED(attr.args.uid_args.version, (1 << 16) + 24);
INITIALISED(attr.args.cuda_device_id, -1);
INITIALISED(config.version, (2 << 16) + 64);
INITIALISED(config.num_contexts, -1);
INITIALISED(config.uniqueid == UINT64_MAX ? 1 : 0, 1);
