/* The nvshmemx_* calls, which nvshmem.h declares too, and the templates of namespace nvshmemx. */
#pragma once

#include "nvshmem.h"

#if defined(__cplusplus) && defined(__has_include)
extern "C++" {
/* The tiles need <cuda/std/tuple>, which a file that wants a quick compile may do without. */
#if !defined(WARPSHMEM_NO_IMPLIED_INCLUDES) && !defined(WARPSHMEM_NO_CUDA_HEADERS) && \
    __cplusplus >= 201703L && __has_include(<cuda/std/tuple>)
#include "cpp_api/nvshmemx_tile_api.hpp"
#endif
#ifdef NVSHMEMX_ENABLE_TRANSPORT_POLICY
#include "cpp_api/nvshmemx_transport_policy.hpp"
#endif
}
#endif

#define NVSHMEMX_TRANSPORT_POLICY_AVAILABLE 1

/* A file that asks for our TMA copies is told what they need, which a plain launch can give. */
#ifdef WARPSHMEM_TMA
#define nvshmemx_ask_smem warpshmem_ask_smem /* NOLINT(readability-identifier-naming) */
#endif
