#include "perftest/measure.h"

#include <nvshmem.h>

#include <algorithm>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "perftest/layout.h"
#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

constexpr std::size_t kGuardBytes = 256;
constexpr double kMostIterations = 1e8;
constexpr double kMostGrowth = 100;

/// A source or a destination, in the heap unless it `is_ordinary`.
class Buffer {
 public:
  Buffer(std::size_t bytes, bool is_ordinary, Backend& backend) {
    if (is_ordinary) {
      ordinary_ = backend.allocate(bytes);
    } else {
      symmetric_.emplace(bytes);
    }
  }

  [[nodiscard]] char* data() const { return symmetric_ ? symmetric_->data() : ordinary_.get(); }

 private:
  std::optional<SymmetricBuffer> symmetric_;
  std::shared_ptr<char> ordinary_;
};

/// One operation between a source and a destination.
class BufferTrial final : public Trial {
 public:
  BufferTrial(const Case& measured, Job& job)
      : measured_(measured),
        job_(job),
        layout_(layout_after(0)),
        source_(layout_.source.bytes + kGuardBytes, measured.operation == Operation::ordinary_put,
                job.backend()),
        destination_(layout_.destination.bytes + kGuardBytes,
                     measured.operation == Operation::ordinary_get, job.backend()),
        signal_(sizeof(std::uint64_t)) {
    job_.backend().fill(source_.data(), layout_.source.bytes, layout_.source.pattern);
    reset();
  }

  void reset() override {
    Backend& backend = job_.backend();
    backend.fill(destination_.data(), layout_.destination.bytes, layout_.destination.pattern);
    backend.fill(destination_.data() + layout_.destination.bytes, kGuardBytes,
                 Pattern::repeated(kPoison));
    backend.fill(signal_.data(), sizeof(std::uint64_t), Pattern::repeated(0));
    done_ = 0;
    nvshmem_barrier_all();
  }

  double run(int iterations) override {
    const Work batch = work(iterations);
    const double seconds = job_.backend().time(measured_, batch);
    done_ += iterations;
    return job_.maximum(batch.iterations == 0 ? 0 : seconds);
  }

  Check check() override {
    std::vector<Segment> expected = layout_after(done_).expected;
    if (expected.empty()) return Check::no_data;
    expected.push_back({kGuardBytes, Pattern::repeated(kPoison)});
    std::size_t wrong = 0;
    const char* next = destination_.data();
    for (const Segment& segment : expected) {
      wrong += job_.backend().count_wrong_bytes(next, segment.bytes, segment.pattern);
      next += segment.bytes;
    }
    if (wrong != 0) {
      std::cerr << concat("warpshmem-perf: ", measured_.name(), ": wrong bytes on PE ", job_.me(),
                          ": ", wrong, " of ", next - destination_.data(), "\n");
    }
    return job_.maximum(static_cast<double>(wrong)) == 0 ? Check::ok : Check::wrong;
  }

 private:
  [[nodiscard]] Layout layout_after(std::uint64_t iterations) const {
    return layout_of(measured_, {job_.me(), job_.pes(), job_.peer_of_first()}, iterations);
  }

  [[nodiscard]] Work work(int iterations) const {
    const Callers callers = info(measured_.operation).callers;
    const int me = job_.me();
    const bool calls = me == 0 || callers == Callers::all ||
                       (callers == Callers::pair && me == job_.peer_of_first());
    Work batch = {.destination = destination_.data(),
                  .source = source_.data() + measured_.misalignment,
                  .signal = reinterpret_cast<std::uint64_t*>(signal_.data()),
                  .bytes = measured_.bytes,
                  .window = measured_.window,
                  .me = me,
                  .peer = me == 0 ? job_.peer_of_first() : 0,
                  .iterations = calls ? iterations : 0,
                  .done = done_};
    if (measured_.scope == Scope::memcpy) batch.bytes = floor_copy_bytes(measured_, job_.pes());
    if (measured_.needs_mapping() && pulls(measured_.operation)) {
      batch.source = static_cast<const char*>(nvshmem_ptr(batch.source, batch.peer));
    } else if (measured_.needs_mapping()) {
      batch.destination = static_cast<char*>(nvshmem_ptr(batch.destination, batch.peer));
    }
    return batch;
  }

  const Case& measured_;
  Job& job_;
  Layout layout_;
  Buffer source_;
  Buffer destination_;
  SymmetricBuffer signal_;
  std::uint64_t done_ = 0;
};

std::unique_ptr<Trial> make_trial(const Case& measured, Job& job) {
  if (measured.operation == Operation::moe) return make_moe_trial(measured, job);
  if (is_on_windows(measured.operation)) return make_window_trial(measured, job);
  if (is_on_files(measured.operation)) return make_file_trial(measured, job);
  return std::make_unique<BufferTrial>(measured, job);
}

/// The batch length that takes about `batch_seconds`. The search is also the warm-up.
int calibrate(Trial& trial, double batch_seconds) {
  trial.run(1);  // loads the kernels, so its time says nothing
  double iterations = 1;
  while (iterations < kMostIterations) {
    const double shortfall = batch_seconds / trial.run(static_cast<int>(iterations));
    iterations = std::clamp(iterations * std::min(shortfall, kMostGrowth), 1.0, kMostIterations);
    if (shortfall < 2) break;
  }
  return static_cast<int>(iterations);
}

Timing summarise(std::vector<double> samples) {
  std::ranges::sort(samples);
  const std::size_t count = samples.size();
  return {(samples[(count - 1) / 2] + samples[count / 2]) / 2, samples.front(), samples.back()};
}

Result startup_result(const Case& measured, Job& job) {
  const Startup startup = job.startup().value_or(Startup{});
  Result result = {measured};
  if (measured.operation == Operation::init) {
    result.timing = summarise({job.maximum(startup.seconds)});
  } else {
    result.gpu_bytes = job.maximum(startup.gpu_bytes / job.environment().pes_on_gpu);
  }
  return result;
}

}  // namespace

std::optional<std::string> missing_for(const Case& measured, const Job& job) {
  const Environment& environment = job.environment();
  const bool on_gpu = measured.scope != Scope::host || measured.operation == Operation::gpu_memory;
  if (on_gpu && environment.backend == "cpu") return "a GPU";
  if (is_startup(measured.operation) && !job.startup()) return "--rendezvous";
  if (!library_has(measured.operation, measured.scope)) return "a call that NVSHMEM lacks";
  if (measured.needs_mapping() && !environment.first_maps_peer) return "P2P";
  if (measured.operation == Operation::ping_pong && job.pes() < 2) return "two PEs";
  if (measured.operation == Operation::moe &&
      measured.grid.blocks > environment.gpu.multiprocessors) {
    return "an SM for each block";
  }
  return std::nullopt;
}

Result measure(const Case& measured, Effort effort, Job& job) {
  if (is_startup(measured.operation)) return startup_result(measured, job);
  const std::unique_ptr<Trial> owner = make_trial(measured, job);
  Trial& trial = *owner;
  const int iterations = calibrate(trial, effort.batch_seconds);
  trial.reset();
  const double ways = measured.operation == Operation::ping_pong ? 2 : 1;
  std::vector<double> samples(effort.repetitions);
  for (double& sample : samples) sample = trial.run(iterations) / iterations / ways;
  return {.measured = measured,
          .iterations = iterations,
          .timing = summarise(samples),
          .check = trial.check()};
}

}  // namespace warpshmem::perf
