// What collectives send between nodes, against the formulas of docs/collectives.md.
#include <bit>
#include <iostream>

#include "tests/protocol/layouts.h"

namespace warpshmem::testing {
namespace {

struct Counts {
  std::size_t bytes = 0;  ///< of all members together
  std::size_t most_bytes = 0;
  std::size_t most_messages = 0;
  std::size_t senders = 0;
};

/// `bytes` are those of the larger buffer.
Counts count(const std::vector<int>& nodes, CallKind kind, std::size_t bytes) {
  Machine machine({"Counted", nodes, {1}, {}, {}, 0, 12 << 20});
  const std::size_t slices = gathers(kind) || scatters(kind) ? nodes.size() : 1;
  machine.run([&](const Pe& pe) {
    pe.collective(
        {kind, kTeam, pe.data, pe.data, {bytes / slices / 8, 8}, {ReduceOp::sum, ElementType::u64}},
        Player::cpu);
  });
  Counts counts;
  for (const int pe : machine.members()) {
    const auto [messages, sent] = machine.traffic_from(pe);
    counts = {counts.bytes + sent, std::max(counts.most_bytes, sent),
              std::max(counts.most_messages, messages), counts.senders + (messages != 0 ? 1 : 0)};
  }
  return counts;
}

TEST(NetworkTraffic, OfASmallCallIsOneMessageARound) {
  for (const auto& [nodes, pes] : {std::pair{2U, 4}, {4U, 2}, {8U, 1}, {8U, 8}, {64U, 1}}) {
    SCOPED_TRACE(concat(nodes, " nodes of ", pes));
    for (const auto& [kind, bytes] : {std::pair{CallKind::barrier, 0},
                                      {CallKind::reduce, 8},
                                      {CallKind::reduce, 4096},
                                      {CallKind::broadcast, 4096}}) {
      const Counts counts = count(equal_nodes(static_cast<int>(nodes), pes), kind, bytes);
      EXPECT_EQ(counts.most_messages, std::countr_zero(nodes));
      EXPECT_EQ(counts.senders, bytes <= 8 ? nodes : nodes * pes);
    }
  }
}

TEST(NetworkTraffic, OfALargeCallIsWithinATenthOfTheLeastPossible) {
  constexpr std::size_t kBytes = 1 << 20;
  for (const std::vector<int>& sizes : {std::vector(2, 8),
                                        std::vector(3, 4),
                                        std::vector(7, 2),
                                        std::vector(8, 8),
                                        {8, 7, 8},
                                        {4, 1, 2, 3, 2}}) {
    const std::vector<int> nodes = nodes_of_sizes(sizes);
    // Each byte must leave, or reach, every node but one. That of an alltoall crosses at most once.
    const auto once = static_cast<double>(kBytes * (sizes.size() - 1));
    double apart = 0;
    for (const int size : sizes) apart += size * static_cast<double>(nodes.size() - size);
    for (const auto& [kind, name, least] :
         {std::tuple{CallKind::reduce, "allreduce", 2 * once},
          {CallKind::fcollect, "allgather", once},
          {CallKind::reduce_scatter, "reduce-scatter", once},
          {CallKind::broadcast, "broadcast", once},
          {CallKind::alltoall, "alltoall", apart * kBytes / static_cast<double>(nodes.size())}}) {
      const Counts counts = count(nodes, kind, kBytes);
      const double ratio = static_cast<double>(counts.bytes) / least;
      std::cout << sizes.size() << " nodes, " << nodes.size() << " PEs, " << name
                << " of 1 MiB: " << ratio << " times the least bytes; a PE sends at most "
                << counts.most_bytes << " bytes in " << counts.most_messages << " messages\n";
      EXPECT_GT(ratio, 0.99);
      EXPECT_LT(ratio, 1.1);
    }
  }
}

TEST(NetworkTraffic, OfAnAllreduceIsSharedEquallyByAllNics) {
  const Counts counts = count(equal_nodes(8, 8), CallKind::reduce, 1 << 20);
  EXPECT_EQ(counts.senders, 64U);
  EXPECT_LT(static_cast<double>(counts.most_bytes), 1.05 * static_cast<double>(counts.bytes) / 64);
}

}  // namespace
}  // namespace warpshmem::testing
