#include "tests/protocol/machine.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "core/monitor/call_texts.h"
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

Machine::Machine(Layout layout, Release release)
    : layout_(std::move(layout)),
      release_(release),
      heaps_(map_zeros(layout_.nodes.size() * heap_bytes())),
      states_(layout_.nodes.size()),
      routes_(layout_.nodes.size()),
      limits_(layout_.nodes.size()),
      reports_(layout_.nodes.size()) {
  if (layout_.domains.empty()) layout_.domains = layout_.nodes;
  const std::vector<int>& domains = layout_.domains;
  if (layout_.team.empty()) {
    layout_.team.resize(domains.size());
    std::iota(layout_.team.begin(), layout_.team.end(), 0);
  }
  if (std::ranges::count(domains, domains.front()) != std::ssize(domains)) {
    network_ = std::make_unique<FakeNetwork>(domains.size());
  }
  for (std::size_t pe = 0; pe < domains.size(); ++pe) describe_pe(pe);
  for (int rank = 0; const int pe : members()) install_team(pe, rank++);
}

Machine::~Machine() {
  network_.reset();
  munmap(heaps_, states_.size() * heap_bytes());
}

void Machine::describe_pe(std::size_t pe) {
  const std::vector<int>& domains = layout_.domains;
  for (std::size_t peer = 0; peer < domains.size(); ++peer) {
    const auto distance = static_cast<std::int64_t>((peer - pe) * heap_bytes());
    routes_[pe].push_back(domains[peer] == domains[pe]
                              ? PeerRoute{distance, TransportId::p2p, TransportId::p2p}
                              : PeerRoute{});
  }
  DeviceState& state = states_[pe];
  state.my_pe = static_cast<int>(pe);
  state.n_pes = static_cast<int>(domains.size());
  state.routes = routes_[pe].data();
  state.heap = state.teams = heaps_ + pe * heap_bytes();
  state.heap_span = heap_bytes();
  state.team_handles = 1;
  state.reports = &reports_[pe];
  state.abort_flag = &abort_flag_;
  find_va_range(state, routes_[pe]);
}

void Machine::install_team(int pe, int rank) {
  char* const address = states_[pe].teams;
  const TeamPlan plan =
      plan_team({layout_.nodes, layout_.domains, team_bytes(), layout_.most_blocks}, members(),
                rank, address);
  limits_[pe] = plan.limits;
  std::memcpy(address, plan.state.get(), offsetof(TeamState, roll));
  std::copy_n(plan.state->members, members().size(), team(pe).members);
  std::ranges::copy(plan.tables,
                    reinterpret_cast<std::uint16_t*>(address + kTeamStateBytes + plan.flag_bytes));
}

std::optional<std::string> Machine::run_to_error(const std::function<void(const Pe&)>& program) {
  std::optional<std::string> report;
  std::jthread monitor([&](const std::stop_token& stop) {
    for (; !stop.stop_requested() && !report;
         std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      for (const int pe : members()) {
        const std::uint64_t word = load_acquire(&reports_[pe].error, 8);
        if (word == 0) continue;
        const auto error = static_cast<DeviceError>(word >> 32);
        report = error == DeviceError::mismatch
                     ? describe_mismatch(reports_[pe].mismatch.content, pe, kTeam)
                     : concat("device error ", static_cast<int>(error), ", ", from_bits<int>(word));
        store_relaxed(&is_aborted_, 1, 4);
      }
    }
  });
  run([&](const Pe& pe) {
    try {
      program(pe);
    } catch (const WaitAborted&) {  // NOLINT(bugprone-empty-catch): the monitor has the cause
    }
  });
  monitor = {};
  return report;
}

void Machine::run(const std::function<void(const Pe&)>& program) {
  const Watchdog watchdog(layout_.name);
  std::vector<GroupBarrier> barriers(members().size());
  std::vector<std::thread> threads;
  for (std::size_t rank = 0; rank < members().size(); ++rank) {
    const int pe = members()[rank];
    const unsigned size = layout_.group_sizes[rank % layout_.group_sizes.size()];
    pthread_barrier_init(&barriers[rank].barrier, nullptr, size);
    const TestRouter routes(
        {states_[pe], network_.get(), static_cast<std::ptrdiff_t>(heap_bytes()), release_});
    for (unsigned thread = 0; thread < size; ++thread) {
      const ThreadGroup group(thread, size, size == 1 ? nullptr : &barriers[rank]);
      threads.emplace_back(std::cref(program),
                           Pe{pe, static_cast<int>(rank), data(pe), group, routes, limits_[pe]});
    }
  }
  for (std::thread& thread : threads) thread.join();
  for (GroupBarrier& each : barriers) pthread_barrier_destroy(&each.barrier);
}

TeamState& Machine::team(int pe) const { return team_state(states_[pe], kTeam); }

char* Machine::data(int pe) const { return states_[pe].heap + team_bytes(); }

FakeNetwork::Traffic Machine::traffic_from(int pe) const {
  return network_ ? network_->traffic_from(pe) : FakeNetwork::Traffic{};
}

}  // namespace warpshmem::testing
