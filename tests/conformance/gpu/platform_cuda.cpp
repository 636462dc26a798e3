// The CUDA backend.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <new>

#include "tests/conformance/gpu/support.h"

namespace conformance {
namespace {

constexpr size_t kMostCalls = 1 << 14;
constexpr size_t kMostPrograms = 1 << 10;
constexpr std::align_val_t kPage{4096};

// Made once: cudaMalloc and cudaFree can wait for running kernels.
cudaStream_t copy_stream;
std::array<cudaStream_t, 3> streams;
Call* device_calls;
size_t* device_starts;

[[noreturn]] void fail(const std::string& error, const std::source_location& where) {
  abandon("FAILED at " + std::string(where.file_name()) + ":" + std::to_string(where.line()) +
          ": " + error);
}

Interpreter interpreter(Scope scope) {
  if (scope == Scope::thread) return thread_interpreter;
  return scope == Scope::warp ? warp_interpreter : block_interpreter;
}

void execute_on_device(Scope scope, std::vector<Program>& programs, Shape shape) {
  Program calls;
  std::vector<size_t> starts = {0};
  for (const Program& program : programs) {
    calls.insert(calls.end(), program.begin(), program.end());
    starts.push_back(calls.size());
  }
  if (calls.size() > kMostCalls || starts.size() > kMostPrograms) abandon("too many calls");

  if (shape.x == 0) shape.x = scope == Scope::thread ? 1 : scope == Scope::warp ? 32 : 256;
  const unsigned threads = shape.x * shape.y * shape.z;
  const unsigned callers_per_block = scope == Scope::thread ? threads
                                     : scope == Scope::warp ? std::max(threads / 32, 1U)
                                                            : 1;
  const auto blocks = static_cast<unsigned>((programs.size() - 1) / callers_per_block + 1);

  platform::copy(device_calls, calls.data(), calls.size() * sizeof(Call));
  platform::copy(device_starts, starts.data(), starts.size() * sizeof(size_t));
  gpu::launch(interpreter(scope), blocks, {shape.x, shape.y, shape.z}, device_calls, device_starts,
              programs.size());
  gpu::finish();
  platform::copy(calls.data(), device_calls, calls.size() * sizeof(Call));
  for (size_t i = 0; i < programs.size(); ++i) {
    programs[i].assign(&calls[starts[i]], calls.data() + starts[i + 1]);
  }
}

}  // namespace

namespace gpu {

void check(cudaError_t error, std::source_location where) {
  if (error != cudaSuccess) fail(cudaGetErrorString(error), where);
}

void check(CUresult error, std::source_location where) {
  if (error != CUDA_SUCCESS) fail("CUDA driver error " + std::to_string(error), where);
}

void linger(cudaStream_t stream) {
  unsigned milliseconds = 20;
  void* arguments[] = {&milliseconds};
  check(cudaLaunchKernel(reinterpret_cast<void*>(kernels::linger), 1, 1, arguments, 0, stream));
}

// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes them
void fill(int* words, size_t count, int value, cudaStream_t stream) {
  void* arguments[] = {&words, &count, &value};
  check(cudaLaunchKernel(reinterpret_cast<void*>(kernels::fill), 1, 256, arguments, 0, stream));
}

testing::AssertionResult are_all(const int* words, size_t count, int value) {
  std::vector<int> seen(count);
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(seen.data(), words, count * sizeof(int), cudaMemcpyDefault));
  const auto other = std::ranges::find_if(seen, [&](int word) { return word != value; });
  if (other == seen.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << "word " << other - seen.begin() << " is " << *other << ", not " << value;
}

// This also loads both kernels, whose first launch would wait for all others.
Words::Words(size_t count, int value) : count_(count), buffer_(count * sizeof(int)) {
  launch(kernels::linger, 1, 1, 0);
  fill(get(), count, value, stream());
  finish();
  nvshmem_barrier_all();
}

void* driver_symbol(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const symbol = driver != nullptr ? dlsym(driver, name) : nullptr;
  if (symbol == nullptr) abandon(std::string("the CUDA driver has no ") + name);
  return symbol;
}

cudaStream_t stream(size_t index) { return streams.at(index); }

int attribute(cudaDeviceAttr which) {
  int device = 0, value = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

void enqueue(Program& program, cudaStream_t stream) {
  for (Call& call : program) call.result = perform_on_stream(call, stream);
}

}  // namespace gpu

namespace platform {

using gpu::check;

const char* backend() { return "cuda"; }

std::vector<Scope> scopes() {
  return {Scope::host, Scope::stream, Scope::thread, Scope::warp, Scope::block};
}

bool start() {
  // MPS gives a process fewer hardware queues by default. Streams that share one wait for each
  // other.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "8", 0);
  int devices = 0;
  const cudaError_t error = cudaGetDeviceCount(&devices);
  if (error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver ||
      error == cudaErrorStubLibrary) {
    std::printf("skipped: %s\n", cudaGetErrorString(error));
    return false;
  }
  check(error);
  nvshmem_init();
  check(cudaSetDevice(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) % devices));
  nvshmem_free(nvshmem_malloc(1));  // finishes init, now that there is a device

  check(cudaStreamCreateWithFlags(&copy_stream, cudaStreamNonBlocking));
  for (cudaStream_t& each : streams) check(cudaStreamCreateWithFlags(&each, cudaStreamNonBlocking));
  check(cudaMalloc(&device_calls, kMostCalls * sizeof(Call)));
  check(cudaMalloc(&device_starts, kMostPrograms * sizeof(size_t)));
  return true;
}

void* allocate(Memory memory, size_t bytes) {
  if (memory == Memory::pageable) return operator new(bytes, kPage);
  void* address = nullptr;
  check(memory == Memory::device ? cudaMalloc(&address, bytes) : cudaMallocHost(&address, bytes));
  return address;
}

void release(Memory memory, void* address) {
  if (memory == Memory::pageable) return operator delete(address, kPage);
  check(memory == Memory::device ? cudaFree(address) : cudaFreeHost(address));
}

void copy(void* to, const void* from, size_t bytes) {
  copy_on_stream(to, from, bytes, copy_stream);
  check(cudaStreamSynchronize(copy_stream));
}

void copy_on_stream(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream));
}

void pause_on_stream(size_t microseconds, cudaStream_t stream) {
  if (microseconds == 0) return;
  const auto sleep = [](void* count) { perform_on_host(pause(reinterpret_cast<size_t>(count))); };
  check(cudaLaunchHostFunc(stream, sleep, reinterpret_cast<void*>(microseconds)));
}

cudaStream_t usual_stream() { return gpu::stream(); }
void finish_stream(cudaStream_t stream) { check(cudaStreamSynchronize(stream)); }

void execute(Scope scope, std::vector<Program>& programs, Shape shape) {
  if (on_device(scope)) return execute_on_device(scope, programs, shape);
  for (size_t i = 0; i < programs.size(); ++i) {
    if (scope == Scope::stream) {
      gpu::enqueue(programs[i], gpu::stream(i));
    } else {
      for (Call& call : programs[i]) call.result = perform_on_host(call);
    }
  }
  for (cudaStream_t each : streams) check(cudaStreamSynchronize(each));
}

}  // namespace platform
}  // namespace conformance
