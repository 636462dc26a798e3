// The all-reduce that is fused with a residual add and RMSNorm.
#include "tests/conformance/harness/rms_norm_trial.h"

namespace conformance {
namespace {

SCOPED_SUITE(FusedRmsNorm, (std::vector{Scope::host, Scope::stream}));

constexpr warpshmem_type_t kNormalizedTypes[] = {WARPSHMEM_FLOAT16, WARPSHMEM_BFLOAT16,
                                                 WARPSHMEM_FLOAT32};

TEST_P(FusedRmsNorm, TakesRowsOfAnyLengthInAnyMemory) {
  Trials trials;
  size_t turn = 0;
  for (const warpshmem_type_t type : kNormalizedTypes) {
    for (const auto& [rows, length] :
         {std::pair<size_t, size_t>{0, 8}, {1, 1}, {1100, 5}, {7, 129}, {3, 1027}, {2, 8192}}) {
      trials.add<RmsNormTrial>({rows, length, type, kAllBuffers[turn % 4], turn % 5 < 2});
      ++turn;
    }
  }
  trials.add<RmsNormTrial>({1, 65536, WARPSHMEM_FLOAT32, Buffers::mixed});
  EXPECT_TRUE(trials.check(scope()));
}

TEST(FusedRmsNormOnAStream, GivesARowTheSameBitsWhateverItsBatch) {
  for (const auto& [type, length] :
       {std::pair<warpshmem_type_t, size_t>{WARPSHMEM_BFLOAT16, 2048}, {WARPSHMEM_FLOAT32, 1027}}) {
    constexpr size_t kRow = 1000;
    const uint64_t seed = random_bits();
    Trials trials;
    const auto& alone =
        trials.add<RmsNormTrial>({1, length, type, Buffers::symmetric, false, seed, kRow});
    std::vector<std::pair<const RmsNormTrial*, size_t>> batches;
    for (const size_t bytes : sizes_of_each_algorithm()) {
      for (const Buffers buffers : {Buffers::symmetric, Buffers::mixed}) {
        const size_t rows = 2 + bytes / length / info_of(type).width;
        const size_t place = random_below(rows);
        batches.emplace_back(
            &trials.add<RmsNormTrial>({rows, length, type, buffers, false, seed, kRow - place}),
            place);
      }
    }
    EXPECT_TRUE(trials.check(Scope::stream));
    const Bytes row = alone.result_of_row(0);
    for (const auto& [batch, place] : batches) {
      EXPECT_TRUE(batch->result_of_row(place) == row) << "as row " << place;
    }
    uint64_t digest = 0;
    for (const uint8_t byte : row) digest = hash(digest + byte);
    EXPECT_TRUE(same_on_all_pes(digest));
  }
}

}  // namespace
}  // namespace conformance
