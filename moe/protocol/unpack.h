// The last kernel of a dispatch, which copies each record from its holder to the rows that it is
// for.
#pragma once

#include "moe/protocol/rows.h"

namespace warpshmem::moe {

struct UnpackMemory {
  int firsts[kMostRanks + 1];
  const char* records[kMostRanks];  ///< each source's first
  struct {
    Choice choices[kMostChoices];
    int rows[kMostChoices];       ///< kNone unless the choice is ours
    char* targets[kMostChoices];  ///< null unless it is the first for its row too
  } warps[kMostWarps];
};

template <class W>
class Unpacker {
 public:
  WARPSHMEM_INLINE Unpacker(const W& w, const Context& c, const Step& step, UnpackMemory& m)
      : w_(w),
        c_(c),
        step_(step),
        out_(step.arrivals),
        m_(m),
        handle_(c, step.dispatch.handle),
        number_(c.control().received),
        slot_(c.slot(number_)) {}

  WARPSHMEM_INLINE void run() const {
    for (int source = w_.thread(); source <= c_.ranks; source += w_.threads()) {
      m_.firsts[source] = handle_.header.firsts[source];
      if (source == c_.ranks || slot_.holders[source] == kNone) continue;
      m_.records[source] = c_.message_from(number_, source) + c_.header_bytes();
    }
    if (w_.block() == w_.blocks() - 1) write_counts();
    w_.sync_block();
    const int spans = spans_in(c_.row_bytes(step_.is_fp8()));
    for_each_span(w_, m_.firsts[c_.ranks], spans,
                  [&](int record, int span) { unpack(record, span); });
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE int groups() const {
    return step_.is_by_rank() ? 1 : c_.local_experts;
  }

  WARPSHMEM_INLINE void write_counts() const {
    for (int e = w_.thread(); out_.counts != nullptr && e < c_.local_experts; e += w_.threads()) {
      out_.counts[e] = slot_.totals[e];
    }
    for (int i = w_.thread(); out_.ranges != nullptr && i < groups() * c_.ranks;
         i += w_.threads()) {
      const int group = i / c_.ranks;
      const int at = i % c_.ranks * groups() + group;
      out_.ranges[i] = int64_t{slot_.starts[at] - slot_.starts[group]} << 32 | slot_.counts[at];
    }
  }

  [[nodiscard]] WARPSHMEM_INLINE int source_of(int record) const {
    int low = 0;
    for (int high = c_.ranks; high - low > 1;) {
      const int middle = (low + high) / 2;
      if (m_.firsts[middle] <= record) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }

  /// A rank that the others have masked may read a message while it is being replaced. So nothing
  /// that a record says is used as an index unchecked.
  [[nodiscard]] WARPSHMEM_INLINE int row_for(Choice& choice, int source) const {
    if (choice.expert < 0 || choice.expert >= c_.experts || choice.lead < 0 ||
        choice.lead >= c_.top_k) {
      choice.expert = kNone;
    }
    if (choice.token < 0 || choice.token >= c_.max_tokens) choice.token = 0;
    const int local = choice.expert - c_.rank * c_.local_experts;
    if (local < 0 || local >= c_.local_experts) return kNone;
    const int at = source * groups() + (step_.is_by_rank() ? 0 : local);
    const int start = slot_.starts[at];
    return choice.index >= 0 && choice.index < slot_.counts[at] ? start + choice.index : kNone;
  }

  WARPSHMEM_INLINE void unpack(int record, int span) const {
    const bool is_fp8 = step_.is_fp8();
    const int source = source_of(record);
    const char* const from =
        m_.records[source] + (record - m_.firsts[source]) * c_.record_bytes(is_fp8);
    auto& own = m_.warps[warp_of(w_)];
    for (int k = lane_of(w_); k < c_.top_k; k += W::kLanes) {
      auto choice = reinterpret<Choice>(
          PlainAccess::load(from + c_.choices_offset(is_fp8) + k * sizeof(Choice)));
      const int row = row_for(choice, source);
      own.choices[k] = choice;
      own.rows[k] = row;
      own.targets[k] = row != kNone && choice.lead == k
                           ? advance(out_.rows, row * c_.row_bytes(is_fp8))
                           : nullptr;
      if (span != 0) continue;
      handle_.arrived[size_t{1} * record * c_.top_k + k] = {choice.expert, choice.lead, row};
      if (k == 0) handle_.origins[record] = {source, choice.token};
    }
    w_.sync_warp();
    bool is_ours = false;
    for (int k = 0; k < c_.top_k; ++k) is_ours = is_ours || own.targets[k] != nullptr;
    if (is_ours) copy_span(w_, own.targets, c_.top_k, from, c_.row_bytes(is_fp8), span);
    if (is_ours && span == 0) {
      if (is_fp8) write_scales(reinterpret_cast<const float*>(from + c_.hidden));
      describe_rows();
    }
    w_.sync_warp();
  }

  WARPSHMEM_INLINE void write_scales(const float* scales) const {
    const auto& own = m_.warps[warp_of(w_)];
    const int count = c_.scales();
    const int height = c_.ranks * c_.max_tokens;
    for (int j = lane_of(w_); j < count; j += W::kLanes) {
      const float scale = scales[j];
      for (int k = 0; k < c_.top_k; ++k) {
        if (own.targets[k] == nullptr) continue;
        if (out_.scale_layout == ScaleLayout::rows) {
          static_cast<float*>(out_.scales)[size_t{1} * own.rows[k] * count + j] = scale;
          continue;
        }
        const size_t expert = own.choices[k].expert - c_.rank * c_.local_experts;
        const size_t row = own.rows[k] - expert * height;
        if (out_.scale_layout == ScaleLayout::columns) {
          static_cast<float*>(out_.scales)[(expert * count + j) * height + row] = scale;
        } else {
          const size_t word = (expert * divide_up(count, 4) + j / 4) * height + row;
          static_cast<uint8_t*>(out_.scales)[word * 4 + j % 4] =
              static_cast<uint8_t>(reinterpret<uint32_t>(scale) >> 23);
        }
      }
    }
  }

  WARPSHMEM_INLINE void describe_rows() const {
    if (out_.experts == nullptr && out_.weights == nullptr && out_.tokens == nullptr) return;
    const auto& own = m_.warps[warp_of(w_)];
    for (int i = lane_of(w_); i < c_.top_k * c_.top_k; i += W::kLanes) {
      const int lead = i / c_.top_k;
      const int k = i % c_.top_k;
      if (own.targets[lead] == nullptr) continue;
      const size_t row = own.rows[lead];
      const bool is_served = own.rows[k] == own.rows[lead];
      const Choice& choice = own.choices[k];
      if (out_.experts != nullptr) {
        out_.experts[row * c_.top_k + k] =
            is_served ? choice.expert - c_.rank * c_.local_experts : kNone;
      }
      if (out_.weights != nullptr) out_.weights[row * c_.top_k + k] = is_served ? choice.weight : 0;
      if (out_.tokens != nullptr && k == 0) out_.tokens[row] = choice.token;
    }
  }

  const W& w_;
  const Context& c_;
  const Step& step_;
  const Arrivals& out_;
  UnpackMemory& m_;
  HandleView handle_;
  uint32_t number_;
  const Slot& slot_;
};

}  // namespace warpshmem::moe
