// The kernels of a combine. Within a node the experts' rows go as they are to the *joiner*: the
// token's own rank, or for a token of another node its holder. The joiner weights and adds them,
// and reads those of its own experts in place. So only one sum for a node crosses the network.
#pragma once

#include "moe/protocol/rows.h"

namespace warpshmem::moe {

/// In our own buffer: where the neighbour `writer` puts the row for a choice of `source`.
WARPSHMEM_INLINE char* area_row(const Context& c, uint32_t step, int source, int writer, int token,
                                int k) {
  return c.box(step, c.areas, c.peer(source).area) + c.peer(writer).place * c.writer_stride +
         (size_t{1} * token * c.top_k + k) * (c.row_bytes() + c.extras_bytes());
}

WARPSHMEM_INLINE uint32_t* delivery(const Context& c, uint32_t step, int source, int writer) {
  return &c.slot(step).deliveries[c.peer(source).area * c.neighbours + c.peer(writer).place];
}

/// The rank that must get our rows for the tokens of `source`; kNone if they stay where they are.
WARPSHMEM_INLINE int push_target(const Context& c, const Step& step, const HandleView& handle,
                                 int source) {
  const int holder = handle.header.holders[source];
  if (holder == kNone) return kNone;
  const int joiner = c.is_neighbour(source) ? source : holder;
  if (joiner == c.rank) return source == c.rank && step.is_split ? joiner : kNone;
  return c.control().is_masked[joiner] ? kNone : joiner;
}

struct PushMemory {
  int targets[kMostRanks];
  struct {
    Route routes[kMostChoices];
  } warps[kMostWarps];
};

template <class W>
WARPSHMEM_INLINE void push(const W& w, const Context& c, const Step& step, PushMemory& m) {
  const Combine& batch = step.combine;
  const HandleView handle(c, batch.handle);
  const uint32_t number = c.control().sent + 1;
  for (int source = w.thread(); source < c.ranks; source += w.threads()) {
    const int target = m.targets[source] = push_target(c, step, handle, source);
    if (target != kNone && w.block() == 0)
      *c.at(target, delivery(c, number, source, c.rank)) = number;
  }
  const int choices = batch.is_weighted ? batch.handle.tokens * c.top_k : 0;
  for (int i = w.block() * w.threads() + w.thread(); i < choices; i += w.blocks() * w.threads()) {
    c.own_weights(number)[i] = batch.topk_weights[i];
  }
  w.sync_block();
  Route* const routes = m.warps[warp_of(w)].routes;
  const int spans = batch.has_rows ? spans_in(c.row_bytes()) : 1;
  for_each_span(w, handle.header.firsts[c.ranks], spans, [&](int record, int span) {
    const Origin origin = handle.origins[record];
    w.sync_warp();
    for (int k = lane_of(w); k < c.top_k; k += W::kLanes) {
      routes[k] = handle.arrived[size_t{1} * record * c.top_k + k];
    }
    w.sync_warp();
    const int target = m.targets[origin.source];
    if (target == kNone) return;
    char* const first = c.at(target, area_row(c, number, origin.source, c.rank, origin.token, 0));
    for (int k = 0; k < c.top_k; ++k) {
      if (routes[k].index == kNone || routes[k].lead != k) continue;
      const size_t row = routes[k].index;
      char* const to = first + k * (c.row_bytes() + c.extras_bytes());
      if (batch.has_rows) {
        copy_span(w, &to, 1, advance(batch.y, row * c.row_bytes()), c.row_bytes(), span);
      }
      for (int j = lane_of(w); batch.has_extras && span == 0 && j < c.top_k; j += W::kLanes) {
        reinterpret_cast<float*>(to + c.row_bytes())[j] = batch.extras[row * c.top_k + j];
      }
    }
  });
}

struct SumMemory {
  Terms warps[kMostWarps];
};

/// Sums either our own tokens, or those of other nodes that we hold.
template <class W>
class Summer {
 public:
  WARPSHMEM_INLINE Summer(const W& w, const Context& c, const Step& step, SumMemory& m)
      : w_(w),
        c_(c),
        step_(step),
        batch_(step.combine),
        terms_(m.warps[warp_of(w)]),
        handle_(c, batch_.handle),
        number_(step.is_join ? c.control().sent : c.control().received),
        slot_(c.slot(number_)) {}

  WARPSHMEM_INLINE void run() const {
    const int count = step_.is_join ? handle_.header.firsts[c_.ranks] : batch_.handle.tokens;
    const int spans = batch_.has_rows
                          ? static_cast<int>(divide_up(c_.hidden / kVectorValues, kSumSpanVectors))
                          : 1;
    for_each_span(w_, count, spans, [&](int item, int span) { sum(item, span); });
  }

 private:
  /// `item` is a record for a join, and otherwise a token.
  WARPSHMEM_INLINE void sum(int item, int span) const {
    const Origin origin = step_.is_join ? handle_.origins[item] : Origin{c_.rank, item};
    char* to = advance(batch_.out, batch_.has_rows && !step_.is_join ? item * c_.row_bytes() : 0);
    float* extras_to =
        batch_.has_extras ? batch_.extras_out + size_t{1} * origin.token * c_.top_k : nullptr;
    if (step_.is_join) {
      if (!joins_for(origin.source)) return;
      to = c_.box(number_, c_.outboxes, c_.peer(origin.source).sums_outbox) +
           (item - handle_.header.firsts[origin.source]) * c_.sum_bytes(batch_);
      extras_to = reinterpret_cast<float*>(to + (batch_.has_rows ? c_.sum_row_bytes() : 0));
    }
    for (int k = lane_of(w_); k < kMostChoices; k += W::kLanes) find_term(item, origin, k);
    w_.sync_warp();
    if (batch_.has_rows) {
      const bool takes_floats = c_.has_network && !c_.has_narrow_sums && !step_.is_join;
      const bool gives_floats = step_.is_join && !c_.has_narrow_sums;
      if (c_.is_half) {
        sum_span<Half>(w_, c_, terms_, span, takes_floats, to, gives_floats);
      } else {
        sum_span<Bfloat16>(w_, c_, terms_, span, takes_floats, to, gives_floats);
      }
    }
    for (int j = lane_of(w_); batch_.has_extras && span == 0 && j < c_.top_k; j += W::kLanes) {
      float total = 0;
      for (int k = 0; k < c_.top_k; ++k) {
        if (terms_.extras[k] != nullptr) total = sum_of(total, terms_.extras[k][j]);
      }
      extras_to[j] = total;
    }
    w_.sync_warp();
  }

  [[nodiscard]] WARPSHMEM_INLINE bool joins_for(int source) const {
    return !c_.is_neighbour(source) && handle_.header.holders[source] == c_.rank &&
           slot_.holders[source] == c_.rank;
  }

  WARPSHMEM_INLINE void find_term(int item, const Origin& origin, int k) const {
    terms_.rows[k] = terms_.float_sums[k] = nullptr;
    terms_.extras[k] = nullptr;
    terms_.weights[k] = 0;
    if (k >= c_.top_k) return;
    const Route route =
        (step_.is_join ? handle_.arrived : handle_.own)[size_t{1} * item * c_.top_k + k];
    if (route.expert == kNone) return;
    const int rank = route.expert / c_.local_experts;
    if (!c_.is_neighbour(rank)) {
      if (!step_.is_join && route.lead == k)
        use_sum(handle_.header.our_holders[rank], route.index, k);
      return;
    }
    if (route.lead != k && !batch_.is_weighted) return;
    const char* row = nullptr;
    const float* extras = nullptr;
    if (rank == c_.rank && (step_.is_join || !step_.is_split)) {
      if (handle_.header.holders[origin.source] == kNone) return;
      const size_t record = step_.is_join ? item : handle_.header.firsts[rank] + route.index;
      const int index = handle_.arrived[record * c_.top_k + k].index;
      if (index == kNone) return;
      if (batch_.has_rows) row = advance(batch_.y, index * c_.row_bytes());
      if (batch_.has_extras) extras = batch_.extras + size_t{1} * index * c_.top_k;
    } else {
      if (slot_.holders[rank] == kNone || *delivery(c_, number_, origin.source, rank) != number_)
        return;
      row = area_row(c_, number_, origin.source, rank, origin.token, route.lead);
      extras = reinterpret_cast<const float*>(row + c_.row_bytes());
    }
    terms_.rows[k] = row;
    if (route.lead == k) terms_.extras[k] = extras;
    terms_.weights[k] =
        batch_.is_weighted ? weights_of(origin.source)[origin.token * c_.top_k + k] : 1;
  }

  [[nodiscard]] WARPSHMEM_INLINE const float* weights_of(int source) const {
    if (source == c_.rank) return c_.own_weights(number_);
    return reinterpret_cast<const float*>(c_.box(number_, c_.inboxes, c_.peer(source).its_inbox));
  }

  WARPSHMEM_INLINE void use_sum(int holder, int record, int k) const {
    if (!slot_.has_sums[holder]) return;
    const char* const sum = c_.box(number_, c_.inboxes, c_.peer(holder).box_as_relay) +
                            c_.weights_bytes() + record * c_.sum_bytes(batch_);
    terms_.extras[k] =
        reinterpret_cast<const float*>(sum + (batch_.has_rows ? c_.sum_row_bytes() : 0));
    if (c_.has_narrow_sums) {
      terms_.rows[k] = sum;
      terms_.weights[k] = 1;
    } else {
      terms_.float_sums[k] = sum;
    }
  }

  const W& w_;
  const Context& c_;
  const Step& step_;
  const Combine& batch_;
  Terms& terms_;
  HandleView handle_;
  uint32_t number_;
  const Slot& slot_;
};

}  // namespace warpshmem::moe
