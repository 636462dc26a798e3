// The one place that chooses a collective's algorithm. The choice depends only on the team and on
// the call's signature, so members either make the same one or learn that their calls differ.
#pragma once

#include "ll_protocol.h"

namespace warpshmem {

enum class Algorithm : uint8_t {
  sync,      ///< flags.h for a flat team, and tree.h for any other
  one_shot,  ///< one_shot.h
  two_shot,  ///< the LL protocol twice: a reduce-scatter, and an allgather
  fetched,   ///< direct.h
  direct,    ///< direct.h; the library stages the call instead if a buffer is not symmetric
  tree,      ///< tree.h
  messages,  ///< messages.h
};

/// The most that a group sends to each member by the LL protocol. A thread takes its messages in
/// turn, so few threads soon do better with the two fences of a direct call. A block may be narrow.
/// `host` is the CPU backend here. Tuned with `scripts/compare sweep` on an H100.
WARPSHMEM_INLINE constexpr size_t one_shot_bytes(Scope scope) {
  return scope == Scope::thread ? 64 : scope == Scope::block ? 4 << 10 : 2 << 10;
}
static_assert(one_shot_bytes(Scope::block) <= mailbox_bytes(kPlaneBytes, kMostFlat));

/// For a call that one group makes alone, and the starting point for any other.
WARPSHMEM_INLINE Algorithm choose_algorithm(CallKind kind, size_t bytes, const TeamShape& shape,
                                            Scope scope) {
  if (!moves_data(kind)) return Algorithm::sync;
  if (kind >= CallKind::alltoallv) return Algorithm::messages;
  if (!shape.is_flat) {
    return kind == CallKind::alltoall && shape.levels > 1 ? Algorithm::messages : Algorithm::tree;
  }
  if (bytes != 0 && bytes <= one_shot_bytes(scope)) return Algorithm::one_shot;
  // Up to eight trips to memory for a warp.
  const bool fetches =
      kind == CallKind::broadcast && (scope == Scope::warp || scope == Scope::block);
  return fetches && bytes <= 8 * one_shot_bytes(scope) ? Algorithm::fetched : Algorithm::direct;
}

/// The inboxes of the LL protocol for stripes 1 and up.
struct Inboxes {
  char* scratch;
  uint32_t plane_bytes;
  uint32_t stripes;  ///< that have an inbox, the first included
};

/// Those of a flat team's staged calls: two for each stripe and each other member.
struct Slots {
  char* scratch;
  uint32_t bytes;
};

/// What the host knows of a team. It is the same on all members, but for the rank and the
/// addresses.
struct TeamLimits {
  TeamShape shape;
  unsigned stripes;  ///< of large calls
  unsigned message_stripes;
  Inboxes inboxes;  ///< none on the CPU backend
  Slots slots;
  bool is_on_cpu;
};

/// How the library runs a host or stream call.
struct Plan {
  Algorithm algorithm;
  unsigned stripes;
  size_t stripe_bytes;  ///< of each slice

  [[nodiscard]] WARPSHMEM_INLINE Span span_of(unsigned stripe, size_t bytes) const {
    return Span{0, bytes}.run(stripe, stripe_bytes);
  }
};

#ifndef __CUDA_ARCH__

/// Sizes are of the traffic that reaches one member. Tuned with `scripts/compare collectives` on an
/// H200.
inline Plan plan_call(const Collective& call, const TeamLimits& team) {
  constexpr size_t kOneBlockTraffic = 4 << 10;
  constexpr size_t kLlStripeTraffic = 4 << 10;
  constexpr size_t kOneShotTraffic = 1 << 20;
  constexpr size_t kOneShotReduceTraffic = 512 << 10;
  constexpr size_t kTwoShotTraffic = 512 << 10;
  constexpr size_t kDirectStripeTraffic = 32 << 10;
  constexpr size_t kNetworkStripeTraffic = 128 << 10;
  // One thread plays all of a CPU's stripes, so more of them only make its messages shorter.
  constexpr size_t kLeastMessageOfCpu = 256 << 10;

  const size_t bytes = call.bytes();
  const auto members = static_cast<unsigned>(team.shape.size);
  // RMSNorm needs whole rows.
  const size_t granule = call.row_length != 0 ? call.row_length * call.extent.width : 128;
  const auto divide = [&](Algorithm algorithm, size_t wanted, unsigned most) -> Plan {
    const size_t stripes = larger<size_t>(smaller<size_t>(wanted, most), 1);
    const size_t each = larger(round_up(divide_up(bytes, stripes), granule), granule);
    return {algorithm, static_cast<unsigned>(larger<size_t>(divide_up(bytes, each), 1)), each};
  };
  const auto fits_inboxes = [&](const Plan& plan, size_t message_bytes) {
    const unsigned plane = plan.stripes == 1 ? kPlaneBytes : team.inboxes.plane_bytes;
    return message_bytes <= mailbox_bytes(plane, members);
  };

  const Algorithm alone = choose_algorithm(call.kind, bytes, team.shape, Scope::host);
  const size_t traffic = scatters(call.kind) || gathers(call.kind) ? members * bytes : bytes;
  if (alone == Algorithm::sync) return {alone, 1, 0};
  if (alone == Algorithm::messages) return {alone, team.message_stripes, 0};
  if (alone == Algorithm::tree) {
    const size_t each =
        team.is_on_cpu ? smaller(members, 8U) * kLeastMessageOfCpu : kNetworkStripeTraffic;
    return divide(alone, traffic / each, team.stripes);
  }
  if (team.inboxes.stripes == 0 || bytes == 0) return divide(alone, 1, 1);

  const size_t all_to_all = members * bytes;
  const bool can_split = call.kind == CallKind::reduce && members > 2;
  const Plan one_shot =
      divide(Algorithm::one_shot,
             all_to_all <= kOneBlockTraffic ? 1 : divide_up(all_to_all, kLlStripeTraffic),
             team.inboxes.stripes);
  if (all_to_all <= (can_split ? kOneShotReduceTraffic : kOneShotTraffic) &&
      fits_inboxes(one_shot, smaller(one_shot.stripe_bytes, bytes))) {
    return one_shot;
  }
  const Plan two_shot = divide(Algorithm::two_shot, bytes / kLlStripeTraffic, team.inboxes.stripes);
  if (call.kind == CallKind::reduce && bytes <= kTwoShotTraffic &&
      fits_inboxes(two_shot, round_up(divide_up(two_shot.stripe_bytes, members), 128))) {
    return two_shot;
  }
  return divide(Algorithm::direct, traffic / kDirectStripeTraffic, team.stripes);
}

#endif

}  // namespace warpshmem
