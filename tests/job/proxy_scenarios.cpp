#include <unistd.h>

#include <csignal>
#include <ctime>
#include <numeric>
#include <vector>

#include "tests/job/scenario.h"

namespace scenario {
namespace {

void unmapped() {
  start();
  long* const word = new_word();
  require(nvshmem_ptr(word, me()) == word && nvshmem_ptr(word, next()) == nullptr);
  require(nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) == 1);
  require(nvshmem_team_n_pes(NVSHMEMX_TEAM_NODE) == nvshmem_n_pes());
  exercise(word, sizeof *word);
  nvshmem_finalize();
}

void large_transfers() {
  start();
  constexpr std::size_t kWords = kMiB / sizeof(long);
  auto* const words = static_cast<long*>(nvshmem_calloc(2, kMiB));
  constexpr std::size_t kStep = kWords / 64;  // a word in each piece that the proxy may cut
  for (std::size_t i = 0; i < kWords; i += kStep) write(words + i, me() + 1);
  write(words + kWords - 1, me() + 1);
  nvshmem_long_put(words + kWords, words, kWords, next());
  nvshmem_barrier_all();
  require(read(words + 2 * kWords - 1) == previous() + 1);
  for (std::size_t i = 0; i < kWords; i += kStep)
    require(read(words + kWords + i) == previous() + 1);
  nvshmem_barrier_all();
  nvshmem_long_get(words + kWords, words, kWords, next());
  require(read(words + 2 * kWords - 1) == next() + 1);
  nvshmem_finalize();
}

/// Moves 1 MiB there and back three times, of which the second is from a registered buffer.
void registered_buffer() {
  start();
  constexpr std::size_t kWords = kMiB / sizeof(long);
  auto* const words = static_cast<long*>(nvshmem_malloc(kMiB));
  std::vector<long> local(kWords + 1);
  for (long round = 1; round <= 3; ++round) {
    if (round == 2) require(nvshmemx_buffer_register(&local[1], kMiB) == 0);
    if (round == 3) require(nvshmemx_buffer_unregister(&local[1]) == 0);
    std::iota(local.begin(), local.end(), round);
    const std::vector<long> sent = local;
    nvshmem_long_put(words, &local[1], kWords, next());
    std::fill(local.begin() + 1, local.end(), 0);
    nvshmem_quiet();
    nvshmem_long_get_nbi(&local[1], words, kWords, next());
    nvshmem_quiet();
    require(local == sent);
  }
  require(nvshmemx_buffer_register(local.data(), kMiB) == 0);
  nvshmem_finalize();
}

/// Prints the share of a core that the process takes while it does nothing.
void idle() {
  start();
  exercise_heap();
  sleep_for(0.3);
  const std::clock_t before = std::clock();
  sleep_for(1);
  say(std::to_string(static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC));
  exercise_heap();
  nvshmem_finalize();
}

/// PE 1 freezes, so that its connections stay open, and is woken long after the timeout.
void frozen_peer() {
  start();
  long* const word = new_word();
  const pid_t self = getpid();
  if (me() == 1 && fork() == 0) {
    sleep_for(7);
    kill(self, SIGCONT);
    _exit(0);
  }
  if (me() == 1) raise(SIGSTOP);
  if (me() == 0) sleep_for(0.3);
  require(nvshmem_long_atomic_fetch_inc(word, next()) == 0);
  nvshmem_finalize();
}

void death_in_traffic() {
  start();
  long* const word = new_word();
  for (int i = 0; me() != 1 || i < 100; ++i) nvshmem_long_atomic_fetch_inc(word, next());
  raise(SIGKILL);
}

}  // namespace

Table proxy_scenarios() {
  return {{"unmapped", unmapped},
          {"large_transfers", large_transfers},
          {"registered_buffer", registered_buffer},
          {"idle", idle},
          {"frozen_peer", frozen_peer},
          {"death_in_traffic", death_in_traffic}};
}

}  // namespace scenario
