#include "core/backend/selection.h"

#include "core/backend/gpu_backend.h"
#include "runtime/base/log.h"

namespace warpshmem {

BackendKind choose_backend(const Settings& settings, bool has_device_code) {
  if (settings.backend == "cpu") return BackendKind::cpu;
  try {
    require_gpu();
    return BackendKind::cuda;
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
    return BackendKind::cpu;
  }
}

bool select_processor(BackendKind backend, int device) {
  return backend == BackendKind::cpu || select_gpu(device);
}

HeapKind gpu_heap_kind(const Settings& settings) {
  if (settings.heap_kind == "sysmem") return HeapKind::host;
  return settings.disable_cuda_vmm ? HeapKind::gpu_fixed : HeapKind::gpu_growing;
}

bool proxy_owns_context(const Settings& settings) {
  return settings.proxy_context == "own" && gpu_heap_kind(settings) != HeapKind::gpu_fixed;
}

std::unique_ptr<Backend> make_backend(BackendKind backend, const Settings& settings) {
  return backend == BackendKind::cpu ? make_cpu_backend() : make_gpu_backend(settings);
}

}  // namespace warpshmem
