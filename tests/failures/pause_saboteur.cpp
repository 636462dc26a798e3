// Scenarios in which something befalls PE 1 just as it hands a peer the descriptor of its heap.
#include <dlfcn.h>
#include <sys/socket.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>

#include "tests/job/scenario.h"

namespace {

/// It strikes once, and gives the errno of the call or 0.
using Mishap = int (*)();
std::atomic<Mishap> next_mishap = nullptr;

int stop_beyond_the_timeout() {
  sigevent waking{};
  waking.sigev_notify = SIGEV_SIGNAL;
  waking.sigev_signo = SIGCONT;
  timer_t timer{};
  const itimerspec when = {{1, 0},
                           {std::strtol(std::getenv("WARPSHMEM_TIMEOUT"), nullptr, 10) + 1, 0}};
  scenario::require(timer_create(CLOCK_MONOTONIC, &waking, &timer) == 0 &&
                    timer_settime(timer, 0, &when, nullptr) == 0);
  raise(SIGSTOP);
  timer_delete(timer);
  return 0;
}

int be_killed() { return raise(SIGKILL); }

int lack_descriptors() { return ETOOMANYREFS; }

/// More than the heap grows by in advance, so that a failed growth is not tried again smaller.
constexpr std::size_t kWqebbBytes = 64 * scenario::kMiB;

void allocate() { scenario::exercise_heap(kWqebbBytes); }

void be_refused_once() {
  scenario::require(nvshmem_malloc(kWqebbBytes) == nullptr);
  allocate();
}

void make_a_team() {
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  scenario::require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, nvshmem_n_pes(), nullptr,
                                               0, &team) == 0);
  scenario::require(nvshmem_barrier(team) == 0);
}

template <Mishap Befalls, void (*Call)()>
void during() {
  scenario::start();
  if (scenario::me() == 1) next_mishap = Befalls;
  Call();
  scenario::require(next_mishap == nullptr);
  nvshmem_finalize();
}

const bool has_pause_scenarios = [] {
  scenario::table().insert({{"stopped_in_malloc", during<stop_beyond_the_timeout, allocate>},
                            {"stopped_in_split", during<stop_beyond_the_timeout, make_a_team>},
                            {"killed_in_malloc", during<be_killed, allocate>},
                            {"unsent_descriptor", during<lack_descriptors, be_refused_once>}});
  return true;
}();

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's are reserved
extern "C" ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  const Mishap mishap = message->msg_controllen != 0 ? next_mishap.exchange(nullptr) : nullptr;
  if (const int error = mishap != nullptr ? mishap() : 0) {
    errno = error;
    return -1;
  }
  return reinterpret_cast<decltype(&sendmsg)>(dlsym(RTLD_NEXT, "sendmsg"))(fd, message, flags);
}
