// Device code finds the job wherever it comes from.
#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <filesystem>

#include "tests/conformance/gpu/probe.h"
#include "tests/conformance/gpu/support.h"

namespace conformance {
namespace {

namespace fs = std::filesystem;
using gpu::check;

fs::path prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }

/// `shift(inbox, base)` enqueues a put of `base` plus the PE's number to the next PE.
template <class Shift>
void expect_ring_shift(Shift shift) {
  const gpu::Cell<int> inbox;
  const int base = static_cast<int>(1 + random_below(1'000'000));
  shift(inbox.get(), base);
  nvshmemx_barrier_all_on_stream(gpu::stream());
  EXPECT_EQ(inbox.value(), base + neighbour(-1));
}

void expect_ring_shift(decltype(&conformance_probe) probe) {
  expect_ring_shift([&](int* inbox, int base) { check(probe(inbox, base, gpu::stream())); });
}

void expect_plugin_works(const char* name) {
  for (int opening = 0; opening < 2; ++opening) {
    void* plugin = nullptr;
    // No call of the library comes between the opening and the launch.
    expect_ring_shift([&](int* inbox, int base) {
      plugin = dlopen((prefix() / "lib" / name).c_str(), RTLD_NOW | RTLD_LOCAL);
      if (plugin == nullptr) abandon(dlerror());
      void* const probe = dlsym(plugin, "conformance_probe");
      check(reinterpret_cast<decltype(&conformance_probe)>(probe)(inbox, base, gpu::stream()));
    });
    EXPECT_EQ(dlclose(plugin), 0);
  }
}

TEST(Modules, FilesLinkedWithRdcFindTheJob) { expect_ring_shift(&conformance_probe); }

TEST(Modules, ASecondDeviceLinkFindsTheJob) { expect_ring_shift(&conformance_second_probe); }

TEST(Modules, ALibraryOpenedAfterInitFindsTheJob) {
  expect_plugin_works("libconformance_plugin.so");
}

TEST(Modules, ALibraryWithRdcOpenedAfterInitFindsTheJob) {
  expect_plugin_works("libconformance_plugin_rdc.so");
}

/// The headers beside the program if it is installed, and else those that it was built with.
std::vector<std::string> include_options() {
  const bool installed = fs::exists(prefix() / "include/nvshmem.h");
  const char* const cuda_home = std::getenv("CUDA_HOME");
  return {
      "-I" + (installed ? prefix() / "include" : CONFORMANCE_INCLUDE_DIR).string(),
      "-I" + (cuda_home != nullptr ? fs::path(cuda_home) / "include" : CONFORMANCE_CUDA_INCLUDE_DIR)
                 .string()};
}

std::string compile(const char* source) {
  std::vector<std::string> options = include_options();
  options.emplace_back("-std=c++17");
  options.push_back("-arch=sm_" +
                    std::to_string(gpu::attribute(cudaDevAttrComputeCapabilityMajor)) +
                    std::to_string(gpu::attribute(cudaDevAttrComputeCapabilityMinor)));
  std::vector<const char*> words(options.size());
  std::ranges::transform(options, words.begin(), &std::string::c_str);

  nvrtcProgram program = nullptr;
  EXPECT_EQ(nvrtcCreateProgram(&program, source, "test.cu", 0, nullptr, nullptr), NVRTC_SUCCESS);
  const bool compiled = nvrtcCompileProgram(program, std::ssize(words), words.data()) == 0;
  size_t size = 0;
  (compiled ? nvrtcGetCUBINSize : nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? nvrtcGetCUBIN : nvrtcGetProgramLog)(program, output.data());
  nvrtcDestroyProgram(&program);
  if (!compiled) abandon("FAILED to compile: " + output);
  return output;
}

const std::string& code_that_uses_us() {
  static const std::string cubin = compile(R"(
    #include <nvshmem.h>
    extern "C" __global__ void shift(int* inbox, int base) {
      nvshmem_int_p(inbox, base + nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
    })");
  return cubin;
}

const std::string& code_that_does_not() {
  static const std::string cubin = compile(R"(
    __constant__ int offset = 7;
    extern "C" __global__ void shift(int* inbox, int base) { *inbox = base + offset; })");
  return cubin;
}

void launch_shift(CUfunction function, int* inbox, int base) {
  void* arguments[] = {&inbox, &base};
  check(DRIVER(cuLaunchKernel)(function, 1, 1, 1, 1, 1, 1, 0, gpu::stream(), arguments, nullptr));
}

void expect_right(CUfunction function, bool uses_us) {
  if (uses_us) {
    return expect_ring_shift([&](int* inbox, int base) { launch_shift(function, inbox, base); });
  }
  const gpu::Cell<int> inbox;
  launch_shift(function, inbox.get(), 100);
  EXPECT_EQ(inbox.value(), 107);
}

TEST(Modules, CumoduleInitServesNvrtcCodeAndRefusesOtherCode) {
  for (const bool uses_us : {true, false}) {
    CUmodule module = nullptr;
    CUfunction function = nullptr;
    const std::string& code = uses_us ? code_that_uses_us() : code_that_does_not();
    check(DRIVER(cuModuleLoadData)(&module, code.data()));
    EXPECT_EQ(nvshmemx_cumodule_init(module), uses_us ? 0 : NVSHMEMX_ERROR_INVALID_VALUE);
    check(DRIVER(cuModuleGetFunction)(&function, module, "shift"));
    expect_right(function, uses_us);
    EXPECT_EQ(nvshmemx_cumodule_finalize(module), 0);
    check(DRIVER(cuModuleUnload)(module));
  }
}

TEST(Modules, CumoduleFinalizeLeavesQueuedKernelsTheirJob) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  check(DRIVER(cuModuleLoadData)(&module, code_that_uses_us().data()));
  EXPECT_EQ(nvshmemx_cumodule_init(module), 0);
  check(DRIVER(cuModuleGetFunction)(&function, module, "shift"));
  expect_ring_shift([&](int* inbox, int base) {
    gpu::linger(gpu::stream());
    launch_shift(function, inbox, base);
    EXPECT_EQ(nvshmemx_cumodule_finalize(module), 0);
  });
  check(DRIVER(cuModuleUnload)(module));
}

TEST(Modules, CulibraryInitServesNvrtcCodeAndRefusesOtherCode) {
  for (const bool uses_us : {true, false}) {
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    CUfunction function = nullptr;
    const std::string& code = uses_us ? code_that_uses_us() : code_that_does_not();
    check(
        DRIVER(cuLibraryLoadData)(&library, code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    EXPECT_EQ(nvshmemx_culibrary_init(library), uses_us ? 0 : NVSHMEMX_ERROR_INVALID_VALUE);
    check(DRIVER(cuLibraryGetKernel)(&kernel, library, "shift"));
    check(DRIVER(cuKernelGetFunction)(&function, kernel));
    expect_right(function, uses_us);
    EXPECT_EQ(nvshmemx_culibrary_finalize(library), 0);
    check(DRIVER(cuLibraryUnload)(library));
  }
}

}  // namespace
}  // namespace conformance
