#include "transports/ibgda/queue_counts.h"

#include <unistd.h>

#include "runtime/heap/heap_memory.h"
#include "transports/ibgda/connection.h"

namespace warpshmem::ibgda {
namespace {

/// Each takes five firmware commands, and 68 KiB at the default depth.
constexpr std::uint32_t kUsualInitiators = 256;
// The host's calls are few beside the kernels'.
constexpr std::uint32_t kHostInitiators = 16;
constexpr std::uint32_t kMostHostDepth = 128;

}  // namespace

std::vector<QueueCounts> count_queues(const Settings& settings, std::size_t pes, bool has_gpu,
                                      bool may_use_dc) {
  const auto count = [](auto number) { return static_cast<std::uint32_t>(number); };
  const std::uint32_t rails = std::bit_floor(count(settings.nics_per_pe));
  QueueCounts main = {
      .rails = rails,
      .pairs_per_pe = count(round_up(count(std::max(settings.pairs_per_pe, 1)), rails)),
      .dc_targets = count(settings.dc_targets),
      .depth = ring_depth(count(settings.queue_depth), count(getpagesize()))};
  const std::uint32_t endpoints = count(pes) * main.pairs_per_pe;
  if (may_use_dc && (settings.pairs_per_pe == 0 || endpoints > count(settings.most_rc_pairs))) {
    const std::uint32_t wanted =
        settings.dc_initiators == 0 ? kUsualInitiators : count(settings.dc_initiators);
    main.dc_initiators = std::bit_ceil(std::clamp(wanted, rails, endpoints));
  }
  if (!has_gpu) return {main};
  // An initiator connects to a PE when it first sends there, so the host keeps no pair for each.
  QueueCounts host = {.depth = std::min(main.depth, kMostHostDepth)};
  if (main.is_dc() || (may_use_dc && pes > kHostInitiators)) {
    host.dc_initiators = std::min(kHostInitiators, std::bit_ceil(count(pes)));
  }
  return {main, host};
}

}  // namespace warpshmem::ibgda
