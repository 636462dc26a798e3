// Traffic through one queue pair, from one NIC of this process to another, in which every planted
// bug must show. With the argument "dc", the pair is a DC initiator, and also serves a second PE on
// a third NIC. It prints "sound" or what went wrong, unless the NIC model ends it first.
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "tests/ibgda/poster.h"
#include "transports/ibgda/dc_targets.h"
#include "transports/ibgda/queue_set.h"

namespace warpshmem::ibgda {
namespace {

using Verb = Wqe::Verb;

constexpr std::uint64_t kWords = 64'000;  // with the long atomics, many rings past 2^16 WQEBBs
/// How far posts may run ahead of their landing. It is many rings, so an overrun shows, yet so few
/// WQEBBs that the NIC cannot take the 16-bit record for one that went back.
constexpr std::uint64_t kLongestLead = 4096;
constexpr std::uint64_t kRounds = 300;
constexpr std::uint64_t kPayload = kWords;  // its index
constexpr unsigned kDeadlineSeconds = 40;

/// One NIC, with the heap and a queue pair.
struct End {
  End(std::size_t port, const NicBuffer& heap, bool is_dc)
      : nic(list_ports().at(port), settings),
        region(nic.register_payload(heap.range(), 0, true)),
        set({{},
             {&nic, 1},
             is_dc ? 2U : 1U,
             {1, 1, is_dc ? 1U : 0U, 1, 256},
             "auto",
             kHeapPage,
             true,
             {}}) {
    set.keys().add({0, kHeapPage}, {big_endian(region->lkey)});
  }

  void connect_to(int pe, const End& other) {
    const Path path = nic.path_to(other.nic.address());
    const Keys remote = {big_endian(other.region->rkey)};
    set.keys().set_remote({0, kHeapPage}, pe, remote);
    if (set.is_dc()) {
      const auto vectors = targets.address_vectors(path, other.targets.connect_info());
      return set.connect_dc(pe, {&vectors, 1}, remote);
    }
    WireWriter writer;
    other.set.write_numbers(0, writer);
    const Bytes numbers = writer.take();
    WireReader reader(numbers);
    set.connect_rc(pe, {&path, 1}, remote, reader);
  }

  Settings settings = default_settings();
  Nic nic;
  MemoryRegion region;
  DcTargets targets{nic, 1};
  QueueSet set;
};

class Loopback {
 public:
  explicit Loopback(bool is_dc)
      : origin_(0, heap_, is_dc), target_(1, heap_, is_dc), other_target_(2, heap_, is_dc) {
    origin_.connect_to(0, target_);
    is_dc ? origin_.connect_to(1, other_target_) : target_.connect_to(0, origin_);
    state_.heap = heap_.data();
    state_.ibgda = origin_.set.queues();
  }

  const char* result() {
    for (std::uint64_t round = 1; round <= kRounds; ++round) {
      post(Verb::write_inline, kPayload, round);
      set_signal(state_, reinterpret_cast<std::uint64_t*>(heap_.data()), round);
      while (word(0) != round) std::this_thread::yield();
      if (word(kPayload) != round) return "a signal has come before its payload";
    }
    for (const bool waits : {false, true}) {
      for (std::uint64_t round = 1; round <= kRounds; ++round) {
        post(round % 2 == 0 ? Verb::atomic : Verb::write_inline, 0, round, AtomicOp::swap, waits);
        drain_every_pair(state_.ibgda);
        if (word(0) == round) continue;
        return waits ? "a blocking call's word is wrong after a quiet"
                     : "a word is wrong after a quiet";
      }
    }
    for (std::uint64_t round = 1; origin_.set.is_dc() && round <= kRounds; ++round) {
      Wqe to_other = wqe_to(other_target_, Verb::atomic, kPayload, round, AtomicOp::swap);
      to_other.flushes = round % 5 == 0;
      post_to_endpoint(state_.ibgda, 1, to_other, false);
      post(Verb::write_inline, 0, round);
      drain_every_pair(state_.ibgda);
      if (word(0) != round || word(kPayload) != round)
        return "one of two PEs is wrong after a quiet";
    }
    for (std::uint64_t i = 1; i < kWords; ++i) {
      post(i % 11 == 0 ? Verb::atomic : Verb::write_inline, i, ~i, AtomicOp::bit_or);
      while (i > kLongestLead && word(i - kLongestLead) == 0) std::this_thread::yield();
    }
    drain_every_pair(state_.ibgda);
    for (std::uint64_t i = kWords; --i != 0;) {
      if (word(i) != ~i) return "a word is wrong after a quiet";
    }
    return "sound";
  }

 private:
  [[nodiscard]] std::uint64_t word(std::uint64_t index) const {
    return load_acquire(heap_.data() + 8 * index, 8);
  }

  [[nodiscard]] Wqe wqe_to(const End& target, Verb verb, std::uint64_t index, std::uint64_t value,
                           AtomicOp op) const {
    const Region remote = {8 * index, big_endian(target.region->rkey)};
    return {verb, remote, 8, {value, 0}, {0, origin_.set.staging_key(0)}, op};
  }

  void post(Verb verb, std::uint64_t index, std::uint64_t value, AtomicOp op = {},
            bool waits = false) const {
    post_to_endpoint(state_.ibgda, 0, wqe_to(target_, verb, index, value, op), waits);
  }

  NicBuffer heap_{kHeapPage, {}};
  End origin_;
  End target_;
  End other_target_;
  DeviceState state_;
};

}  // namespace
}  // namespace warpshmem::ibgda

int main(int argc, char** argv) {
  alarm(warpshmem::ibgda::kDeadlineSeconds);
  warpshmem::ibgda::Loopback loopback(argc > 1 && std::string_view(argv[1]) == "dc");
  std::puts(loopback.result());
  std::fflush(stdout);
}
