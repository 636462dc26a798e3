#include "tools/doctor/traffic.h"

#include <algorithm>
#include <bit>
#include <map>

namespace warpshmem::doctor {
namespace {

using Words = std::vector<std::uint64_t>;

/// Enough for the proxy to take its path for large transfers.
constexpr std::size_t kMostBytesPerPair = std::size_t{256} << 10;
constexpr std::size_t kLeastBytesPerPair = 64;
constexpr std::size_t kBytesPerHeap = std::size_t{4} << 20;
/// It changes both halves of a counter, and is not the same with its bytes reversed.
constexpr std::uint64_t kAddend = 0x0102'0304'f5f6'f7f8;

/// Differs for every PE and index, and is never 0.
std::uint64_t word_of(int pe, std::size_t index) {
  return (static_cast<std::uint64_t>(pe + 1) << 32 | index) * 0x9e37'79b9'7f4a'7c15;
}

Words pattern_of(int pe, std::size_t count) {
  Words words(count);
  for (std::size_t index = 0; index < count; ++index) words[index] = word_of(pe, index);
  return words;
}

class RouteTest {
 public:
  RouteTest(Resources& resources, OobGroup& world)
      : resources_(resources),
        device_(resources.device()),
        me_(world.rank()),
        pes_(world.pes().size()) {
    allocate();
  }

  void prepare() {
    device_.write(source(), pattern_of(me_, words_).data(), bytes());
    device_.write(counters(), pattern_of(me_, pes_).data(), pes_ * sizeof(std::uint64_t));
  }

  void visit(int pe) {
    const PeerRoute& route = route_to(pe);
    device_.operations().put({}, inbox(me_), source(), bytes(), {pe}, Completion::at_quiet);
    device_.operations().get({}, landing(), source(), bytes(), {pe}, Completion::blocking);
    ++traffic_.transfers;
    if (read(landing(), words_) != pattern_of(pe, words_)) note("its get from", pe, route.data);
    if (route.atomics != TransportId::none) {
      const Atomic add = fetching(AtomicOp::add, counters() + me_, kAddend);
      ++traffic_.atomics;
      if (device_.operations().atomic({}, add, {pe}) !=
          word_of(pe, static_cast<std::size_t>(me_))) {
        note("its fetch-add on", pe, route.atomics);
      }
    }
    device_.operations().quiet({});
  }

  /// Once all PEs have visited. `added` has the transport of each one's atomics on our heap.
  void inspect(const std::vector<TransportId>& added) {
    const Words counts = read(counters(), pes_);
    for (std::size_t index = 0; index < pes_; ++index) {
      const auto pe = static_cast<int>(index);
      if (read(inbox(pe), words_) != pattern_of(pe, words_)) {
        note("the put from", pe, route_to(pe).data);
      }
      const std::uint64_t sum = added[index] == TransportId::none ? 0 : kAddend;
      if (counts[index] != word_of(me_, index) + sum) note("the add from", pe, added[index]);
    }
  }

  [[nodiscard]] Traffic result() {
    traffic_.bytes = bytes();
    for (const auto& [what, pes] : wrong_) {
      traffic_.faults.push_back(
          concat(what.first, " ", name_pes(pes), " by ", what.second, " gave wrong data"));
    }
    return traffic_;
  }

  [[nodiscard]] const PeerRoute& route_to(int pe) const {
    return resources_.network().routes()[static_cast<std::size_t>(pe)];
  }

 private:
  /// A small heap is no fault, so the transfers shrink until they fit.
  void allocate() {
    const std::size_t share = std::bit_floor(kBytesPerHeap / pes_);
    words_ = std::clamp(share, kLeastBytesPerPair, kMostBytesPerPair) / sizeof(std::uint64_t);
    for (;; words_ /= 2) {
      try {
        const std::size_t total = (2 + pes_) * bytes() + pes_ * sizeof(std::uint64_t);
        allocation_ = static_cast<std::uint64_t*>(resources_.heap().allocate(
            {"nvshmem_calloc", total, SymmetricHeap::kDefaultAlignment, true}));
        return;
      } catch (const CollectiveError&) {
        if (bytes() == kLeastBytesPerPair) throw;
      }
    }
  }

  [[nodiscard]] std::size_t bytes() const { return words_ * sizeof(std::uint64_t); }
  [[nodiscard]] std::uint64_t* source() const { return allocation_; }
  [[nodiscard]] std::uint64_t* landing() const { return allocation_ + words_; }
  [[nodiscard]] std::uint64_t* inbox(int pe) const {
    return allocation_ + (2 + static_cast<std::size_t>(pe)) * words_;
  }
  [[nodiscard]] std::uint64_t* counters() const { return allocation_ + (2 + pes_) * words_; }

  /// Our own heap may be in GPU memory.
  Words read(const std::uint64_t* from, std::size_t count) {
    Words words(count);
    device_.operations().get({}, words.data(), from, count * sizeof(std::uint64_t), {me_},
                             Completion::blocking);
    return words;
  }

  void note(const char* what, int pe, TransportId transport) {
    wrong_[{what, resources_.network().name_of(transport)}].push_back(pe);
  }

  Resources& resources_;
  Device& device_;
  int me_;
  std::size_t pes_;
  std::size_t words_ = 0;
  std::uint64_t* allocation_ = nullptr;
  Traffic traffic_;
  std::map<std::pair<std::string, std::string>, std::vector<int>> wrong_;
};

}  // namespace

Traffic try_every_route(Resources& resources, OobGroup& world, const Emit& emit) {
  emit({{"stage", "allocating on the heap"}});
  RouteTest test(resources, world);
  world.agree_on_status("the doctor's preparation", [&] { test.prepare(); });
  const std::size_t pes = world.pes().size();
  const auto me = static_cast<std::size_t>(world.rank());
  // Each PE tells the others by which transport, if any, it has added to their counters.
  const std::vector<Bytes> adders = world.allgather("the doctor's transfers", [&] {
    std::vector<Ability> towards(pes);
    for (std::size_t step = 0; step < pes; ++step) {
      const auto pe = static_cast<int>((me + step) % pes);
      const PeerRoute& route = test.route_to(pe);
      emit({{"stage",
             concat("moving data to PE ", pe, " by ", resources.network().name_of(route.data))}});
      test.visit(pe);
      towards[static_cast<std::size_t>(pe)].atomics = set_of(route.atomics);
    }
    emit({{"stage", "waiting for the other PEs' transfers"}});
    return ReachMap::encode(towards);
  });
  const ReachMap map(adders);
  std::vector<TransportId> added;
  added.reserve(pes);
  for (const int pe : world.pes()) added.push_back(best_of(map.of(pe, world.rank()).atomics));
  world.agree_on_status("the doctor's inspection", [&] { test.inspect(added); });
  return test.result();
}

}  // namespace warpshmem::doctor
