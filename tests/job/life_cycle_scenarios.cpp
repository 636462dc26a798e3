#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/job/scenario.h"

namespace scenario {
namespace {

bool is_initialized() { return nvshmemx_init_status() >= NVSHMEM_STATUS_IS_INITIALIZED; }

void plain() {
  start();
  exercise_heap();
  say(std::string("backend ") + warpshmem_backend());
  nvshmem_finalize();
}

/// Must come first in its process, before any GPU is selected.
void two_stages() {
  require(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
  require(nvshmem_my_pe() == 0 && nvshmem_n_pes() == 0 && nvshmem_error == 0);
  nvshmem_init();
  say(is_initialized() ? "init finished at once" : "init stopped at bootstrapped");
  require(nvshmemx_init_status() != NVSHMEM_STATUS_NOT_INITIALIZED);
  require(nvshmem_team_my_pe(NVSHMEMX_TEAM_NODE) == me());
  require(nvshmem_team_n_pes(NVSHMEM_TEAM_WORLD) == nvshmem_n_pes());
  platform::select_device();
  exercise_heap();
  require(is_initialized());
  nvshmem_finalize();
  require(nvshmemx_init_status() == NVSHMEM_STATUS_IS_BOOTSTRAPPED);
}

void counted() {
  start();
  const int pes = nvshmem_n_pes();
  long* word = new_word();

  nvshmemx_uniqueid_t id;
  nvshmemx_init_attr_t ignored = NVSHMEMX_INIT_ATTR_INITIALIZER;
  require(nvshmemx_get_uniqueid(&id) == 0);
  nvshmemx_set_attr_uniqueid_args(0, 1, &id, &ignored);
  require(nvshmemx_hostlib_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &ignored) == 0);
  require(nvshmem_n_pes() == pes);
  int provided = -1;
  require(nvshmem_init_thread(NVSHMEM_THREAD_MULTIPLE, &provided) == 0);
  require(provided == NVSHMEM_THREAD_SERIALIZED);

  nvshmem_finalize();
  nvshmemx_hostlib_finalize();
  exercise(word, sizeof *word);
  nvshmem_finalize();
  require(!is_initialized());
  nvshmem_finalize();  // one too many does no harm
}

/// Under NVSHMEM_MAX_TEAMS=7, as DeepEP sets it. The PEs outside the first team split it too.
void nested_splits() {
  start();
  nvshmem_team_t first = NVSHMEM_TEAM_WORLD;
  require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &first) == 0);
  require(first == (me() < 2 ? NVSHMEM_TEAMS_MIN : NVSHMEM_TEAM_INVALID));
  nvshmem_team_t second = NVSHMEM_TEAM_WORLD;
  const int code = nvshmem_team_split_strided(first, 0, 1, 1, nullptr, 0, &second);
  require(code == (me() < 2 ? NVSHMEMX_ERROR_OUT_OF_MEMORY : NVSHMEMX_ERROR_INVALID_VALUE));
  require(second == NVSHMEM_TEAM_INVALID);
  if (me() < 2) {
    require(nvshmem_barrier(first) == 0);
  } else {
    nvshmem_team_t column = second = NVSHMEM_TEAM_WORLD;
    require(nvshmem_team_split_2d(first, 1, nullptr, 0, &second, nullptr, 0, &column) == code);
    require(second == NVSHMEM_TEAM_INVALID && column == NVSHMEM_TEAM_INVALID);
  }
  exercise_heap();
  nvshmem_finalize();
}

/// Every PE makes an id, and gets PE 0's.
nvshmemx_uniqueid_t share_id() {
  nvshmemx_uniqueid_t id;
  require(nvshmemx_get_uniqueid(&id) == 0);
  void* shared = nvshmem_malloc(sizeof id);
  platform::copy(shared, &id, sizeof id);
  nvshmem_barrier_all();
  platform::copy(&id, nvshmem_ptr(shared, 0), sizeof id);
  nvshmem_free(shared);
  return id;
}

/// All but the last PE form a second job, in reverse order. Must come last in its process.
void smaller_job() {
  start();
  const int size = nvshmem_n_pes() - 1;
  const int rank = size - 1 - me();
  const nvshmemx_uniqueid_t id = share_id();
  nvshmem_finalize();
  if (rank < 0) return;

  nvshmemx_init_attr_t never_initialised;
  std::memset(&never_initialised, 0x5a, sizeof never_initialised);
  nvshmemx_set_attr_uniqueid_args(rank, size, &id, &never_initialised);
  nvshmemx_init_attr(NVSHMEMX_INIT_WITH_UNIQUEID, &never_initialised);
  exercise_heap();
  say("then PE " + std::to_string(me()) + " of " + std::to_string(nvshmem_n_pes()));
  nvshmem_finalize();
  require(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
}

/// Gives the memory in use at the height of the cycle.
std::size_t cycle() {
  start();
  void* never_freed = nvshmem_malloc(64 * kMiB);
  exercise(never_freed, 64 * kMiB);
  const std::size_t in_use = platform::memory_in_use();
  nvshmem_finalize();
  return in_use;
}

/// What the process holds between cycles, and the memory in use at the height of one.
struct Levels {
  std::size_t memory;
  Holdings held;
};

Levels after_cycles(int count) {
  std::size_t memory = 0;
  for (int i = 0; i < count; ++i) memory = cycle();
  const Holdings held = holdings();
  say("after " + std::to_string(count) + " more cycles: " + std::to_string(held.descriptors) +
      " descriptors, " + std::to_string(held.threads) + " threads, " +
      std::to_string(held.mappings) + " mappings, " + std::to_string(memory / kMiB) + " MiB");
  return {memory, held};
}

void cycles() {
  constexpr int kCycles = 10;
  const Levels before = after_cycles(2);
  const Levels after = after_cycles(kCycles);
  require(after.memory < before.memory + kCycles * 32 * kMiB);
  // The C library's caches make the counts wobble, but a leak adds at least one in each cycle.
  for (const auto count : {&Holdings::descriptors, &Holdings::threads, &Holdings::mappings}) {
    require(after.held.*count - before.held.*count < kCycles);
  }
}

void hundred_cycles() {
  const Levels before = after_cycles(5);
  const Levels after = after_cycles(100);
  require_no_more_than(before.held);
  require(after.held.mappings < before.held.mappings + 20);
  require(after.memory < before.memory + platform::memory_wobble());
}

/// PE 1 does `deed`, while PE 0 waits for a word that nobody sets and any others finalize.
void while_peers_wait(void (*deed)()) {
  start();
  long* word = new_word();
  say("unflushed words");
  nvshmem_barrier_all();
  if (me() == 0) platform::wait_until_set(word);
  if (me() == 1) {
    sleep_for(0.1);
    deed();
    say("still alive");
  }
  nvshmem_finalize();
  say("finalized");
}

/// Leaves words in a stream whose flush takes longer than the other PEs need to exit.
void say_slowly() {
  const auto write_late = [](void* /*cookie*/, const char* text, size_t bytes) {
    sleep_for(0.5);
    return ::write(STDOUT_FILENO, text, bytes);
  };
  std::fputs("slow words\n", fopencookie(nullptr, "w", {nullptr, write_late, nullptr, nullptr}));
}

void slow_pe() {
  start();
  long* word = new_word();
  write(word, 7);
  nvshmem_barrier_all();
  if (me() == 1) {
    sleep_for(2.5);
    require(nvshmem_long_g(word, 0) == 7);
  }
  nvshmem_finalize();
}

/// PE 0 leaves first, and its heap must outlast its main().
void no_finalize() {
  start();
  long* word = new_word();
  write(word, 7);
  nvshmem_barrier_all();
  if (me() == 0) return;
  sleep_for(0.2);
  require(nvshmem_long_g(word, 0) == 7);
  if (me() == 2) nvshmem_finalize();
}

void finalize_at_exit() {
  std::atexit([] {
    exercise_heap();
    nvshmem_finalize();
    say("finalized");
  });
  start();
}

void forked_child_exits() {
  start();
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) std::exit(9);
  int status = 0;
  require(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 9);
  exercise_heap();
  nvshmem_finalize();
}

void report_init_code() {
  say("code " + std::to_string(nvshmemx_hostlib_init_attr(0, nullptr)));
  say(warpshmem_last_error());
  require(nvshmemx_init_status() == NVSHMEM_STATUS_NOT_INITIALIZED);
}

void bad_attributes() {
  const auto refused = [](unsigned flags, nvshmemx_init_attr_t* attributes) {
    return nvshmemx_hostlib_init_attr(flags, attributes) == NVSHMEMX_ERROR_INVALID_VALUE;
  };
  nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
  require(refused(NVSHMEMX_INIT_WITH_UNIQUEID, nullptr));
  require(refused(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes));
  require(refused(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes));
  require(refused(64, &attributes));
  const nvshmemx_uniqueid_t blank = NVSHMEMX_UNIQUEID_INITIALIZER;
  nvshmemx_set_attr_uniqueid_args(0, 1, &blank, &attributes);
  require(refused(NVSHMEMX_INIT_WITH_UNIQUEID, &attributes));
}

}  // namespace

Table life_cycle_scenarios() {
  return {
      {"plain", plain},
      {"two_stages", two_stages},
      {"counted", counted},
      {"smaller_job", smaller_job},
      {"cycles", cycles},
      {"hundred_cycles", hundred_cycles},
      {"host_global_exit", [] { while_peers_wait([] { nvshmem_global_exit(42); }); }},
      {"host_global_exit_0", [] { while_peers_wait([] { nvshmem_global_exit(0); }); }},
      {"kernel_global_exit", [] { while_peers_wait([] { platform::global_exit(43); }); }},
      {"death", [] { while_peers_wait([] { raise(SIGKILL); }); }},
      {"exit_5", [] { while_peers_wait([] { std::exit(5); }); }},
      {"slow_global_exit", [] { while_peers_wait([] { say_slowly(), nvshmem_global_exit(42); }); }},
      {"slow_exit", [] { while_peers_wait([] { say_slowly(), std::exit(5); }); }},
      {"slow_mistake",
       [] { while_peers_wait([] { say_slowly(), nvshmem_long_p(nullptr, 1, 0); }); }},
      {"slow_pe", slow_pe},
      {"no_finalize", no_finalize},
      {"finalize_at_exit", finalize_at_exit},
      {"forked_child_exits", forked_child_exits},
      {"nested_splits", nested_splits},
      {"init", nvshmem_init},
      {"report_init_code", report_init_code},
      {"bad_attributes", bad_attributes},
      {"mend_size", [] { setenv("NVSHMEM_SYMMETRIC_SIZE", "64M", 1); }},
      {"malloc", [] { nvshmem_malloc(8); }},
  };
}

}  // namespace scenario
