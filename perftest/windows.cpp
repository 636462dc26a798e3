// The cases on windows, which NVSHMEM lacks.
#include <nvshmem.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <stdexcept>

#include "perftest/trial.h"

#ifdef WARPSHMEM_VERSION
#include <warpshmem.h>

#include "warpshmem/api/embedding.h"

namespace warpshmem::perf {
namespace {

/// Each PE registers a cache with twice the pages that one call moves. PE 0 sends a random half of
/// its own to a random half of its peer's.
class WindowTrial final : public Trial {
 public:
  WindowTrial(const Case& measured, Job& job)
      : measured_(measured),
        job_(job),
        count_(static_cast<std::size_t>(measured.window)),
        bytes_(2 * count_ * measured.bytes),
        memory_(allocate()),
        there_(random_half(1)),
        here_(random_half(2)),
        lists_(job.backend().allocate(2 * list_bytes())) {
    job.backend().copy(lists_.get(), there_.data(), list_bytes());
    job.backend().copy(lists_.get() + list_bytes(), here_.data(), list_bytes());
    job.backend().fill(source(), bytes_, pattern_of(0));
    require(warpshmem_window_register(memory_.get(), 2 * bytes_, &window_));
  }
  ~WindowTrial() override {
    if (std::uncaught_exceptions() == 0) warpshmem_window_deregister(window_);
  }

  void reset() override { job_.backend().fill(memory_.get(), bytes_, Pattern::repeated(kPoison)); }

  double run(int iterations) override {
    nvshmem_barrier_all();
    const Stopwatch stopwatch;
    for (int i = 0; job_.me() == 0 && i < iterations; ++i) require(put());
    require(warpshmem_wait_for_device());
    return job_.maximum(stopwatch.seconds());
  }

  Check check() override {
    std::vector<Pattern> expected(2 * count_, Pattern::repeated(kPoison));
    for (std::size_t i = 0; job_.me() == job_.peer_of_first() && i < count_; ++i) {
      expected[static_cast<std::size_t>(there_[i])] =
          pattern_of(static_cast<std::size_t>(here_[i]));
    }
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      wrong +=
          job_.backend().count_wrong_bytes(page(memory_.get(), i), measured_.bytes, expected[i]);
    }
    return job_.maximum(static_cast<double>(wrong)) == 0 ? Check::ok : Check::wrong;
  }

 private:
  static void require(int code) {
    if (code != 0) throw std::runtime_error(warpshmem_last_error());
  }
  [[nodiscard]] Pattern pattern_of(std::size_t page) const {
    return {Pattern::Kind::data, 0, page * measured_.bytes};
  }

  [[nodiscard]] std::size_t list_bytes() const { return count_ * sizeof(std::int32_t); }
  /// The pages that are sent follow those that are received.
  [[nodiscard]] char* source() const { return memory_.get() + bytes_; }
  [[nodiscard]] char* page(char* cache, std::size_t index) const {
    return cache + index * measured_.bytes;
  }

  [[nodiscard]] std::shared_ptr<char> allocate() const {
    if (measured_.operation < Operation::heap_window_put)
      return job_.backend().allocate(2 * bytes_);
    const auto buffer = std::make_shared<SymmetricBuffer>(2 * bytes_);
    return {buffer, buffer->data()};
  }

  [[nodiscard]] std::vector<std::int32_t> random_half(unsigned seed) const {
    std::vector<std::int32_t> pages(2 * count_);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, std::mt19937(seed));
    pages.resize(count_);
    return pages;
  }

  [[nodiscard]] int put() const {
    const int peer = job_.peer_of_first();
    const std::size_t bytes = measured_.bytes;
    const bool on_stream = measured_.scope == Scope::stream;
    if ((info(measured_.operation).dimensions & kWindowed) == 0) {
      const std::size_t offset = static_cast<std::size_t>(there_[0]) * bytes;
      const char* const from = page(source(), static_cast<std::size_t>(here_[0]));
      return on_stream ? warpshmem_window_put_on_stream(window_, offset, from, bytes, peer, nullptr)
                       : warpshmem_window_put(window_, offset, from, bytes, peer);
    }
    const warpshmem_pages_t pages = {bytes, count_, lists_.get(), lists_.get() + list_bytes(),
                                     sizeof(std::int32_t)};
    return on_stream ? warpshmem_window_put_pages_on_stream(window_, 0, source(), bytes_, &pages,
                                                            peer, nullptr)
                     : warpshmem_window_put_pages(window_, 0, source(), bytes_, &pages, peer);
  }

  const Case& measured_;
  Job& job_;
  std::size_t count_;
  std::size_t bytes_;  ///< of a cache
  std::shared_ptr<char> memory_;
  std::vector<std::int32_t> there_;
  std::vector<std::int32_t> here_;
  std::shared_ptr<char> lists_;  ///< both, in the backend's memory
  warpshmem_window_t window_ = WARPSHMEM_WINDOW_INVALID;
};

}  // namespace

std::unique_ptr<Trial> make_window_trial(const Case& measured, Job& job) {
  return std::make_unique<WindowTrial>(measured, job);
}

}  // namespace warpshmem::perf

#else

std::unique_ptr<warpshmem::perf::Trial> warpshmem::perf::make_window_trial(const Case&, Job&) {
  throw std::logic_error("NVSHMEM has no windows");
}

#endif
