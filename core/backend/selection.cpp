#include "core/backend/selection.h"

#include "core/backend/gpu_device.h"
#include "runtime/base/log.h"

namespace warpshmem {

Backend choose_backend(const Settings& settings, bool has_device_code) {
  if (settings.backend == "cpu") return Backend::cpu;
  try {
    require_gpu();
    return Backend::cuda;
  } catch (const Error& error) {
    if (settings.backend == "cuda") {
      throw Error(Status::not_supported,
                  "WARPSHMEM_BACKEND=cuda, but no GPU can be used: ", error.what());
    }
    if (has_device_code) {
      throw Error(Status::not_supported,
                  "this program has device code, but no GPU can be used: ", error.what(),
                  "; WARPSHMEM_BACKEND=cpu runs its host calls without one");
    }
    log_info("using the CPU backend, since no GPU can be used: ", error.what());
    return Backend::cpu;
  }
}

bool select_processor(Backend backend, int device) {
  return backend == Backend::cpu || select_gpu(device);
}

HeapKind gpu_heap_kind(const Settings& settings) {
  if (settings.heap_kind == "sysmem") return HeapKind::host;
  return settings.disable_cuda_vmm ? HeapKind::gpu_fixed : HeapKind::gpu_growing;
}

bool proxy_owns_context(const Settings& settings) {
  return settings.proxy_context == "own" && gpu_heap_kind(settings) != HeapKind::gpu_fixed;
}

std::unique_ptr<Device> make_device(Backend backend, const Settings& settings,
                                    bool has_abort_flag) {
  return backend == Backend::cpu ? make_cpu_device() : make_gpu_device(settings, has_abort_flag);
}

}  // namespace warpshmem
