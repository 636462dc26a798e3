// The checks of collectives. The host prepares and verifies each call, whoever makes it.
#pragma once

#include <span>
#include <string>

#include "tools/doctor/validate/actors.h"

namespace warpshmem::doctor {

struct CollectiveTrial {
  Job& job;
  const Actors& actors;
  int team;
  /// Both are in the heap, equally long, and at least a word for each member.
  std::span<std::uint64_t> source;
  std::span<std::uint64_t> destination;
  std::uint32_t number;  ///< it seeds the data, and moves the root
  /// Is told of each call before it is made.
  std::function<void(const std::string& call)> begin;
};

struct CollectiveResult {
  unsigned calls = 0;
  std::string fault;  ///< the first wrong word, if there is one
};

/// Collective over the team. It makes each kind of call that the actors have, with few words and
/// with many.
[[nodiscard]] CollectiveResult check_collectives(const CollectiveTrial& trial);

}  // namespace warpshmem::doctor
