// Copies through the shared memory of give_smem, on a model of the TMA.
#include <thread>

#include "tests/protocol/groups.h"
#include "tests/protocol/tma_model.h"

namespace warpshmem::testing {
namespace {

constexpr std::size_t kRecommendedSmem = smem_bytes_for(NVSHMEMX_SMEM_RECOMMENDED);
constexpr std::size_t kBarriersSmem = smem_bytes_for(NVSHMEMX_SMEM_BARRIERS_ONLY);
constexpr std::size_t kTileRoom = 16 << 10;

/// A rank of a group that is played in turn, from rank 0.
struct RankInTurn : ThreadGroup {
  bool* held;
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): groups are template arguments
  [[nodiscard]] bool any(bool holds) const { return *held = *held || holds; }
};

class TmaCopy : public ::testing::Test {
 protected:
  TmaCopy() {
    ++ModelTma::tag;
    ModelTma::shared_memory = shared;
    ModelTma::stack = {};
    ModelTma::stored_bytes = 0;
  }

  /// The TMA scratch ends where shared memory does, so that the model sees any use past its end.
  void give_smem(std::size_t bytes) {
    TmaScratch<ModelTma>::set(shared.data() + shared.size() - bytes, bytes);
  }

  static bool copy_in_group(unsigned threads, char* to, const char* from, std::size_t bytes) {
    bool held = false;
    unsigned moved = 0;
    for (unsigned rank = 0; rank < threads; ++rank) {
      const RankInTurn group = {{rank, threads}, &held};
      moved += copy_by_tma<ModelTma, PlainAccess>(group, to, from, bytes) ? 1 : 0;
    }
    EXPECT_TRUE(moved == 0 || moved == threads);
    EXPECT_TRUE(ModelTma::is_at_rest());
    return moved != 0;
  }

  /// Whether the TMA took the copy, which then changes just its own bytes of `room`, and else none.
  static bool takes(std::span<char> room, std::size_t offset, const char* from, std::size_t bytes,
                    unsigned threads = 1) {
    Image expected(room.begin(), room.end());
    const Image payload(from, from + bytes);
    const bool moved = copy_in_group(threads, &room[offset], from, bytes);
    if (moved) std::ranges::copy(payload, &expected[offset]);
    EXPECT_EQ(first_difference(expected, room.data()), kSame) << bytes << " bytes at " << offset;
    return moved;
  }

  bool takes_global(std::size_t bytes, std::size_t skew = 0, unsigned threads = 1) {
    const Image source = noise(random, skew + bytes);
    Image room = noise(random, bytes + 64);
    return takes(room, 16 + skew, &source[skew], bytes, threads);
  }

  std::span<char> tile() { return std::span(shared).first(kTileRoom); }

  Random random{7};
  Image shared = noise(random, kTileRoom + kRecommendedSmem);
};

TEST_F(TmaCopy, MovesEveryCountOfStagesAndEveryEdge) {
  give_smem(smem_bytes_for(NVSHMEMX_SMEM_MINIMUM));
  for (std::size_t pieces = 1; pieces <= 4 * Staging::kStages; ++pieces) {
    for (const std::size_t bytes : {pieces * 2048 - 16, pieces * 2048, pieces * 2048 + 17}) {
      ModelTma::stored_bytes = 0;
      EXPECT_TRUE(takes_global(bytes, pieces % 2 * (random() % 16)));
      EXPECT_GT(ModelTma::stored_bytes + 32, bytes);
    }
  }
}

TEST_F(TmaCopy, StaysInsideScratchOfAnySizeAndAlignment) {
  for (int trial = 0; trial < 60; ++trial) {
    give_smem(1200 + random() % (kRecommendedSmem - 1200));
    const Image before(tile().begin(), tile().end());
    EXPECT_TRUE(takes_global(512 + random() % 120'000, random() % 16));
    EXPECT_EQ(first_difference(before, tile().data()), kSame);
  }
}

TEST_F(TmaCopy, ServesAGroupOnlyWithMoreInFlightThanItsThreads) {
  give_smem(kRecommendedSmem);
  EXPECT_TRUE(takes_global(200'003, 5, 32));
  EXPECT_TRUE(takes_global(200'003, 0, 160));
  EXPECT_FALSE(takes_global(200'003, 0, 256));
  EXPECT_FALSE(takes_global(16'383, 0, 32));
  EXPECT_FALSE(takes_global(511));
}

TEST_F(TmaCopy, MovesATileInSharedMemoryWithNoStages) {
  give_smem(kBarriersSmem);
  for (const std::size_t skew : {0, 3}) {
    Image global = noise(random, kTileRoom);
    EXPECT_TRUE(takes(tile(), 32 + skew, &global[skew], 9001));
    EXPECT_TRUE(takes(global, 48 + skew, &tile()[skew], 9001));
  }
  EXPECT_FALSE(takes_global(9001));
}

TEST_F(TmaCopy, LeavesTheStackAndUnequalAlignmentsToThreads) {
  give_smem(kRecommendedSmem);
  Image local = noise(random, 5000);
  Image global = noise(random, 5000);
  EXPECT_FALSE(takes(global, 0, &local[8], 4096));
  ModelTma::stack = local;
  EXPECT_FALSE(takes(global, 0, local.data(), 4096));
  EXPECT_FALSE(takes(local, 0, global.data(), 4096));
}

TEST_F(TmaCopy, UsesNoScratchThatWasReleasedOrIsAnotherBlocks) {
  give_smem(kRecommendedSmem);
  ++ModelTma::tag;
  EXPECT_FALSE(takes_global(4096));
  for (const std::size_t too_few : {std::size_t{0}, kBarriersSmem - 1}) {
    give_smem(kRecommendedSmem);
    give_smem(too_few);
    const Image before = shared;
    EXPECT_FALSE(takes_global(4096));
    EXPECT_TRUE(shared == before);
  }
}

TEST_F(TmaCopy, OneThreadAtATimeHasTheStages) {
  give_smem(kRecommendedSmem);
  Staging& staging = *TmaScratch<ModelTma>::find();
  ASSERT_TRUE(ModelTma::try_lock(&staging.lock));
  EXPECT_FALSE(takes_global(4096));
  ModelTma::unlock(&staging.lock);

  std::vector<std::jthread> threads(4);
  for (unsigned seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::jthread([seed] {
      Random own(seed);
      const Image source = noise(own, 50'000);
      for (int trial = 0; trial < 40; ++trial) {
        Image room(source.size());
        takes(room, 0, source.data(), 512 + own() % 49'000);
      }
    });
  }
  threads.clear();
  EXPECT_GT(ModelTma::stored_bytes, 0);
  EXPECT_TRUE(takes_global(4096));
}

}  // namespace
}  // namespace warpshmem::testing
