#include "core/backend/kernel_set.h"

#include <map>
#include <mutex>

#include "core/backend/kernel_image.h"
#include "runtime/base/error.h"
#include "warpshmem/primitives/launch.h"

WARPSHMEM_EMBED_KERNELS(multicast_kernels)
WARPSHMEM_EMBED_KERNELS(kernels)
WARPSHMEM_EMBED_KERNELS(abortable_kernels)
WARPSHMEM_EMBED_KERNELS(collective_kernels)
WARPSHMEM_EMBED_KERNELS(window_kernels)

namespace warpshmem {
namespace {

/// Earlier drivers cannot capture an overlapped launch in a graph.
constexpr int kDriverWithOverlapInGraphs = 12030;

Function load_kernel(CUmodule module, const char* name) {
  CUfunction handle = nullptr;
  check(driver().cuModuleGetFunction(&handle, module, name), concat("loading the kernel ", name));
  int target = 0;
  int version = 0;
  check(driver().cuFuncGetAttribute(&target, CU_FUNC_ATTRIBUTE_PTX_VERSION, handle),
        "reading a kernel's target");
  check(driver().cuDriverGetVersion(&version), "reading the driver's version");
  return {handle, target >= kOverlappedLaunchTarget && version >= kDriverWithOverlapInGraphs};
}

}  // namespace

CUmodule module_of_context(const Gpu& gpu, const char* image) {
  static std::mutex mutex;
  static std::map<std::pair<unsigned long long, const char*>, CUmodule> modules;
  const std::pair key(gpu.context().id(), image);
  const std::lock_guard lock(mutex);
  if (modules.contains(key)) return modules[key];

  CUmodule module = nullptr;
  const CUresult result = driver().cuModuleLoadData(&module, image);
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    const int architecture = 10 * gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    throw Error(Status::not_supported, "this library has no kernels for sm_", architecture,
                "; build it with -DCMAKE_CUDA_ARCHITECTURES=", architecture);
  }
  check(result, "loading the library's kernels");
  return modules[key] = module;
}

Function load_multicast_store(const Gpu& gpu) {
  CUmodule module = module_of_context(gpu, warpshmem_multicast_kernels);
  return {load_kernel(module, "warpshmem_multicast_store").handle, false};
}

void Function::launch(CUstream stream, Grid grid, void** arguments) const {
  CUlaunchAttribute overlap = {};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config = {grid.blocks, 1, 1,      grid.threads, 1,
                                 1,           0, stream, &overlap,     overlaps ? 1U : 0U};
  const CUresult result = driver().cuLaunchKernelEx(&config, handle, arguments, nullptr);
  const bool blames_stream =
      result == CUDA_ERROR_INVALID_HANDLE || result == CUDA_ERROR_INVALID_CONTEXT;
  check(result, blames_stream ? "launching a kernel, whose stream must be one of the GPU that was "
                                "current at init"
                              : "launching a kernel");
}

KernelSet::KernelSet(const Gpu& gpu, bool are_abortable) {
  const ContextScope scope(gpu.context());
  CUmodule module =
      module_of_context(gpu, are_abortable ? warpshmem_abortable_kernels : warpshmem_kernels);
#define WARPSHMEM_LOAD_KERNEL(name, Work) name.function = load_kernel(module, "warpshmem_" #name);
  WARPSHMEM_KERNELS(WARPSHMEM_LOAD_KERNEL)
  module = module_of_context(gpu, warpshmem_window_kernels);
  WARPSHMEM_WINDOW_KERNELS(WARPSHMEM_LOAD_KERNEL)
  module = module_of_context(gpu, warpshmem_collective_kernels);
  WARPSHMEM_COLLECTIVE_KERNELS(WARPSHMEM_LOAD_KERNEL)
#define WARPSHMEM_LOAD_FLAT(name, Call)                 \
  name = {{load_kernel(module, "warpshmem_ll_" #name)}, \
          {load_kernel(module, "warpshmem_bulk_" #name)}};
  WARPSHMEM_FLAT_CALLS(WARPSHMEM_LOAD_FLAT)
}

const Kernel<CollectiveWork>& KernelSet::for_work(const CollectiveWork& work) const {
  const Algorithm algorithm = work.plan.algorithm;
  if (algorithm == Algorithm::sync) return sync;
  if (algorithm == Algorithm::tree) return sweep;
  const CallKind kind = work.call.kind;
  const FlatKernels* flat = &any;
  if (kind == CallKind::reduce) flat = &reduce;
  if (kind == CallKind::reduce_scatter) flat = &reduce_scatter;
  if (kind == CallKind::fcollect) flat = &fcollect;
  if (kind == CallKind::alltoall) flat = &alltoall;
  if (!work.is_common()) flat = &any;
  return algorithm == Algorithm::direct ? flat->bulk : flat->ll;
}

}  // namespace warpshmem
