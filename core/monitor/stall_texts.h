// What a PE waits for, in words, worked out from the memory that its waits poll.
#pragma once

#include <string>

#include "core/backend/device.h"

namespace warpshmem {

/// Offsets count from `origin`.
[[nodiscard]] std::string describe_wait(const StuckWait& wait, const DeviceState& state,
                                        const char* origin);

/// Empty unless a collective of this PE on the team lacks another member's message.
[[nodiscard]] std::string describe_collective(const TeamState& team, const WordReader& read);

}  // namespace warpshmem
