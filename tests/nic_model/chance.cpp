#include "chance.h"

#include "settings.h"

namespace warpshmem::nic_model {

// SplitMix64.
std::uint64_t random_below(std::uint64_t bound) {
  static std::uint64_t state = settings().seed;
  std::uint64_t bits = state += 0x9e37'79b9'7f4a'7c15;
  bits = (bits ^ bits >> 30) * 0xbf58'476d'1ce4'e5b9;
  bits = (bits ^ bits >> 27) * 0x94d0'49bb'1331'11eb;
  return (bits ^ bits >> 31) % bound;
}

std::chrono::nanoseconds hostile_delay(std::uint64_t longest_us) {
  if (random_below(100) >= settings().hostility) return {};
  return std::chrono::nanoseconds(random_below(longest_us * 1000 + 1));
}

}  // namespace warpshmem::nic_model
