// Our WQEs beside those of libmlx5, which needs the NIC model or a NIC.
#include <gmock/gmock.h>

#include <cstring>

#include "tests/nic_model/verbs_pair.h"
#include "transports/ibgda/dc_targets.h"
#include "warpshmem/transport/ibgda_queue.h"

namespace warpshmem::ibgda {
namespace {

using ::testing::ElementsAre;
using testing::VerbsPair;
using testing::VerbsRequest;
using Octets = std::vector<std::uint8_t>;
using Verb = Wqe::Verb;

constexpr std::uint32_t kDepth = 8;
constexpr std::uint8_t kStale = 0xa5;

/// The segments that `wqe` leaves from WQEBB `index` on, in a ring of stale bytes.
Octets encode(const Wqe& wqe, std::uint32_t index, std::uint32_t pair, bool reports,
              unsigned wqebb = 0, const DcAddress* target = nullptr) {
  alignas(kWqebbBytes) char ring[kDepth * kWqebbBytes];
  std::memset(ring, kStale, sizeof ring);
  const WqeWriter writer(ring, kDepth, pair, target != nullptr ? 1 : 0);
  writer.write(index, wqe, reports);
  if (target != nullptr) writer.write_address(index, target->address_vector);
  const auto byte = [&](unsigned offset) {
    return static_cast<std::uint8_t>(ring[((index + wqebb) * kWqebbBytes + offset) % sizeof ring]);
  };
  Octets bytes(16U * byte(7));
  for (unsigned offset = 0; offset < bytes.size(); ++offset) bytes[offset] = byte(offset);
  return bytes;
}

struct PairKind {
  int nic;  ///< of ib, ib-grh and roce
  bool is_dc;
};

class AgainstVerbs : public ::testing::TestWithParam<PairKind> {
 protected:
  /// Our address vector comes from the code that makes it at init.
  AgainstVerbs() {
    if (!GetParam().is_dc) return;
    Settings settings = default_settings();
    settings.service_level = VerbsPair::kServiceLevel;
    settings.traffic_class = VerbsPair::kTrafficClass;
    const Nic nic(list_ports().at(GetParam().nic), settings);
    WireWriter peer_info;
    peer_info.put(nic.dc().log_responses).put(VerbsPair::kDcKey).put(pair_.target_qpn());
    const mlx5_wqe_av vector =
        DcTargets(nic, 1).address_vectors(nic.path_to(nic.address()), peer_info.take()).at(0);
    std::memcpy(target_.emplace().address_vector, &vector, sizeof vector);
    has_source_port_ = nic.port().is_ethernet;
  }

  Region local(std::size_t offset) {
    return {address_bits(pair_.memory() + offset), big_endian(pair_.lkey())};
  }
  Region remote(std::size_t offset) {
    return {address_bits(pair_.memory() + offset), big_endian(pair_.rkey())};
  }

  /// `wqe` and `request` mean the same, once the latter has the former's addresses.
  void expect_alike(const Wqe& wqe, VerbsRequest request) {
    request.local = reinterpret_cast<const void*>(wqe.local.address);
    request.remote = reinterpret_cast<const void*>(wqe.remote.address);
    request.bytes = wqe.bytes;
    const std::uint32_t index = pair_.next_index();
    const bool reports = (request.flags & IBV_SEND_SIGNALED) != 0;
    Octets ours = encode(wqe, index, pair_.qpn(), reports, 0, target_ ? &*target_ : nullptr);
    Octets theirs = pair_.post(request);
    for (Octets* bytes : {&ours, &theirs}) {
      if (!has_source_port_) break;
      // libmlx5 draws the low 14 bits of each address handle's UDP source port at random.
      constexpr std::size_t kPort = sizeof(mlx5_wqe_ctrl_seg) + offsetof(mlx5_wqe_av, rlid);
      bytes->at(kPort) &= 0xc0;
      bytes->at(kPort + 1) = 0;
    }
    EXPECT_EQ(ours, theirs);
    if (!reports) return;
    const std::optional<ibv_wc> completion = pair_.poll();
    ASSERT_TRUE(completion);
    EXPECT_EQ(completion->status, IBV_WC_SUCCESS);
  }

  // Deep enough for no test but the last to come round to stale padding.
  VerbsPair pair_{GetParam().nic, 256, 3, GetParam().is_dc};
  std::optional<DcAddress> target_;
  bool has_source_port_ = false;
};
INSTANTIATE_TEST_SUITE_P(Pairs, AgainstVerbs,
                         ::testing::Values(PairKind{0, false}, PairKind{0, true}, PairKind{1, true},
                                           PairKind{2, true}));

TEST_P(AgainstVerbs, WritesAndReads) {
  for (const std::uint32_t bytes : {1U, 255U, 256U, 65537U, 1U << 20}) {
    for (const unsigned flags : {0U, unsigned{IBV_SEND_SIGNALED}}) {
      expect_alike({Verb::write, remote((2 << 20) + 3), bytes, {}, local(5)},
                   {IBV_WR_RDMA_WRITE, flags});
      expect_alike({Verb::read, remote(7), bytes, {}, local(3 << 20)}, {IBV_WR_RDMA_READ, flags});
    }
  }
}

TEST_P(AgainstVerbs, InlineWritesOfEveryLength) {
  for (std::uint32_t bytes = 1; bytes <= sizeof(Vector); ++bytes) {
    pair_.memory()[bytes - 1] = static_cast<std::uint8_t>(0xe0 + bytes);
    Wqe wqe = {Verb::write_inline, remote(4096), bytes, {}, local(0)};
    std::memcpy(&wqe.words, pair_.memory(), bytes);
    expect_alike(wqe, {IBV_WR_RDMA_WRITE, IBV_SEND_SIGNALED | IBV_SEND_INLINE});
  }
}

TEST_P(AgainstVerbs, TheStandardAtomics) {
  constexpr Vector kWords = {0x0102030405060708, 0xf1f2f3f4f5f6f7f8};
  const auto atomic = [&](AtomicOp op) {
    return Wqe{Verb::atomic, remote(64), 8, kWords, local(128), op};
  };
  expect_alike(atomic(AtomicOp::add),
               {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .compare_or_add = kWords.low});
  expect_alike(atomic(AtomicOp::read), {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD});
  expect_alike(
      atomic(AtomicOp::compare_swap),
      {.opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .compare_or_add = kWords.high, .swap = kWords.low});
}

TEST_P(AgainstVerbs, EveryIndexAndOnPastTheWrap) {
  const Wqe wqe = {Verb::write, remote(4096), 8, {}, local(0)};
  const unsigned wqes = GetParam().nic == 0 ? 66'000 / wqe.wqebbs(target_ ? 1 : 0) : 1000;
  for (unsigned count = 1; count <= wqes && !HasFailure(); ++count) {
    expect_alike(wqe, {IBV_WR_RDMA_WRITE, count % 200 == 0 ? unsigned{IBV_SEND_SIGNALED} : 0U});
  }
}

/// As big-endian 32-bit words.
std::vector<std::uint32_t> words_of(const Octets& bytes) {
  std::vector<std::uint32_t> words(bytes.size() / 4);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  for (std::uint32_t& word : words) word = big_endian(word);
  return words;
}

// libmlx5 builds no masked atomic. The model checks what each does; this checks the one that wraps.
TEST(MaskedAtomics, ALongOneGoesOnAtTheRingsStartAndANopReportsForIt) {
  const Wqe wqe = {Verb::atomic,
                   {0x1122334455667788, big_endian(0xaabbccddU)},
                   8,
                   {0x00ff00ff0000ffff, 0},
                   {0x200, big_endian(0x99U)},
                   AtomicOp::bit_and};
  EXPECT_THAT(
      words_of(encode(wqe, 0x2ffff, 0x123456, true)),
      ElementsAre(0x09ffff14, 0x12345605, 0, 0, 0x11223344, 0x55667788, 0xaabbccdd, 0, 0x00ff00ff,
                  0x0000ffff, 0, 0, 0xff00ff00, 0xffff0000, 0, 0, 8, 0x99, 0, 0x200));
  EXPECT_THAT(words_of(encode(wqe, 0x2ffff, 0x123456, true, 2)),
              ElementsAre(0x00000100, 0x12345601, 0x08, 0));
}

TEST(MaskedAtomics, ALongOneFillsTheSecondWqebbOfADcWqe) {
  const DcAddress target = {{{1, 2}, {3, 4}, {5, 6}}, 0};
  const Wqe wqe = {Verb::atomic, {0x88, 7}, 8, {0xff, 0}, {0x200, 9}, AtomicOp::swap};
  const Octets by_rc = encode(wqe, 6, 0x123456, false);
  Octets expected = by_rc;
  const auto* const vector = reinterpret_cast<const std::uint8_t*>(target.address_vector);
  expected.insert(expected.begin() + 16, vector, vector + kAddressVectorBytes);
  expected[7] = 8;
  EXPECT_EQ(encode(wqe, 6, 0x123456, false, 0, &target), expected);
  EXPECT_EQ(wqe.wqebbs(1), 2U);
}

TEST(CompletionTail, CountsAcrossTheWrapAndNeverForAnErrorOrAnUnwrittenEntry) {
  const auto tail = [](unsigned index, unsigned opcode) {
    return CompletionTail{big_endian(index << 16 | opcode << 4 | 1)};
  };
  EXPECT_EQ(tail(0, 0).news_since(0, 0), 1U);
  EXPECT_EQ(tail(0xffff, 0).news_since(0x30000, 0), 0U);
  EXPECT_EQ(tail(2, 0).news_since(0x2fffe, 0), 5U);
  EXPECT_EQ(tail(2, 13).news_since(0, 0), 0U);
  EXPECT_EQ(tail(0xfffe, 0).news_since(0x2fffc, 1), 4U);
  EXPECT_TRUE(tail(2, 13).is_error());
  EXPECT_EQ(CompletionTail{0xffffffff}.news_since(0, 0), 0U);
  EXPECT_FALSE(CompletionTail{0xffffffff}.is_error());
}

}  // namespace
}  // namespace warpshmem::ibgda
