// The first kernel of a dispatch, which writes each token once for each of its holders.
//
// The sender numbers its rows for each expert in the order of the tokens, so a receiver finds a
// row's place by one addition, and the place is the same in every run. A block takes consecutive
// tokens and counts those before them by itself, so that no block waits for another.
#pragma once

#include "moe/protocol/rows.h"

namespace warpshmem::moe {

/// Tokens that a block routes at once: one for each bit of a word.
constexpr int kTileTokens = 32;

/// A token counts once in the *bin* of each expert, of each rank and of each holder that it needs.
struct PackMemory {
  uint32_t counts[kMostExperts + 2 * kMostRanks];  ///< of the tokens before the tile
  uint32_t tile_bits[kMostExperts + 2 * kMostRanks];
  int holders[kMostRanks];
  Choice choices[kTileTokens * kMostChoices];
  int16_t choice_holders[kTileTokens * kMostChoices];
  char* records[kTileTokens * kMostChoices];  ///< null unless the choice is its holder's first
};

template <class W>
class Packer {
 public:
  WARPSHMEM_INLINE Packer(const W& w, const Context& c, const Step& step, PackMemory& m)
      : w_(w),
        c_(c),
        step_(step),
        batch_(step.dispatch),
        m_(m),
        handle_(c, batch_.handle),
        number_(c.control().sent + 1) {}

  WARPSHMEM_INLINE void run() const {
    const int tokens = batch_.handle.tokens;
    const int begin = static_cast<int>(int64_t{tokens} * w_.block() / w_.blocks());
    const int end = static_cast<int>(int64_t{tokens} * (w_.block() + 1) / w_.blocks());
    const bool is_last = w_.block() == w_.blocks() - 1;
    if (begin == end && !is_last) return;
    for (int bin = w_.thread(); bin < bins(); bin += w_.threads()) {
      m_.counts[bin] = m_.tile_bits[bin] = 0;
    }
    for (int rank = w_.thread(); rank < c_.ranks; rank += w_.threads()) {
      m_.holders[rank] = c_.holder_for(rank);
    }
    w_.sync_block();
    count_tokens_before(begin);
    for (int first = begin; first < end; first += kTileTokens) {
      const int count = smaller(end - first, int{kTileTokens});
      route_tile(first, count);
      write_tile(first, count);
    }
    if (is_last) write_headers();
  }

 private:
  /// For each kind of bin, a choice's own, and the token's first choice that has the same.
  struct Bins {
    int expert = kNone, rank = 0, holder = 0;
    int expert_lead = 0, rank_lead = 0, holder_lead = 0;
  };

  [[nodiscard]] WARPSHMEM_INLINE int bins() const { return c_.experts + 2 * c_.ranks; }
  [[nodiscard]] WARPSHMEM_INLINE int rank_bin(int rank) const { return c_.experts + rank; }
  [[nodiscard]] WARPSHMEM_INLINE int holder_bin(int holder) const {
    return c_.experts + c_.ranks + holder;
  }

  [[nodiscard]] WARPSHMEM_INLINE int64_t index_at(int choice) const {
    if (batch_.index_bytes == 4) return static_cast<const int32_t*>(batch_.topk_idx)[choice];
    return static_cast<const int64_t*>(batch_.topk_idx)[choice];
  }

  /// A bad index, or an expert of a masked rank, is no expert.
  [[nodiscard]] WARPSHMEM_INLINE Bins bins_of(int token, int k) const {
    const int64_t index = index_at(token * c_.top_k + k);
    if (index < 0 || index >= c_.experts) return {};
    const int expert = static_cast<int>(index);
    const int rank = expert / c_.local_experts;
    Bins own = {expert, rank, m_.holders[rank], k, k, k};
    if (own.holder == kNone) return {};
    for (int earlier = k - 1; earlier >= 0; --earlier) {
      const int64_t other = index_at(token * c_.top_k + earlier);
      if (other < 0 || other >= c_.experts) continue;
      const int other_rank = static_cast<int>(other) / c_.local_experts;
      if (other == expert) own.expert_lead = earlier;
      if (other_rank == rank) own.rank_lead = earlier;
      if (m_.holders[other_rank] == own.holder) own.holder_lead = earlier;
    }
    return own;
  }

  WARPSHMEM_INLINE void count_tokens_before(int end) const {
    for (int i = w_.thread(); i < end * c_.top_k; i += w_.threads()) {
      const int k = i % c_.top_k;
      const Bins own = bins_of(i / c_.top_k, k);
      if (own.expert == kNone) continue;
      if (own.expert_lead == k) w_.add(m_.counts[own.expert], 1);
      if (own.rank_lead == k) w_.add(m_.counts[rank_bin(own.rank)], 1);
      if (own.holder_lead == k) w_.add(m_.counts[holder_bin(own.holder)], 1);
    }
    w_.sync_block();
  }

  /// The number of tokens in `bin` before the tile's token `t`.
  [[nodiscard]] WARPSHMEM_INLINE int place_in(int bin, int t) const {
    return static_cast<int>(m_.counts[bin]) + w_.count_bits(m_.tile_bits[bin] & ((1U << t) - 1));
  }

  WARPSHMEM_INLINE void route_tile(int first, int count) const {
    const int top_k = c_.top_k;
    for (int i = w_.thread(); i < count * top_k; i += w_.threads()) {
      const int64_t index = index_at(first * top_k + i);
      if (index < kNone || index >= c_.experts) {
        const auto shown =
            static_cast<int32_t>(larger<int64_t>(smaller<int64_t>(index, INT32_MAX), INT32_MIN));
        store_relaxed(&c_.status->fault, fault_word(Fault::bad_index, first * top_k + i, shown), 8);
      }
      const Bins own = bins_of(first + i / top_k, i % top_k);
      if (own.expert == kNone) continue;
      const uint32_t bit = 1U << (i / top_k);
      w_.set_bits(m_.tile_bits[own.expert], bit);
      w_.set_bits(m_.tile_bits[rank_bin(own.rank)], bit);
      w_.set_bits(m_.tile_bits[holder_bin(own.holder)], bit);
    }
    w_.sync_block();
    for (int i = w_.thread(); i < count * top_k; i += w_.threads()) route_choice(first, i);
    w_.sync_block();
  }

  WARPSHMEM_INLINE void route_choice(int first, int i) const {
    const int t = i / c_.top_k;
    const int k = i % c_.top_k;
    const Bins own = bins_of(first + t, k);
    const auto expert = static_cast<int16_t>(own.expert);
    const auto lead = static_cast<int16_t>(step_.is_by_rank() ? own.rank_lead : own.expert_lead);
    const float* const weights = batch_.topk_weights;
    Choice choice = {expert, lead, 0, weights != nullptr ? weights[first * c_.top_k + i] : 0,
                     first + t};
    Route route = {expert, lead, 0};
    m_.records[i] = nullptr;
    if (expert != kNone) {
      choice.index = place_in(step_.is_by_rank() ? rank_bin(own.rank) : own.expert, t);
      route.index = place_in(holder_bin(own.holder), t);
      if (!c_.is_neighbour(own.holder)) route.lead = static_cast<int16_t>(own.holder_lead);
      if (own.holder_lead == k) {
        m_.records[i] = c_.message_to(number_, own.holder) + c_.header_bytes() +
                        route.index * c_.record_bytes(step_.is_fp8());
      }
    }
    m_.choices[i] = choice;
    m_.choice_holders[i] = static_cast<int16_t>(own.holder);
    handle_.own[first * c_.top_k + i] = route;
  }

  WARPSHMEM_INLINE void write_tile(int first, int count) const {
    const int top_k = c_.top_k;
    const bool is_given_fp8 = batch_.format == Format::fp8;
    const size_t row_bytes = c_.row_bytes(is_given_fp8);
    const int spans = spans_in(row_bytes);
    for (int i = warp_of(w_); i < count * spans; i += w_.threads() / W::kLanes) {
      const int token = first + i / spans;
      char* const* const records = m_.records + i / spans * top_k;
      const char* const row = advance(batch_.x, token * row_bytes);
      if (step_.is_fp8() && !is_given_fp8) {
        quantize_span(w_, c_, records, row, i % spans, batch_.format == Format::to_fp8_powers_of_2);
      } else {
        copy_span(w_, records, top_k, row, row_bytes, i % spans);
      }
      if (is_given_fp8 && i % spans == 0) copy_scales(records, token);
    }
    const size_t choices_offset = c_.choices_offset(step_.is_fp8());
    for (int i = w_.thread(); i < count * top_k * top_k; i += w_.threads()) {
      const int lead = i / top_k;
      if (m_.records[lead] == nullptr) continue;
      const int member = lead / top_k * top_k + i % top_k;
      Choice choice = m_.choices[member];
      if (m_.choice_holders[member] != m_.choice_holders[lead]) choice.expert = kNone;
      store_word(m_.records[lead] + choices_offset + i % top_k * sizeof(Choice),
                 reinterpret<Vector>(choice));
    }
    for (int bin = w_.thread(); bin < bins(); bin += w_.threads()) {
      m_.counts[bin] += w_.count_bits(m_.tile_bits[bin]);
      m_.tile_bits[bin] = 0;
    }
    w_.sync_block();
  }

  WARPSHMEM_INLINE void copy_scales(char* const* records, int token) const {
    for (int j = lane_of(w_); j < c_.scales(); j += W::kLanes) {
      const float scale = batch_.scales[size_t{1} * token * c_.scales() + j];
      for (int k = 0; k < c_.top_k; ++k) {
        if (records[k] != nullptr) reinterpret_cast<float*>(records[k] + c_.hidden)[j] = scale;
      }
    }
  }

  WARPSHMEM_INLINE void write_headers() const {
    for (int rank = w_.thread(); rank < c_.ranks; rank += w_.threads()) {
      handle_.header.our_holders[rank] = m_.holders[rank];
      handle_.header.sent[rank] = static_cast<int>(m_.counts[holder_bin(rank)]);
    }
    if (w_.thread() == 0) handle_.header.step = number_;
    const int words = c_.header_words();
    for (int holder = warp_of(w_); holder < c_.ranks; holder += w_.threads() / W::kLanes) {
      if (m_.holders[holder] != holder) continue;
      auto* const header = reinterpret_cast<uint32_t*>(c_.message_to(number_, holder));
      for (int i = lane_of(w_); i < words; i += W::kLanes) {
        header[i] = m_.counts[i == words - 1 ? holder_bin(holder) : i];
      }
    }
  }

  const W& w_;
  const Context& c_;
  const Step& step_;
  const Dispatch& batch_;
  PackMemory& m_;
  HandleView handle_;
  uint32_t number_;
};

}  // namespace warpshmem::moe
