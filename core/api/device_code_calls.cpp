// The program's modules and kernels.
#include "core/api/boundary.h"
#include "nvshmem_host.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

namespace {

DeviceCode& device_code(Job& job) {
  DeviceCode* code = job.started().device().device_code();
  if (code == nullptr) throw Error(Status::not_supported, "the CPU backend runs no device code");
  return *code;
}

/// Without the state, a module's calls would act on no job, or on another library's.
template <class Module>
int attach(const ApiCall& call, Module module) {
  return or_code(call, [&](Job& job) {
    if (module == nullptr) throw Error(Status::invalid_value, "the module is null");
    DeviceCode& code = device_code(job);
    code.in_context([&] {  // a compiler may load a kernel while a graph is being captured
      void* const address = code.find_state(module);
      if (address == nullptr) {
        throw Error(
            Status::invalid_value,
            "the module has no variable warpshmem_module_state; compile it with warpshmem's "
            "nvshmem.h, or link it with warpshmem's libnvshmem_device.bc, and not with NVIDIA's");
      }
      default_job().modules().give_state(code, address, job.started().state(), "the given module");
    });
  });
}

template <class Module>
int detach(const ApiCall& call, Module module) {
  if (call.resources() == nullptr) return NVSHMEMX_SUCCESS;
  return or_code(call, [&](Job& job) {
    if (module == nullptr) throw Error(Status::invalid_value, "the module is null");
    void* const address = device_code(job).find_state(module);
    if (address == nullptr) return;
    job.started().operations().stop();  // the module's kernels may still be queued
    device_code(job).set_state(address, {});
  });
}

CUfunc_st* find_kernel(Job& job, const void* kernel) {
  device_code(job);
  if (kernel == nullptr) throw Error(Status::invalid_value, "the kernel is null");
  job.settle_modules();
  return default_job().modules().find_kernel(kernel);
}

}  // namespace

void warpshmem_module_register(const warpshmem_module* module) {
  or_abort(on_default_job("loading device code"), [&] { default_job().modules().add(module); });
}

void warpshmem_module_unregister(const warpshmem_module* module) {
  default_job().modules().remove(module);
}

void warpshmem_module_settle() {
  or_abort(on_default_job("loading device code"), [] { default_job().modules().settle(); });
}

int warpshmem_module_locate_state(CUfunc_st* kernel, void** address) {
  constexpr int kInvalidSymbol = 13;  // cudaErrorInvalidSymbol
  *address = or_abort(on_default_job("loading device code"),
                      [&] { return default_job().modules().state_beside(kernel); });
  return *address == nullptr ? kInvalidSymbol : 0;
}

int nvshmemx_cumodule_init(CUmodule module) { return attach(on_default_job(__func__), module); }
int nvshmemx_cumodule_finalize(CUmodule module) { return detach(on_default_job(__func__), module); }
int nvshmemx_culibrary_init(CUlibrary library) { return attach(on_default_job(__func__), library); }
int nvshmemx_culibrary_finalize(CUlibrary library) {
  return detach(on_default_job(__func__), library);
}

int nvshmemx_collective_launch(const void* kernel, warpshmem_dim3 grid, warpshmem_dim3 block,
                               void** arguments, size_t shared_bytes, cudaStream_t stream) {
  return or_code(on_default_job(__func__), [&](Job& job) {
    device_code(job).launch_resident(
        {find_kernel(job, kernel), grid, block, arguments, shared_bytes, stream});
  });
}

int nvshmemx_collective_launch_attr(const nvshmemx_collective_launch_attr_t* attr,
                                    const void* kernel, void** arguments) {
  return or_code(on_default_job(__func__), [&](Job& job) {
    auto [grid, block, shared_bytes, stream, attributes, count] =
        required(attr, "attr").cuda_config;
    if (attributes == nullptr && count != 0) {
      throw Error(Status::invalid_value, "numAttrs is ", count, ", but attrs is null");
    }
    device_code(job).launch_resident({find_kernel(job, kernel), grid, block, arguments,
                                      shared_bytes, stream, attributes, count});
  });
}

int nvshmemx_collective_launch_query_gridsize(const void* kernel, warpshmem_dim3 block,
                                              void** arguments, size_t shared_bytes, int* blocks) {
  return or_code(on_default_job(__func__), [&](Job& job) {
    required(blocks, "blocks") = device_code(job).resident_blocks(
        {find_kernel(job, kernel), {}, block, arguments, shared_bytes, nullptr});
  });
}
