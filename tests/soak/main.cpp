// The soak's options, its rounds and its report.
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <string>
#include <vector>

#include "job.h"

namespace soak {
namespace {

constexpr const char* kUsage =
    "usage: soak [--operations N] [--seed N] [--deadline SECONDS] [--blocks N]\n"
    "            [--plant lost-puts|no-ordering]\n"
    "Numbers are whole, in digits. At most 8 PEs, 24 blocks and 86400 seconds.\n";
constexpr unsigned kPhasesPerRound = 12;
/// How long after the deadline a round may go on before it counts as stuck.
constexpr unsigned kGraceSeconds = 20;

#define SOAK_NAME(name) #name,
constexpr const char* kKindNames[] = {SOAK_KINDS(SOAK_NAME)};
constexpr const char* kScopeNames[] = {"thread", "warp", "block", "stream"};

struct Options {
  uint64_t operations = 100000, seed = 1, deadline = 120, blocks = 20;
  Fault fault = Fault::none;
};

bool read_number(const std::string& text, uint64_t least, uint64_t most, uint64_t& number) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end && number >= least && number <= most;
}

bool read_option(const std::string& name, const std::string& value, Options& options) {
  if (name == "--operations") return read_number(value, 1, UINT64_MAX, options.operations);
  if (name == "--seed") return read_number(value, 0, UINT64_MAX, options.seed);
  if (name == "--deadline") return read_number(value, 1, 86400, options.deadline);
  if (name == "--blocks") return read_number(value, 1, 24, options.blocks);
  options.fault = value == "lost-puts" ? Fault::lost_puts : Fault::no_ordering;
  return name == "--plant" && (value == "lost-puts" || value == "no-ordering");
}

void give_up(int /*signal*/) {
  constexpr char kText[] = "soak: stuck past the deadline; WARPSHMEM_WATCHDOG=5s shows where\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kText, sizeof kText - 1);
  _exit(1);
}

template <class T>
T read_back(const T& stored) {
  T value;
  copy(&value, &stored, sizeof value);
  return value;
}

template <class T>
T read_from(int pe, const T& symmetric) {
  T value;
  nvshmem_getmem(&value, &symmetric, sizeof value, pe);
  return value;
}

void add_to(Tally& sum, const Tally& more) {
  for (int i = 0; i < kKinds; ++i) sum.calls[i] += more.calls[i];
  for (int i = 0; i < kScopes; ++i) sum.scopes[i] += more.scopes[i];
  sum.wrong += more.wrong;
  sum.late += more.late;
  sum.added += more.added;
  sum.tickets += more.tickets;
  sum.ticket_hashes += more.ticket_hashes;
}

uint64_t operations_in(const Tally& tally) {
  return std::accumulate(tally.calls, tally.calls + kKinds, uint64_t{0});
}

/// Its memory is null if there is too little.
Job make_job(const Options& options) {
  Job job{};
  job.me = nvshmem_my_pe();
  job.pes = nvshmem_n_pes();
  job.seed = options.seed;
  job.fault = options.fault;
  count_actors(static_cast<unsigned>(options.blocks), job);
  job.small.cell_bytes = 64;
  job.medium.cell_bytes = 2 << 10;
  job.large.cell_bytes = 48 << 10;
  size_t bytes = sizeof(Common);
  unsigned actors = 0;
  for (Cast* cast : {&job.small, &job.medium, &job.large}) {
    cast->first_actor = actors;
    cast->offset = bytes;
    actors += cast->actors;
    bytes += cast->actors * cast->area_bytes(job.pes);
  }
  // Some twenty rounds or more, unless they would be too short for calls to collide on a cell.
  job.steps = static_cast<unsigned>(
      std::clamp<uint64_t>(options.operations / actors / job.pes / 32, 32, 200));
  job.heap = static_cast<Common*>(nvshmem_calloc(1, bytes));
  job.local = static_cast<Common*>(allocate_zeroed(bytes));
  return job;
}

void make_noise(const Job& job) {
  std::vector<uint64_t> noise(kNoiseBytes / 8);
  Dice dice(job.seed, UINT64_MAX, 0);
  for (uint64_t& word : noise) word = dice.bits();
  for (Common* side : {job.heap, job.local}) copy(side->noise, noise.data(), kNoiseBytes);
}

/// Makes this member's buffers differ from those of the others.
void place_buffers_alone(Phase& phase, Dice& own, unsigned alignment) {
  if (phase.is_typed) alignment = 1;
  phase.source_offset = own.below(kGap) & -alignment;
  phase.destination_offset = own.below(kGap) & -alignment;
  phase.has_ordinary_source = phase.scope == Scope::stream && own.one_in(2);
  phase.has_ordinary_destination = phase.scope == Scope::stream && own.one_in(2);
}

Phase plan_phase(const Job& job, unsigned step, nvshmem_team_t split_team) {
  Dice dice(job.seed, job.round, ~uint64_t{step});
  Phase phase{};
  phase.step = step;
  phase.is_typed = dice.one_in(2);
  phase.kind = phase.is_typed ? dice.among(Kind::broadcast, Kind::rmsnorm)
                              : dice.among(Kind::barrier, Kind::reducescatter);
  phase.scope = phase.is_typed ? Scope::stream : static_cast<Scope>(dice.below(kScopes));
  const bool is_cpu = std::strcmp(warpshmem_backend(), "cpu") == 0;
  if (is_cpu && phase.scope != Scope::stream) phase.scope = Scope::thread;
  if (!is_cpu && !kernels_have(phase.kind, phase.scope)) phase.scope = Scope::block;
  phase.team = dice.one_in(2) ? split_team : NVSHMEM_TEAM_WORLD;
  phase.rank = nvshmem_team_my_pe(phase.team);
  phase.size = nvshmem_team_n_pes(phase.team);
  phase.root = static_cast<int>(dice.below(phase.size));
  phase.next_pe =
      nvshmem_team_translate_pe(phase.team, (phase.rank + 1) % phase.size, NVSHMEM_TEAM_WORLD);
  const bool has_words = between(phase.kind, Kind::reduce, Kind::reduce_to_root);
  const unsigned alignment = has_words ? 4 << dice.below(3) : 1 << dice.below(5);
  // A lone GPU thread would take longer over more than all the actors take over their round.
  unsigned most = phase.scope == Scope::thread && !is_cpu ? 512 : kMostCollectiveBytes;
  if (phase.scope == Scope::stream) most = kMostStreamBytes;
  phase.bytes = (dice.up_to(most - alignment) + alignment) & -alignment;
  phase.source_offset = dice.below(16) & -alignment;
  phase.destination_offset = dice.below(16) & -alignment;
  if (phase.kind == Kind::rmsnorm) {
    phase.row_length = 1 + dice.up_to(8191);
    phase.bytes = 2 * phase.row_length * std::max(phase.bytes / 2 / phase.row_length, 1U);
  }
  // The two halves of the split must not pass for each other.
  phase.noise_start =
      dice.below(kNoiseStarts) + nvshmem_team_translate_pe(phase.team, 0, NVSHMEM_TEAM_WORLD);
  // A barrier's put needs a symmetric destination.
  if (phase.kind != Kind::barrier && dice.one_in(2)) {
    Dice own(dice.bits(), job.round, job.me);
    place_buffers_alone(phase, own, alignment);
  }
  return phase;
}

void play_round(const Job& job, nvshmem_team_t split_team, Tally& of_host) {
  start_actors(job);
  for (unsigned step = 0; step < kPhasesPerRound; ++step) {
    const Phase phase = plan_phase(job, step, split_team);
    start_phase(job, phase);
    const auto count = [&](Kind kind) {
      ++of_host.calls[static_cast<int>(kind)];
      ++of_host.scopes[static_cast<int>(phase.scope)];
    };
    count(Kind::sync);
    count(phase.kind);
    if (phase.kind == Kind::barrier) count(Kind::put_nbi);
  }
  finish();
}

/// Every PE gets the same sum.
Tally sum_over_job(const Job& job, const Tally& of_host) {
  Tally own = read_back(job.local->tally);
  add_to(own, of_host);
  copy(&job.heap->tally, &own, sizeof own);
  nvshmem_barrier_all();
  Tally sum{};
  for (int pe = 0; pe < job.pes; ++pe) add_to(sum, read_from(pe, job.heap->tally));
  nvshmem_barrier_all();
  return sum;
}

/// Done one after another, the calls would have drawn each ticket once and lost no add.
bool contended_words_agree(const Job& job, const Tally& tally) {
  uint64_t total = 0;
  uint64_t tickets = 0;
  uint64_t hashes = 0;
  for (int pe = 0; pe < job.pes; ++pe) {
    total += read_from(pe, job.heap->total);
    const uint64_t drawn = read_from(pe, job.heap->next_ticket);
    if (drawn > tally.tickets) return false;
    tickets += drawn;
    for (uint64_t ticket = 0; ticket < drawn; ++ticket) hashes += scramble(ticket * kMostPes + pe);
  }
  return total == tally.added && tickets == tally.tickets && hashes == tally.ticket_hashes;
}

void report_own(const Job& job, const Options& options) {
  std::string routes;
  for (int pe = 0; pe < job.pes; ++pe) routes += std::string(" ") + warpshmem_route(pe);
  std::printf("PE %d: routes:%s\n", job.me, routes.c_str());
  if (read_back(job.local->tally).wrong == 0) return;
  const Mismatch first = read_back(job.local->first);
  const std::string who = first.actor < 0 ? "collective" : "actor " + std::to_string(first.actor);
  std::printf(
      "PE %d: first mismatch: round %u, step %u, %s (%s), %s with PE %d, byte %u: expected "
      "%#" PRIx64 ", saw %#" PRIx64 "; replay with %d PEs and --seed %" PRIu64
      " --operations %" PRIu64 " --blocks %" PRIu64 "\n",
      job.me, first.round, first.step, who.c_str(), kScopeNames[static_cast<int>(first.scope)],
      kKindNames[static_cast<int>(first.kind)], first.pe, first.byte, first.expected, first.seen,
      job.pes, options.seed, options.operations, options.blocks);
}

void print_counts(const char* title, const char* const* names, const uint64_t* counts, int size) {
  std::printf("%s:", title);
  for (int i = 0; i < size; ++i) std::printf(" %s=%" PRIu64, names[i], counts[i]);
  std::printf("\n");
}

bool run(Job& job, const Options& options) {
  make_noise(job);
  nvshmem_team_t row = NVSHMEM_TEAM_INVALID;
  nvshmem_team_t column = NVSHMEM_TEAM_INVALID;
  if (nvshmem_team_split_2d(NVSHMEM_TEAM_WORLD, 2, nullptr, 0, &row, nullptr, 0, &column) != 0) {
    std::fprintf(stderr, "soak: %s\n", warpshmem_last_error());
    return false;
  }
  nvshmem_barrier_all();
  const auto start = std::chrono::steady_clock::now();
  double seconds = 0;
  Tally of_host{};
  Tally sum{};
  for (; operations_in(sum) < options.operations && sum.wrong + sum.late == 0; ++job.round) {
    play_round(job, job.round % 4 < 2 ? column : row, of_host);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    of_host.late = seconds > static_cast<double>(options.deadline) ? 1 : 0;
    sum = sum_over_job(job, of_host);
  }
  report_own(job, options);
  const bool is_whole = operations_in(sum) >= options.operations;
  if (job.me == 0) {
    if (!contended_words_agree(job, sum)) {
      std::printf("soak: the contended words lost or repeated an atomic\n");
      ++sum.wrong;
    }
    print_counts("by kind", kKindNames, sum.calls, kKinds);
    print_counts("by scope", kScopeNames, sum.scopes, kScopes);
    std::printf("soak: %" PRIu64 " operations, %" PRIu64 " wrong; %d PEs, %s, seed %" PRIu64
                ", %u rounds, %.1f s%s\n",
                operations_in(sum), sum.wrong, job.pes, warpshmem_backend(), job.seed, job.round,
                seconds, sum.late != 0 && !is_whole ? "; stopped by the deadline" : "");
  }
  std::fflush(stdout);
  return sum.wrong == 0 && is_whole;
}

int refuse() {
  std::fputs(kUsage, stderr);
  return 2;
}

}  // namespace
}  // namespace soak

int main(int argc, char** argv) {
  soak::Options options;
  for (int i = 1; i < argc; i += 2) {
    if (i + 1 == argc || !read_option(argv[i], argv[i + 1], options)) return soak::refuse();
  }
  if (!soak::open_device()) return 77;
  nvshmem_init();
  if (nvshmem_n_pes() > soak::kMostPes) return soak::refuse();
  std::signal(SIGALRM, soak::give_up);
  alarm(static_cast<unsigned>(options.deadline) + soak::kGraceSeconds);
  soak::Job job = make_job(options);
  if (job.heap == nullptr || job.local == nullptr) {
    std::fputs("soak: out of memory\n", stderr);
    return 1;
  }
  const bool passed = run(job, options);
  nvshmem_free(job.heap);
  soak::release(job.local);
  nvshmem_finalize();
  return passed ? 0 : 1;
}
