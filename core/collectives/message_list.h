// The messages of a MessageWork, as messages.h asks for them (see EqualSlices).
#pragma once

#include "core/collectives/work.h"
#include "warpshmem/collectives/messages.h"

namespace warpshmem {

/// The round in which the member `rank` deals with `peer`.
WARPSHMEM_INLINE unsigned round_with(const TeamShape& shape, unsigned peer) {
  return (static_cast<unsigned>(shape.rank) + peer) % static_cast<unsigned>(shape.size);
}

template <class Routes>
class MessageList {
 public:
  WARPSHMEM_INLINE MessageList(const Routes& routes, const MessageWork& work)
      : routes_(routes), work_(work), call_(work.common.call) {}

  /// The list is in the order of the rounds.
  [[nodiscard]] WARPSHMEM_INLINE unsigned busy_round(unsigned round, unsigned stride) const {
    if (!is_listed()) return round;
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < work_.listed; ++i) {
      const unsigned own = round_with(work_.common.shape, work_.list[i].peer);
      if (own >= round && (own - round) % stride == 0) return own;
    }
    return ~0U;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool is_in_place() const {
    return call_.kind == CallKind::alltoall && call_.to() == call_.from();
  }

  [[nodiscard]] WARPSHMEM_INLINE Message find(bool is_sent, unsigned peer, unsigned index) const {
    if (call_.kind == CallKind::alltoall) {
      return EqualSlices<Collective>{call_, Scope::host}.find(is_sent, peer, index);
    }
    if (!is_listed())
      return index == 0 ? from_table(is_sent, peer) : Message{nullptr, 0, {}, false};
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < work_.listed; ++i) {
      const ListedMessage& each = work_.list[i];
      if (each.peer == peer && each.is_sent == is_sent && index-- == 0) {
        return message_of(each.data, each.count, each.type);
      }
    }
    return {nullptr, 0, {}, false};
  }

 private:
  /// The rows of the slices before that of `peer`.
  struct RunningSum {
    unsigned peer = 0;
    size_t rows = 0;
  };

  [[nodiscard]] WARPSHMEM_INLINE bool is_listed() const {
    return call_.kind != CallKind::alltoall && work_.sent.counts == nullptr;
  }

  [[nodiscard]] WARPSHMEM_INLINE Message message_of(char* data, size_t count,
                                                    ElementType type) const {
    AnyCollective one = call_;
    one.extent.count = count;
    one.reduction.type = type;
    return {data, count * larger(one.row_length, 1U) * width_of(type),
            signature_of(one, Scope::host)};
  }

  [[nodiscard]] WARPSHMEM_INLINE Message from_table(bool is_sent, unsigned peer) const {
    const SliceTable& table = is_sent ? work_.sent : work_.received;
    const auto count_of = [&](unsigned rank) {
      const auto count = static_cast<size_t>(table.counts[rank]);
      if (count > table.rows) routes_.raise(DeviceError::bad_slice, static_cast<int>(rank));
      return count;
    };
    RunningSum before = is_sent ? sent_before_ : received_before_;
    if (table.offsets != nullptr) before = {peer, static_cast<size_t>(table.offsets[peer])};
    if (before.peer > peer) before = {};
    WARPSHMEM_NO_UNROLL
    for (; before.peer < peer; ++before.peer) before.rows += count_of(before.peer);
    if (is_sent) {
      sent_before_ = before;
    } else {
      received_before_ = before;
    }
    const size_t count = count_of(peer);
    if (count != 0 && before.rows > table.rows - count) {
      routes_.raise(DeviceError::bad_slice, static_cast<int>(peer));
    }
    char* const buffer = is_sent ? const_cast<char*>(call_.from()) : call_.to();
    const size_t offset = count == 0 ? 0 : before.rows * call_.row_length * call_.extent.width;
    return message_of(buffer + offset, count, call_.reduction.type);
  }

  const Routes& routes_;
  const MessageWork& work_;
  const AnyCollective& call_;
  mutable RunningSum sent_before_;
  mutable RunningSum received_before_;
};

}  // namespace warpshmem
