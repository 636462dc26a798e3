// A libcuda.so.1 whose GPU memory faults under the CPU's loads, and whose streams do nothing until
// they are synchronized.
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <vector>

#include "../cuda_driver.h"

namespace {

using warpshmem::nic_model::cuda::WriteValue;

constexpr int kInvalidContext = 201;
std::uint64_t gpu_start;
std::size_t gpu_bytes;
char* contents;
thread_local int contexts_entered;
std::vector<std::function<void()>> queued;

char* behind(std::uint64_t address) { return contents + (address - gpu_start); }

int enqueue(std::function<void()> step) {
  queued.push_back(std::move(step));
  return contexts_entered > 0 ? 0 : kInvalidContext;
}

}  // namespace

extern "C" {

/// Returns the GPU address of the memory that the CPU knows as `cpu_view`.
std::uint64_t fake_cuda_map(char* cpu_view, std::size_t bytes) {
  contents = cpu_view;
  gpu_bytes = bytes;
  return gpu_start = reinterpret_cast<std::uintptr_t>(
             mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

int cuPointerGetAttributes(unsigned count, const int* questions, void** answers, std::uint64_t at) {
  for (unsigned i = 0; i < count; ++i) {
    if (questions[i] == 2) *static_cast<unsigned*>(answers[i]) = at - gpu_start < gpu_bytes ? 2 : 0;
  }
  return 0;
}

int cuMemGetHandleForAddressRange(int* fd, std::uint64_t, std::size_t, int, unsigned long long) {
  *fd = memfd_create("empty", 0);
  return 0;
}

int cuMemHostRegister_v2(void*, std::size_t, unsigned flags) { return (flags & 4) != 0 ? 1 : 0; }
int cuMemRetainAllocationHandle(std::uint64_t*, void*) { return 0; }
int cuMemRelease(std::uint64_t) { return 0; }
int cuDeviceGet(int*, int) { return 0; }
int cuCtxSetLimit(int, std::size_t) { return 0; }
int cuThreadExchangeStreamCaptureMode(int*) { return 0; }
int cuStreamCreate(void**, unsigned) { return contexts_entered > 0 ? 0 : kInvalidContext; }
int cuCtxPushCurrent_v2(void*) { return ++contexts_entered > 0 ? 0 : kInvalidContext; }
int cuCtxPopCurrent_v2(void**) { return contexts_entered-- > 0 ? 0 : kInvalidContext; }
int cuCtxCreate_v2(void**, unsigned, int) { return cuCtxPushCurrent_v2(nullptr); }

int cuDeviceGetAttribute(int* value, int, int) {
  *value = 1;
  return 0;
}

int cuMemHostAlloc(void** memory, std::size_t bytes, unsigned) {
  *memory = new char[bytes];
  return 0;
}

int cuMemcpyHtoDAsync_v2(std::uint64_t to, const void* from, std::size_t bytes, void*) {
  return enqueue([=] { std::memcpy(behind(to), from, bytes); });
}

int cuMemcpyDtoHAsync_v2(void* to, std::uint64_t from, std::size_t bytes, void*) {
  return enqueue([=] { std::memcpy(to, behind(from), bytes); });
}

int cuStreamBatchMemOp_v2(void*, unsigned count, const WriteValue* writes, unsigned) {
  return enqueue([all = std::vector(writes, writes + count)] {
    for (const WriteValue& write : all) {
      std::memcpy(behind(write.address), &write.value, write.operation == 5 ? 8 : 4);
    }
  });
}

int cuStreamSynchronize(void*) {
  for (const auto& step : queued) step();
  queued.clear();
  return 0;
}
}
