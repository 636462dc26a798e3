/* NVSHMEM's types for regions. */
#pragma once

#include "environment.h"

typedef uint64_t nvshmemx_region_handle_t;

typedef enum {
  NVSHMEMX_REGION_HINT_NONE = 0,
  NVSHMEMX_REGION_HINT_BATCH_RMA = 1
} nvshmemx_region_hint_t;

#define NVSHMEMX_REGION_ATTRS_RESERVED_BYTES 60

typedef struct nvshmemx_region_attrs {
  uint32_t hints;
  char reserved[NVSHMEMX_REGION_ATTRS_RESERVED_BYTES];
} nvshmemx_region_attrs_t;

/* clang-format off */
#define NVSHMEMX_REGION_ATTRS_INITIALIZER {0, {0}}
/* clang-format on */
