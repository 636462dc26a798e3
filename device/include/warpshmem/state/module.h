// Gives each piece of device code its copy of the job's state, with no step by the program.
//
// Without -rdc every source file is a CUDA module of its own, so every file holds a copy and
// registers it with the library, which fills it at init, or at once if init has been. With -rdc the
// files of one device link share a copy. Code loaded through the driver API has no host side;
// nvshmemx_cumodule_init finds its copy by name.
#pragma once

#include "state.h"

#ifdef __CUDACC__
#define WARPSHMEM_BLANK_STATE {warpshmem::kDeviceLayoutVersion, warpshmem::kDroppedTransports}
extern "C" {
#if defined(__CUDACC_RTC__) && defined(__CUDACC_RDC__)
inline __constant__ warpshmem::DeviceState warpshmem_module_state = WARPSHMEM_BLANK_STATE;
#elif defined(__CUDACC_RDC__)
// Hidden, so that each shared library keeps the copy that its own device link made.
__attribute__((
    visibility("hidden"))) inline __constant__ warpshmem::DeviceState warpshmem_module_state =
    WARPSHMEM_BLANK_STATE;
#elif defined(__CUDACC_RTC__)
// NOLINTNEXTLINE(misc-definitions-in-headers): such a module is one file
__constant__ warpshmem::DeviceState warpshmem_module_state = WARPSHMEM_BLANK_STATE;
#else
static __constant__ warpshmem::DeviceState warpshmem_module_state = WARPSHMEM_BLANK_STATE;
#endif
}
#undef WARPSHMEM_BLANK_STATE
#endif

#ifndef __CUDACC_RTC__
extern "C" {

/// The library does not link the CUDA runtime, and a program may hold several copies of it. These
/// functions reach the copy that knows this file. Each gives a cudaError_t.
struct warpshmem_module {
  int (*locate_state)(void** address);
  int (*locate_kernel)(const void* symbol, struct CUfunc_st** function);
};

WARPSHMEM_EXPORT void warpshmem_module_register(const warpshmem_module* module);
WARPSHMEM_EXPORT void warpshmem_module_unregister(const warpshmem_module* module);

/// Fills the modules that CUDA did not yet know when they registered.
WARPSHMEM_EXPORT void warpshmem_module_settle();

/// Where the module that holds `kernel` keeps its state. Gives a cudaError_t.
WARPSHMEM_EXPORT int warpshmem_module_locate_state(struct CUfunc_st* kernel, void** address);
}

#ifdef __CUDACC__
#if defined(__CUDACC_RDC__) && !defined(__CUDA_ARCH__)
// A common symbol makes the linker take its definition from libnvshmem_device.a if that is given,
// and needs none otherwise. That member calls warpshmem_module_settle once the link is known.
asm(".comm warpshmem_link_end,4,4\n.hidden warpshmem_link_end");
#endif

namespace warpshmem {
namespace {

#ifdef __CUDACC_RDC__
/// Never launched. The state's host symbol is one for all device links of a program, so only a
/// kernel of this file can tell which link the file is in.
__global__ void anchor(uint32_t* version) { *version = warpshmem_module_state.layout_version; }
#endif

class ModuleRegistration {
 public:
  ModuleRegistration() { warpshmem_module_register(&module_); }
  ModuleRegistration(const ModuleRegistration&) = delete;
  ModuleRegistration& operator=(const ModuleRegistration&) = delete;
  ~ModuleRegistration() { warpshmem_module_unregister(&module_); }

 private:
  /// Keeps our own failure out of the program's next cudaGetLastError.
  static int forget(cudaError_t error) {
    if (error != cudaSuccess) static_cast<void>(cudaGetLastError());
    return error;
  }
  static int locate_state(void** address) {
#ifdef __CUDACC_RDC__
    CUfunc_st* kernel = nullptr;
    const int error = locate_kernel(reinterpret_cast<const void*>(anchor), &kernel);
    return error != 0 ? error : warpshmem_module_locate_state(kernel, address);
#else
    return forget(cudaGetSymbolAddress(address, warpshmem_module_state));
#endif
  }
  static int locate_kernel(const void* symbol, CUfunc_st** function) {
    return forget(cudaGetFuncBySymbol(function, symbol));
  }

  warpshmem_module module_ = {locate_state, locate_kernel};
};

const ModuleRegistration module_registration;

}  // namespace
}  // namespace warpshmem
#endif
#endif
