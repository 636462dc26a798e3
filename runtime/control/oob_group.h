// An out-of-band group: PEs that make the same host calls in order, and agree on each one's status.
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
class CollectiveError : public Error {
 public:
  using Error::Error;

  /// What the origin itself met, with no PE or phase in it.
  [[nodiscard]] const char* first_cause() const { return first_cause_.what(); }
  void set_first_cause(const std::string& cause) { first_cause_ = std::runtime_error(cause); }

  /// The same error with another status, and with `context` before its message.
  [[nodiscard]] CollectiveError as(Status status, std::string_view context) const {
    CollectiveError longer(status, context, what());
    longer.set_origin(kind(), origin());
    longer.first_cause_ = first_cause_;
    return longer;
  }

 private:
  std::runtime_error first_cause_{what()};  ///< a text whose copy cannot throw
};

class OobGroup {
 public:
  /// `context_id` is the same on all of `pes`, and differs from that of every other group.
  OobGroup(Control& control, std::uint64_t context_id, std::vector<int> pes);

  [[nodiscard]] const std::vector<int>& pes() const { return pes_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] std::uint64_t context_id() const { return context_id_; }
  [[nodiscard]] CallLog& call_log() { return call_log_; }

  /// Bounds each later allgather. With no timeout only a PE's death ends the wait.
  void set_timeout(std::optional<Seconds> timeout) { timeout_ = timeout; }

  /// Lets agree_on_status_quickly() and agree_on_value() try `shm` first. It may be null.
  void set_shm_allgather(std::unique_ptr<ShmAllgather> shm) { shm_ = std::move(shm); }

  /// Runs `step`, and gives its result from every member. If it throws on any, all throw the
  /// CollectiveError of the first.
  std::vector<Bytes> allgather(std::string_view purpose, const std::function<Bytes()>& step);

  /// The same for a step with no result.
  void agree_on_status(std::string_view purpose, const std::function<void()>& step = {});

  /// The same for a step that is short on every member.
  void agree_on_status_quickly(std::string_view purpose, const std::function<void()>& step);

  /// Throws on every member unless `step` gives all the same text, which describes `what`. Gives
  /// whether `question`, which is asked after the step, holds on all.
  bool agree_on_value(std::string_view purpose, std::string_view what,
                      const std::function<std::string()>& step,
                      const std::function<bool()>& question = {});

  /// `pieces` has one for each member, all of the same size on all members. Gives those that the
  /// members have for this one, by rank.
  [[nodiscard]] Bytes alltoall(std::string_view purpose, ByteView pieces);

 private:
  std::vector<Bytes> transfer(std::string_view purpose, ByteView contribution, ShmAllgather* shm,
                              bool is_alltoall);
  std::vector<Bytes> exchange(std::string_view purpose, const std::function<Bytes()>& step,
                              ShmAllgather* shm);

  Control& control_;
  std::uint64_t context_id_;
  CallLog call_log_;
  std::vector<int> pes_;
  int rank_;
  std::optional<Seconds> timeout_;
  std::unique_ptr<ShmAllgather> shm_;
};

}  // namespace warpshmem
