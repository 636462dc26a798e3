// The answers to the API's version queries.
#pragma once

#include "../primitives/basics.h"

namespace warpshmem {

WARPSHMEM_INLINE void write_name(char* name) {
  const char* text = NVSHMEM_VENDOR_STRING;
  for (size_t i = 0; i < sizeof(NVSHMEM_VENDOR_STRING); ++i) name[i] = text[i];
}

WARPSHMEM_INLINE void write_specification_version(int* major, int* minor) {
  *major = NVSHMEM_MAJOR_VERSION;
  *minor = NVSHMEM_MINOR_VERSION;
}

WARPSHMEM_INLINE void write_vendor_version(int* major, int* minor, int* patch) {
  *major = NVSHMEM_VENDOR_MAJOR_VERSION;
  *minor = NVSHMEM_VENDOR_MINOR_VERSION;
  *patch = NVSHMEM_VENDOR_PATCH_VERSION;
}

}  // namespace warpshmem
