// The choice of pairs and the diagnosis of --validate, on made-up clusters.
#include "tools/doctor/validate/diagnosis.h"

#include <gtest/gtest.h>

#include <set>

#include "tools/doctor/validate/pairing.h"

namespace warpshmem::doctor {
namespace {

using Texts = std::vector<std::string>;

/// What is said of a cluster whose pairs take 4 us and reach 48 GB/s, until `spoil` has seen them.
Texts diagnose(int pes, const std::function<void(PairSpeed&)>& spoil) {
  std::vector<int> distances = distances_by_merit(pes);
  distances.resize(std::min<std::size_t>(distances.size(), kMostDistances));
  std::vector<PairSpeed> pairs;
  for (int pe = 0; pe < pes; ++pe) {
    for (const int distance : distances)
      spoil(pairs.emplace_back(pe, (pe + distance) % pes, 4, 48));
  }
  return find_slow_pairs("ibgda", pairs, [](int pe) { return "PE " + std::to_string(pe); });
}

TEST(SlowPairs, AreNotThoseThatOnlyCrossMoreSwitches) {
  const auto across_the_spine = [](PairSpeed& pair) {
    if (pair.from / 32 != pair.to / 32) pair = {pair.from, pair.to, 9, 40};
  };
  EXPECT_EQ(diagnose(64, across_the_spine), Texts());
}

TEST(SlowPairs, AreNamedByTheirBandwidthOrTheirLatency) {
  const auto spoil = [](PairSpeed& pair) {
    if (pair.from == 2 && pair.to == 5) pair.gigabytes_per_second = 24;
    if (pair.from == 7 && pair.to == 0) pair.microseconds = 30;
  };
  const std::string usual = ", where other pairs by ibgda reach 48.000 GB/s and 4.0 us";
  EXPECT_EQ(diagnose(8, spoil),
            (Texts{"the pair from PE 2 to PE 5 is slow: 24.000 GB/s and 4.0 us" + usual,
                   "the pair from PE 7 to PE 0 is slow: 48.000 GB/s and 30.0 us" + usual}));
}

TEST(SlowPairs, ArePutDownToThePeThatTheyShare) {
  for (const int pes : {3, 4, 4096}) {
    const Texts texts = diagnose(pes, [](PairSpeed& pair) {
      if (pair.from == 1 || pair.to == 1) pair.gigabytes_per_second = 12;
    });
    ASSERT_EQ(texts.size(), 2);
    EXPECT_TRUE(texts[0].starts_with("PE 1 is slow from ")) << texts[0];
    EXPECT_TRUE(texts[1].starts_with("PE 1 is slow towards ")) << texts[1];
  }
}

TEST(SlowPairs, DoNotFloodTheReport) {
  const Texts texts = diagnose(1024, [](PairSpeed& pair) {
    if (pair.from < 100) pair.microseconds = 50;
  });
  ASSERT_EQ(texts.size(), 17);
  EXPECT_TRUE(texts.back().ends_with("more PEs or pairs by ibgda are slow"));
}

TEST(WrongNic, IsOneWithANearerOrAnIdleRivalOnItsLinkLayer) {
  const NicOption own = {"mlx5_0:1", "InfiniBand", 3, true, 1};
  const NicOption shared = {"mlx5_0:1", "InfiniBand", 3, true, 2};
  EXPECT_TRUE(find_wrong_nic({own, {"mlx5_1:1", "InfiniBand", 1, false, 1}})
                  .starts_with("uses mlx5_0:1, but mlx5_1:1 is nearer"));
  EXPECT_TRUE(find_wrong_nic({shared, {"mlx5_1:1", "InfiniBand", 3, false, 0}})
                  .starts_with("shares mlx5_0:1, but mlx5_1:1 is as near"));
  EXPECT_EQ(find_wrong_nic({own, {"mlx5_1:1", "InfiniBand", 3, false, 0}}), "");
  EXPECT_EQ(find_wrong_nic({shared, {"mlx5_1:1", "InfiniBand", 5, false, 0}}), "");
  EXPECT_EQ(find_wrong_nic({shared, {"mlx5_1:1", "Ethernet", 1, false, 0}}), "");
}

TEST(Pairing, ListsEachDistanceOnce) {
  EXPECT_EQ(distances_by_merit(1), std::vector{0});
  EXPECT_EQ(distances_by_merit(2), std::vector{1});
  EXPECT_EQ(distances_by_merit(9), (std::vector{1, 8, 4, 2, 3, 5, 6, 7}));
}

TEST(Pairing, ReachesEveryKindOfRouteOfALargeJobInAFewDistances) {
  constexpr int kNodes = 2047;
  constexpr int kPes = 8 * kNodes;
  const std::vector<int> distances = distances_by_merit(kPes);
  for (const bool is_cyclic : {false, true}) {
    const auto node_of = [&](int pe) { return is_cyclic ? pe % kNodes : pe / 8; };
    std::set<int> needed;
    for (const int pe : {0, 1, 7, 8, kNodes, kPes - 1}) {
      const auto is_near = [&](int distance) {
        return node_of((pe + distance) % kPes) == node_of(pe);
      };
      const std::vector<int> firsts = first_of_each_kind(distances, is_near);
      ASSERT_EQ(firsts.size(), 2);
      EXPECT_NE(is_near(firsts[0]), is_near(firsts[1]));
      needed.insert(firsts.begin(), firsts.end());
    }
    EXPECT_LE(needed.size(), 3);
  }
}

}  // namespace
}  // namespace warpshmem::doctor
