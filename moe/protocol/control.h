// The control kernel: one block that does all the signalling, the network's puts and the waiting.
//
// The other kernels never wait, so their blocks need not be resident together, and a wait holds
// one SM. The order of the stream puts their stores before this kernel's releases, and their loads
// after its acquires. One block also gives one verdict on a rank that comes just at its deadline.
#pragma once

#include "moe/protocol/rows.h"
#include "warpshmem/primitives/waiting.h"

namespace warpshmem::moe {

struct ControlMemory {
  bool is_awaited[kMostRanks];
  bool is_newly_masked[kMostRanks];
  uint32_t heard_at[kMostRanks];
  uint32_t heartbeats[kMostRanks];  ///< as last seen
  int records[kMostRanks];
  int counts[kMostExperts];     ///< by source and local expert
  int rank_counts[kMostRanks];  ///< by source
  int bases[kMostExperts];      ///< by group
};

/// `Job` is a DeviceJob. Thread i of the block deals with the ranks i, i + threads and so on.
template <class W, class Job>
class Controller {
 public:
  WARPSHMEM_INLINE Controller(const W& w, const Job& job, const Context& c, const Step& step,
                              ControlMemory& m)
      : w_(w),
        job_(job),
        c_(c),
        step_(step),
        m_(m),
        control_(c.control()),
        handle_(c, step.is_combine ? step.combine.handle : step.dispatch.handle),
        number_(does(kBeginReceive) ? control_.received + 1
                                    : control_.sent + (does(kPost) ? 1 : 0)),
        slot_(c.slot(number_)) {}

  WARPSHMEM_INLINE void run() const {
    w_.sync_block();  // all have read the counters
    if (w_.thread() == 0 && does(kPost)) control_.sent = number_;
    if (w_.thread() == 0 && does(kBeginReceive)) control_.received = number_;
    // One loop serves both stages, so that the network's code is inlined once.
    WARPSHMEM_NO_UNROLL
    for (int stage = 0; stage < 2; ++stage) {
      const bool of_sums = stage == 1;
      if (does(of_sums ? kPostSums : kPost)) {
        for (int rank = w_.thread(); rank < c_.ranks; rank += w_.threads()) post(rank, of_sums);
      }
      if (does(of_sums ? kAwaitSums : kAwaitPosts)) await(of_sums);
    }
    if (does(kAwaitPosts) && !step_.is_combine) place_rows();
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE bool does(Action action) const {
    return (step_.actions & action) != 0;
  }

  /// What the ranks must agree on. For a combine, that includes which dispatch it answers.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t signature() const {
    if (!step_.is_combine) return (step_.is_fp8() ? 2 : 0) | (step_.is_by_rank() ? 4 : 0);
    const Combine& batch = step_.combine;
    return 1 | (batch.is_weighted ? 2 : 0) | (batch.has_rows ? 4 : 0) | (batch.has_extras ? 8 : 0) |
           handle_.header.step << 4;
  }

  WARPSHMEM_INLINE void post(int rank, bool of_sums) const {
    const Peer& peer = c_.peer(rank);
    uint64_t* flag = &slot_.posts[c_.rank];
    uint64_t value = uint64_t{number_} << 32;
    char* to = c_.box(number_, c_.inboxes, peer.our_inbox);
    const void* from = c_.own_weights(number_);
    size_t bytes = 0;
    if (of_sums) {
      if (peer.buffer != nullptr || slot_.holders[rank] != c_.rank) return;
      const HandleHeader& header = handle_.header;
      const int sums =
          header.holders[rank] == c_.rank ? header.firsts[rank + 1] - header.firsts[rank] : 0;
      flag = &slot_.sums[c_.rank];
      value |= sums;
      to = c_.box(number_, c_.inboxes, peer.our_sums_inbox) + c_.weights_bytes();
      from = c_.box(number_, c_.outboxes, peer.sums_outbox);
      bytes = sums * c_.sum_bytes(step_.combine);
    } else {
      if (c_.holder_for(rank) != rank) return;
      value |= signature();
      if (peer.buffer != nullptr) {
        release_fence();  // pairs with the acquire in has_posted
        return store_after_fence(c_.at(rank, flag), value, 8);
      }
      if (!step_.is_combine) {
        from = c_.message_to(number_, rank);
        bytes = c_.header_bytes() + handle_.header.sent[rank] * c_.record_bytes(step_.is_fp8());
      } else if (step_.combine.is_weighted) {
        bytes = sizeof(float) * step_.combine.handle.tokens * c_.top_k;
      }
    }
    job_.nvshmem_putmem_signal_nbi(to, from, bytes, flag, value, NVSHMEM_SIGNAL_SET, peer.pe);
  }

  /// A source whose relay it has masked posts to us itself.
  [[nodiscard]] WARPSHMEM_INLINE bool has_posted(int source) const {
    int holder = c_.peer(source).its_holder;
    uint64_t flag = load_acquire(c_.at(holder, &slot_.posts[source]), 8);
    if (flag >> 32 != number_ && holder != c_.rank && c_.timeout_ticks != 0) {
      holder = c_.rank;
      flag = load_acquire(&slot_.posts[source], 8);
    }
    if (flag >> 32 != number_) return false;
    if (static_cast<uint32_t>(flag) == signature()) {
      slot_.holders[source] = holder;
    } else {
      store_relaxed(&c_.status->fault, fault_word(Fault::mismatch, source), 8);
    }
    return true;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool has_sent_sums(int holder) const {
    const uint64_t flag = load_acquire(&slot_.sums[holder], 8);
    if (flag >> 32 != number_) return false;
    slot_.has_sums[holder] = static_cast<int>(flag & UINT32_MAX) == handle_.header.sent[holder];
    return true;
  }

  /// Whether to stop waiting for a rank that has not come. One that is itself waiting, perhaps for
  /// a dead rank, sends heartbeats, so that one death masks one rank.
  [[nodiscard]] WARPSHMEM_INLINE bool gives_up_on(int rank, bool of_sums, uint32_t now) const {
    const uint64_t note = load_relaxed(&control_.notes[rank], 8);
    const auto direct_since = static_cast<uint32_t>(note >> 32);
    const bool is_lost_with_relay =
        !of_sums && direct_since != 0 && static_cast<int32_t>(number_ - direct_since) < 0;
    if (is_lost_with_relay) return true;
    if (static_cast<uint32_t>(note) != m_.heartbeats[rank]) {
      m_.heartbeats[rank] = static_cast<uint32_t>(note);
      m_.heard_at[rank] = now;
    }
    if (rank == c_.rank || now - m_.heard_at[rank] <= c_.timeout_ticks) return false;
    m_.is_newly_masked[rank] = true;
    return true;
  }

  /// Applies this wait's verdicts so far, and tells the other ranks that we live.
  WARPSHMEM_INLINE void send_notes() const {
    for (int rank = w_.thread(); rank < c_.ranks; rank += w_.threads()) {
      const Peer& peer = c_.peer(rank);
      if (m_.is_newly_masked[rank]) {
        control_.is_masked[rank] = true;
        store_relaxed(&c_.status->is_masked[rank], 1, 4);
      }
      if (control_.is_masked[rank] || rank == c_.rank) continue;
      uint32_t& direct_since = control_.direct_since[rank];
      if (m_.is_newly_masked[peer.our_holder]) direct_since = control_.sent + 1;
      const uint64_t note = uint64_t{direct_since} << 32 | ++control_.heartbeats[rank];
      if (peer.buffer != nullptr) {
        store_relaxed(c_.at(rank, &control_.notes[c_.rank]), note, 8);
      } else {
        job_.nvshmemx_signal_op(&control_.notes[c_.rank], note, NVSHMEM_SIGNAL_SET, peer.pe);
      }
    }
    w_.sync_block();
  }

  WARPSHMEM_INLINE void await(bool of_sums) const {
    const bool has_timeout = c_.timeout_ticks != 0;
    uint32_t noted_at = has_timeout ? clock_ticks() : 0;
    for (int rank = w_.thread(); rank < c_.ranks; rank += w_.threads()) {
      m_.is_awaited[rank] = !control_.is_masked[rank];
      m_.is_newly_masked[rank] = false;
      m_.heard_at[rank] = noted_at;
      m_.heartbeats[rank] = 0;
      if (of_sums) {
        slot_.has_sums[rank] = false;
        m_.is_awaited[rank] = m_.is_awaited[rank] && !c_.is_neighbour(rank) &&
                              handle_.header.our_holders[rank] == rank &&
                              slot_.holders[rank] != kNone;
      } else {
        slot_.holders[rank] = kNone;
      }
    }
    Backoff backoff;
    for (uint32_t polls = 1;; ++polls) {
      // The clock is read before the flags, so a pause of this rank masks no other.
      const uint32_t now = has_timeout ? clock_ticks() : 0;
      bool is_waiting = false;
      bool has_news = w_.thread() == 0 && now - noted_at > c_.timeout_ticks / 4;
      for (int rank = w_.thread(); rank < c_.ranks; rank += w_.threads()) {
        if (!m_.is_awaited[rank]) continue;
        const bool is_done = (of_sums ? has_sent_sums(rank) : has_posted(rank)) ||
                             (has_timeout && gives_up_on(rank, of_sums, now));
        m_.is_awaited[rank] = !is_done;
        is_waiting = is_waiting || !is_done;
        has_news = has_news || m_.is_newly_masked[rank];
      }
      if (has_timeout && w_.any(has_news)) {
        send_notes();
        noted_at = now;
      }
      if (!w_.any(is_waiting)) return;
      // The job's flag is in host memory, which is slow to read.
      constexpr uint32_t kPollsPerLook = 256;
      if (c_.ends_with_job && polls % kPollsPerLook == 0 &&
          w_.any(w_.thread() == 0 && job_.has_failed())) {
        return;
      }
      if (w_.thread() == 0) backoff.pause();
    }
  }

  /// Copies what concerns us from the headers, within the bounds that the buffers allow.
  WARPSHMEM_INLINE void read_headers() const {
    const int local = c_.local_experts;
    for (int i = w_.thread(); i < c_.ranks * (local + 2); i += w_.threads()) {
      const int source = i / (local + 2);
      const int e = i % (local + 2);
      const int word = e < local    ? c_.rank * local + e
                       : e == local ? c_.experts + c_.rank
                                    : c_.header_words() - 1;
      uint32_t count = 0;
      if (slot_.holders[source] != kNone) {
        count = load_relaxed(c_.message_from(number_, source) + word * sizeof(int), 4);
      }
      int* const to = e < local    ? &m_.counts[source * local + e]
                      : e == local ? &m_.rank_counts[source]
                                   : &m_.records[source];
      *to = static_cast<int>(smaller<uint32_t>(count, c_.max_tokens));
    }
    w_.sync_block();
  }

  /// A *group* is the rows of one local expert, or all rows for Layout::by_rank.
  WARPSHMEM_INLINE void place_rows() const {
    read_headers();
    const int local = c_.local_experts;
    const int groups = step_.is_by_rank() ? 1 : local;
    const bool is_padded = step_.dispatch.layout == Layout::padded;
    for (int e = w_.thread(); e < local; e += w_.threads()) {
      int total = 0;
      for (int source = 0; source < c_.ranks; ++source) total += m_.counts[source * local + e];
      slot_.totals[e] = total;
      m_.bases[e] = is_padded ? e * c_.ranks * c_.max_tokens : total;
      if (does(kReportCounts)) c_.status->totals[e] = total;
    }
    for (int source = w_.thread(); source < c_.ranks; source += w_.threads()) {
      handle_.header.holders[source] = slot_.holders[source];
    }
    w_.sync_block();
    if (w_.thread() == 0) {
      int records = 0;
      int tokens = 0;
      for (int source = 0; source < c_.ranks; ++source) {
        handle_.header.firsts[source] = records;
        records += m_.records[source];
        tokens += m_.rank_counts[source];
      }
      handle_.header.firsts[c_.ranks] = records;
      int rows = is_padded ? local * c_.ranks * c_.max_tokens : 0;
      for (int group = 0; group < groups && !is_padded; ++group) {
        const int size = step_.is_by_rank() ? tokens : m_.bases[group];
        m_.bases[group] = rows;
        rows += size;
      }
      if (does(kReportCounts)) c_.status->rows = rows;
    }
    w_.sync_block();
    const int* const counts = step_.is_by_rank() ? m_.rank_counts : m_.counts;
    for (int group = w_.thread(); group < groups; group += w_.threads()) {
      int row = m_.bases[group];
      for (int at = group; at < c_.ranks * groups; at += groups) {
        slot_.counts[at] = counts[at];
        slot_.starts[at] = row;
        row += counts[at];
      }
    }
  }

  const W& w_;
  const Job& job_;
  const Context& c_;
  const Step& step_;
  ControlMemory& m_;
  Control& control_;
  HandleView handle_;
  uint32_t number_;
  Slot& slot_;
};

}  // namespace warpshmem::moe
