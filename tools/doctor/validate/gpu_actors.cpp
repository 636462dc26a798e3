#include "tools/doctor/validate/actors.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "core/backend/host_stream.h"
#include "core/backend/kernel_image.h"
#include "core/backend/kernel_set.h"

WARPSHMEM_DECLARE_KERNELS(doctor_kernels)

namespace warpshmem::doctor {
namespace {

class CheckKernels {
 public:
  explicit CheckKernels(Resources& resources) : resources_(resources) {
    const ContextScope scope(gpu_.context());
    module_ = module_of_context(gpu_, warpshmem_doctor_kernels);
  }

  /// Loading a kernel waits for those that run, so it must come before any does.
  template <class Work>
  [[nodiscard]] Kernel<Work> load(const char* name) const {
    const ContextScope scope(gpu_.context());
    Kernel<Work> kernel;
    check(driver().cuModuleGetFunction(&kernel.function.handle, module_, name),
          concat("loading the kernel ", name));
    return kernel;
  }

  template <class Work>
  void run(const Kernel<Work>& kernel, Grid grid, const Work& work) const {
    const ContextScope scope(gpu_.context());
    kernel.launch(stream(), grid, resources_.state(), work);
    await_stream();
  }

  [[nodiscard]] CUstream stream() const { return stream_.handle(); }
  void await_stream() const {
    const ContextScope scope(gpu_.context());
    HostStream::synchronize(stream());
  }

 private:
  Resources& resources_;
  Gpu gpu_ = Gpu::current();
  HostStream stream_{gpu_};
  CUmodule module_ = nullptr;
};

}  // namespace

// All blocks of a launch wait for their twins, so they are few enough to be resident together.
std::vector<Actors> gpu_actors(Job& job) {
  Device& device = job.resources()->device();
  const auto kernels = std::make_shared<const CheckKernels>(*job.resources());
  const auto play_by = [&](const char* name, Grid grid) {
    return [&device, kernels, grid, kernel = kernels->load<Step>(name)](const Step& step) {
      StepResult result = {};
      device.zero(&step.arena->words.of_kernel, sizeof result);
      kernels->run(kernel, step.check == Check::latency ? Grid{} : grid, step);
      read_own(device, &result, &step.arena->words.of_kernel, sizeof result);
      return result;
    };
  };
  const auto collective = [kernels,
                           kernel = kernels->load<Collective>("warpshmem_check_collective")](
                              const Collective& call) { kernels->run(kernel, {1, 128}, call); };
  return {{"threads", true, play_by("warpshmem_check_thread", {2, Arena::kMostActors / 2})},
          {"warps", false, play_by("warpshmem_check_warp", {2, 128})},
          {"blocks", false, play_by("warpshmem_check_block", {2, 128}), collective},
          host_actor(job, "a stream", kernels->stream(), [kernels] { kernels->await_stream(); })};
}

}  // namespace warpshmem::doctor

#else

std::vector<warpshmem::doctor::Actors> warpshmem::doctor::gpu_actors(Job& /*job*/) {
  throw Error(Status::not_supported, "this doctor was built without nvcc");
}

#endif
