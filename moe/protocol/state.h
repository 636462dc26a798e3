// What the kernels of an exchange share with each other, with the peers and with the host.
//
// A *step* is one dispatch or combine. A *node* is a set of ranks, the *neighbours*, that map each
// other's heaps. A rank's tokens for a peer go to their *holder*. That is the peer itself within a
// node, and otherwise one *relay* in the peer's node, from whose memory all its neighbours read.
//
// In every step each rank hears from every other. A rank sends step n + in_flight only after it has
// received step n. So once a rank may send step n + 2 * in_flight, all have received step n, and
// that many *slots* of buffers need no acknowledgements.
#pragma once

#include "warpshmem/primitives/memory.h"
#include "warpshmem_moe.hpp"

namespace warpshmem::moe {

constexpr int kMostRanks = 512;
constexpr int kMostExperts = 2048;
constexpr int kMostChoices = 16;
constexpr int kMostSlots = 4;
constexpr int kNone = -1;
constexpr int kVectorValues = 8;
constexpr int kValuesPerScale = 128;

/// A rank as this one sees it.
struct Peer {
  char* buffer;  ///< our mapping of its buffer; null unless it is a neighbour
  int pe;
  int place;           ///< among its neighbours
  int our_holder;      ///< of our tokens for it
  int its_holder;      ///< of its tokens for us
  int our_inbox;       ///< our box at our_holder
  int its_inbox;       ///< its box at its_holder
  int box_as_relay;    ///< our box for a dispatch to it, and for its sums
  int our_sums_inbox;  ///< at it
  int sums_outbox;     ///< our box for the sums of its tokens
  int area;            ///< of the rows that its_holder joins for it; 0 for a neighbour
};

struct Slot {
  // Each has one writer, which puts the step in the high half. They are indexed by that writer.
  uint64_t posts[kMostRanks];  ///< the low half is the step's signature
  uint64_t sums[kMostRanks];   ///< the low half counts the sums
  /// By area and place: the step in which that neighbour has last delivered its rows.
  uint32_t deliveries[2 * kMostRanks];

  // What the control kernel has found, for the kernels after it.
  int holders[kMostRanks];  ///< by source; kNone if it is absent from the step
  bool has_sums[kMostRanks];
  int counts[kMostExperts];  ///< by source and group
  int starts[kMostExperts];  ///< likewise: the first row
  int totals[kMostExperts];  ///< by local expert
};

/// The start of a rank's symmetric buffer. The counters are here so that a graph can be replayed.
struct Control {
  Peer peers[kMostRanks];
  uint32_t sent;
  uint32_t received;
  bool is_masked[kMostRanks];
  /// The first step that we send to the rank itself, since its relay is masked; or else 0.
  uint32_t direct_since[kMostRanks];
  uint32_t heartbeats[kMostRanks];  ///< that we have sent
  uint64_t notes[kMostRanks];       ///< from each rank: its direct_since, and its heartbeats
  Slot slots[kMostSlots];
};

enum class Fault : uint8_t { none, bad_index, mismatch };

/// In host memory.
struct Status {
  uint64_t fault;  ///< see fault_word
  uint32_t is_masked[kMostRanks];
  int rows;
  int totals[kMostExperts];
};

/// `where` is a choice's place in topk_idx, or a rank.
WARPSHMEM_INLINE uint64_t fault_word(Fault fault, uint32_t where, int32_t value = 0) {
  return static_cast<uint64_t>(fault) << 60 | uint64_t{where} << 32 | static_cast<uint32_t>(value);
}

/// A message of a dispatch is a header of counts, and a *record* for each token. A record has the
/// token's values, its scales, and one of these for each choice.
struct alignas(16) Choice {
  int16_t expert;  ///< kNone unless the message's holder serves it
  int16_t lead;    ///< the token's first choice that has the same row
  int32_t index;   ///< among the source's rows for that expert, or for that rank
  float weight;
  int32_t token;
};
static_assert(sizeof(Choice) == sizeof(Vector));

/// A choice in a handle.
struct alignas(8) Route {
  int16_t expert;
  int16_t lead;  ///< the token's first choice whose result comes in the same row
  /// Of our own token, its record at the holder. Of an arrival, our row for it, or kNone.
  int32_t index;
};

struct Origin {
  int source;
  int token;
};

/// A handle is this, our own routes [max_tokens, top_k], and for each record that has reached us
/// its routes and its Origin.
struct alignas(16) HandleHeader {
  uint32_t step;
  int our_holders[kMostRanks];  ///< by the expert's rank
  int sent[kMostRanks];         ///< records, by holder
  int holders[kMostRanks];      ///< by source
  int firsts[kMostRanks + 1];   ///< by source: its first record in the count of all
};

struct Region {
  size_t offset;
  size_t stride;
};

/// The constants of an exchange on one rank.
struct Context {
  int rank;
  int ranks;
  int neighbours;
  int experts;
  int local_experts;
  int hidden;
  int top_k;
  int max_tokens;
  bool is_half;
  bool has_narrow_sums;
  bool has_network;
  bool ends_with_job;  ///< whether the job's failure ends the waits
  uint32_t slots;
  uint32_t timeout_ticks;
  char* buffer;
  Status* status;

  size_t slot_offset;
  size_t slot_bytes;
  Region inboxes;  ///< in a combine, each holds weights and then sums
  Region outboxes;
  Region areas;  ///< [token, choice] rows with their extras
  /// Within an area; 0 unless each neighbour has its own part, where it can do no harm once masked.
  size_t writer_stride;
  size_t weights_offset;

  [[nodiscard]] WARPSHMEM_INLINE Control& control() const {
    return *reinterpret_cast<Control*>(buffer);
  }
  [[nodiscard]] WARPSHMEM_INLINE const Peer& peer(int of) const { return control().peers[of]; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_neighbour(int of) const {
    return peer(of).buffer != nullptr;
  }
  [[nodiscard]] WARPSHMEM_INLINE Slot& slot(uint32_t step) const {
    return control().slots[step & (slots - 1)];
  }
  /// A neighbour's copy of something in our buffer.
  template <class T>
  [[nodiscard]] WARPSHMEM_INLINE T* at(int neighbour, T* ours) const {
    return reinterpret_cast<T*>(peer(neighbour).buffer +
                                (address_bits(ours) - address_bits(buffer)));
  }
  [[nodiscard]] WARPSHMEM_INLINE char* box(uint32_t step, const Region& region, int index) const {
    return buffer + slot_offset + (step & (slots - 1)) * slot_bytes + region.offset +
           index * region.stride;
  }
  [[nodiscard]] WARPSHMEM_INLINE float* own_weights(uint32_t step) const {
    return reinterpret_cast<float*>(box(step, {weights_offset, 0}, 0));
  }

  /// Who takes our tokens for a rank now; kNone if that is masked.
  [[nodiscard]] WARPSHMEM_INLINE int holder_for(int target) const {
    if (control().is_masked[target]) return kNone;
    const int usual = peer(target).our_holder;
    return control().is_masked[usual] ? target : usual;
  }
  /// Where we write a dispatch's message.
  [[nodiscard]] WARPSHMEM_INLINE char* message_to(uint32_t step, int holder) const {
    const Peer& to = peer(holder);
    return to.buffer != nullptr ? at(holder, box(step, inboxes, to.our_inbox))
                                : box(step, outboxes, to.box_as_relay);
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* message_from(uint32_t step, int source) const {
    return at(slot(step).holders[source], box(step, inboxes, peer(source).its_inbox));
  }

  /// A header counts the tokens for each expert, those for each rank, and the records.
  [[nodiscard]] WARPSHMEM_INLINE int header_words() const { return experts + ranks + 1; }
  [[nodiscard]] WARPSHMEM_INLINE size_t header_bytes() const {
    return round_up(header_words() * sizeof(int), 128);
  }
  [[nodiscard]] WARPSHMEM_INLINE int scales() const {
    return (hidden + kValuesPerScale - 1) / kValuesPerScale;
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t row_bytes(bool is_fp8 = false) const {
    return static_cast<size_t>(hidden) * (is_fp8 ? 1 : 2);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t choices_offset(bool is_fp8) const {
    return round_up(row_bytes(is_fp8) + (is_fp8 ? scales() * sizeof(float) : 0), sizeof(Choice));
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t record_bytes(bool is_fp8) const {
    return round_up(choices_offset(is_fp8) + top_k * sizeof(Choice), 32);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t weights_bytes() const {
    return round_up(sizeof(float) * max_tokens * top_k, 128);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t extras_bytes() const {
    return round_up(top_k * sizeof(float), 32);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t sum_row_bytes() const {
    return row_bytes() * (has_narrow_sums ? 1 : 2);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t sum_bytes(const Combine& batch) const {
    return (batch.has_rows ? sum_row_bytes() : 0) + (batch.has_extras ? extras_bytes() : 0);
  }
};

struct HandleView {
  WARPSHMEM_INLINE HandleView(const Context& c, const Handle& handle)
      : header(*static_cast<HandleHeader*>(handle.memory)),
        own(reinterpret_cast<Route*>(&header + 1)),
        arrived(own + size_t{1} * c.max_tokens * c.top_k),
        origins(reinterpret_cast<Origin*>(arrived + size_t{1} * c.ranks * c.max_tokens * c.top_k)) {
  }

  static size_t bytes(const Context& c) {
    const auto tokens = static_cast<size_t>(c.max_tokens);
    return sizeof(HandleHeader) + (c.ranks + 1) * tokens * c.top_k * sizeof(Route) +
           c.ranks * tokens * sizeof(Origin);
  }

  HandleHeader& header;
  Route* own;
  Route* arrived;
  Origin* origins;
};

/// What the control kernel does, in this order.
enum Action : uint8_t {
  kPost = 1,          ///< begins the next step, and signals each holder
  kBeginReceive = 2,  ///< turns to the oldest step that has not been received
  kAwaitPosts = 4,
  kPostSums = 8,
  kAwaitSums = 16,
  kReportCounts = 32,
};

/// The argument of every kernel.
struct Step {
  bool is_combine;
  bool is_split;  ///< so `combine.y` may be gone by the time of the receive
  bool is_join;   ///< whether the sum kernel works for other nodes' tokens
  uint8_t actions;
  Dispatch dispatch;
  Arrivals arrivals;
  Combine combine;

  [[nodiscard]] WARPSHMEM_INLINE bool is_fp8() const { return dispatch.format != Format::plain; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_by_rank() const {
    return dispatch.layout == Layout::by_rank;
  }
};

enum class Kernel : uint8_t { pack, unpack, push, sum, control };

}  // namespace warpshmem::moe
