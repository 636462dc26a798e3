#include "tools/doctor/validate/validation.h"

#include <algorithm>
#include <array>
#include <set>

#include "runtime/base/thread.h"
#include "tools/doctor/validate/collective_checks.h"
#include "tools/doctor/validate/findings.h"
#include "tools/doctor/validate/pairing.h"
#include "transports/kernel_access.h"

namespace warpshmem::doctor {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::array<const char*, 7> kCheckNames = {
    "puts and gets",        "the order of data and flags", "completion by a quiet",
    "words and atomics",    "contended atomics",           "a full queue",
    "latency and bandwidth"};
static_assert(kCheckNames.size() == static_cast<std::size_t>(Check::latency) + 1);

struct Breach {
  const char* text;
  /// Whether the PE that notices it was the target of the calls.
  bool shows_at_target = false;
};

/// By Rule.
constexpr std::array<Breach, 17> kBreaches = {{
    {"a signal that was set arrived before the data of its put", true},
    {"a signal that was added to arrived before the data of its put", true},
    {"a store after a fence arrived before an earlier put", true},
    {"an atomic after a fence arrived before an earlier put", true},
    {"a flag after a quiet arrived before an earlier put", true},
    {"a flag after the quiet of a channel arrived before an earlier put", true},
    {"an add on a channel arrived before an earlier put", true},
    {"a put and a get of the same bytes gave other data"},
    {"a strided put and get gave other data"},
    {"a store and a load of one word gave another value"},
    {"two stores with a fence between them changed places"},
    {"a put had not arrived after its quiet", true},
    {"a put had not arrived after its quiet", true},
    {"an atomic on the PE's own heap had not arrived after its quiet"},
    {"an atomic gave a wrong result"},
    {"contended adds were lost or repeated", true},
    {"a request in a full queue was lost or changed"},
}};
static_assert(kBreaches.size() == static_cast<std::size_t>(Rule::flood) + 1);

/// An mlx5 NIC counts WQEBBs in 16 bits.
constexpr unsigned kFloodSteps = 65536 / kFloodWords + 1;
constexpr std::size_t kMostBulkBytes = std::size_t{8} << 20;
constexpr std::size_t kLeastBulkBytes = std::size_t{1} << 20;
/// The rounds of a step double from pass to pass, up to this factor or this duration.
constexpr unsigned kMostLoad = 64;
constexpr Seconds kLongStep{0.25};

/// What a PE tells all others at the end of a step. Most have nothing to say, and send no bytes.
struct StepReport {
  enum Flag : std::uint8_t { kLong = 1, kEnoughLoad = 2, kOutOfTime = 4 };

  std::string kind_of_fault = {};
  std::string fault = {};
  std::optional<PairSpeed> speed = {};
  bool is_long = false;
};

/// Ends the job if a step takes too long. A call on a dead route would never return.
class StepTimer {
 public:
  StepTimer(Job& job, Seconds limit, const Emit& emit)
      : limit_(limit), emit_(emit), thread_(start_periodic("ws-doctor", Seconds(0.1), [this, &job] {
          const std::lock_guard lock(mutex_);
          if (!deadline_.passed()) return;
          job.abort(Error(Status::internal, work_, " has not ended within ", limit_.count(), " s"));
        })) {}

  void begin(const std::string& work) {
    emit_({{"stage", work}});
    const std::lock_guard lock(mutex_);
    work_ = work;
    deadline_ = Deadline::after(limit_);
  }
  void end() {
    const std::lock_guard lock(mutex_);
    deadline_ = Deadline::never();
  }

 private:
  Seconds limit_;
  const Emit& emit_;
  std::mutex mutex_;
  std::string work_;
  Deadline deadline_ = Deadline::never();
  std::jthread thread_;
};

class Validation {
 public:
  Validation(Job& job, OobGroup& world, Findings& findings, const ValidationTimes& times,
             const Emit& emit)
      : job_(job),
        device_(job.resources()->device()),
        network_(job.resources()->network()),
        world_(world),
        findings_(findings),
        times_(times),
        emit_(emit),
        timer_(job, times.longest_step, emit) {
    allocate();
    world.agree_on_status("the doctor's kernels", [&] { make_actors(); });
    choose_distances();
  }

  void run() {
    for (std::size_t i = 0; i < required_; ++i) check_pairs(distances_[i], true);
    // They rest on the rules above, and would fail in ways that say less.
    if (!findings_.has_faults()) check_collectives_of_all();
    is_complete_ = !has_skipped_a_step_;
    may_stop_ = true;
    publish();
    for (std::size_t next = required_; !is_over() && !findings_.has_faults(); ++next) {
      if (next == distances_.size()) {
        next = 0;
        if (!has(StepReport::kLong)) load_ = std::min(2 * load_, kMostLoad);
        check_collectives_of_all();
      }
      check_pairs(distances_[next], false);
    }
    const auto own_calls = [&] { return to_wire(calls_); };
    for (const Bytes& calls : world_.allgather("the doctor's count of calls", own_calls)) {
      all_calls_ += from_wire<std::uint64_t>(calls);
    }
    has_ended_ = true;
    publish();
  }

 private:
  [[nodiscard]] int pes() const { return static_cast<int>(world_.pes().size()); }
  [[nodiscard]] int pe_at(int distance) const { return (world_.rank() + pes() + distance) % pes(); }
  [[nodiscard]] const PeerRoute& route_to(int pe) const {
    return network_.routes()[static_cast<std::size_t>(pe)];
  }
  [[nodiscard]] bool has(StepReport::Flag flag) const { return (flags_ & flag) != 0; }
  /// The same on all PEs.
  [[nodiscard]] bool is_over() const {
    return has(StepReport::kOutOfTime) || (may_stop_ && has(StepReport::kEnoughLoad));
  }

  /// A small heap is no fault, so the large buffers shrink until they fit.
  void allocate() {
    for (std::size_t bulk = kMostBulkBytes;; bulk /= 2) {
      try {
        arena_ = static_cast<Arena*>(job_.resources()->heap().allocate(
            {"nvshmem_calloc", sizeof(Arena) + 2 * bulk, SymmetricHeap::kDefaultAlignment, true}));
        source_ = {reinterpret_cast<std::uint64_t*>(arena_ + 1), bulk / sizeof(std::uint64_t)};
        destination_ = {source_.data() + source_.size(), source_.size()};
        return;
      } catch (const CollectiveError&) {
        if (bulk == kLeastBulkBytes) throw;
      }
    }
  }

  void make_actors() {
    if (KernelAccess* const gpu = device_.kernel_access()) {
      actors_ = gpu_actors(job_);
      outside_ = gpu->allocate(kHeapPage);
    } else {
      actors_ = {cpu_threads(*job_.resources())};
      auto* const memory = new std::uint64_t[Arena::kBytes / sizeof(std::uint64_t)];
      outside_ = {memory, Undo([memory] { delete[] memory; })};
    }
    actors_.push_back(host_actor(job_, "the host", {}, [] {}));
  }

  /// First come those that some PE needs, to try each kind of route that it has.
  void choose_distances() {
    distances_ = distances_by_merit(pes());
    const auto kind_at = [&](int distance) {
      const int pe = pe_at(distance);
      const bool is_near = network_.nodes()[static_cast<std::size_t>(pe)] ==
                           network_.nodes()[static_cast<std::size_t>(world_.rank())];
      return set_of(route_to(pe).data) << 9 | set_of(route_to(pe).atomics) << 1 | (is_near ? 1 : 0);
    };
    const auto own_needs = [&] {
      WireWriter needs;
      for (const int distance : first_of_each_kind(distances_, kind_at)) needs.put(distance);
      return needs.take();
    };
    std::set<int> needed;
    for (const Bytes& needs : world_.allgather("the doctor's choice of pairs", own_needs)) {
      for (WireReader reader(needs); !reader.done();) needed.insert(reader.get<int>());
    }
    std::ranges::stable_partition(distances_, [&](int one) { return needed.contains(one); });
    required_ = needed.size();
    distances_.resize(std::clamp<std::size_t>(kMostDistances, required_, distances_.size()));
  }

  void check_pairs(int distance, bool floods) {
    // First, so that a pair is named even if it is too slow to get through the rest.
    if (distance != 0) play(actors_.front(), Check::latency, distance, 1);
    for (const Actors& actors : actors_) {
      play(actors, Check::transfers, distance, 20 * load_);
      play(actors, Check::ordering, distance, 4 * kWaysToFlag * load_);
      // Each PE sends in every other step, by a blocking put in two of four.
      for (int turn = 0; turn < 4; ++turn) play(actors, Check::completion, distance, 1);
      if (!actors.are_threads) continue;
      play(actors, Check::atomics, distance, 32 * load_);
      play(actors, Check::contention, distance, 16 * load_);
    }
    for (unsigned turn = 0; turn < (floods ? kFloodSteps : 1) && !findings_.has_faults(); ++turn) {
      play(actors_.front(), Check::flood, distance, 1);
    }
    if (!has_skipped_a_step_) checked_distances_.insert(distance);
  }

  [[nodiscard]] std::string name_route(int pe) const {
    const PeerRoute& route = route_to(pe);
    const char* const data = network_.name_of(route.data);
    if (route.atomics == route.data) return data;
    return concat(data, " with atomics by ", network_.name_of(route.atomics));
  }

  void play(const Actors& actors, Check check, int distance, unsigned rounds) {
    const int me = world_.rank();
    Step step = {.check = check,
                 .inspects = false,
                 .has_atomics = route_to(pe_at(distance)).atomics != TransportId::none,
                 .has_own_atomics = route_to(me).atomics != TransportId::none,
                 .me = me,
                 .to = pe_at(distance),
                 .from = pe_at(-distance),
                 .rounds = rounds,
                 .number = steps_,
                 .arena = arena_,
                 .outside = static_cast<unsigned char*>(outside_.address)};
    const std::string work = concat("checking ", kCheckNames.at(static_cast<std::size_t>(check)),
                                    " by ", actors.name, " from ", findings_.name_pe(me), " to ",
                                    findings_.name_pe(step.to), " over ", name_route(step.to));
    StepReport report;
    const auto act = [&] {
      timer_.begin(work);
      const StepResult result = actors.play(step);
      calls_ += result.calls;
      if (result.wrong != 0) describe_mismatch(actors, step, result.first, report);
      return result;
    };
    const auto first_half = [&] {
      const Clock::time_point start = Clock::now();
      const double microseconds = static_cast<double>(act().nanoseconds) / 1e3;
      report.is_long = rounds > 1 && Clock::now() - start > kLongStep;
      if (check != Check::latency) return;
      report.speed = {me, step.to, microseconds, measure_bandwidth(step.to)};
    };
    take_step(report, first_half, [&] {
      step.inspects = true;
      if (check == Check::completion || check == Check::contention) act();
    });
  }

  void describe_mismatch(const Actors& actors, const Step& step, const Mismatch& mismatch,
                         StepReport& report) const {
    const Breach& breach = kBreaches.at(static_cast<std::size_t>(mismatch.rule));
    int peer = breach.shows_at_target ? step.from : step.to;
    if (mismatch.rule == Rule::quiet_completes_puts_back) peer = step.to;
    if (mismatch.rule == Rule::quiet_completes_own_atomics) peer = step.me;
    report.kind_of_fault =
        concat(breach.text, ", in calls by ", actors.name, " over ", name_route(peer));
    report.fault = concat("from ", findings_.name_pe(breach.shows_at_target ? peer : step.me),
                          " to ", findings_.name_pe(breach.shows_at_target ? step.me : peer),
                          ", with 0x", std::hex, mismatch.seen, " in place of 0x",
                          mismatch.expected, std::dec, " at byte ", mismatch.offset);
  }

  /// In GB/s. The amount doubles until it takes long enough for the latency not to count.
  double measure_bandwidth(int pe) {
    constexpr Seconds kLongEnough{0.01};
    constexpr std::size_t kMostBytes = std::size_t{256} << 20;
    constexpr int kRepeats = 3;
    Operations& operations = device_.operations();
    double best = 0;
    std::size_t bytes = std::size_t{64} << 10;
    for (int repeats = 0; repeats < kRepeats;) {
      const Clock::time_point start = Clock::now();
      const std::size_t piece = std::min(bytes, source_.size_bytes());
      for (std::size_t sent = 0; sent < bytes; sent += piece) {
        operations.put({}, destination_.data(), source_.data(), piece, {pe}, Completion::at_quiet);
      }
      operations.quiet({});
      const Seconds taken = Clock::now() - start;
      best = std::max(best, static_cast<double>(bytes) / taken.count() / 1e9);
      if (taken < kLongEnough && bytes < kMostBytes) {
        bytes *= 2;
      } else {
        ++repeats;
      }
    }
    return best;
  }

  void check_collectives_of_all() {
    for (const Actors& actors : actors_) {
      if (!actors.collective) continue;
      check_collectives_of(actors, NVSHMEM_TEAM_WORLD, "all PEs");
      // Such a team is flat even if the world is not.
      if (std::ranges::count(network_.domains(), network_.domains().front()) != pes()) {
        check_collectives_of(actors, NVSHMEM_TEAM_SHARED, "NVSHMEM_TEAM_SHARED");
      }
    }
  }

  void check_collectives_of(const Actors& actors, int team, const char* team_name) {
    const std::string who = concat(" of ", team_name, " by ", actors.name);
    const std::string me = findings_.name_pe(world_.rank());
    const auto begin = [&](const std::string& call) {
      timer_.begin(concat("checking a collective", who, " (", call, ") on ", me));
    };
    StepReport report;
    const auto first_half = [&] {
      const CollectiveResult result =
          check_collectives({job_, actors, team, source_, destination_, steps_, begin});
      calls_ += result.calls;
      if (result.fault.empty()) return;
      report = {concat("a collective", who, " gave a wrong result"),
                concat("on ", me, ", where ", result.fault)};
    };
    take_step(report, first_half, [] {});
  }

  /// The halves fill in `report`. All PEs end the first before any begins the second.
  void take_step(const StepReport& report, const std::function<void()>& first_half,
                 const std::function<void()>& second_half) {
    has_skipped_a_step_ = is_over();
    if (has_skipped_a_step_) return;
    world_.agree_on_status("the doctor's checks", [&] {
      first_half();
      timer_.end();
    });
    const std::vector<Bytes> reports = world_.allgather("the doctor's inspection", [&] {
      second_half();
      timer_.end();
      device_.zero(&arena_->words, sizeof arena_->words);
      return encode_report(report);
    });
    ++steps_;
    bool has_news = false;
    for (int pe = 0; const Bytes& bytes : reports) has_news |= take_report(pe++, bytes);
    // What has been measured must outlast a later step that sticks.
    if (has_news || (report.speed && !may_stop_)) publish();
  }

  [[nodiscard]] Bytes encode_report(const StepReport& report) const {
    const Clock::time_point now = Clock::now();
    const int flags = (report.is_long ? StepReport::kLong : 0) |
                      (now - start_ >= times_.load ? StepReport::kEnoughLoad : 0) |
                      (now >= times_.last_step ? StepReport::kOutOfTime : 0);
    if ((flags & ~flags_) == 0 && report.fault.empty() && !report.speed) return {};
    WireWriter writer;
    writer.put(flags).put_text(report.kind_of_fault).put_text(report.fault);
    if (report.speed) writer.put(route_to(report.speed->to).data).put(*report.speed);
    return writer.take();
  }

  /// Tells whether it has a fault.
  bool take_report(int pe, const Bytes& bytes) {
    if (bytes.empty()) return false;
    WireReader reader(bytes);
    flags_ |= reader.get<int>();
    const std::string kind = reader.get_text();
    const std::string fault = reader.get_text();
    if (!fault.empty()) findings_.add_fault(kind, pe, fault);
    if (!reader.done() && world_.rank() == 0) {
      const auto transport = reader.get<TransportId>();
      findings_.add_speed(transport, reader.get<PairSpeed>());
    }
    return !fault.empty();
  }

  void publish() const {
    std::vector<std::string> errors = findings_.errors();
    const Json summary = findings_.summary();
    const char* verdict = summary.at("findings").empty() ? "passed" : "degraded";
    if (!is_complete_) verdict = "incomplete";
    if (!errors.empty() || !has_ended_) verdict = "failed";
    if (has_ended_ && !is_complete_ && errors.empty()) {
      errors.emplace_back(
          "the time ran out before every check had run on every kind of route; a larger --seconds "
          "gives it more");
    }
    Json validation = {{"verdict", verdict},
                       {"seconds", Seconds(Clock::now() - start_).count()},
                       {"callers", Json::array()},
                       {"calls", all_calls_},
                       {"checked_pairs", checked_distances_.size() * world_.pes().size()}};
    for (const Actors& actors : actors_) validation["callers"].push_back(actors.name);
    validation.update(summary);
    emit_({{"validation", validation}, {"faults", errors}});
  }

  Job& job_;
  Device& device_;
  const Network& network_;
  OobGroup& world_;
  Findings& findings_;
  const ValidationTimes& times_;
  const Emit& emit_;
  StepTimer timer_;
  Clock::time_point start_ = Clock::now();

  Arena* arena_ = nullptr;
  std::span<std::uint64_t> source_;
  std::span<std::uint64_t> destination_;
  GpuAccess::Allocation outside_ = {};
  std::vector<Actors> actors_;  ///< the first are threads
  std::vector<int> distances_;
  std::size_t required_ = 0;  ///< of the first distances

  // All PEs keep these alike.
  std::uint32_t steps_ = 0;
  unsigned load_ = 1;
  int flags_ = 0;
  bool may_stop_ = false;
  bool has_skipped_a_step_ = false;
  bool is_complete_ = false;
  bool has_ended_ = false;
  std::set<int> checked_distances_;
  std::uint64_t all_calls_ = 0;

  std::uint64_t calls_ = 0;
};

}  // namespace

void validate(Job& job, OobGroup& world, const Json& host, int gpu, const ValidationTimes& times,
              const Emit& emit) {
  emit({{"stage", "preparing the checks"}});
  Findings findings(world, job.resources()->network(), host, gpu);
  Validation(job, world, findings, times, emit).run();
}

}  // namespace warpshmem::doctor
