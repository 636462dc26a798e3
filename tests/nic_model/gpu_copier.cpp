#include "gpu_copier.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "rules.h"

namespace warpshmem::nic_model {
namespace {

constexpr std::size_t kStagingBytes = 4 << 20;
constexpr std::size_t kMostWordsBatched = 128;
/// Up to here, a write is a few stream stores, which share one driver call with their neighbours.
constexpr std::size_t kMostBytesAsWords = 32;

cuda::Driver libcuda;

bool bind_driver() {
  static bool bound = false;
  if (bound) return true;
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  if (library == nullptr) return false;
#define NIC_MODEL_BIND(name, ...)                                                 \
  libcuda.name = reinterpret_cast<decltype(libcuda.name)>(dlsym(library, #name)); \
  if (libcuda.name == nullptr) broken("gpu", "libcuda.so.1 lacks " #name);
  NIC_MODEL_CUDA_FUNCTIONS(NIC_MODEL_BIND)
  bound = true;
  return true;
}

void require(cuda::Result result, const char* action) {
  if (result != 0) broken("gpu", "%s: CUDA error %d", action, result);
}

void check_copy(cuda::Result result) {
  if (result == cuda::kInvalidValue) {
    broken("destroy-order", "CUDA refuses a copy; was GPU memory freed while it was registered?");
  }
  if (result != 0) throw GpuGone{result};
}

/// Enters a context, out of reach of the program's graph captures.
class Entered {
 public:
  explicit Entered(cuda::Context context) {
    if (const cuda::Result result = libcuda.cuCtxPushCurrent_v2(context)) throw GpuGone{result};
    libcuda.cuThreadExchangeStreamCaptureMode(&capture_mode_);
  }
  Entered(const Entered&) = delete;
  Entered& operator=(const Entered&) = delete;

  ~Entered() {
    libcuda.cuThreadExchangeStreamCaptureMode(&capture_mode_);
    cuda::Context popped = nullptr;
    libcuda.cuCtxPopCurrent_v2(&popped);
  }

 private:
  int capture_mode_ = cuda::kRelaxedCapture;
};

/// In the program's context, copies would wait whenever it frees memory or loads a kernel.
cuda::Context make_own_context(int device) {
  cuda::Context context = nullptr;
  require(libcuda.cuCtxCreate_v2(&context, 0, device), "making the model's context");
  for (const int limit : cuda::kStackPrintfAndHeapLimits) libcuda.cuCtxSetLimit(limit, 0);
  cuda::Context popped = nullptr;
  libcuda.cuCtxPopCurrent_v2(&popped);
  return context;
}

bool is_virtual_memory_mapping(std::uint64_t address) {
  std::uint64_t handle = 0;
  if (libcuda.cuMemRetainAllocationHandle(&handle, reinterpret_cast<void*>(address)) != 0) {
    return false;
  }
  libcuda.cuMemRelease(handle);
  return true;
}

}  // namespace

GpuCopier::GpuCopier(cuda::Context context, bool writes_words)
    : context_(context), writes_words_(writes_words) {
  const Entered entered(context_);
  require(libcuda.cuStreamCreate(&stream_, cuda::kNonBlockingStream), "making a stream");
  void* staging = nullptr;
  require(libcuda.cuMemHostAlloc(&staging, kStagingBytes, cuda::kPortable), "pinning a buffer");
  staging_ = static_cast<std::byte*>(staging);
}

void GpuCopier::read(void* to, std::uint64_t from, std::size_t bytes) {
  const Entered entered(context_);
  submit_words();
  for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
    const std::size_t piece = std::min(bytes - done, kStagingBytes);
    std::byte* staged = stage(piece);
    check_copy(libcuda.cuMemcpyDtoHAsync_v2(staged, from + done, piece, stream_));
    deliveries_.push_back({static_cast<std::byte*>(to) + done, staged, piece});
  }
}

void GpuCopier::write(std::uint64_t to, const void* from, std::size_t bytes) {
  const auto* source = static_cast<const std::byte*>(from);
  if (writes_words_ && bytes <= kMostBytesAsWords && (to | bytes) % 4 == 0) {
    const std::size_t width = (to | bytes) % 8 == 0 ? 8 : 4;
    for (std::size_t done = 0; done < bytes; done += width) {
      if (words_.size() == kMostWordsBatched) submit_words();
      cuda::WriteValue& word = words_.emplace_back();
      word.operation = width == 8 ? cuda::kWriteValue64 : cuda::kWriteValue32;
      word.address = to + done;
      std::memcpy(&word.value, source + done, width);
    }
    return;
  }
  const Entered entered(context_);
  submit_words();
  for (std::size_t done = 0; done < bytes; done += kStagingBytes) {
    const std::size_t piece = std::min(bytes - done, kStagingBytes);
    std::byte* staged = stage(piece);
    std::memcpy(staged, source + done, piece);
    check_copy(libcuda.cuMemcpyHtoDAsync_v2(to + done, staged, piece, stream_));
  }
}

void GpuCopier::finish() {
  std::vector<Delivery> due;
  due.swap(deliveries_);
  const Entered entered(context_);
  submit_words();
  check_copy(libcuda.cuStreamSynchronize(stream_));
  for (const Delivery& delivery : due) std::memcpy(delivery.to, delivery.from, delivery.bytes);
  staged_ = 0;
}

std::byte* GpuCopier::stage(std::size_t bytes) {
  if (staged_ + bytes > kStagingBytes) finish();
  std::byte* start = staging_ + staged_;
  staged_ += (bytes + 63) / 64 * 64;
  return start;
}

void GpuCopier::submit_words() {
  if (words_.empty()) return;
  const Entered entered(context_);
  check_copy(libcuda.cuStreamBatchMemOp_v2(stream_, words_.size(), words_.data(), 0));
  words_.clear();
}

GpuCopier* copier_for(std::uint64_t address) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!bind_driver()) return nullptr;

  cuda::Context owner = nullptr;
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  const int questions[] = {cuda::kPointerContext, cuda::kPointerMemoryType, cuda::kPointerIsManaged,
                           cuda::kPointerDeviceOrdinal};
  void* answers[] = {static_cast<void*>(&owner), &type, &managed, &ordinal};
  if (libcuda.cuPointerGetAttributes(4, questions, answers, address) != 0) return nullptr;
  if (type != cuda::kDeviceMemory || managed != 0) return nullptr;

  // From another context, a copy of cuMemAlloc memory waits for the kernels of its owner.
  if (owner != nullptr) {
    const Entered entered(owner);
    if (is_virtual_memory_mapping(address)) owner = nullptr;
  }
  static auto* const copiers = new std::map<std::pair<int, cuda::Context>, GpuCopier>;
  const std::pair key(ordinal, owner);
  if (const auto known = copiers->find(key); known != copiers->end()) return &known->second;
  int device = 0;
  int writes_words = 0;
  require(libcuda.cuDeviceGet(&device, ordinal), "finding the GPU");
  libcuda.cuDeviceGetAttribute(&writes_words, cuda::kHas64BitStreamWrites, device);
  cuda::Context context = owner != nullptr ? owner : make_own_context(device);
  return &copiers->try_emplace(key, context, writes_words != 0).first->second;
}

}  // namespace warpshmem::nic_model
