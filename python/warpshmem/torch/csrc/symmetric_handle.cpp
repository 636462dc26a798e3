#include "symmetric_handle.h"

#include <ATen/ops/from_blob.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "failure.h"
#include "store_round.h"
#include "watchdog.h"

namespace warpshmem::pytorch {
namespace {

/// What a rank tells the others. Offsets are from the arena's origin.
struct Offer {
  std::ptrdiff_t buffer;
  std::ptrdiff_t control;
  std::size_t bytes;
  std::size_t pad_bytes;
  int pe;
  bool is_whole_block;
};

/// Each rank has a control block: PyTorch's signal pad, as much again for our barriers, and the
/// tables that kernels read. A barrier stays out of the pad, since a peer may enter one while a
/// kernel of PyTorch's still uses the pad here.
class SymmetricHandle final : public c10d::symmetric_memory::SymmetricMemory {
 public:
  SymmetricHandle(std::shared_ptr<arena::Block> block, char* start, c10d::ProcessGroup& group)
      : block_(std::move(block)),
        origin_(arena::origin_of(start)),
        group_name_(group.getGroupName()),
        rank_(group.getRank()),
        size_(group.getSize()),
        label_(std::make_shared<const std::string>(
            c10::str("rank ", rank_, " of group ", group_name_))) {
    TORCH_CHECK(origin_ != nullptr && nvshmem_ptr(start, nvshmem_my_pe()) == start,
                "this symmetric memory is from a job that has ended");
    device_ = job_device();
    const std::size_t pad = c10d::symmetric_memory::get_signal_pad_size();
    pad_bytes_ = (pad + sizeof(void*) - 1) / sizeof(void*) * sizeof(void*);
    control_ = arena::allocate(2 * pad_bytes_ + 3 * size_ * sizeof(void*), arena::End::high);
    write(control_->address, std::vector<char>(2 * pad_bytes_));
    exchange(group, {start - origin_, control_->address - origin_,
                     static_cast<std::size_t>(block_->address + block_->bytes - start), pad_bytes_,
                     nvshmem_my_pe(), start == block_->address});
    write(table(0), buffers_);
    write(table(1), pads_);
    write(table(2), pes_);
  }

  std::vector<void*> get_buffer_ptrs() override { return buffers_; }
  std::vector<void*> get_signal_pad_ptrs() override { return pads_; }
  void** get_buffer_ptrs_dev() override { return table_for_kernels(0); }
  void** get_signal_pad_ptrs_dev() override { return table_for_kernels(1); }
  const std::vector<int>& get_rank_to_global_rank() override { return pes_; }
  int* get_rank_to_global_rank_dev() override { return reinterpret_cast<int*>(table(2)); }
  std::size_t get_buffer_size() override { return bytes_; }
  std::size_t get_offset() override { return 0; }
  bool has_multicast_support() override { return false; }
  void* get_multicast_ptr() override { return nullptr; }
  int get_rank() override { return rank_; }
  int get_world_size() override { return size_; }
  c10::Device get_device() override { return device_; }
  bool world_within_direct_access() override { return std::ranges::count(buffers_, nullptr) == 0; }
  // NOLINTNEXTLINE(modernize-use-override): PyTorch 2.11 has no such function
  std::string get_group_name() { return group_name_; }

  // A peer can add to the count a second time only after all ranks have come, so one count serves.
  void barrier(int channel, std::size_t timeout_ms) override {
    const std::size_t word = pad_bytes_ + word_of(channel, 0);
    on_stream("barrier of symmetric memory", timeout_ms, [&](cudaStream_t stream) {
      for (int step = 1; step < size_; ++step) add((rank_ + step) % size_, word, 1, stream);
      consume(word, size_ - 1, stream);
    });
  }

  void put_signal(int destination, int channel, std::size_t timeout_ms) override {
    require_rank(destination);
    const std::size_t word = word_of(channel, rank_);
    on_stream("put_signal", timeout_ms,
              [&](cudaStream_t stream) { add(destination, word, 1, stream); });
  }

  void wait_signal(int source, int channel, std::size_t timeout_ms) override {
    require_rank(source);
    const std::size_t word = word_of(channel, source);
    on_stream("wait_signal", timeout_ms, [&](cudaStream_t stream) { consume(word, 1, stream); });
  }

 private:
  void exchange(c10d::ProcessGroup& group, const Offer& own) {
    const auto store = group.getStore();
    StoreRound round(store, "symmetric memory", size_, store->getTimeout());
    round.set(c10::str(rank_), own);
    bytes_ = own.bytes;
    for (int rank = 0; rank < size_; ++rank) {
      const auto offer = round.get<Offer>(c10::str(rank));
      TORCH_CHECK_VALUE(offer.bytes == own.bytes || !offer.is_whole_block || !own.is_whole_block,
                        *label_, ": rendezvous: this rank has allocated ", own.bytes,
                        " bytes, but rank ", rank, " has ", offer.bytes);
      TORCH_CHECK_VALUE(offer.pad_bytes == own.pad_bytes, *label_, ": rendezvous: rank ", rank,
                        " has set another size for signal pads");
      bytes_ = std::min(bytes_, offer.bytes);
      pes_.push_back(offer.pe);
      controls_.push_back(origin_ + offer.control);
      buffers_.push_back(nvshmem_ptr(origin_ + offer.buffer, offer.pe));
      pads_.push_back(nvshmem_ptr(controls_.back(), offer.pe));
    }
  }

  /// It has ended when it returns.
  template <class T>
  void write(char* to, std::vector<T> values) const {
    const auto bytes = static_cast<std::int64_t>(values.size() * sizeof(T));
    at::for_blob(to, {bytes})
        .options(at::TensorOptions(at::kByte).device(device_))
        .target_device(device_)
        .make_tensor()
        .copy_(
            at::from_blob(values.data(), {bytes}, at::TensorOptions(at::kByte).device(at::kCPU)));
  }

  [[nodiscard]] char* table(std::size_t index) const {
    return control_->address + 2 * pad_bytes_ + index * size_ * sizeof(void*);
  }

  void** table_for_kernels(std::size_t index) {
    TORCH_CHECK(world_within_direct_access(), *label_,
                ": this operation loads and stores in the memory of all ranks, but some are not "
                "reached by P2P; use the group's collectives instead");
    stop_outliving_job();  // PyTorch's kernels would wait for a dead rank for good
    require_no_failure();
    return reinterpret_cast<void**>(table(index));
  }

  void require_rank(int rank) const {
    TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "the peer is ", rank,
                      ", but the group has ranks 0 to ", size_ - 1);
  }

  /// As in PyTorch's own signal pads, a channel has 32 bits for each sender.
  [[nodiscard]] std::size_t word_of(int channel, int sender) const {
    const auto channels = static_cast<int>(pad_bytes_ / sizeof(std::uint32_t) / size_);
    TORCH_CHECK_VALUE(channel >= 0 && channel < channels, "the channel is ", channel,
                      ", but the signal pad has channels 0 to ", channels - 1);
    return (channel * size_ + sender) * sizeof(std::uint32_t);
  }

  template <class Calls>
  void on_stream(const char* name, std::size_t timeout_ms, Calls calls) const {
    TORCH_CHECK(arena::origin_of(control_->address) != nullptr,
                "this symmetric memory is from a job that has ended");
    cudaStream_t stream = handle_of(current_stream(device_));
    const Timeout timeout(timeout_ms);
    const bool is_watched = timeout_ms != 0 && !is_captured(stream);
    const auto watch =
        is_watched && device_.is_cpu() ? watch_thread(label_, name, timeout) : nullptr;
    const auto ended = c10::make_scope_exit([&] {
      if (watch) watch->has_ended = true;
    });
    call([&] { calls(stream); });
    if (device_.is_cpu()) return;
    if (is_watched) {
      watch_stream(label_, name, timeout, stream);
    } else {
      note_unwatched_call();
    }
  }

  void add(int rank, std::size_t word, int value, cudaStream_t stream) const {
    warpshmem_atomic_on_stream(WARPSHMEM_ATOMIC_ADD, controls_[rank] + word, sizeof(std::uint32_t),
                               static_cast<std::uint64_t>(value), 0, nullptr, pes_[rank], stream);
  }

  /// Waits for `count` signals, and takes them. No state is on the host, so a graph can replay it.
  void consume(std::size_t word, int count, cudaStream_t stream) const {
    nvshmemx_uint32_wait_until_on_stream(reinterpret_cast<std::uint32_t*>(controls_[rank_] + word),
                                         NVSHMEM_CMP_GE, count, stream);
    add(rank_, word, -count, stream);
    // Even our own word's atomics may go by the network, and the next wait must see this one.
    nvshmemx_quiet_on_stream(stream);
  }

  std::shared_ptr<arena::Block> block_;
  char* origin_;
  std::string group_name_;
  int rank_;
  int size_;
  Label label_;
  c10::Device device_ = c10::kCPU;
  std::size_t pad_bytes_ = 0;
  std::size_t bytes_ = 0;
  std::shared_ptr<arena::Block> control_;
  std::vector<int> pes_;
  std::vector<char*> controls_;  ///< the symmetric addresses of the ranks' blocks
  std::vector<void*> buffers_;   ///< null where P2P does not reach
  std::vector<void*> pads_;
};

}  // namespace

SymmetricHandlePtr make_symmetric_handle(std::shared_ptr<arena::Block> block, char* start,
                                         c10d::ProcessGroup& group) {
  return c10::make_intrusive<SymmetricHandle>(std::move(block), start, group);
}

}  // namespace warpshmem::pytorch
