/* NVSHMEM's public constants and structs. Programs hard-code these values and layouts. */
#pragma once

#include "build_options.h"
#include "environment.h"

#define WARPSHMEM_VERSION 100 /* major * 10000 + minor * 100 + patch */
#define WARPSHMEM_VERSION_STRING "0.1.0"

/* The OpenSHMEM specification's version, then the level of NVSHMEM that programs may assume. */
#define NVSHMEM_MAJOR_VERSION 1
#define NVSHMEM_MINOR_VERSION 3
#define NVSHMEM_VENDOR_MAJOR_VERSION 3
#define NVSHMEM_VENDOR_MINOR_VERSION 9
#define NVSHMEM_VENDOR_PATCH_VERSION 1
#define NVSHMEM_VENDOR_VERSION 30901
#define NVSHMEM_VENDOR_PACKAGE_VERSION 0
#define NVSHMEM_VENDOR_BASE_VERSION_STRING "3.9.1"
#define NVSHMEM_VENDOR_STRING \
  "warpshmem " WARPSHMEM_VERSION_STRING " (NVSHMEM API " NVSHMEM_VENDOR_BASE_VERSION_STRING ")"
#define NVSHMEM_MAX_NAME_LEN 256

typedef enum nvshmemx_cmp_type {
  NVSHMEM_CMP_EQ = 0,
  NVSHMEM_CMP_NE = 1,
  NVSHMEM_CMP_GT = 2,
  NVSHMEM_CMP_LE = 3,
  NVSHMEM_CMP_LT = 4,
  NVSHMEM_CMP_GE = 5,
  NVSHMEM_CMP_SENTINEL = 0x7fffffff
} nvshmemx_cmp_type_t;

typedef enum { NVSHMEM_SIGNAL_SET = 9, NVSHMEM_SIGNAL_ADD = 10 } nvshmemx_signal_op_t;

typedef enum {
  NVSHMEM_THREAD_SINGLE = 0,
  NVSHMEM_THREAD_FUNNELED = 1,
  NVSHMEM_THREAD_SERIALIZED = 2,
  NVSHMEM_THREAD_MULTIPLE = 3,
  NVSHMEM_THREAD_TYPE_SENTINEL = 0x7fffffff
} nvshmemx_thread_support_t;

typedef enum {
  NVSHMEM_STATUS_NOT_INITIALIZED = 0,
  NVSHMEM_STATUS_IS_BOOTSTRAPPED = 1,
  NVSHMEM_STATUS_IS_INITIALIZED = 2,
  NVSHMEM_STATUS_LIMITED_MPG = 3, /* PEs share a GPU and may not all be resident */
  NVSHMEM_STATUS_FULL_MPG = 4,    /* PEs share a GPU under MPS, with at most 100% between them */
  NVSHMEM_STATUS_INVALID = 0x7fffffff
} nvshmemx_init_status_t;

typedef enum {
  NVSHMEM_TEAM_INVALID = -1,
  NVSHMEM_TEAM_WORLD = 0,
  NVSHMEM_TEAM_SHARED = 1,
  NVSHMEMX_TEAM_NODE = 2,
  NVSHMEMX_TEAM_SAME_MYPE_NODE = 3,
  /* These three are further names of NVSHMEM_TEAM_SHARED. */
  NVSHMEM_TEAM_MC_SHARED = 6,
  NVSHMEM_TEAM_CFT_SHARED = 7,
  NVSHMEM_TEAM_CFT_MC_SHARED = 8,

  NVSHMEM_TEAM_WORLD_INDEX = 0,
  NVSHMEM_TEAM_SHARED_INDEX = 1,
  NVSHMEM_TEAM_NODE_INDEX = 2,
  NVSHMEM_TEAM_SAME_MYPE_NODE_INDEX = 3,
  NVSHMEM_TEAM_SAME_GPU_INDEX = 4, /* this and the next are reserved, and name no team */
  NVSHMEM_TEAM_GPU_LEADERS_INDEX = 5,
  NVSHMEM_TEAM_MC_SHARED_INDEX = 6,
  NVSHMEM_TEAM_CFT_SHARED_INDEX = 7,
  NVSHMEM_TEAM_CFT_MC_SHARED_INDEX = 8,
  NVSHMEM_TEAMS_MIN = 9, /* the first handle of a program's own teams */
  NVSHMEM_TEAM_INDEX_MAX = 0x7fffffff
} nvshmem_team_id_t;

enum {
  NVSHMEMX_INIT_THREAD_PES = 1,
  NVSHMEMX_INIT_WITH_MPI_COMM = 2,
  NVSHMEMX_INIT_WITH_SHMEM = 4,
  NVSHMEMX_INIT_WITH_UNIQUEID = 8,
  NVSHMEMX_INIT_MAX = -0x7fffffff - 1 /* bit 31 */
};

enum nvshmemx_status {
  NVSHMEMX_SUCCESS = 0,
  NVSHMEMX_ERROR_INVALID_VALUE = 1,
  NVSHMEMX_ERROR_OUT_OF_MEMORY = 2,
  NVSHMEMX_ERROR_NOT_SUPPORTED = 3,
  NVSHMEMX_ERROR_SYMMETRY = 4,
  NVSHMEMX_ERROR_GPU_NOT_SELECTED = 5,
  NVSHMEMX_ERROR_COLLECTIVE_LAUNCH_FAILED = 6,
  NVSHMEMX_ERROR_INTERNAL = 7,
  NVSHMEMX_ERROR_SENTINEL = 0x7fffffff
};

enum { NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS = 1, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID = 2 };

typedef enum {
  NVSHMEMX_QP_HOST = 0,
  NVSHMEMX_QP_DEFAULT = 1,
  NVSHMEMX_QP_ANY = 0x7fffffff,
  NVSHMEMX_QP_ALL = 0x7fffffff
} nvshmemx_qp_handle_index_t;

typedef enum {
  NVSHMEM_PE_INVALID = -1,
  NVSHMEMX_PE_ANY = 32768,
  NVSHMEMX_PE_ALL = 32768
} nvshmem_pe_index_t;

/* How much shared memory nvshmemx_ask_smem is to name. */
typedef enum {
  NVSHMEMX_SMEM_RECOMMENDED,
  NVSHMEMX_SMEM_MINIMUM,
  NVSHMEMX_SMEM_BARRIERS_ONLY,
  NVSHMEMX_SMEM_AMOUNT_MAX = 0x7fffffff
} nvshmemx_smem_amount_t;

typedef int32_t nvshmem_team_t;
typedef nvshmem_team_t nvshmemx_team_t;
typedef uint64_t nvshmemx_team_uniqueid_t;
typedef int nvshmemx_qp_handle_t;

typedef struct {
  int version;
  char internal[124];
} nvshmemx_uniqueid_t;

typedef struct {
  int version;
  nvshmemx_uniqueid_t* id;
  int myrank;
  int nranks;
} nvshmemx_uniqueid_args_t;

typedef struct {
  int version;
  nvshmemx_uniqueid_args_t uid_args;
  int cuda_device_id; /* -1: the current device */
  char content[92];
} nvshmemx_init_args_t;

typedef struct {
  int version;
  void* mpi_comm; /* points at an MPI_Comm */
  nvshmemx_init_args_t args;
} nvshmemx_init_attr_t;

typedef struct {
  int version;
  int num_contexts;
  nvshmemx_team_uniqueid_t uniqueid;
  char padding[48];
} nvshmem_team_config_t;

/* The structs by revision. Those above are the latest. */
typedef nvshmemx_uniqueid_t nvshmemx_uniqueid_v1;
typedef nvshmemx_uniqueid_args_t nvshmemx_uniqueid_args_v1;
typedef nvshmemx_init_args_t nvshmemx_init_args_v2;
typedef nvshmemx_init_attr_t nvshmemx_init_attr_v2;
typedef nvshmem_team_config_t nvshmem_team_config_v2;

typedef struct {
  int version;
  nvshmemx_uniqueid_args_t uid_args;
  char content[96];
} nvshmemx_init_args_v1;

typedef struct {
  int version;
  void* mpi_comm;
  nvshmemx_init_args_v1 args;
} nvshmemx_init_attr_v1;

typedef struct {
  int version;
  int num_contexts;
  char padding[56];
} nvshmem_team_config_v1;

#define WARPSHMEM_STRUCT_VERSION(revision, type) (((revision) << 16) + (int)sizeof(type))

/* clang-format off */
#define NVSHMEMX_UNIQUEID_INITIALIZER {WARPSHMEM_STRUCT_VERSION(1, nvshmemx_uniqueid_t), {0}}
#define NVSHMEMX_UNIQUEID_ARGS_INITIALIZER \
  {WARPSHMEM_STRUCT_VERSION(1, nvshmemx_uniqueid_args_t), NULL, -1, -1}

#define NVSHMEMX_INIT_ARGS_INITIALIZER \
  {WARPSHMEM_STRUCT_VERSION(1, nvshmemx_init_args_v1), NVSHMEMX_UNIQUEID_ARGS_INITIALIZER, {0}}
#define NVSHMEMX_INIT_ATTR_V1_INITIALIZER \
  {WARPSHMEM_STRUCT_VERSION(1, nvshmemx_init_attr_v1), NULL, NVSHMEMX_INIT_ARGS_INITIALIZER}

#define NVSHMEMX_INIT_ARGS_V2_INITIALIZER \
  {WARPSHMEM_STRUCT_VERSION(2, nvshmemx_init_args_t), NVSHMEMX_UNIQUEID_ARGS_INITIALIZER, -1, {0}}
#define NVSHMEMX_INIT_ATTR_INITIALIZER \
  {WARPSHMEM_STRUCT_VERSION(2, nvshmemx_init_attr_t), NULL, NVSHMEMX_INIT_ARGS_V2_INITIALIZER}

#define NVSHMEM_TEAM_UNIQUID_INITIALIZER 0xffffffffffffffffULL /* NVSHMEM spells it so */
#define NVSHMEM_TEAM_CONFIG_INITIALIZER \
  {WARPSHMEM_STRUCT_VERSION(2, nvshmem_team_config_t), -1, NVSHMEM_TEAM_UNIQUID_INITIALIZER, {0}}
/* clang-format on */
