#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

#include "tests/job/scenario.h"

namespace scenario {
namespace {

constexpr std::size_t kBulkWords = 8192;
/// Longer than the deadlock detector lets a call wait.
constexpr double kNapSeconds = 2;

/// What the steps work on. Both teams hold every PE.
struct Stage {
  long* from;
  long* to;
  nvshmem_team_t first;
  nvshmem_team_t second;
};

nvshmem_team_t team_of_the_first(int pes) {
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes, nullptr, 0, &team) == 0);
  return team;
}

nvshmem_team_t copy_of_the_world() { return team_of_the_first(nvshmem_n_pes()); }

void barriers_by_two_threads(nvshmem_team_t at_once, nvshmem_team_t late) {
  std::thread other([late] {
    sleep_for(kNapSeconds);
    nvshmem_barrier(late);
  });
  nvshmem_barrier(at_once);
  other.join();
}

std::map<std::string, std::function<void()>> steps_on(const Stage& stage) {
  constexpr nvshmem_team_t kWorld = NVSHMEM_TEAM_WORLD;
  const auto broadcast = [=](std::size_t words, int root) {
    return [=] { nvshmem_long_broadcast(kWorld, stage.to, stage.from, words, root); };
  };
  return {
      {"barrier", nvshmem_barrier_all},
      {"sync", nvshmem_sync_all},
      {"barrier_first", [=] { nvshmem_barrier(stage.first); }},
      {"barrier_second", [=] { nvshmem_barrier(stage.second); }},
      {"broadcast", broadcast(1, 0)},
      {"bulk_broadcast", broadcast(kBulkWords, 0)},
      {"sum", [=] { nvshmem_long_sum_reduce(kWorld, stage.to, stage.from, 1); }},
      {"longer_sum", [=] { nvshmem_long_sum_reduce(kWorld, stage.to, stage.from, 64); }},
      {"bulk_sum", [=] { nvshmem_long_sum_reduce(kWorld, stage.to, stage.from, kBulkWords); }},
      {"malloc", [] { nvshmem_malloc(8); }},
      {"free", [=] { nvshmem_free(stage.to); }},
      {"split", copy_of_the_world},
      {"destroy_first", [=] { nvshmem_team_destroy(stage.first); }},
      {"exit", [] { std::exit(0); }},
      {"wait", [=] { platform::wait_until_set(stage.to); }},
      {"pause", [] { sleep_for(0.3); }},
      {"nap", [] { sleep_for(kNapSeconds); }},
      {"die", [] { raise(SIGKILL); }},
      {"threads_first", [=] { barriers_by_two_threads(stage.first, stage.second); }},
      {"threads_second", [=] { barriers_by_two_threads(stage.second, stage.first); }},
      {"late_kernel_barrier", [=] { platform::launch_late_barrier(stage.first, 7); }},
  };
}

/// STEPS has each PE's steps, with a bar between PEs; the last list serves all further PEs.
void steps() {
  start();
  const auto new_buffer = [] {
    return static_cast<long*>(nvshmem_calloc(kBulkWords, sizeof(long)));
  };
  const auto known =
      steps_on({new_buffer(), new_buffer(), copy_of_the_world(), copy_of_the_world()});
  std::istringstream lists(std::getenv("STEPS"));
  std::string own;
  for (int pe = 0; pe <= me() && !lists.eof(); ++pe) std::getline(lists, own, '|');
  std::istringstream names(own);
  for (std::string name; names >> name;) known.at(name)();
  nvshmem_finalize();
}

/// PE 1 makes no call until PE 0 has completed every kind of operation on it.
void absent_target(void (*pastime)()) {
  start();
  auto* const words = static_cast<long*>(nvshmem_calloc(1, kMiB));
  long* const is_done = new_word();
  while (me() == 1 && std::atomic_ref(*is_done).load() == 0) pastime();
  if (me() == 0) {
    sleep_for(0.3);  // an idle proxy backs off
    const std::vector<long> sent(kMiB / sizeof(long), 5);
    std::vector<long> fetched(sent.size());
    nvshmem_putmem(words, sent.data(), kMiB, 1);
    nvshmem_quiet();
    nvshmem_getmem(fetched.data(), words, kMiB, 1);
    require(fetched == sent && nvshmem_long_atomic_fetch_add(words, 2, 1) == 5);
    require(nvshmem_long_g(words, 1) == 7);
    nvshmem_long_p(is_done, 1, 1);
  }
  nvshmem_finalize();
}

/// Far more requests than a small queue holds, each from a source on the stack.
void flood() {
  start();
  constexpr long kWords = 2000;
  auto* const words = static_cast<long*>(nvshmem_calloc(kWords + 1, sizeof(long)));
  for (long i = 0; i < kWords; ++i) {
    const long on_stack = i + 1;
    nvshmem_long_put(words + i, &on_stack, 1, next());
    nvshmem_long_atomic_add(words + kWords, 1, next());
  }
  nvshmem_barrier_all();
  for (long i = 0; i < kWords; ++i) require(read(words + i) == i + 1);
  require(read(words + kWords) == kWords);
  nvshmem_finalize();
}

/// The addresses at which this very process listens on loopback.
std::vector<sockaddr_in> own_tcp_listeners() {
  std::vector<sockaddr_in> listeners;
  for (int fd = 0; fd < 256; ++fd) {
    int listens = 0;
    socklen_t flag_bytes = sizeof listens;
    sockaddr_in address{};
    socklen_t address_bytes = sizeof address;
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &flag_bytes) == 0 && listens != 0 &&
        getsockname(fd, reinterpret_cast<sockaddr*>(&address), &address_bytes) == 0 &&
        address.sin_family == AF_INET && address.sin_addr.s_addr == htonl(INADDR_LOOPBACK)) {
      listeners.push_back(address);
    }
  }
  return listeners;
}

/// Each PE connects to its own proxy's socket, and sends nothing, a few bytes, text and noise.
void unknown_clients() {
  start();
  constexpr std::size_t kWords = 4096;
  auto* const words = static_cast<long*>(nvshmem_calloc(kWords, sizeof(long)));
  std::vector<std::string> junk = {"", "x", "GET / HTTP/1.1\r\n\r\n", std::string(4096, '\0')};
  std::mt19937 random(me());
  for (const std::size_t bytes : {16, 300, 20'000}) {
    std::ranges::generate(junk.emplace_back(bytes, ' '),
                          [&] { return static_cast<char>(random()); });
  }
  const std::vector<sockaddr_in> listeners = own_tcp_listeners();
  require(!listeners.empty());
  for (const sockaddr_in& address : listeners) {
    for (const std::string& text : junk) {
      for (const bool stays : {false, true}) {
        const int fd = socket(AF_INET, SOCK_STREAM, 0);
        require(connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0);
        send(fd, text.data(), text.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (!stays) close(fd);
      }
    }
  }
  sleep_for(0.2);
  exercise_heap(kMiB);
  require(std::count(words, words + kWords, 0) == kWords);
  nvshmem_finalize();
}

}  // namespace

Table failure_scenarios() {
  return {
      {"steps", steps},
      {"sleeping_target", [] { absent_target([] { sleep_for(0.1); }); }},
      {"computing_target", [] { absent_target([] {}); }},
      {"flood", flood},
      {"unknown_clients", unknown_clients},
      {"foreign_layout", platform::pose_as_another_layout},
      {"my_pe", [] { nvshmem_my_pe(); }},
      {"barrier", nvshmem_barrier_all},
      {"split", [] { team_of_the_first(1); }},
  };
}

}  // namespace scenario
