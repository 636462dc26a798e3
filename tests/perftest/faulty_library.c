// Preloaded before the library, it spoils the call that FAULT names.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int has_fault(const char* name) {
  const char* fault = getenv("FAULT");
  return fault != NULL && strcmp(fault, name) == 0;
}

void nvshmem_putmem_nbi(void* to, const void* from, size_t bytes, int pe) {
  REAL(nvshmem_putmem_nbi)(to, from, bytes + has_fault("long-put") - has_fault("short-put"), pe);
}

void nvshmem_getmem_nbi(void* to, const void* from, size_t bytes, int pe) {
  REAL(nvshmem_getmem_nbi)(to, from, bytes, has_fault("get-from-self") ? 0 : pe);
}

uint64_t nvshmem_uint64_atomic_fetch_add(uint64_t* counter, uint64_t value, int pe) {
  return REAL(nvshmem_uint64_atomic_fetch_add)(counter, value, pe) + has_fault("fetch-new-value");
}

int nvshmem_float_sum_reduce(int32_t team, float* to, const float* from, size_t count) {
  return REAL(nvshmem_float_sum_reduce)(team, to, from, count - has_fault("short-reduce"));
}

int nvshmem_my_pe(void);

// The fault spares PE 0, which prints the results.
int warpshmem_allreduce_on_stream(int32_t team, float* to, const float* from, size_t count,
                                  int type, int op, void* stream) {
  const int status = REAL(warpshmem_allreduce_on_stream)(team, to, from, count, type, op, stream);
  if (has_fault("last-sum-of-pe-1") && nvshmem_my_pe() == 1) to[count - 1] += 1;
  return status;
}
