#include "runtime/engine/kernel_set.h"

#include "runtime/base/error.h"

// The fat binary that the build made from kernels.cu.
asm(".pushsection .rodata\n"
    ".balign 16\n"
    "warpshmem_kernel_image:\n"
    ".incbin \"" WARPSHMEM_KERNEL_IMAGE
    "\"\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char warpshmem_kernel_image[];

namespace warpshmem {
namespace {

CUfunction load_kernel(CUmodule module, const char* name) {
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, name), concat("loading the kernel ", name));
  return function;
}

}  // namespace

KernelSet::KernelSet(const Gpu& gpu) {
  const ContextScope scope(gpu);
  CUmodule module = nullptr;
  const CUresult result = driver().cuModuleLoadData(&module, warpshmem_kernel_image);
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    const int architecture = 10 * gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    throw Error(Status::not_supported, "this library has no kernels for sm_", architecture,
                "; build it with -DCMAKE_CUDA_ARCHITECTURES=", architecture);
  }
  check(result, "loading the library's kernels");
  module_ = Undo([gpu, module] {
    const ContextScope unloading(gpu);
    driver().cuModuleUnload(module);
  });
#define WARPSHMEM_LOAD_KERNEL(name, Work) name.function = load_kernel(module, "warpshmem_" #name);
  WARPSHMEM_KERNELS(WARPSHMEM_LOAD_KERNEL)
}

}  // namespace warpshmem
