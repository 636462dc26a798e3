// The point-to-point checks of --validate, written once for kernels, CPU threads, the host and
// streams. An actor is a thread, a warp or a block that makes calls by its `Calls`, which has
//
//   Group                  its threads; only the first makes the calls on single words
//   put, get, put_signal, move_strided, store, load, atomic, wait_until, fence, quiet
//   fill(at, bytes, seed)  writes a pattern to the PE's own memory
//   view(at, bytes)        gives that memory's contents as plain loads see them
#pragma once

#include "tools/doctor/validate/step.h"
#include "warpshmem/operations/requests.h"
#include "warpshmem/primitives/counter.h"
#include "warpshmem/primitives/waiting.h"

#ifdef __CUDACC__
#define WARPSHMEM_ACTOR_CODE __device__
#else
#define WARPSHMEM_ACTOR_CODE
#endif

namespace warpshmem::doctor {

template <class Calls>
class Actor {
 public:
  WARPSHMEM_ACTOR_CODE Actor(Calls& calls, const Step& step, unsigned index, unsigned actors,
                             StepResult& result)
      : calls_(calls),
        step_(step),
        result_(result),
        index_(index),
        actors_(actors),
        capacity_(Arena::kBytes / actors),
        words_(step.arena->words.of[index]) {}

  /// Every check leaves none of its operations in flight.
  WARPSHMEM_ACTOR_CODE void play() {
    if (step_.inspects) return inspect();
    for (round_ = 0; round_ < step_.rounds; ++round_) {
      if (step_.check == Check::transfers) transfer_there_and_back();
      if (step_.check == Check::ordering) exchange_message();
      if (step_.check == Check::completion) put_before_barrier();
      if constexpr (Group::kLanes == 1) {
        if (step_.check == Check::atomics) use_words();
        if (step_.check == Check::contention) contend();
        if (step_.check == Check::flood) flood();
        if (step_.check == Check::latency) time_round_trips();
      }
    }
    if (step_.check == Check::ordering && leads()) {
      calls_.wait_until(&words_.acknowledged, step_.rounds);
    }
    quiet();
    if (leads()) fetch_add(result_.calls, calls_.count());
  }

 private:
  using Group = typename Calls::Group;

  static constexpr int kFirstChannel = 2;
  /// Around each payload, for its misalignment and for bytes that must stay as they are.
  static constexpr unsigned kMargin = 32;

  struct Payload {
    unsigned offset;
    unsigned bytes;
  };

  static WARPSHMEM_ACTOR_CODE bool leads() { return Group::rank() == 0; }

  WARPSHMEM_ACTOR_CODE unsigned char* share_of(unsigned char* buffer) const {
    return buffer + index_ * capacity_;
  }

  /// The same on all PEs for equal arguments.
  [[nodiscard]] WARPSHMEM_ACTOR_CODE uint64_t seed(int pe, unsigned purpose = 0) const {
    const uint64_t who = static_cast<uint64_t>(pe + 1) << 32 | index_ << 8 | purpose;
    return scramble(scramble(uint64_t{step_.number} << 32 | round_) + who);
  }

  /// Four classes of size take turns, since each goes another way through a transport.
  [[nodiscard]] WARPSHMEM_ACTOR_CODE Payload choose_payload(unsigned most) const {
    const uint64_t dice = seed(-1);
    const unsigned size_class = (round_ + index_) % 4;
    const unsigned limit = size_class == 0   ? 16
                           : size_class == 1 ? 512
                                             : most / (25 - 8 * size_class);
    const unsigned bytes = limit - static_cast<unsigned>(dice >> 32) % (limit / 2);
    if (dice % 2 == 0) return {0, bytes / 8 * 8};
    return {static_cast<unsigned>(dice >> 8) % 16, bytes};
  }

  WARPSHMEM_ACTOR_CODE void expect(Rule rule, unsigned offset, uint64_t expected, uint64_t seen) {
    if (expected == seen || fetch_add(result_.wrong, 1U) != 0) return;
    result_.first = {rule, offset, expected, seen};
  }

  /// It starts at the end, which is likely to arrive last.
  WARPSHMEM_ACTOR_CODE void expect_pattern(Rule rule, const unsigned char* at, unsigned bytes,
                                           uint64_t pattern) {
    const unsigned char* const seen = calls_.view(at, bytes);
    for (unsigned done = Group::rank(); done < bytes; done += Group::size()) {
      const unsigned i = bytes - 1 - done;
      expect(rule, i, pattern_byte(pattern, i), seen[i]);
    }
    Group::sync();
  }

  WARPSHMEM_ACTOR_CODE uint64_t own_word(const void* word) {
    return *reinterpret_cast<const uint64_t*>(calls_.view(word, sizeof(uint64_t)));
  }

  WARPSHMEM_ACTOR_CODE void quiet(Target channel = {NVSHMEMX_PE_ALL}) {
    Group::sync();
    if (leads()) calls_.quiet(channel);
    Group::sync();
  }

  WARPSHMEM_ACTOR_CODE void transfer_there_and_back() {
    // Memory outside the heap goes through small slots, one after the other.
    constexpr unsigned kMostOutside = 2048;
    const bool is_outside = round_ % 5 == 4;
    const auto [offset, bytes] = choose_payload(is_outside ? kMostOutside : capacity_ - kMargin);
    const Completion completion = round_ % 3 == 0 ? Completion::at_quiet : Completion::blocking;
    unsigned char* const source = share_of(is_outside ? step_.outside : step_.arena->outgoing);
    unsigned char* const remote = share_of(step_.arena->incoming) + offset;
    unsigned char* const landing = share_of(is_outside ? step_.outside : step_.arena->returned);

    calls_.fill(source, bytes, seed(step_.me));
    calls_.put(remote, source, bytes, {step_.to}, completion);
    // The source of a blocking put is free again.
    if (completion == Completion::blocking) calls_.fill(source, bytes, seed(step_.me, 1));
    quiet();
    calls_.fill(landing, bytes + kMargin / 2, seed(step_.me, 2));
    calls_.get(landing, remote, bytes, {step_.to}, completion);
    if (completion != Completion::blocking) quiet();
    expect_pattern(Rule::transfer, landing, bytes, seed(step_.me));
    expect_pattern(Rule::transfer, landing + bytes, kMargin / 2, seed(step_.me, 2) + bytes);
    if (round_ % 4 == 0) transfer_strided();
  }

  WARPSHMEM_ACTOR_CODE void transfer_strided() {
    const Extent extent = {1 + seed(-1) % 24, size_t{1} << (round_ / 4 + index_) % 5};
    const auto bytes = static_cast<unsigned>(extent.bytes());
    unsigned char* const source = share_of(step_.arena->outgoing);
    unsigned char* const remote = share_of(step_.arena->incoming);
    unsigned char* const landing = share_of(step_.arena->returned);
    calls_.fill(source, bytes, seed(step_.me, 3));
    calls_.move_strided({remote, source, 3, 1, extent}, {step_.to}, true);
    quiet();
    calls_.move_strided({landing, remote, 1, 3, extent}, {step_.to}, false);
    expect_pattern(Rule::strided, landing, bytes, seed(step_.me, 3));
  }

  /// The receiver reads by plain loads as soon as it sees the flag.
  WARPSHMEM_ACTOR_CODE void exchange_message() {
    constexpr unsigned kMostBallast = 16 << 10;
    const auto way = static_cast<Rule>(round_ % kWaysToFlag);
    uint64_t* const flag = &words_.flags[round_ % kWaysToFlag];
    const uint64_t count = round_ / kWaysToFlag + 1;
    const auto [offset, bytes] = choose_payload(capacity_ - kMargin);
    unsigned char* const source = share_of(step_.arena->outgoing);
    unsigned char* const mailbox = share_of(step_.arena->incoming) + offset;

    if (leads()) calls_.wait_until(&words_.acknowledged, round_);
    Group::sync();
    calls_.fill(source, bytes, seed(step_.me));
    calls_.put(share_of(step_.arena->ballast), share_of(step_.arena->returned),
               smaller(capacity_, kMostBallast), {step_.to}, Completion::at_quiet);
    send(way, mailbox, source, bytes, {flag, count, NVSHMEM_SIGNAL_SET});

    if (leads()) calls_.wait_until(flag, count);
    Group::sync();
    expect_pattern(way, mailbox, bytes, seed(step_.from));
    // The source of a non-blocking put is free only after a quiet.
    if (way == Rule::signal_add || way == Rule::channel_add) quiet();
    if (leads()) {
      calls_.atomic(Signal{&words_.acknowledged, round_ + 1, NVSHMEM_SIGNAL_SET}.as_atomic(),
                    {step_.from});
    }
  }

  WARPSHMEM_ACTOR_CODE void send(Rule way, void* mailbox, const void* source, unsigned bytes,
                                 const Signal& set) {
    const Signal add = step_.has_atomics ? Signal{set.address, 1, NVSHMEM_SIGNAL_ADD} : set;
    if (way == Rule::signal_set || way == Rule::signal_add) {
      const bool sets = way == Rule::signal_set;
      return calls_.put_signal(mailbox, source, bytes, sets ? set : add, {step_.to},
                               sets ? Completion::blocking : Completion::at_quiet);
    }
    const bool fences = way == Rule::fence_then_store || way == Rule::fence_then_atomic;
    // With several NICs, neighbouring channels take different ones.
    const int channel = kFirstChannel + static_cast<int>(index_ + round_ / kWaysToFlag);
    const Target target = {step_.to, fences ? NVSHMEMX_QP_ANY : channel};
    calls_.put(mailbox, source, bytes, target,
               way == Rule::channel_add ? Completion::deferred : Completion::blocking);
    if (!leads()) return;
    if (fences) calls_.fence();
    if (way == Rule::quiet_then_other_channel) calls_.quiet({NVSHMEMX_PE_ALL});
    if (way == Rule::channel_quiet_then_other_channel) calls_.quiet(target);
    if (way == Rule::fence_then_atomic || way == Rule::channel_add) {
      calls_.atomic(fences ? add.as_atomic() : add.after_puts(), target);
    } else {
      calls_.store(set.address, set.value, 8, {step_.to, fences ? NVSHMEMX_QP_ANY : channel + 1});
    }
  }

  /// A NIC's own reads would flush what it has received, so only every other PE sends.
  [[nodiscard]] WARPSHMEM_ACTOR_CODE bool puts_before_barrier(int pe) const {
    return (static_cast<unsigned>(pe) + step_.number) % 2 == 0;
  }

  /// To both neighbours, since one quiet must reach several PEs.
  WARPSHMEM_ACTOR_CODE void put_before_barrier() {
    if (!puts_before_barrier(step_.me)) return;
    const Completion completion =
        step_.number % 4 < 2 ? Completion::blocking : Completion::at_quiet;
    unsigned char* const source = share_of(step_.arena->outgoing);
    calls_.fill(source, capacity_ / 4, seed(step_.me));
    calls_.put(share_of(step_.arena->returned), source, capacity_ / 4, {step_.from}, completion);
    calls_.put(share_of(step_.arena->incoming), source, capacity_ / 4, {step_.to}, completion);
  }

  WARPSHMEM_ACTOR_CODE void inspect_put_of(int pe, Rule rule, unsigned char* buffer) {
    if (puts_before_barrier(pe)) expect_pattern(rule, share_of(buffer), capacity_ / 4, seed(pe));
  }

  WARPSHMEM_ACTOR_CODE void inspect() {
    if (step_.check == Check::completion) {
      round_ = step_.rounds - 1;
      inspect_put_of(step_.from, Rule::quiet_completes_puts, step_.arena->incoming);
      inspect_put_of(step_.to, Rule::quiet_completes_puts_back, step_.arena->returned);
    }
    if (step_.check == Check::contention && leads() && index_ == 0) {
      const uint64_t each =
          own_word(&words_.adds_of_peer) + (step_.has_own_atomics ? step_.rounds : 0);
      expect(Rule::contention, 0, each * actors_, own_word(&step_.arena->words.contended));
    }
  }

  static WARPSHMEM_ACTOR_CODE uint64_t cut_to(unsigned width, uint64_t bits) {
    return width == 8 ? bits : bits & ((uint64_t{1} << 8 * width) - 1);
  }

  static WARPSHMEM_ACTOR_CODE uint64_t word_after(const Atomic& atomic, uint64_t before) {
    const uint64_t operand = atomic.operand;
    switch (atomic.op) {
      case AtomicOp::read:
        return before;
      case AtomicOp::swap:
        return operand;
      case AtomicOp::compare_swap:
        return before == atomic.expected ? operand : before;
      case AtomicOp::add:
        return cut_to(atomic.width, before + operand);
      case AtomicOp::add_float:
        return add_floats(before, operand, atomic.width);
      case AtomicOp::bit_and:
        return before & operand;
      case AtomicOp::bit_or:
        return before | operand;
      default:
        return before ^ operand;
    }
  }

  /// In 32 rounds every operator meets both widths, with and without a fetch.
  WARPSHMEM_ACTOR_CODE void use_words() {
    const Target peer = {step_.to};
    const unsigned word_width = 1U << round_ % 4;
    calls_.store(&words_.target, cut_to(word_width, seed(step_.me, 1)), word_width, peer);
    calls_.fence();
    calls_.store(&words_.target, cut_to(word_width, seed(step_.me)), word_width, peer);
    quiet();
    const uint64_t loaded = calls_.load(&words_.target, word_width, peer);
    const bool is_overtaken = loaded == cut_to(word_width, seed(step_.me, 1));
    expect(is_overtaken ? Rule::fence_between_stores : Rule::word, 0,
           cut_to(word_width, seed(step_.me)), loaded);

    if (step_.has_atomics) try_atomic(peer);
    if (!step_.has_own_atomics) return;
    // In a job with a network this goes through it, and so plain loads show what a quiet has done.
    calls_.atomic({&words_.own_target, 1, 0, AtomicOp::add, 8, round_ % 2 == 0}, {step_.me});
    quiet();
    expect(Rule::quiet_completes_own_atomics, 0, round_ + 1, own_word(&words_.own_target));
  }

  WARPSHMEM_ACTOR_CODE void try_atomic(Target peer) {
    const auto op = static_cast<AtomicOp>(round_ % 8);
    const uint8_t width = round_ / 8 % 2 == 0 ? 8 : 4;
    const bool fetches =
        round_ / 16 % 2 == 0 || op == AtomicOp::read || op == AtomicOp::compare_swap;
    const auto value = [&](unsigned purpose) {
      const uint64_t bits = seed(step_.me, purpose);
      if (op != AtomicOp::add_float) return cut_to(width, bits);
      const auto whole = static_cast<int>(bits % 1024);
      return width == 8 ? to_bits(static_cast<double>(whole)) : to_bits(static_cast<float>(whole));
    };
    const uint64_t before = value(2);
    const Atomic atomic = {&words_.target, value(3), before ^ (round_ / 16 % 2), op,
                           width,          fetches};
    calls_.store(&words_.target, before, width, peer);
    quiet();
    const uint64_t fetched = calls_.atomic(atomic, peer);
    if (fetches) expect(Rule::atomic, 0, before, cut_to(width, fetched));
    quiet();
    expect(Rule::atomic, 0, word_after(atomic, before), calls_.load(&words_.target, width, peer));
  }

  /// A PE's own actors and those of another add to one word.
  WARPSHMEM_ACTOR_CODE void contend() {
    const Atomic add = {&step_.arena->words.contended, 1, 0, AtomicOp::add, 8, round_ % 2 == 0};
    if (step_.has_own_atomics) calls_.atomic(add, {step_.me});
    if (!step_.has_atomics) return;
    calls_.atomic(add, {step_.to});
    if (round_ + 1 == step_.rounds) calls_.store(&words_.adds_of_peer, step_.rounds, 8, {step_.to});
  }

  /// More requests than a queue holds, of two lengths, on one channel and with no wait between.
  WARPSHMEM_ACTOR_CODE void flood() {
    const Target target = {step_.to, kFirstChannel};
    const unsigned count = kFloodWords / actors_;
    auto* const remote = reinterpret_cast<uint64_t*>(share_of(step_.arena->incoming));
    unsigned char* const landing = share_of(step_.arena->returned);
    const uint64_t first = seed(step_.me);
    for (unsigned i = 0; i < count; ++i) {
      if (i % 11 == 0) {
        calls_.atomic({remote + i, first + i, 0, AtomicOp::swap, 8, false}, target);
      } else {
        calls_.store(remote + i, first + i, 8, target);
      }
    }
    quiet();
    calls_.get(landing, remote, 8 * count, {step_.to}, Completion::blocking);
    const auto* const seen = reinterpret_cast<const uint64_t*>(calls_.view(landing, 8 * count));
    for (unsigned i = 0; i < count; ++i) expect(Rule::flood, 8 * i, first + i, seen[i]);
  }

  /// The best of some batches, since a disturbance only ever makes one slower.
  WARPSHMEM_ACTOR_CODE void time_round_trips() {
    constexpr unsigned kBatches = 32;
    constexpr unsigned kTrips = 8;
    constexpr uint64_t kEnoughNanoseconds = 20'000'000;
    const uint64_t start = clock_nanoseconds();
    uint64_t best = ~uint64_t{0};
    uint64_t now = start;
    for (unsigned batch = 0; batch < kBatches && (batch < 2 || now - start < kEnoughNanoseconds);
         ++batch) {
      const uint64_t before = now;
      for (unsigned trip = 0; trip < kTrips; ++trip) {
        // Looking at the word keeps the next load from starting early.
        expect(Rule::word, 0, 0, calls_.load(&words_.target, 8, {step_.to}));
      }
      now = clock_nanoseconds();
      best = smaller(best, now - before);
    }
    result_.nanoseconds = best / kTrips;
  }

  Calls& calls_;
  const Step& step_;
  StepResult& result_;
  unsigned index_;
  unsigned actors_;
  unsigned capacity_;  ///< of each of the actor's buffers
  ActorWords& words_;
  unsigned round_ = 0;
};

}  // namespace warpshmem::doctor
