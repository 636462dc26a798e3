/* The few C and CUDA types that the API needs, wherever it is compiled. */
#pragma once

#ifdef __CUDACC_RTC__
/* NVRTC has no <stdint.h>. These agree with the definitions in CUDA's own <cuda/std/cstdint>. */
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
#else
#include <stddef.h>
#include <stdint.h>
#endif

/* Where a CUDA header is missing, a plain type with the same calling convention stands in. */
#if !defined(WARPSHMEM_NO_CUDA_HEADERS) && defined(__has_include)
#if !defined(__CUDACC_RTC__) && __has_include(<cuda_runtime.h>)
#include <cuda_runtime.h>
#define WARPSHMEM_HAS_CUDA_RUNTIME
#endif
#if defined(__cplusplus) && __has_include(<cuda_fp16.h>) && __has_include(<cuda_bf16.h>)
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define WARPSHMEM_HAS_CUDA_HALF
#endif
#endif

#ifdef WARPSHMEM_HAS_CUDA_RUNTIME
typedef dim3 warpshmem_dim3;
#elif !defined(__CUDACC_RTC__)
typedef struct CUstream_st* cudaStream_t;
typedef struct {
  unsigned x, y, z;
} warpshmem_dim3;
#endif

#ifdef WARPSHMEM_HAS_CUDA_HALF
typedef __half warpshmem_half;
typedef __nv_bfloat16 warpshmem_bfloat16;
#else
typedef struct {
  unsigned short bits;
} warpshmem_half;
typedef struct {
  unsigned short bits;
} warpshmem_bfloat16;
#endif

#ifdef __cplusplus
#define WARPSHMEM_BEGIN_C extern "C" {
#define WARPSHMEM_END_C }
#else
#define WARPSHMEM_BEGIN_C
#define WARPSHMEM_END_C
#endif

#ifdef __CUDA_ARCH__
#define WARPSHMEM_EXPORT
#else
#define WARPSHMEM_EXPORT __attribute__((visibility("default")))
#endif
