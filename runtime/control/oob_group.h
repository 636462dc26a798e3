// A set of PEs that make the same host calls in the same order, and vote on each step.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/control/call_log.h"
#include "runtime/control/control.h"
#include "runtime/control/shm_allgather.h"

namespace warpshmem {

/// A step failed on some PE. Every member gets the same error, and the job can go on.
class Refusal : public Error {
 public:
  using Error::Error;
};

class Assembly {
 public:
  /// `series` is the same on all of `pes`, and differs from that of every other assembly.
  Assembly(Control& control, std::uint64_t series, std::vector<int> pes);

  [[nodiscard]] const std::vector<int>& pes() const { return pes_; }
  [[nodiscard]] int seat() const { return seat_; }
  [[nodiscard]] std::uint64_t series() const { return series_; }
  [[nodiscard]] CallLedger& ledger() { return ledger_; }

  /// Bounds each later meeting. With no timeout only a PE's death ends the wait.
  void set_timeout(std::optional<Seconds> timeout) { timeout_ = timeout; }

  /// Lets quick_vote() and agree() try `board`, which may be null, before the control connections.
  void set_board(std::unique_ptr<MeetingBoard> board) { board_ = std::move(board); }

  /// Runs `step`, and gives its result from every member. If it throws on any, all throw the
  /// Refusal of the first.
  std::vector<Bytes> gather(std::string_view purpose, const std::function<Bytes()>& step);

  /// The same for a step with no result.
  void vote(std::string_view purpose, const std::function<void()>& step = {});

  /// A vote on a step that is short on every member.
  void quick_vote(std::string_view purpose, const std::function<void()>& step);

  /// Throws on every member unless `step` gives all the same text, which describes `what`. Gives
  /// whether `question`, which is asked after the step, holds on all.
  bool agree(std::string_view purpose, std::string_view what,
             const std::function<std::string()>& step, const std::function<bool()>& question = {});

 private:
  std::vector<Bytes> meet(std::string_view purpose, const std::function<Bytes()>& step,
                          MeetingBoard* board);

  Control& control_;
  std::uint64_t series_;
  CallLedger ledger_;
  std::vector<int> pes_;
  int seat_;
  std::optional<Seconds> timeout_;
  std::unique_ptr<MeetingBoard> board_;
};

}  // namespace warpshmem
