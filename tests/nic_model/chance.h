// The model's random choices, all from one seed. They need the model's lock.
#pragma once

#include <chrono>
#include <cstdint>

namespace warpshmem::nic_model {

std::uint64_t random_below(std::uint64_t bound);

/// Zero, except as often as NIC_MODEL_HOSTILITY says.
std::chrono::nanoseconds hostile_delay(std::uint64_t longest_us);

}  // namespace warpshmem::nic_model
