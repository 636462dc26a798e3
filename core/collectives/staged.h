// A flat team's large collectives on any memory: members store each piece into slots of their
// peers' scratch memory, and after an exchange each takes it from there. A call whose buffers hold
// a slice for each member needs one exchange for a piece. Any other needs two: each member collects
// one part of the piece, and passes the result on.
#pragma once

#include "warpshmem/collectives/algorithm.h"
#include "warpshmem/collectives/combine.h"

namespace warpshmem {

/// One piece of one stripe. `row` is that of the exchange that the slots belong to.
template <class Member, class Call>
class Staged {
 public:
  /// The piece is the start of `left`, which is a span of each slice.
  WARPSHMEM_INLINE Staged(const Member& member, const Call& call, const Slots& slots,
                          unsigned stripe, Span left)
      : member_(member),
        call_(call),
        slots_(slots.scratch + size_t{stripe * 2 * (member.size() - 1)} * slots.bytes),
        slot_bytes_(slots.bytes),
        piece_(left.run(0, size_t{slots.bytes} * (has_two_shots() ? member.size() : 1))) {}

  [[nodiscard]] WARPSHMEM_INLINE bool has_two_shots() const {
    return !scatters(call_.kind) && !gathers(call_.kind);
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t bytes() const { return piece_.bytes; }

  /// It reads the source, and writes no part of it, so it can be done again.
  WARPSHMEM_INLINE void send(unsigned row) const {
    const CallKind kind = call_.kind;
    if (is_from_root(kind) && !is_root()) return;
    if (gathers(kind) && !scatters(kind)) {
      const bool has_it =
          source(0) == destination(member_.rank()) && (!is_to_root(kind) || is_root());
      const auto fan = fan_of(
          1, [&](unsigned /*only*/) { return source(0); },
          (is_to_root(kind) ? 1 : member_.size()) - (has_it ? 1 : 0),  // we come last
          [&](unsigned i) {
            const unsigned rank = is_to_root(kind) ? root() : member_.rank_after(i + 1);
            return rank == member_.rank() ? destination(rank) : slot_at(rank, row);
          },
          is_aligned(destination(member_.rank())));
      return copy_range(member_.group, fan, piece_.bytes);
    }
    for_each_peer([&](unsigned rank, const auto& group) {
      copy<PlainAccess>(group, slot_at(rank, row), source(rank), span_of(rank).bytes);
    });
  }

  /// After the first exchange, `action(fan, bytes)` is to make our own result, by reducing or by
  /// copying. With two shots that also sends it on.
  template <class Action>
  WARPSHMEM_INLINE void collect(unsigned row, Action action) const {
    const CallKind kind = call_.kind;
    if (gathers(kind) && !scatters(kind)) return;
    const unsigned me = member_.rank();
    const auto term = [&](unsigned rank) -> const char* {
      return rank == me ? source(me) : slot_from(rank, row);
    };
    const auto fan = fan_of(
        reduces(kind) ? member_.size() : 1,
        [&](unsigned i) {
          return term(reduces(kind) ? i : is_from_root(kind) ? root() : me);
        },
        has_two_shots() && !is_to_root(kind) ? member_.size() : 1,
        [&](unsigned i) {
          const unsigned rank = is_to_root(kind)  ? root()
                                : has_two_shots() ? member_.rank_after(i + 1)
                                                  : me;
          return rank == me ? destination(me) : slot_at(rank, 1 - row);
        },
        is_aligned(source(me)) && is_aligned(destination(me)));
    action(fan, span_of(me).bytes);
  }

  /// After the last exchange, this takes what the others have made.
  WARPSHMEM_INLINE void receive(unsigned row) const {
    if (!has_two_shots() && !gathers(call_.kind)) return;
    if (is_to_root(call_.kind) && !is_root()) return;
    for_each_peer([&](unsigned rank, const auto& group) {
      copy<PlainAccess>(group, destination(rank), slot_from(rank, row), span_of(rank).bytes);
    });
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE bool is_root() const { return member_.shape.rank == call_.root; }
  [[nodiscard]] WARPSHMEM_INLINE unsigned root() const { return static_cast<unsigned>(call_.root); }
  static WARPSHMEM_INLINE bool is_aligned(const char* address) {
    return address_bits(address) % sizeof(Vector) == 0;
  }

  /// What goes to, or comes from, the member `rank`.
  [[nodiscard]] WARPSHMEM_INLINE Span span_of(unsigned rank) const {
    return has_two_shots() ? piece_.part(rank, member_.size()) : piece_;
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* source(unsigned rank) const {
    return call_.from() + (scatters(call_.kind) ? rank * call_.bytes() : 0) + span_of(rank).offset;
  }
  [[nodiscard]] WARPSHMEM_INLINE char* destination(unsigned rank) const {
    return call_.to() + (gathers(call_.kind) ? rank * call_.bytes() : 0) + span_of(rank).offset;
  }

  [[nodiscard]] WARPSHMEM_INLINE char* slot(unsigned sender, unsigned receiver,
                                            unsigned row) const {
    return slots_ + ((sender > receiver ? sender - 1 : sender) * 2 + row) * slot_bytes_;
  }
  [[nodiscard]] WARPSHMEM_INLINE char* slot_from(unsigned sender, unsigned row) const {
    return slot(sender, member_.rank(), row);
  }
  [[nodiscard]] WARPSHMEM_INLINE char* slot_at(unsigned receiver, unsigned row) const {
    return slot(member_.rank(), receiver, row) + member_.distance_to(receiver);
  }

  template <class Visit>
  WARPSHMEM_INLINE void for_each_peer(Visit visit) const {
    share_out(member_.group, member_.size() - 1,
              [&](unsigned i, const auto& group) { visit(member_.rank_after(i + 1), group); });
  }

  const Member& member_;
  const Call& call_;
  char* slots_;
  uint32_t slot_bytes_;
  Span piece_;
};

}  // namespace warpshmem
