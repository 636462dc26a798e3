/* The type families of the API. Each table calls X(name, C type) once for each member. */
#pragma once

/* clang-format off */
#define WARPSHMEM_BITWISE_ATOMIC_TYPES(X)                                                          \
  X(uint, unsigned int) X(ulong, unsigned long) X(ulonglong, unsigned long long)                   \
  X(int32, int32_t) X(int64, int64_t) X(uint32, uint32_t) X(uint64, uint64_t)

#define WARPSHMEM_STANDARD_ATOMIC_TYPES(X)                                                         \
  WARPSHMEM_BITWISE_ATOMIC_TYPES(X)                                                                \
  X(int, int) X(long, long) X(longlong, long long) X(size, size_t) X(ptrdiff, ptrdiff_t)

#define WARPSHMEM_EXTENDED_ATOMIC_TYPES(X)                                                         \
  WARPSHMEM_STANDARD_ATOMIC_TYPES(X) X(float, float) X(double, double)

#define WARPSHMEM_FLOAT_ATOMIC_TYPES(X) X(half, warpshmem_half) X(float, float) X(double, double)

#define WARPSHMEM_WAIT_TYPES(X)                                                                    \
  WARPSHMEM_STANDARD_ATOMIC_TYPES(X) X(short, short) X(ushort, unsigned short)

#define WARPSHMEM_BITWISE_REDUCE_TYPES(X)                                                          \
  WARPSHMEM_BITWISE_ATOMIC_TYPES(X)                                                                \
  X(uchar, unsigned char) X(ushort, unsigned short) X(int8, int8_t) X(int16, int16_t)              \
  X(uint8, uint8_t) X(uint16, uint16_t) X(size, size_t)

#define WARPSHMEM_REDUCE_TYPES(X)                                                                  \
  WARPSHMEM_BITWISE_REDUCE_TYPES(X)                                                                \
  X(char, char) X(schar, signed char) X(short, short) X(int, int) X(long, long)                    \
  X(longlong, long long) X(half, warpshmem_half) X(bfloat16, warpshmem_bfloat16)                   \
  X(float, float) X(double, double)

#define WARPSHMEM_RMA_TYPES(X) WARPSHMEM_REDUCE_TYPES(X) X(ptrdiff, ptrdiff_t)

/* The element sizes, in bits, of the sized calls. */
#define WARPSHMEM_ELEMENT_BITS(X) X(8) X(16) X(32) X(64) X(128)
/* clang-format on */
