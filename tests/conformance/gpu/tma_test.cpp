// Puts and gets of a block that has given them shared memory as TMA scratch.
#include "tests/conformance/gpu/support.h"

namespace conformance {
namespace {

SCOPED_SUITE(TmaScratch, (std::vector{Scope::thread, Scope::warp, Scope::block}));

constexpr unsigned kCopyThreads = 64;

enum class Local : bool { global, shared };

bool tma_reaches_next_pe() {
  cudaFuncAttributes attributes = {};
  gpu::check(cudaFuncGetAttributes(&attributes, reinterpret_cast<void*>(kernels::copy_with_tma)));
  const Buffer any(1);
  return attributes.ptxVersion >= 90 && nvshmem_ptr(any.at(), neighbour(1)) != nullptr;
}

/// Checks the data of `copy`, and tells what it used.
TmaScratchUse try_copy(TmaCopy copy, Local local = Local::global, size_t remote_skew = 0) {
  SCOPED_TRACE(testing::Message() << (copy.puts ? "put " : "get ") << copy.groups << " x "
                                  << copy.bytes << " bytes at skew " << copy.skew);
  const size_t total = copy.groups * copy.bytes;
  const size_t start = 16 + copy.skew + remote_skew;
  Buffer own(total), remote(total + 64), scratch(total + 16);
  const Noise own_noise, remote_noise;
  Bytes expected_own = own.reset(own_noise);
  Bytes expected_remote = remote.reset(remote_noise);
  if (copy.puts) {
    paste(expected_remote, start, own_noise.bytes(neighbour(-1), 0, total));
  } else {
    paste(expected_own, 0, remote_noise.bytes(neighbour(1), start, total));
  }

  copy.own = own.at<char>();
  copy.remote = remote.at<char>(start);
  copy.scratch = local == Local::global ? scratch.at<char>() : nullptr;
  copy.pe = neighbour(1);
  const gpu::Cell<TmaScratchUse> used;
  const size_t shared = nvshmemx_ask_smem(copy.amount) + (local == Local::shared ? total + 16 : 0);
  gpu::launch_with(shared, kernels::copy_with_tma, 1, kCopyThreads, copy, used.get());
  gpu::finish();
  nvshmem_barrier_all();
  EXPECT_TRUE(own.holds(expected_own));
  EXPECT_TRUE(remote.holds(expected_remote));
  return used.value();
}

TEST_P(TmaScratch, CarriesLargeCopiesToAMappedPeer) {
  const bool by_tma = tma_reaches_next_pe();
  for (const bool puts : {true, false}) {
    EXPECT_EQ(try_copy({.scope = scope(), .puts = puts, .bytes = 128 << 10}).stages, by_tma);
    EXPECT_EQ(try_copy({.scope = scope(), .puts = puts, .bytes = 50'001, .skew = 5}).stages,
              by_tma);
  }
}

TEST_P(TmaScratch, IsLeftAloneOnceReleasedAndByUnequalAlignments) {
  for (const bool puts : {true, false}) {
    TmaCopy copy = {.scope = scope(), .puts = puts, .bytes = 40'000};
    EXPECT_FALSE(try_copy(copy, Local::global, 4).stages);
    copy.releases_first = true;
    EXPECT_FALSE(try_copy(copy).stages);
  }
}

TEST_P(TmaScratch, ServesGroupsThatCopyAtOnce) {
  const unsigned groups = scope() == Scope::thread ? 40 : scope() == Scope::warp ? 2 : 1;
  for (const bool puts : {true, false}) {
    const TmaCopy copy = {.scope = scope(),
                          .puts = puts,
                          .groups = groups,
                          .bytes = 80'000 / groups + 1,
                          .amount = NVSHMEMX_SMEM_MINIMUM};
    // The smallest TMA scratch has too little in flight for a block.
    EXPECT_EQ(try_copy(copy).stages, tma_reaches_next_pe() && scope() != Scope::block);
  }
}

TEST_P(TmaScratch, NeedsNoStagesForATileInSharedMemory) {
  for (const bool puts : {true, false}) {
    for (const auto amount : {NVSHMEMX_SMEM_BARRIERS_ONLY, NVSHMEMX_SMEM_MINIMUM}) {
      const TmaCopy copy = {
          .scope = scope(), .puts = puts, .bytes = 33'003, .skew = 3, .amount = amount};
      const TmaScratchUse use = try_copy(copy, Local::shared);
      EXPECT_FALSE(use.stages);
      EXPECT_EQ(use.barriers, tma_reaches_next_pe() && !puts) << "only a get needs a barrier";
    }
  }
}

}  // namespace
}  // namespace conformance
