#include "core/backend/gpu_copy_queue.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <vector>

#include "runtime/base/deadline.h"
#include "runtime/base/log.h"
#include "runtime/cuda/gpu.h"
#include "transports/host_pages.h"
#include "warpshmem/primitives/memory.h"

namespace warpshmem {
namespace {

constexpr std::size_t kMostBatched = 128;
/// A list costs the driver something for each row, and a 2-D copy does not.
constexpr std::size_t kLeastRowsAlone = 16;
constexpr std::size_t kLeastListed = 4;
constexpr std::size_t kSourceWords = 4096;
constexpr Seconds kHealthPeriod{0.1};
constexpr int kPeriodsBeforeWarning = 100;

class GpuCopyQueue final : public CopyQueue {
 public:
  GpuCopyQueue(const Context& context, bool writes_words)
      : context_(context), writes_words_(writes_words), pages_(sizeof(Shared), nullptr) {
    const ContextScope scope(context);
    check(cuda_.cuMemHostRegister(pages_.data(), pages_.size(), CU_MEMHOSTREGISTER_DEVICEMAP),
          "pinning memory for the proxy");
    pinning_ = context.undo([this] { cuda_.cuMemHostUnregister(pages_.data()); });
    int least = 0;
    int greatest = 0;
    check(cuda_.cuCtxGetStreamPriorityRange(&least, &greatest), "reading stream priorities");
    check(cuda_.cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, greatest),
          "making a stream for the proxy");
  }

  ~GpuCopyQueue() override {
    if (context_.is_gone()) return;
    const ContextScope scope(context_.handle());
    cuda_.cuStreamSynchronize(stream_);
    cuda_.cuStreamDestroy(stream_);
    for (CUevent event : recorded_) cuda_.cuEventDestroy(event);
    for (CUevent event : spare_) cuda_.cuEventDestroy(event);
  }

  void copy(std::span<const Rows> batch) override {
    submit();
    const auto is_short = [](const Rows& rows) { return rows.count < kLeastRowsAlone; };
    const auto listed = static_cast<std::size_t>(std::ranges::count_if(batch, is_short));
    const bool has_listed =
        listed >= kLeastListed && copy_list(batch | std::views::filter(is_short));
    for (const Rows& rows : batch) {
      if (!has_listed || !is_short(rows)) copy_alone(rows);
    }
  }

  void store(void* to, std::uint64_t bits, unsigned width) override {
    if (writes_words_ && width >= 4) return batch_write(to, bits, width);
    store_by_copy(to, bits, width);
  }

  void store_by_copy(void* to, std::uint64_t bits, unsigned width) override {
    if (next_source_ == kSourceWords) {
      for (const std::uint64_t all = mark(); !reached(all);) {
      }
      next_source_ = 0;
    }
    std::uint64_t& source = shared().sources[next_source_++];
    source = bits;
    submit();
    copy_alone({to, &source, width});
  }

  std::uint64_t mark() override {
    ++marks_;
    if (writes_words_) {
      batch_write(&shared().reached, marks_, sizeof marks_);
      submit();
    } else {
      context_.require();
      if (spare_.empty()) {
        check_use(cuda_.cuEventCreate(&spare_.emplace_back(), CU_EVENT_DISABLE_TIMING));
      }
      recorded_.push_back(spare_.back());
      spare_.pop_back();
      check_use(cuda_.cuEventRecord(recorded_.back(), stream_));
    }
    return marks_;
  }

  bool reached(std::uint64_t mark) override {
    if (mark <= reached_) return true;
    context_.require();
    const std::uint64_t before = reached_;
    if (writes_words_) reached_ = load_acquire(&shared().reached, sizeof reached_);
    while (!recorded_.empty() && is_done(cuda_.cuEventQuery(recorded_.front()))) {
      spare_.push_back(recorded_.front());
      recorded_.pop_front();
      ++reached_;
    }
    if (reached_ != before) {
      stalled_periods_ = 0;
    } else if (next_health_check_.passed()) {
      check_health();
    }
    return mark <= reached_;
  }

 private:
  struct Shared {
    std::uint64_t reached;
    alignas(128) std::uint64_t sources[kSourceWords];
  };

  struct List {
    std::vector<CUdeviceptr> to;
    std::vector<CUdeviceptr> from;
    std::vector<std::size_t> bytes;
  };

  [[nodiscard]] Shared& shared() const { return *reinterpret_cast<Shared*>(pages_.data()); }

  static void check_use(CUresult result) {
    if (result == CUDA_ERROR_DEINITIALIZED || result == CUDA_ERROR_CONTEXT_IS_DESTROYED) {
      throw Error(Status::invalid_value,
                  "this PE has shut CUDA down while its heap was still in use; call "
                  "nvshmem_finalize before it exits or resets the device");
    }
    check(result, "copying for the proxy");
  }

  static bool is_done(CUresult result) {
    if (result != CUDA_ERROR_NOT_READY) check_use(result);
    return result == CUDA_SUCCESS;
  }

  void copy_alone(const Rows& rows) {
    if (rows.count == 1) {
      return check_use(
          cuda_.cuMemcpyAsync(to_device(rows.to), to_device(rows.from), rows.bytes, stream_));
    }
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the next line sets both
    CUDA_MEMCPY2D job = {};
    job.srcMemoryType = job.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
    job.srcDevice = to_device(rows.from);
    job.srcPitch = rows.from_pitch;
    job.dstDevice = to_device(rows.to);
    job.dstPitch = rows.to_pitch;
    job.WidthInBytes = rows.bytes;
    job.Height = rows.count;
    check_use(cuda_.cuMemcpy2DAsync(&job, stream_));
  }

  /// Has one call into the driver take every row. False if the driver cannot.
  template <class Jobs>
  bool copy_list([[maybe_unused]] Jobs jobs) {
#if CUDA_VERSION >= 12080
    if (cuda_.copy_batch == nullptr || refuses_lists_) return false;
    for (auto* addresses : {&list_.to, &list_.from}) addresses->clear();
    list_.bytes.clear();
    for (const Rows& rows : jobs) {
      for (std::size_t row = 0; row < rows.count; ++row) {
        list_.to.push_back(to_device(rows.to) + row * rows.to_pitch);
        list_.from.push_back(to_device(rows.from) + row * rows.from_pitch);
        list_.bytes.push_back(rows.bytes);
      }
    }
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the hints are not read
    CUmemcpyAttributes attributes = {};
    attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    attributes.flags = CU_MEMCPY_FLAG_PREFER_OVERLAP_WITH_COMPUTE;  // the SMs may all be taken
    std::size_t first = 0;
    std::size_t failed = 0;
    const CUresult result =
        cuda_.copy_batch(list_.to.data(), list_.from.data(), list_.bytes.data(), list_.bytes.size(),
                         &attributes, &first, 1, &failed, stream_);
    if (result == CUDA_SUCCESS) return true;
    // If more than the list is at fault, the single copies fail too, and say so.
    log_info(Topic::proxy, "cuMemcpyBatchAsync gave CUDA error ", result,
             ", so the proxy makes a call for each copy");
#endif
    refuses_lists_ = true;
    return false;
  }

  /// Each write begins with a system-wide fence.
  void batch_write(void* to, std::uint64_t bits, unsigned width) {
    if (batch_.size() == kMostBatched) submit();
    auto& write = batch_.emplace_back().writeValue;
    write.operation =
        width == 8 ? CU_STREAM_MEM_OP_WRITE_VALUE_64 : CU_STREAM_MEM_OP_WRITE_VALUE_32;
    write.address = to_device(to);
    write.value64 = bits;
  }

  void submit() {
    context_.require();
    if (batch_.empty()) return;
    check_use(
        cuda_.cuStreamBatchMemOp(stream_, static_cast<unsigned>(batch_.size()), batch_.data(), 0));
    batch_.clear();
  }

  /// A fault ends the stream without a word in our memory.
  void check_health() {
    next_health_check_ = Deadline::after(kHealthPeriod);
    if (stalled_periods_++ == 0) return;
    is_done(cuda_.cuStreamQuery(stream_));
    if (stalled_periods_ == kPeriodsBeforeWarning) {
      log_warning(
          "CUDA has held up the proxy's copies for 10 s. With WARPSHMEM_PROXY_CONTEXT=shared or "
          "NVSHMEM_DISABLE_CUDA_VMM=1, or for a window on memory of cudaMalloc, that happens when "
          "the program frees memory or loads a kernel while another waits for a peer");
    }
  }

  const Driver& cuda_ = driver();
  Context context_;
  bool writes_words_;
  HostPages pages_;
  Undo pinning_;
  CUstream stream_ = nullptr;
  std::vector<CUstreamBatchMemOpParams> batch_;
  List list_;
  bool refuses_lists_ = false;
  std::size_t next_source_ = 0;
  std::deque<CUevent> recorded_;
  std::vector<CUevent> spare_;
  std::uint64_t marks_ = 0;
  std::uint64_t reached_ = 0;
  Deadline next_health_check_ = Deadline::after(kHealthPeriod);
  int stalled_periods_ = 0;
};

}  // namespace

std::unique_ptr<CopyQueue> make_copy_queue(const Context& context, bool writes_words) {
  return std::make_unique<GpuCopyQueue>(context, writes_words);
}

}  // namespace warpshmem
