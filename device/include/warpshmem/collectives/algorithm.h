// The one place that chooses a collective's algorithm. The choice depends only on the team and on
// the call's signature, so members either make the same one or learn that their calls differ.
#pragma once

#include "ll_protocol.h"

namespace warpshmem {

enum class Algorithm : uint8_t {
  sync,      ///< flags.h for a flat team, and tree.h for any other
  one_shot,  ///< one_shot.h, and the library's ll_program.h
  two_shot,  ///< the latter twice: a reduce-scatter, and an allgather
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
  bool is_whole_domain;          ///< as in TeamState
  uint16_t flat_pes[kMostFlat];  ///< by rank, if the team is flat
};

/// How the library runs a host or stream call.
struct Plan {
  Algorithm algorithm;
  unsigned stripes;
  size_t stripe_bytes;       ///< of each slice
  unsigned share_bytes = 0;  ///< the most that an LL stripe sends to one member in a shot
  bool is_crowded = false;   ///< its blocks are so many that they may have to share SMs

  [[nodiscard]] WARPSHMEM_INLINE Span span_of(unsigned stripe, size_t bytes) const {
    return Span{0, bytes}.run(stripe, stripe_bytes);
  }
};

#ifndef __CUDA_ARCH__

/// Cuts a call into `wanted` stripes, or `most` if that is fewer.
inline Plan cut_into_stripes(const Collective& call, Algorithm algorithm, size_t wanted,
                             size_t most) {
  // RMSNorm needs whole rows.
  const size_t granule = call.row_length != 0 ? call.row_length * call.extent.width : 128;
  const size_t stripes = larger<size_t>(smaller(wanted, most), 1);
  const size_t each = larger(round_up(divide_up(call.bytes(), stripes), granule), granule);
  return {algorithm, static_cast<unsigned>(larger<size_t>(divide_up(call.bytes(), each), 1)), each};
}

/// Sizes are of the traffic that reaches one member. Tuned with `scripts/compare collectives` on an
/// H200.
inline Plan plan_flat_call(const Collective& call, const TeamLimits& team, Algorithm alone) {
  constexpr size_t kOneBlockTraffic = 8 << 10;
  constexpr size_t kLeastLlStripe = 4 << 10;
  constexpr size_t kMostOneShotStripe = 24 << 10;
  constexpr size_t kMostUnsplitSum = 384 << 10;
  constexpr size_t kMostTwoShotSources = 1 << 20;
  constexpr size_t kLeastDirectStripe = 32 << 10;
  constexpr size_t kMostUncrowdedStripe = 96 << 10;

  const size_t bytes = call.bytes();
  const auto members = static_cast<unsigned>(team.shape.size);
  // PEs that share a GPU under MPS overlap in their SMs, and blocks on one SM take turns at fences.
  const unsigned uncrowded = larger(team.stripes / 2, smaller(team.stripes, 16U));
  const auto striped = [&](Algorithm algorithm, size_t wanted, size_t most) {
    Plan plan = cut_into_stripes(call, algorithm, wanted, most);
    plan.is_crowded = plan.stripes > uncrowded;
    return plan;
  };
  const auto by_ll = [&](Algorithm algorithm, size_t traffic) {
    const size_t wanted = traffic <= kOneBlockTraffic ? 1 : divide_up(traffic, kLeastLlStripe);
    Plan plan = striped(algorithm, wanted, team.inboxes.stripes);
    const size_t stripe = smaller(plan.stripe_bytes, bytes);
    plan.share_bytes = static_cast<unsigned>(
        algorithm == Algorithm::two_shot ? round_up(divide_up(stripe, members), 128) : stripe);
    return plan;
  };
  const auto fits_inboxes = [&](const Plan& plan) {
    const unsigned plane = plan.stripes == 1 ? kPlaneBytes : team.inboxes.plane_bytes;
    return plan.share_bytes <= mailbox_bytes(plane, members);
  };
  if (team.inboxes.stripes == 0 || bytes == 0) {
    return alone == Algorithm::one_shot ? by_ll(alone, 0) : striped(alone, 1, 1);
  }

  const size_t from_peers = larger(members - 1, 1U) * bytes;
  const bool can_split = call.kind == CallKind::reduce && members > 2;
  if (from_peers <= kMostOneShotStripe * team.inboxes.stripes &&
      (!can_split || from_peers <= kMostUnsplitSum)) {
    const Plan one_shot = by_ll(Algorithm::one_shot, from_peers);
    if (fits_inboxes(one_shot)) return one_shot;
  }
  if (can_split && members * bytes <= kMostTwoShotSources) {
    const Plan two_shot = by_ll(Algorithm::two_shot, bytes);
    if (fits_inboxes(two_shot)) return two_shot;
  }
  const size_t traffic = scatters(call.kind) || gathers(call.kind) ? members * bytes : bytes;
  return striped(Algorithm::direct, traffic / kLeastDirectStripe,
                 traffic <= uncrowded * kMostUncrowdedStripe ? uncrowded : team.stripes);
}

inline Plan plan_call(const Collective& call, const TeamLimits& team) {
  constexpr size_t kNetworkStripeTraffic = 128 << 10;
  // One thread plays all of a CPU's stripes, so more of them only make its messages shorter.
  constexpr size_t kLeastMessageOfCpu = 256 << 10;

  const Algorithm alone = choose_algorithm(call.kind, call.bytes(), team.shape, Scope::host);
  if (alone == Algorithm::sync) return {alone, 1, 0};
  if (alone == Algorithm::messages) return {alone, team.message_stripes, 0};
  if (alone != Algorithm::tree) return plan_flat_call(call, team, alone);
  const auto members = static_cast<size_t>(team.shape.size);
  const size_t traffic = (scatters(call.kind) || gathers(call.kind) ? members : 1) * call.bytes();
  const size_t each =
      team.is_on_cpu ? smaller<size_t>(members, 8) * kLeastMessageOfCpu : kNetworkStripeTraffic;
  return cut_into_stripes(call, alone, traffic / each, team.stripes);
}

#endif

}  // namespace warpshmem
