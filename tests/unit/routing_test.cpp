// Routes on made-up machines.
#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "core/backend/selection.h"
#include "core/routing/nvlink_domains.h"
#include "core/routing/reach_map.h"
#include "transports/p2p/p2p_transport.h"
#include "warpshmem/operations/requests.h"
#include "warpshmem/transport/router.h"

namespace warpshmem {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

constexpr bool kGpuHeap = false;
constexpr bool kHostHeap = true;

TEST(JudgeLink, OneGpuAndAFullLinkCarryEverything) {
  const GpuLink same = {true, false, false, false, false};
  for (const bool heap : {kGpuHeap, kHostHeap}) {
    EXPECT_THAT(judge_link(same, heap), FieldsAre(true, true, ""));
    EXPECT_THAT(judge_link({.same_gpu = false}, heap), FieldsAre(true, true, ""));
  }
}

TEST(JudgeLink, WithoutPeerAccessOnlyAHostHeapIsReached) {
  const GpuLink link = {.same_gpu = false, .peer_access = false, .peer_atomics = false};
  EXPECT_THAT(judge_link(link, kGpuHeap), FieldsAre(false, false, HasSubstr("SYSMEM")));
  EXPECT_THAT(judge_link(link, kHostHeap), FieldsAre(true, true, ""));
}

TEST(JudgeLink, MissingAtomicsMatterOnlyForTheirKindOfHeap) {
  const GpuLink no_peer = {.same_gpu = false, .peer_atomics = false};
  EXPECT_THAT(judge_link(no_peer, kGpuHeap), FieldsAre(true, false, HasSubstr("no atomics")));
  const GpuLink no_host = {.same_gpu = false, .host_atomics = false};
  EXPECT_THAT(judge_link(no_host, kHostHeap), FieldsAre(true, false, HasSubstr("HEAP_KIND")));
  EXPECT_THAT(judge_link(no_host, kGpuHeap), FieldsAre(true, true, ""));
}

TEST(JudgeLink, AHiddenGpuIsTriedForDataButNotTrustedWithAtomics) {
  const GpuLink link = {.same_gpu = false, .visible = false, .peer_access = false};
  EXPECT_THAT(judge_link(link, kGpuHeap), FieldsAre(true, false, HasSubstr("cudaSetDevice")));
}

constexpr std::int64_t kSlot = std::int64_t{1} << 36;
constexpr int kUnmapped = -1;

/// PE `me`'s view, given each PE's slot in its address space.
struct View {
  View(int me, const std::vector<int>& slots, int pe_without_atomics = -1) {
    for (const int slot : slots) {
      const TransportId data = slot == kUnmapped ? TransportId::none : TransportId::p2p;
      const bool has_atomics = std::ssize(routes) != pe_without_atomics;
      routes.push_back({(slot - slots[me]) * kSlot, data, has_atomics ? data : TransportId::none});
    }
    state.my_pe = me;
    state.n_pes = static_cast<int>(slots.size());
    state.routes = routes.data();
    find_va_range(state, routes);
  }

  /// The first PE, the number of PEs, and the number with atomics.
  [[nodiscard]] std::tuple<int, unsigned, unsigned> va_range() const {
    return {state.range_first, state.range_pes, state.atomic_range_pes};
  }

  std::vector<PeerRoute> routes;
  DeviceState state;
};

TEST(FindVaRange, CoversTheNodeFromEachOfItsPes) {
  for (const int me : {2, 3, 4}) {
    const View view(me, {kUnmapped, kUnmapped, 0, 1, 2, kUnmapped});
    EXPECT_THAT(view.va_range(), FieldsAre(2, 3, 3));
    EXPECT_EQ(view.state.range_stride, kSlot);
  }
}

TEST(FindVaRange, EndsAtAGapOrAnUnevenStep) {
  EXPECT_THAT(View(0, {0}).va_range(), FieldsAre(0, 1, 1));
  EXPECT_THAT(View(2, {0, kUnmapped, 1, kUnmapped, 2}).va_range(), FieldsAre(2, 1, 1));
  EXPECT_THAT(View(2, {9, 1, 2, 3, 7}).va_range(), FieldsAre(1, 3, 3));
  EXPECT_THAT(View(1, {2, 1, 0}).va_range(), FieldsAre(0, 3, 3));
}

TEST(FindVaRange, ServesNoAtomicsIfOneOfItsPesHasNone) {
  EXPECT_THAT(View(0, {0, 1, 2, 7}, 2).va_range(), FieldsAre(0, 3, 0));
  EXPECT_THAT(View(0, {0, 1, 2, 7}, 3).va_range(), FieldsAre(0, 3, 3));
}

TEST(FindVaRange, TheRouterAgreesWithTheTableOnAnyMachine) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::vector<int> slots(1 + random() % 9);
    const int me = static_cast<int>(random() % slots.size());
    for (int pe = 0; int& slot : slots) {
      const auto luck = random() % 6;
      slot = luck == 0 && pe != me ? kUnmapped : luck == 1 ? 20 + pe * pe : pe;
      ++pe;
    }
    const View view(me, slots);
    for (int pe = -1; pe <= view.state.n_pes; ++pe) {
      std::ptrdiff_t distance = 0;
      const bool is_mapped = pe >= 0 && pe < view.state.n_pes && slots[pe] != kUnmapped;
      ASSERT_EQ(Router(view.state).find_mapping(pe, distance), is_mapped) << "trial " << trial;
      ASSERT_TRUE(!is_mapped || distance == view.routes[pe].heap_distance) << "trial " << trial;
    }
  }
}

constexpr auto kNetworkId = static_cast<TransportId>(7);
constexpr TransportSet kP2p = set_of(TransportId::p2p);
constexpr TransportSet kNetwork = set_of(kNetworkId);
constexpr TransportSet kBoth = kP2p | kNetwork;

ReachMap map_of(int pes, const std::function<Ability(int from, int to)>& ability) {
  std::vector<Bytes> encoded;
  for (int from = 0; from < pes; ++from) {
    std::vector<Ability> towards(pes);
    for (int to = 0; to < pes; ++to) towards[to] = ability(from, to);
    encoded.push_back(ReachMap::encode(towards));
  }
  return ReachMap(encoded);
}

/// Four GPUs of one node in two pairs, with `across` between the pairs.
ReachMap two_pairs(const GpuLink& across) {
  return map_of(4, [&](int from, int to) {
    const Reach reach = judge_link(from / 2 == to / 2 ? GpuLink{from == to} : across, kGpuHeap);
    return Ability{reach.data ? kP2p : TransportSet{}, reach.atomics ? kP2p : TransportSet{}};
  });
}

TransportId atomic_route(const ReachMap& map, int from, int to) {
  return map.atomic_route(from, to, map.atomic_domain(to));
}

const std::vector<int> kOneNode(4, 0);

TEST(ReachMap, KeepsWhatEachPeReported) {
  const auto ability = [](int from, int to) {
    return Ability{static_cast<TransportSet>(to / (from + 1)), static_cast<TransportSet>(to / 5)};
  };
  const ReachMap map = map_of(12, ability);
  for (int pair = 0; pair < 12 * 12; ++pair) {
    EXPECT_EQ(map.of(pair / 12, pair % 12), ability(pair / 12, pair % 12)) << pair;
  }
}

TEST(ReachMap, AReportDoesNotGrowWithTheJob) {
  const auto report_bytes = [](std::size_t pes) {
    std::vector<Ability> towards(pes, {kNetwork, kNetwork});
    std::fill_n(&towards[8], 8, Ability{kBoth, kBoth});
    return ReachMap::encode(towards).size();
  };
  EXPECT_EQ(report_bytes(32768), report_bytes(24));
}

TEST(ReachMap, FullLinksMakeOneLoadStoreDomainWithP2pAtomics) {
  const ReachMap map = two_pairs({.same_gpu = false});
  EXPECT_THAT(map.domains(kOneNode), ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(map.atomic_domain(3), TransportId::p2p);
}

TEST(ReachMap, NoPeerAccessSplitsANodeIntoLoadStoreDomains) {
  const ReachMap map = two_pairs({.same_gpu = false, .peer_access = false});
  EXPECT_THAT(map.domains(kOneNode), ElementsAre(0, 0, 2, 2));
  EXPECT_EQ(best_of(map.between(1, 2).data), TransportId::none);
}

TEST(ReachMap, NoPeerAtomicsOrHiddenGpusLeaveAtomicsWithinEachPair) {
  for (const GpuLink& across : {GpuLink{.same_gpu = false, .peer_atomics = false},
                                GpuLink{.same_gpu = false, .visible = false}}) {
    const ReachMap map = two_pairs(across);
    EXPECT_THAT(map.domains(kOneNode), ElementsAre(0, 0, 0, 0));
    EXPECT_EQ(atomic_route(map, 1, 0), TransportId::p2p);
    EXPECT_EQ(atomic_route(map, 2, 0), TransportId::none);
  }
}

TEST(ReachMap, OneSidedReachCountsForNeitherSideAndADomainNeedsEveryPair) {
  const ReachMap map = map_of(
      4, [](int from, int to) { return from == 1 && to == 2 ? Ability{} : Ability{kP2p, kP2p}; });
  EXPECT_EQ(map.between(1, 2), Ability{});
  EXPECT_EQ(map.between(2, 1), Ability{});
  EXPECT_THAT(map.domains(kOneNode), ElementsAre(0, 0, 2, 0));
}

TEST(ReachMap, AcrossNodesDataPrefersP2pButAllAtomicsShareTheNetwork) {
  const ReachMap map = map_of(4, [](int from, int to) {
    return from % 2 == to % 2 ? Ability{kBoth, kBoth} : Ability{kNetwork, kNetwork};
  });
  EXPECT_THAT(map.domains(std::vector{0, 1, 0, 1}), ElementsAre(0, 1, 0, 1));
  EXPECT_EQ(best_of(map.between(0, 2).data), TransportId::p2p);
  for (int from = 0; from < 4; ++from) EXPECT_EQ(atomic_route(map, from, 0), kNetworkId);
}

/// Each PE has its own view of each link, as when CUDA_VISIBLE_DEVICES differs between them.
ReachMap random_node(std::mt19937& random, int pes, TransportSet network) {
  const bool heap = random() % 4 == 0 ? kHostHeap : kGpuHeap;
  const auto mostly = [&] { return random() % 12 != 0; };
  return map_of(pes, [&](int from, int to) {
    const Reach reach = judge_link({from == to, mostly(), mostly(), mostly(), mostly()}, heap);
    return Ability{static_cast<TransportSet>(network | (reach.data ? kP2p : 0)),
                   static_cast<TransportSet>(network | (reach.atomics ? kP2p : 0))};
  });
}

TEST(ReachMap, OnAnyNodeAHeapHasOneAtomicDomainAndALoadStoreDomainMapsItself) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const int pes = 2 + trial % 5;
    const TransportSet network = trial % 2 == 0 ? kNetwork : 0;
    const ReachMap map = random_node(random, pes, network);
    const std::vector<int> domains = map.domains(std::vector(pes, 0));
    for (int pair = 0; pair < pes * pes; ++pair) {
      SCOPED_TRACE(::testing::Message() << "trial " << trial << ", pair " << pair);
      const int from = pair / pes;
      const int to = pair % pes;
      const TransportId atomics = atomic_route(map, from, to);
      if (atomics == TransportId::none) {
        ASSERT_TRUE(network == 0 && !map.is_complete());
      } else {
        ASSERT_EQ(atomics, atomic_route(map, to, to));
        ASSERT_NE(map.of(from, to).atomics & map.of(to, from).atomics & set_of(atomics), 0);
      }
      ASSERT_TRUE(domains[from] != domains[to] ||
                  (map.of(from, to).data & map.of(to, from).data & kP2p) != 0);
    }
  }
}

TEST(PeerRoute, SendsASetWhereAnAddGoesOrWithTheDataIfThatIsNowhere) {
  using enum TransportId;
  std::uint64_t word = 0;
  const Atomic add = Signal{&word, 1, NVSHMEM_SIGNAL_ADD}.as_atomic();
  const Signal signal = {&word, 1, NVSHMEM_SIGNAL_SET};
  for (const Atomic& set :
       {signal.as_atomic(), signal.after_puts(), updating(AtomicOp::swap, &word, word)}) {
    for (const TransportId domain : {p2p, TransportId::ibgda, TransportId::proxy}) {
      EXPECT_EQ((PeerRoute{0, p2p, domain}.transport_for(set)), domain);
      EXPECT_EQ((PeerRoute{0, p2p, domain}.transport_for(add)), domain);
    }
    EXPECT_EQ((PeerRoute{0, p2p, none}.transport_for(set)), p2p);
  }
  EXPECT_EQ((PeerRoute{0, p2p, none}.transport_for(add)), none);
}

TEST(OtherGpusMayMap, OnlyFromOurNodeAndOverALink) {
  const std::vector<Place> places = {{"a", 0, 0}, {"b", 1, 0}, {"a", 0, 1}};
  const auto with_neighbour = [&](const GpuLink& link) {
    const auto link_to = [&](int pe) { return pe == 2 ? link : GpuLink{.same_gpu = pe == 0}; };
    return other_gpus_may_map(0, places, link_to, kGpuHeap);
  };
  EXPECT_FALSE(with_neighbour({.same_gpu = true}));
  EXPECT_FALSE(with_neighbour({.same_gpu = false, .peer_access = false}));
  EXPECT_TRUE(with_neighbour({.same_gpu = false, .peer_atomics = false}));
  EXPECT_TRUE(with_neighbour({.same_gpu = false, .visible = false, .peer_access = false}));
}

TEST(NvlinkDomains, JoinWholeNodesOfOneClique) {
  // Two racks of 18 nodes, whose PEs are dealt out in turn. One GPU of node 35 is off its fabric.
  constexpr int kNodes = 36;
  std::vector<Place> places;
  std::vector<std::optional<FabricId>> fabrics;
  for (int pe = 0; pe < 4 * kNodes; ++pe) {
    places.push_back({"", pe % kNodes, pe / kNodes});
    fabrics.emplace_back(FabricId{{1}, pe % kNodes < 18 ? 7U : 8U});
  }
  fabrics.back().reset();
  ASSERT_TRUE(assign_nvlink_domains(places, fabrics));
  EXPECT_THAT(va_range_of(places, 3 * kNodes + 17, 9), FieldsAre(71, 72, 9, true));
  EXPECT_THAT(va_range_of(places, kNodes + 18, 9), FieldsAre(17, 68, 9, true));
  EXPECT_THAT(va_range_of(places, kNodes + 35, 9), FieldsAre(1, 4, 9, false));
  EXPECT_TRUE(places[0].may_map(places[17]));
  EXPECT_FALSE(places[17].may_map(places[18]));
  EXPECT_FALSE(places[34].may_map(places[35]));
}

TEST(NicFlush, IsNeededForReadersThatTheGpuDoesNotOrderFor) {
  using enum GpuScope;
  for (const auto& [ordered_for, readers, needed] :
       {std::tuple(nobody, own_gpu, true), std::tuple(nobody, all_gpus, true),
        std::tuple(own_gpu, own_gpu, false), std::tuple(own_gpu, all_gpus, true),
        std::tuple(all_gpus, own_gpu, false), std::tuple(all_gpus, all_gpus, false)}) {
    EXPECT_EQ((NicFlush{ordered_for, readers, true}.is_needed()), needed);
    EXPECT_TRUE((NicFlush{ordered_for, readers, true}.is_possible()));
    EXPECT_EQ((NicFlush{ordered_for, readers, false}.is_possible()), !needed);
  }
}

TEST(ProxyContext, IsTheProgramsWhereOnlyThatMapsTheHeap) {
  Settings settings{};
  settings.proxy_context = "own";
  EXPECT_TRUE(proxy_owns_context(settings));
  settings.disable_cuda_vmm = true;
  EXPECT_FALSE(proxy_owns_context(settings));
  settings.heap_kind = "sysmem";
  EXPECT_TRUE(proxy_owns_context(settings));
  settings.proxy_context = "shared";
  EXPECT_FALSE(proxy_owns_context(settings));
}

}  // namespace
}  // namespace warpshmem
