#include "tools/doctor/validate/collective_checks.h"

#include <algorithm>
#include <array>

namespace warpshmem::doctor {
namespace {

constexpr std::array<const char*, 12> kKindNames = {
    "sync",           "barrier",          "broadcast", "fcollect", "alltoall",  "allreduce",
    "reduce-scatter", "reduce to a root", "gather",    "scatter",  "alltoallv", "send and receive"};
static_assert(kKindNames.size() == static_cast<std::size_t>(CallKind::send) + 1);

/// Past the LL protocol, and into several stripes.
constexpr std::size_t kMostCollectiveWords = std::size_t{64} << 10;
constexpr std::uint64_t kUntouched = 0xa5a5'a5a5'a5a5'a5a5;

class CollectiveCheck {
 public:
  CollectiveCheck(const CollectiveTrial& trial, CallKind kind, bool is_large)
      : trial_(trial),
        members_(*trial.job.teams().at(trial.team).members),
        kind_(kind),
        size_(members_.pes().size()),
        rank_(static_cast<std::size_t>(members_.rank())),
        root_(trial.number % size_),
        has_sliced_source_(scatters(kind) || kind == CallKind::alltoallv),
        has_sliced_destination_(gathers(kind) || kind == CallKind::alltoallv) {
    const std::size_t slices = has_sliced_source_ || has_sliced_destination_ ? size_ : 1;
    const std::size_t room = std::min(trial.source.size() - 1, kMostCollectiveWords) / slices;
    count_ = std::clamp<std::size_t>(room, 1, is_large && moves_data(kind) ? SIZE_MAX : 3);
  }

  [[nodiscard]] std::string name() const {
    const char* const kind = kKindNames.at(static_cast<std::size_t>(kind_));
    return moves_data(kind_) ? concat(kind, " of ", format_bytes(8 * count_)) : kind;
  }

  /// Gives the fault, if there is one.
  [[nodiscard]] std::string run() const {
    Device& device = trial_.job.resources()->device();
    std::vector<std::uint64_t> words(count_ * (has_sliced_source_ ? size_ : 1));
    for (std::size_t i = 0; i < words.size(); ++i) words[i] = (rank_ + 1) * term(i);
    device.write(trial_.source.data(), words.data(), 8 * words.size());
    words.assign(count_ * (has_sliced_destination_ ? size_ : 1) + 1, kUntouched);
    device.write(trial_.destination.data(), words.data(), 8 * words.size());
    call(device.operations());
    read_own(device, words.data(), trial_.destination.data(), 8 * words.size());
    const bool has_result = !is_to_root(kind_) || rank_ == root_;
    for (std::size_t i = 0; i < words.size(); ++i) {
      const std::uint64_t right = has_result && i + 1 < words.size() ? expected(i) : kUntouched;
      if (words[i] == right) continue;
      return concat("word ", i, " of its ", name(), " is 0x", std::hex, words[i], ", not 0x",
                    right);
    }
    return {};
  }

 private:
  /// A member's word is this times one more than its rank, so that a sum has a closed form.
  [[nodiscard]] std::uint64_t term(std::size_t index) const {
    return scramble(std::uint64_t{trial_.number + 1} << 40 |
                    static_cast<std::uint64_t>(kind_) << 32 | index);
  }

  void call(Operations& operations) const {
    const Collective sync = {CallKind::sync, trial_.team};
    // No member may write to a buffer that another is still preparing.
    trial_.actors.collective(sync);
    if (!moves_data(kind_)) {
      // It must show a put that the member before has completed by then.
      operations.put({}, trial_.destination.data(), trial_.source.data(), 8 * count_,
                     {members_.pes()[(rank_ + 1) % size_]}, Completion::at_quiet);
      if (kind_ == CallKind::sync || !trial_.actors.completes_host_puts) operations.quiet({});
      return trial_.actors.collective({kind_, trial_.team});
    }
    const bool has_root = is_from_root(kind_) || is_to_root(kind_);
    trial_.actors.collective({kind_,
                              trial_.team,
                              trial_.destination.data(),
                              trial_.source.data(),
                              {count_, 8},
                              {reduces(kind_) ? ReduceOp::sum : ReduceOp{}, ElementType::u64},
                              has_root ? static_cast<int>(root_) : 0});
  }

  [[nodiscard]] std::uint64_t expected(std::size_t index) const {
    const std::uint64_t word = term((has_sliced_source_ ? rank_ * count_ : 0) + index % count_);
    if (reduces(kind_)) return size_ * (size_ + 1) / 2 * word;
    if (has_sliced_destination_) return (index / count_ + 1) * word;
    return ((is_from_root(kind_) ? root_ : (rank_ + size_ - 1) % size_) + 1) * word;
  }

  const CollectiveTrial& trial_;
  const OobGroup& members_;
  CallKind kind_;
  std::size_t size_;
  std::size_t rank_;
  std::size_t root_;
  bool has_sliced_source_;
  bool has_sliced_destination_;
  std::size_t count_;  ///< of each slice
};

}  // namespace

CollectiveResult check_collectives(const CollectiveTrial& trial) {
  const CallKind last =
      trial.actors.have_host_collectives ? CallKind::send : CallKind::reduce_scatter;
  CollectiveResult result;
  for (int kind = 0; kind <= static_cast<int>(last); ++kind) {
    for (const bool is_large : {false, true}) {
      const CollectiveCheck one(trial, static_cast<CallKind>(kind), is_large);
      trial.begin(one.name());
      const std::string fault = one.run();
      if (result.fault.empty()) result.fault = fault;
      result.calls += 2;
    }
  }
  return result;
}

}  // namespace warpshmem::doctor
