#include "tests/recovery/workload.h"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>

namespace warpshmem::testing {
namespace {

/// They reach the LL protocol and the bulk algorithms.
constexpr std::array<std::size_t, 3> kCounts = {3, 2000, 40000};
constexpr std::size_t kWord = sizeof(std::uint64_t);

std::uint64_t* zeros(std::size_t count) {
  return static_cast<std::uint64_t*>(nvshmem_calloc(count, kWord));
}

}  // namespace

Workload::Workload(warpshmem_job_t job, std::vector<int> names)
    : job_(job),
      names_(std::move(names)),
      source_(zeros(kCounts.back())),
      dest_(zeros(kCounts.back())),
      signal_(zeros(1)) {}

std::vector<std::uint64_t> Workload::data_of(int pe, std::size_t count) const {
  std::vector<std::uint64_t> data(count);
  const auto name = static_cast<std::uint64_t>(names_.at(static_cast<std::size_t>(pe)));
  for (std::size_t i = 0; i < count; ++i) data[i] = ((rounds_ << 20) + i + 1) << (name * 3);
  return data;
}

bool Workload::holds(const std::uint64_t* words, int pe, const std::vector<std::uint64_t>& expected,
                     const char* what) const {
  std::vector<std::uint64_t> found(expected.size());
  nvshmem_getmem(found.data(), words, found.size() * kWord, pe);
  if (!is_running()) return false;
  if (found != expected) throw std::runtime_error(std::string(what) + " is wrong");
  return true;
}

bool Workload::sum(std::size_t count) {
  nvshmem_putmem(source_, data_of(me_, count).data(), count * kWord, me_);
  nvshmem_quiet();
  const int code = warpshmem_allreduce(NVSHMEM_TEAM_WORLD, dest_, source_, count, WARPSHMEM_UINT64,
                                       WARPSHMEM_SUM);
  if (code != 0) return false;
  std::vector<std::uint64_t> expected(count);
  for (int pe = 0; pe < pes_; ++pe) {
    for (std::size_t i = 0; const std::uint64_t term : data_of(pe, count)) expected[i++] += term;
  }
  return holds(dest_, me_, expected, "a sum");
}

bool Workload::pass_on(std::size_t count) {
  const int previous = (me_ + pes_ - 1) % pes_;
  nvshmem_barrier_all();
  nvshmem_putmem_signal(dest_, source_, count * kWord, signal_, rounds_, NVSHMEM_SIGNAL_SET,
                        (me_ + 1) % pes_);
  nvshmem_signal_wait_until(signal_, NVSHMEM_CMP_EQ, rounds_);
  if (!holds(dest_, me_, data_of(previous, count), "a put")) return false;
  if (!holds(source_, previous, data_of(previous, count), "a get")) return false;
  return nvshmem_barrier(NVSHMEM_TEAM_WORLD) == 0;
}

bool Workload::use_a_team() {
  nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
  if (nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, pes_, nullptr, 0, &team) != 0)
    return false;
  nvshmem_barrier(team);
  nvshmem_team_destroy(team);
  nvshmem_free(zeros(rounds_));
  return is_running();
}

bool Workload::use_a_window() {
  const std::size_t count = kCounts.back();
  std::vector<std::uint64_t> memory(1 + count);  // a signal, and the data
  warpshmem_window_t window = WARPSHMEM_WINDOW_INVALID;
  if (warpshmem_window_register(memory.data(), memory.size() * kWord, &window) != 0) return false;
  const int next = (me_ + 1) % pes_;
  const bool has_arrived =
      warpshmem_window_put(window, kWord, data_of(me_, count).data(), count * kWord, next) == 0 &&
      warpshmem_window_signal(window, 0, 1, NVSHMEM_SIGNAL_ADD, next) == 0 &&
      warpshmem_window_wait_until(window, 0, NVSHMEM_CMP_EQ, 1) == 0;
  const bool is_wrong = has_arrived && !std::equal(memory.begin() + 1, memory.end(),
                                                   data_of((me_ + pes_ - 1) % pes_, count).begin());
  if (warpshmem_window_deregister(window) != 0) throw std::runtime_error("a window stays open");
  if (is_wrong) throw std::runtime_error("a put to a window is wrong");
  return is_running();
}

bool Workload::round() {
  const std::size_t count = kCounts.at(++rounds_ % kCounts.size());
  return sum(count) && pass_on(count) && (rounds_ % 4 != 0 || use_a_team()) &&
         (rounds_ % 4 != 2 || use_a_window());
}

}  // namespace warpshmem::testing
