// Loads and launches the library's kernels. Callers hold a ContextScope.
#pragma once

#include "core/backend/kernel_table.h"
#include "runtime/cuda/gpu.h"

namespace warpshmem {

/// A context keeps the module from one job to the next, since unloading one does not give the
/// memory of its code back.
[[nodiscard]] CUmodule module_of_context(const Gpu& gpu, const char* image);

struct Grid {
  unsigned blocks = 1;
  unsigned threads = 1;
};

struct Function {
  CUfunction handle = nullptr;
  /// Whether it waits by itself for the kernel before it, and so can be launched while that ends.
  bool overlaps = false;

  void launch(CUstream stream, Grid grid, void** arguments) const;
};

/// The kernel of multicast_kernels.cu, which only init launches.
[[nodiscard]] Function load_multicast_store(const Gpu& gpu);

template <class Work>
struct Kernel {
  Function function;

  void launch(CUstream stream, Grid grid, const DeviceState& state, const Work& work) const {
    void* arguments[] = {const_cast<Work*>(&work), const_cast<DeviceState*>(&state)};
    function.launch(stream, grid, arguments);
  }
};

struct FlatKernels {
  Kernel<CollectiveWork> ll;
  Kernel<CollectiveWork> bulk;
};

/// Every kernel is loaded here and now: loading one at its first launch would wait for running
/// kernels, which may be waiting for that very call.
class KernelSet {
 public:
  /// With `are_abortable`, they are those compiled with WARPSHMEM_ABORTABLE_WAITS.
  KernelSet(const Gpu& gpu, bool are_abortable);

#define WARPSHMEM_DECLARE_KERNEL(name, Work) Kernel<Work> name;
  WARPSHMEM_KERNELS(WARPSHMEM_DECLARE_KERNEL)
  WARPSHMEM_WINDOW_KERNELS(WARPSHMEM_DECLARE_KERNEL)
  WARPSHMEM_COLLECTIVE_KERNELS(WARPSHMEM_DECLARE_KERNEL)
#undef WARPSHMEM_DECLARE_KERNEL
#define WARPSHMEM_DECLARE_FLAT(name, Call) FlatKernels name;
  WARPSHMEM_FLAT_CALLS(WARPSHMEM_DECLARE_FLAT)
#undef WARPSHMEM_DECLARE_FLAT

  [[nodiscard]] const Kernel<CollectiveWork>& for_work(const CollectiveWork& work) const;
};

}  // namespace warpshmem
