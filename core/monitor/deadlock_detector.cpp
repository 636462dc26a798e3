#include "core/monitor/deadlock_detector.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "runtime/base/log.h"
#include "runtime/base/thread.h"

namespace warpshmem {
namespace {

/// No predefined team has this context id, and the others' are random.
constexpr std::uint64_t kDetectorContextId = UINT64_MAX;
constexpr int kLooksPerThreshold = 4;
/// Keeps a PE's list of dependencies within kMaxContribution.
constexpr std::size_t kMostWithheld = 1024;

struct JobIsOver {};

enum class PeState : std::uint8_t { at_work, waiting, parting };

/// Ours, or one of the CUDA driver's, which are named as in cuda-EvtHandlr and cuda00001400006.
bool is_a_library_thread(const std::string& name) {
  return name.starts_with("warpshmem-") || name.starts_with("cuda-") || name.starts_with("cuda0");
}

std::string name_call(const TeamCall& call, int handle) {
  return handle == NVSHMEM_TEAM_WORLD ? call.name : concat(call.name, "(team ", handle, ")");
}

/// Gives the calls that can never end. Call `i` needs all of `needs[i]` to end first.
std::vector<bool> find_endless(const std::vector<std::set<std::size_t>>& needs) {
  std::vector<bool> is_endless(needs.size(), true);
  for (bool changed = true; std::exchange(changed, false);) {
    for (std::size_t call = 0; call < needs.size(); ++call) {
      const bool is_held = std::ranges::any_of(
          needs[call], [&](std::size_t other) -> bool { return is_endless[other]; });
      if (is_endless[call] && !is_held) {
        is_endless[call] = false;
        changed = true;
      }
    }
  }
  return is_endless;
}

}  // namespace

bool program_has_threads() {
  std::string own_name;
  std::ifstream("/proc/self/comm") >> own_name;
  int count = 0;
  std::error_code error;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", error)) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    // A program's threads inherit its name, whatever that is.
    if (name == own_name || !is_a_library_thread(name)) ++count;
  }
  return count != 1;
}

struct DeadlockDetector::Wait {
  std::uint64_t context_id = 0;
  int handle = 0;
  TeamCall call;

  bool operator==(const Wait&) const = default;
};

struct DeadlockDetector::Survey {
  std::vector<Wait> waits;  ///< each once, in the same order on all PEs
  std::vector<std::optional<std::size_t>> wait_of_pe;
  std::size_t parting = 0;
};

DeadlockDetector::DeadlockDetector(Control& control, const TeamTable& teams, Plan plan)
    : control_(control), teams_(teams), plan_(std::move(plan)) {
  thread_ = start_thread("warpshmem-calls", [this] {
    try {
      run();
    } catch (const JobIsOver&) {  // NOLINT(bugprone-empty-catch): whoever ended it says why
    } catch (const std::exception&) {
      plan_.abort(current_error().after("comparing collective calls: "));
    }
  });
}

DeadlockDetector::~DeadlockDetector() {
  std::unique_lock lock(mutex_);
  stage_ = Stage::abandoned;
  const bool must_be_released = is_in_allgather_;
  lock.unlock();
  changed_.notify_all();
  if (must_be_released) {
    control_.broadcast_abort(
        Abort::for_error(Error(Status::internal, "it left without finalize"), control_.rank()));
  }
}

void DeadlockDetector::part() {
  {
    const std::lock_guard lock(mutex_);
    stage_ = Stage::parting;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

// Every choice here depends only on what all PEs have heard, so they stay in step.
void DeadlockDetector::run() {
  while (true) {
    const std::optional<Wait> own = await_survey();
    const Survey survey = take_survey(own);
    if (survey.parting == survey.wait_of_pe.size()) return;
    if (survey.parting != 0 || survey.waits.size() < 2) continue;
    std::optional<Error> deadlock = find_deadlock(survey, own, false);
    if (deadlock && plan_.await_kernels) {
      deadlock = find_deadlock(survey, own, !kernels_end_in_time(own, *deadlock));
    }
    if (deadlock) plan_.abort(*deadlock);
  }
}

std::optional<DeadlockDetector::Wait> DeadlockDetector::own_wait() const {
  for (const auto& [handle, members] : teams_.groups()) {
    if (auto call = members->call_log().open_call()) {
      return Wait{members->context_id(), handle, std::move(*call)};
    }
  }
  return std::nullopt;
}

std::optional<DeadlockDetector::Wait> DeadlockDetector::await_survey() {
  const Deadline due = Deadline::after(plan_.survey_period);
  std::optional<Wait> seen;
  Deadline threshold = Deadline::never();
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, plan_.threshold / kLooksPerThreshold,
                            [&] { return stage_ != Stage::running; })) {
    if (std::optional<Wait> now = own_wait(); now != seen) {
      seen = std::move(now);
      threshold = seen ? Deadline::after(plan_.threshold) : Deadline::never();
    }
    if (threshold.passed() || due.passed()) return seen;
  }
  return std::nullopt;
}

std::vector<Bytes> DeadlockDetector::allgather(ByteView contribution) {
  {
    const std::lock_guard lock(mutex_);
    if (stage_ == Stage::abandoned) throw JobIsOver{};
    is_in_allgather_ = true;
  }
  const Undo over([this] {
    const std::lock_guard lock(mutex_);
    is_in_allgather_ = false;
  });
  try {
    return control_.allgather(
        {kDetectorContextId, allgathers_++, control_.size(), control_.rank(), "deadlock survey"},
        contribution, Deadline::never());
  } catch (const Error&) {
    throw JobIsOver{};
  }
}

DeadlockDetector::Survey DeadlockDetector::take_survey(const std::optional<Wait>& own) {
  WireWriter note;
  if (own) {
    const auto& [is_allgather, number, name] = own->call;
    note.put(PeState::waiting).put(own->context_id).put(own->handle);
// Inlined this often, the growth of a vector looks to gcc 12 like an overflow.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Warray-bounds"
#pragma GCC diagnostic ignored "-Wstringop-overflow"
    note.put(is_allgather).put(number).put_text(name);
#pragma GCC diagnostic pop
  } else {
    const std::lock_guard lock(mutex_);
    note.put(stage_ == Stage::parting ? PeState::parting : PeState::at_work);
  }
  Survey survey;
  std::map<std::string, std::size_t> index_of_note;
  for (const Bytes& bytes : allgather(note.take())) {
    WireReader reader(bytes);
    const auto pe_state = reader.get<PeState>();
    survey.wait_of_pe.emplace_back();
    if (pe_state == PeState::parting) ++survey.parting;
    if (pe_state != PeState::waiting) continue;
    const auto [known, is_new] = index_of_note.try_emplace(
        {reinterpret_cast<const char*>(bytes.data()), bytes.size()}, survey.waits.size());
    survey.wait_of_pe.back() = known->second;
    if (!is_new) continue;
    survey.waits.push_back({reader.get<std::uint64_t>(),
                            reader.get<int>(),
                            {reader.get<bool>(), reader.get<std::uint64_t>(), reader.get_text()}});
  }
  return survey;
}

/// A mark that this PE still waits, and the calls of the survey that it cannot make before its own
/// ends. Empty if its own has ended.
Bytes DeadlockDetector::dependencies(const Survey& survey, const std::optional<Wait>& own,
                                     bool kernels_may_run) const {
  if (!own) return {};
  // An allgather changes the heap or the teams, so no other thread may make a call beside it.
  const bool is_only_caller =
      !kernels_may_run && (own->call.is_allgather || !program_has_threads());
  const auto teams = teams_.groups();
  std::vector<std::uint32_t> withheld;
  for (std::uint32_t index = 0; index < survey.waits.size(); ++index) {
    const auto& [context_id, handle, call] = survey.waits[index];
    const auto team = teams.find(handle);
    if (team == teams.end() || team->second->context_id() != context_id) continue;
    // Members that are in different collectives of one team find that out by themselves.
    const bool holds_team = !own->call.is_allgather && own->context_id == context_id;
    if (!call.is_allgather && (holds_team || !is_only_caller)) continue;
    if (team->second->call_log().begun(call.is_allgather) <= call.number) withheld.push_back(index);
  }
  if (own_wait() != own) return {};
  withheld.resize(std::min(withheld.size(), kMostWithheld));
  WireWriter report;
  report.put(PeState::waiting);
  for (const std::uint32_t index : withheld) report.put(index);
  return report.take();
}

std::optional<Error> DeadlockDetector::find_deadlock(const Survey& survey,
                                                     const std::optional<Wait>& own,
                                                     bool kernels_may_run) {
  const std::vector<Bytes> reports = allgather(dependencies(survey, own, kernels_may_run));
  std::vector<std::set<std::size_t>> needs(survey.waits.size());
  for (std::size_t pe = 0; pe < reports.size(); ++pe) {
    if (reports[pe].empty()) continue;
    WireReader reader(reports[pe]);
    reader.get<PeState>();
    while (!reader.done()) needs.at(reader.get<std::uint32_t>()).insert(*survey.wait_of_pe[pe]);
  }
  const std::vector<bool> is_endless = find_endless(needs);
  std::vector<int> pes;
  std::vector<std::string> calls;
  for (std::size_t pe = 0; pe < reports.size(); ++pe) {
    if (reports[pe].empty() || !is_endless[*survey.wait_of_pe[pe]]) continue;
    const Wait& wait = survey.waits[*survey.wait_of_pe[pe]];
    pes.push_back(static_cast<int>(pe));
    calls.push_back(name_call(wait.call, wait.handle));
  }
  is_suspect_ = std::ranges::count(pes, control_.rank()) != 0;
  if (pes.empty()) return std::nullopt;
  return reported_by(pes.front(),
                     Error(Status::symmetry, "the PEs make different collective calls: ",
                           name_holders(calls, pes), "; each waits for the other"),
                     kSameOrderRule);
}

/// Takes `proof` on every PE. A PE in a collective has a kernel of ours running, so it cannot tell.
bool DeadlockDetector::kernels_end_in_time(const std::optional<Wait>& own, const Error& cycle) {
  const bool can_tell = is_suspect_ && own->call.is_allgather;
  const Kernels kernels = plan_.kernels();
  std::unique_lock lock(mutex_);
  // An earlier probe says nothing of the kernels that were launched after it began.
  const bool probes = can_tell && kernels == Kernels::can_be_awaited && probe_ != Probe::waiting;
  if (probes) start_probe();
  const auto pause = [&](Seconds span) {
    static_cast<void>(Deadline::after(span).wait([&](Seconds slice) {
      return changed_.wait_for(lock, slice, [&] { return stage_ != Stage::running; });
    }));
  };
  pause(plan_.proof / 3);
  const bool have_ended = probes && probe_ == Probe::kernels_ended;
  // The last kernel may have made the call, and the other PEs need time to leave theirs.
  pause(plan_.proof * 2 / 3);
  lock.unlock();
  if (!can_tell || kernels == Kernels::can_be_awaited) return have_ended;
  return kernels == Kernels::make_no_calls || outlasts_timeout(*own, cycle);
}

/// The caller holds the lock.
void DeadlockDetector::start_probe() {
  if (prober_.joinable()) prober_.join();
  probe_ = Probe::waiting;
  const auto probe = [this] {
    Probe outcome = Probe::kernels_ended;
    try {
      plan_.await_kernels();
    } catch (const std::exception&) {
      outcome = Probe::none;
    }
    const std::lock_guard reporting(mutex_);
    probe_ = outcome;
  };
  try {
    prober_ = start_thread("warpshmem-probe", probe);
  } catch (const Error&) {
    probe_ = Probe::none;
  }
}

bool DeadlockDetector::outlasts_timeout(const Wait& own, const Error& cycle) {
  if (own_wait() != own) return false;
  if (!unproven_ || unproven_->context_id != own.context_id ||
      unproven_->number != own.call.number) {
    unproven_ = {own.context_id, own.call.number, Deadline::Clock::now()};
    log_warning(cycle.what(),
                ". Unless a kernel or a graph of this PE makes the missing call, the ",
                "job ends in ", plan_.timeout.count(), " s (WARPSHMEM_TIMEOUT)");
  }
  return Deadline::Clock::now() - unproven_->since >= plan_.timeout;
}

}  // namespace warpshmem
