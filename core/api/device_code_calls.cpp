// The program's modules and kernels.
#include "core/api/boundary.h"
#include "core/backend/module_registry.h"
#include "nvshmem_host.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

namespace {

DeviceCode& device_code() {
  DeviceCode* code = Process::instance().started().backend().device_code();
  if (code == nullptr) throw Error(Status::not_supported, "the CPU backend runs no device code");
  return *code;
}

/// A module that does not use us is left as it is.
template <class Module>
int attach(const char* call, Module module) {
  return or_code(call, [&] {
    if (module == nullptr) throw Error(Status::invalid_value, "the module is null");
    if (void* address = device_code().find_state(module)) {
      give_state(device_code(), address, Process::instance().started().state(), "the given module");
    }
  });
}

template <class Module>
int detach(const char* call, Module module) {
  if (Process::instance().resources() == nullptr) return NVSHMEMX_SUCCESS;
  return or_code(call, [&] {
    if (module == nullptr) throw Error(Status::invalid_value, "the module is null");
    void* const address = device_code().find_state(module);
    if (address == nullptr) return;
    Process::instance().started().backend().stop();  // the module's kernels may still be queued
    device_code().set_state(address, {});
  });
}

CUfunc_st* find_kernel(const void* kernel) {
  device_code();
  if (kernel == nullptr) throw Error(Status::invalid_value, "the kernel is null");
  ModuleRegistry::instance().settle();
  return ModuleRegistry::instance().find_kernel(kernel);
}

}  // namespace

void warpshmem_module_register(const warpshmem_module* module) {
  or_end_job("loading device code", [&] { ModuleRegistry::instance().add(module); });
}

void warpshmem_module_unregister(const warpshmem_module* module) {
  ModuleRegistry::instance().remove(module);
}

void warpshmem_module_settle() {
  or_end_job("loading device code", [] { ModuleRegistry::instance().settle(); });
}

int warpshmem_module_locate_state(CUfunc_st* kernel, void** address) {
  constexpr int kInvalidSymbol = 13;  // cudaErrorInvalidSymbol
  *address = or_end_job("loading device code",
                        [&] { return ModuleRegistry::instance().state_beside(kernel); });
  return *address == nullptr ? kInvalidSymbol : 0;
}

int nvshmemx_cumodule_init(CUmodule module) { return attach(__func__, module); }
int nvshmemx_cumodule_finalize(CUmodule module) { return detach(__func__, module); }
int nvshmemx_culibrary_init(CUlibrary library) { return attach(__func__, library); }
int nvshmemx_culibrary_finalize(CUlibrary library) { return detach(__func__, library); }

int nvshmemx_collective_launch(const void* kernel, warpshmem_dim3 grid, warpshmem_dim3 block,
                               void** arguments, size_t shared_bytes, cudaStream_t stream) {
  return or_code(__func__, [&] {
    device_code().launch_resident(
        {find_kernel(kernel), grid, block, arguments, shared_bytes, stream});
  });
}

int nvshmemx_collective_launch_query_gridsize(const void* kernel, warpshmem_dim3 block,
                                              void** arguments, size_t shared_bytes, int* blocks) {
  return or_code(__func__, [&] {
    required(blocks, "blocks") = device_code().resident_blocks(
        {find_kernel(kernel), {}, block, arguments, shared_bytes, nullptr});
  });
}
