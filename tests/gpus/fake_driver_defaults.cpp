// Every function that the runtime binds succeeds and does nothing, unless another file has it.
#include "runtime/cuda/driver.h"

#define FAKE_QUOTE(name) #name
#define FAKE_DEFAULT(name)                                               \
  __attribute__((weak)) CUresult default_##name() asm(FAKE_QUOTE(name)); \
  CUresult default_##name() { return CUDA_SUCCESS; }

WARPSHMEM_DRIVER_FUNCTIONS(FAKE_DEFAULT)
#undef cuGraphAddDependencies
FAKE_DEFAULT(cuGraphAddDependencies)
FAKE_DEFAULT(cuStreamGetCaptureInfo_v2)
FAKE_DEFAULT(cuCtxSetFlags)
