// Bad arguments of the typed collectives. A refused call says why, and has begun nothing.
#include "tests/conformance/harness/collective_trial.h"

namespace conformance {
namespace {

constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;
constexpr warpshmem_type_t kFloat = WARPSHMEM_FLOAT32;
constexpr warpshmem_op_t kSum = WARPSHMEM_SUM;

testing::AssertionResult is_refusal(int code, const std::string& cause) {
  const std::string error = warpshmem_last_error();
  if (code == NVSHMEMX_ERROR_INVALID_VALUE && error.find(cause) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the code is " << code << ", and the last error: " << error;
}

/// Only the last PE makes the bad calls. Afterwards all make a good one.
class Refusals : public ScopedTest {
 protected:
  void TearDown() override {
    platform::finish_stream(platform::usual_stream());
    EXPECT_TRUE(buffer_.holds(before_));
    Trials trials;
    trials.add<CollectiveTrial>({Kind::allreduce, kFloat, 10});
    EXPECT_TRUE(trials.check(scope()));
  }

  /// One of four buffers with room for 64 floats for each PE.
  float* floats(size_t index) const { return buffer_.at<float>() + index * 64 * pes(); }

 private:
  Buffer buffer_{4 * 64 * sizeof(float) * pes()};
  Bytes before_ = buffer_.reset(Noise());
  ExpectedErrors quiet_;
};
INSTANTIATE_TEST_SUITE_P(, Refusals, testing::Values(Scope::host, Scope::stream), scope_name);

#define EXPECT_REFUSED(cause, ...)                            \
  EXPECT_TRUE(me() != pes() - 1 ? testing::AssertionSuccess() \
                                : is_refusal(CALL_TYPED(stream_of(scope()), __VA_ARGS__), cause))

TEST_P(Refusals, NameATypeOrOperatorThatDoesNotExist) {
  for (const warpshmem_type_t type : all_types()) {
    for (const warpshmem_op_t op : all_ops()) {
      if (has_reduction(type, op)) continue;
      const std::string cause =
          std::string("there is no reduction '") + name_of(op) + "' of " + info_of(type).name;
      EXPECT_REFUSED(cause, allreduce, kWorld, floats(0), floats(1), 1, type, op);
      EXPECT_REFUSED(cause, reduce, kWorld, floats(0), floats(1), 1, type, op, 0);
      EXPECT_REFUSED(cause, reduce_scatter, kWorld, floats(0), floats(1), 1, type, op);
    }
  }
  const auto unknown = static_cast<warpshmem_type_t>(WARPSHMEM_COMPLEX128 + 1);
  const char* const cause = "the type 17 is no warpshmem_type_t";
  EXPECT_REFUSED(cause, allreduce, kWorld, floats(0), floats(1), 1, unknown, kSum);
  EXPECT_REFUSED(cause, allgather, kWorld, floats(0), floats(1), 1, unknown);
  EXPECT_REFUSED("the operator 8 is no warpshmem_op_t", allreduce, kWorld, floats(0), floats(1), 1,
                 kFloat, static_cast<warpshmem_op_t>(WARPSHMEM_AVG + 1));
  const warpshmem_message_t message = {floats(0), 1, unknown, me()};
  EXPECT_REFUSED(cause, send_recv, kWorld, &message, 1, &message, 1);
}

TEST_P(Refusals, NameABadTeamRootOrPeer) {
  EXPECT_REFUSED("NVSHMEM_TEAM_INVALID is not a team", allgather, NVSHMEM_TEAM_INVALID, floats(0),
                 floats(1), 1, kFloat);
  EXPECT_REFUSED("12345 is not a team", send, 12345, floats(0), 1, kFloat, 0);
  for (const int rank : {-1, pes()}) {
    const std::string cause = " is " + std::to_string(rank) + ", but the team has ranks 0 to " +
                              std::to_string(pes() - 1);
    EXPECT_REFUSED("root" + cause, broadcast, kWorld, floats(0), floats(1), 1, kFloat, rank);
    EXPECT_REFUSED("root" + cause, reduce, kWorld, floats(0), floats(1), 1, kFloat, kSum, rank);
    EXPECT_REFUSED("root" + cause, gather, kWorld, floats(0), floats(1), 1, kFloat, rank);
    EXPECT_REFUSED("root" + cause, scatter, kWorld, floats(0), floats(1), 1, kFloat, rank);
    EXPECT_REFUSED("peer" + cause, send, kWorld, floats(0), 1, kFloat, rank);
    EXPECT_REFUSED("peer" + cause, recv, kWorld, floats(0), 1, kFloat, rank);
  }
  EXPECT_REFUSED("1 sends to the caller itself, but 0", send, kWorld, floats(0), 1, kFloat, me());
  EXPECT_REFUSED("they must be in one group", recv, kWorld, floats(0), 1, kFloat, me());
}

TEST_P(Refusals, NameBuffersThatOverlapInPart) {
  const char* const cause = "overlap; in place they must start together";
  EXPECT_REFUSED(cause, allreduce, kWorld, floats(0) + 7, floats(0), 8, kFloat, kSum);
  EXPECT_REFUSED(cause, alltoall, kWorld, floats(0), floats(0) + 1, 8, kFloat);
  EXPECT_REFUSED(cause, broadcast, kWorld, floats(0), floats(0) + 1, 8, kFloat, me());
  EXPECT_REFUSED(cause, allgather, kWorld, floats(0), floats(0) + 1, 8, kFloat);
  if (pes() < 3) return;
  EXPECT_REFUSED("the caller's own slice", allgather, kWorld, floats(0), floats(0) + 8, 8, kFloat);
  EXPECT_REFUSED("the caller's own slice", reduce_scatter, kWorld, floats(0) + 8, floats(0), 8,
                 kFloat, kSum);
}

TEST_P(Refusals, NameANullBufferAndAnImpossibleCount) {
  const char* const cause = "buffer is null";
  EXPECT_REFUSED(cause, allreduce, kWorld, nullptr, floats(1), 1, kFloat, kSum);
  EXPECT_REFUSED(cause, allreduce, kWorld, floats(0), nullptr, 1, kFloat, kSum);
  EXPECT_REFUSED(cause, gather, kWorld, nullptr, floats(1), 1, kFloat, me());
  EXPECT_REFUSED(cause, scatter, kWorld, floats(0), nullptr, 1, kFloat, me());
  const warpshmem_message_t good = {floats(0), 1, kFloat, me()};
  const warpshmem_message_t bad = {nullptr, 1, kFloat, me()};
  EXPECT_REFUSED(cause, send_recv, kWorld, &good, 1, &bad, 1);
  EXPECT_REFUSED("`sends` is null", send_recv, kWorld, nullptr, 1, &good, 1);
  EXPECT_REFUSED("`receives` is null", send_recv, kWorld, &good, 1, nullptr, 1);
  EXPECT_REFUSED("more than any memory holds", allgather, kWorld, floats(0), floats(1),
                 SIZE_MAX / 2, kFloat);
  EXPECT_REFUSED("past the end of the symmetric heap", allreduce, kWorld, floats(0), floats(0),
                 size_t{1} << 42, kFloat, kSum);
}

TEST_P(Refusals, NameBadSlicesOfAnAlltoallv) {
  const std::vector<int64_t> ones(pes(), 1);
  const auto rows = static_cast<size_t>(pes());
  const warpshmem_slices_t good = {ones.data(), nullptr, rows};
  const warpshmem_slices_t no_counts = {nullptr, nullptr, rows};
  float* const to = floats(0);
  const float* const from = floats(1);
  EXPECT_REFUSED("`sent` is null", alltoallv, kWorld, to, &good, from, nullptr, 1, kFloat);
  EXPECT_REFUSED("`received` is null", alltoallv, kWorld, to, nullptr, from, &good, 1, kFloat);
  EXPECT_REFUSED("the counts are null", alltoallv, kWorld, to, &good, from, &no_counts, 1, kFloat);
  EXPECT_REFUSED("a row has 0 elements", alltoallv, kWorld, to, &good, from, &good, 0, kFloat);
  EXPECT_REFUSED("overlap", alltoallv, kWorld, to, &good, to, &good, 1, kFloat);
  const std::vector<int64_t> negative(pes(), -1);
  const warpshmem_slices_t too_many = {ones.data(), nullptr, rows - 1};
  const warpshmem_slices_t bad_count = {negative.data(), nullptr, rows};
  const warpshmem_slices_t bad_offset = {ones.data(), negative.data(), rows};
  const warpshmem_slices_t on_gpu = {reinterpret_cast<int64_t*>(floats(2)), nullptr, rows};
  EXPECT_REFUSED("but the destination has", alltoallv, kWorld, to, &too_many, from, &good, 1,
                 kFloat);
  EXPECT_REFUSED("for rank 0 has -1 rows", alltoallv, kWorld, to, &good, from, &bad_count, 1,
                 kFloat);
  EXPECT_REFUSED("from row -1", alltoallv, kWorld, to, &bad_offset, from, &good, 1, kFloat);
  if (!is_on_gpu()) return;
  EXPECT_REFUSED("must all be in plain host memory", alltoallv, kWorld, to, &on_gpu, from, &good, 1,
                 kFloat);
}

TEST_P(Refusals, NameWhatRmsNormCannotTake) {
  const auto expect = [&](const char* cause, float* residual, size_t rows, size_t length,
                          warpshmem_type_t type, float epsilon) {
    EXPECT_REFUSED(cause, allreduce_rmsnorm, kWorld, floats(0), residual, floats(1), floats(2),
                   rows, length, type, epsilon)
        << "for " << cause;
  };
  expect("float16, bfloat16 or float32, not float64", floats(3), 1, 8, WARPSHMEM_FLOAT64, 0);
  expect("epsilon is -1", floats(3), 1, 8, kFloat, -1);
  expect("a row has 0 elements", floats(3), 1, 0, kFloat, 0);
  expect("must have 1 to 65536", floats(3), 1, 65537, kFloat, 0);
  expect("more than any memory holds", floats(3), SIZE_MAX / 4, 8, kFloat, 0);
  expect("buffer is null", nullptr, 1, 8, kFloat, 0);
  for (const size_t other : {0, 1, 2}) {
    expect("only the destination and the source may be the same", floats(other), 1, 8, kFloat, 0);
  }
}

TEST_P(Refusals, NamePlainHostMemoryOnAGpu) {
  if (!is_on_gpu()) GTEST_SKIP() << "the CPU backend takes it";
  float plain[8] = {};
  const char* const cause = "is in plain host memory";
  EXPECT_REFUSED(cause, allreduce, kWorld, plain, floats(1), 8, kFloat, kSum);
  EXPECT_REFUSED(cause, broadcast, kWorld, floats(0), plain, 8, kFloat, me());
}

}  // namespace
}  // namespace conformance
