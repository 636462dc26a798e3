#include "core/api/gpu_choice.h"

#include "core/backend/device_code.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "runtime/cuda/gpu.h"
#endif

namespace warpshmem {
namespace {

/// -1 stands for the one that is selected.
int gpu_for([[maybe_unused]] int rank_on_node) {
#ifdef WARPSHMEM_WITH_CUDA
  if (Gpu::is_selected()) return -1;
  int gpus = 0;
  check(driver().cuDeviceGetCount(&gpus), "counting GPUs");
  return rank_on_node % larger(gpus, 1);
#else
  return -1;
#endif
}

}  // namespace

void start_on_any_gpu(Job& job) {
  if (job.resources() != nullptr) return;
  job.start_if_ready(gpu_for(job.teams().at(NVSHMEMX_TEAM_NODE).members->rank()));
}

int own_gpu([[maybe_unused]] Resources* resources) {
  int ordinal = -1;
#ifdef WARPSHMEM_WITH_CUDA
  DeviceCode* code = resources == nullptr ? nullptr : resources->device().device_code();
  if (code != nullptr) code->in_context([&] { ordinal = Gpu::current().device(); });
#endif
  return ordinal;
}

}  // namespace warpshmem
