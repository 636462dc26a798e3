// Collective calls in words.
#pragma once

#include <string>

#include "warpshmem/collectives/call.h"

namespace warpshmem {

[[nodiscard]] const char* name_of(ElementType type);
[[nodiscard]] const char* name_of(ReduceOp op);

/// "an allreduce (sum) of 8 float32 from a block".
[[nodiscard]] std::string describe_call(Signature call);

/// "team 0 (NVSHMEM_TEAM_WORLD)".
[[nodiscard]] std::string name_team(int handle);

/// What the PE `pe` has found on that team, with both sides named.
[[nodiscard]] std::string describe_mismatch(const Mismatch& mismatch, int pe, int team);

}  // namespace warpshmem
