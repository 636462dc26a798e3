#include "tests/protocol/machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <numeric>

#include "core/team/team_plan.h"
#include "runtime/base/error.h"
#include "transports/p2p/p2p_transport.h"

namespace warpshmem::testing {
namespace {

constexpr std::chrono::seconds kRunDeadline(120);

char* map_zeros(std::size_t bytes) {
  void* const start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw system_failure("mapping the heaps");
  return static_cast<char*>(start);
}

/// Ends the process unless it is destroyed within kRunDeadline.
class Watchdog {
 public:
  explicit Watchdog(const std::string& machine)
      : thread_([machine](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock(mutex);
          std::condition_variable_any().wait_for(lock, stop, kRunDeadline, [] { return false; });
          if (stop.stop_requested()) return;
          std::fprintf(stderr, "The PEs of the machine %s hang\n", machine.c_str());
          std::abort();
        }) {}

 private:
  std::jthread thread_;
};

}  // namespace

std::vector<int> nodes_of_sizes(const std::vector<int>& sizes) {
  std::vector<int> nodes;
  for (int node = 0; const int size : sizes) nodes.insert(nodes.end(), size, node++);
  return nodes;
}

std::vector<int> equal_nodes(int nodes, int pes_per_node) {
  return nodes_of_sizes(std::vector<int>(nodes, pes_per_node));
}

int Pe::collective(const Collective& call) const { return as_group().collective(call); }

void Pe::collective_by_messages(const Collective& call) const {
  run_small(Member<ThreadGroup, TestRouter>(group, routes, call.team), call);
}

void Pe::collective_in_shares(const Collective& call, unsigned shares) const {
  const Member<ThreadGroup, TestRouter> whole(group, routes, call.team);
  const Member<ThreadGroup, TestRouter> block({}, routes, call.team);
  open_bulk(whole, call);
  for (unsigned share = group.rank(); share < shares; share += group.size()) {
    work_bulk(block, call, Share{share, shares});
  }
  close_bulk(whole, call);
}

Machine::Machine(Layout layout, Release release)
    : layout_(std::move(layout)),
      release_(release),
      heaps_(map_zeros(layout_.nodes.size() * kHeapBytes)),
      states_(layout_.nodes.size()),
      routes_(layout_.nodes.size()) {
  const std::vector<int>& nodes = layout_.nodes;
  if (layout_.team.empty()) {
    layout_.team.resize(nodes.size());
    std::iota(layout_.team.begin(), layout_.team.end(), 0);
  }
  if (std::ranges::count(nodes, nodes.front()) != std::ssize(nodes)) {
    network_ = std::make_unique<FakeNetwork>(nodes.size());
  }
  for (std::size_t pe = 0; pe < nodes.size(); ++pe) describe_pe(pe);
  for (int rank = 0; const int pe : members()) describe_team(team(pe), members(), rank++, nodes);
}

Machine::~Machine() {
  network_.reset();
  munmap(heaps_, states_.size() * kHeapBytes);
}

void Machine::describe_pe(std::size_t pe) {
  const std::vector<int>& nodes = layout_.nodes;
  for (std::size_t peer = 0; peer < nodes.size(); ++peer) {
    const auto distance = static_cast<std::int64_t>((peer - pe) * kHeapBytes);
    routes_[pe].push_back(nodes[peer] == nodes[pe]
                              ? PeerRoute{distance, TransportId::p2p, TransportId::p2p}
                              : PeerRoute{});
  }
  DeviceState& state = states_[pe];
  state.my_pe = static_cast<int>(pe);
  state.n_pes = static_cast<int>(nodes.size());
  state.routes = routes_[pe].data();
  state.heap = state.teams = heaps_ + pe * kHeapBytes;
  state.heap_span = kHeapBytes;
  state.team_handles = 1;
  find_va_range(state, routes_[pe]);
}

void Machine::run(const std::function<void(const Pe&)>& program) {
  const Watchdog watchdog(layout_.name);
  std::vector<pthread_barrier_t> barriers(members().size());
  std::vector<std::thread> threads;
  for (std::size_t rank = 0; rank < members().size(); ++rank) {
    const int pe = members()[rank];
    const unsigned size = layout_.group_sizes[rank % layout_.group_sizes.size()];
    pthread_barrier_init(&barriers[rank], nullptr, size);
    const TestRouter routes({states_[pe], network_.get(), kHeapBytes, release_});
    for (unsigned thread = 0; thread < size; ++thread) {
      const ThreadGroup group(thread, size, size == 1 ? nullptr : &barriers[rank]);
      threads.emplace_back(std::cref(program),
                           Pe{pe, static_cast<int>(rank), data(pe), group, routes});
    }
  }
  for (std::thread& thread : threads) thread.join();
  for (pthread_barrier_t& barrier : barriers) pthread_barrier_destroy(&barrier);
}

TeamState& Machine::team(int pe) const { return team_state(states_[pe], kTeam); }

char* Machine::data(int pe) const { return states_[pe].heap + kTeamStateBytes; }

std::size_t Machine::network_messages_from(int pe) const {
  return network_ ? network_->messages_from(pe) : 0;
}

}  // namespace warpshmem::testing
