// A GPU whose memory is the host's, and whose copies happen as late as their contract allows.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <functional>

#include "transports/gpu_access.h"
#include "warpshmem/primitives/memory.h"

namespace warpshmem::testing {

class SlowGpu final : public GpuAccess {
 public:
  /// The batches of copies, and the stores, that its queues have been given.
  [[nodiscard]] int jobs() const { return jobs_; }

  /// Lets a test see memory as a kernel might.
  std::function<void()> after_each_job = [] {};
  bool can_flush = true;
  std::atomic<int> nic_flushes = 0;

  [[nodiscard]] int ordinal() const override { return 0; }
  [[nodiscard]] PciAddress pci_address() const override { return {}; }
  Undo pin(void* /*memory*/, std::size_t /*bytes*/) override { return {}; }
  Allocation allocate(ByteView contents) override {
    constexpr std::align_val_t kAlignment{256};
    void* const memory = operator new(contents.size(), kAlignment);
    std::memcpy(memory, contents.data(), contents.size());
    return {memory, Undo([memory] { operator delete(memory, kAlignment); })};
  }
  FileDescriptor dma_buf(void* /*memory*/, std::size_t /*bytes*/) override { return {}; }
  std::unique_ptr<CopyQueue> make_queue() override { return std::make_unique<Queue>(*this); }
  void enter_thread() override {}
  [[nodiscard]] bool can_flush_nic_writes() const override { return can_flush; }
  void flush_nic_writes() override { ++nic_flushes; }

 private:
  class Queue final : public CopyQueue {
   public:
    explicit Queue(SlowGpu& gpu) : gpu_(gpu) {}

    void copy(std::span<const Rows> batch) override {
      ++gpu_.jobs_;
      std::for_each(batch.rbegin(), batch.rend(), [this](const Rows& rows) { add(rows); });
    }
    void add(const Rows& rows) {
      pending_.emplace_back([rows] {
        for (std::size_t row = rows.count; row-- > 0;) {
          char* const to = static_cast<char*>(rows.to) + row * rows.to_pitch;
          const char* const from = static_cast<const char*>(rows.from) + row * rows.from_pitch;
          // A copy engine writes an aligned word whole, so that one can be a flag.
          if (rows.bytes == 8 && address_bits(to) % 8 == 0) {
            store_after_fence(to, PlainAccess::load(from, 8), 8);
          } else {
            std::memcpy(to, from, rows.bytes);
          }
        }
      });
    }
    void store(void* to, std::uint64_t bits, unsigned width) override {
      ++gpu_.jobs_;
      pending_.emplace_back([=] { store_after_fence(to, bits, width); });
    }
    std::uint64_t mark() override {
      pending_.emplace_back([this] { ++reached_; });
      return ++marks_;
    }
    /// Every third call does one job.
    bool reached(std::uint64_t mark) override {
      if (++polls_ % 3 == 0 && !pending_.empty()) {
        pending_.front()();
        pending_.pop_front();
        gpu_.after_each_job();
      }
      return mark <= reached_;
    }

   private:
    SlowGpu& gpu_;
    std::deque<std::function<void()>> pending_;
    std::uint64_t marks_ = 0;
    std::uint64_t reached_ = 0;
    std::uint64_t polls_ = 0;
  };

  std::atomic<int> jobs_ = 0;
};

}  // namespace warpshmem::testing
