// The root's record of open allgathers.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "runtime/control/messages.h"

namespace warpshmem {

class Matcher {
 public:
  explicit Matcher(int job_size) : job_size_(job_size) {}

  /// The reply once there is one, or an alltoall's reply to each PE. PEs that disagree on the ranks
  /// cannot be counted, so they get theirs at once, and each later request gets it again.
  [[nodiscard]] std::vector<AllgatherReply> add(AllgatherRequest request);

  struct Absence {
    std::string purpose;
    std::string missing;
  };

  /// Nothing if the allgather has its reply, or is only slow and has been explained before.
  [[nodiscard]] std::optional<Absence> explain(const Overdue& overdue);

 private:
  struct Pending {
    std::map<int, AllgatherRequest> by_rank;
    std::string rank_conflict;
    bool explained = false;
  };

  int job_size_;
  std::map<AllgatherKey, Pending> pending_;
};

/// "`waiter` waited 5 s in `purpose`, but `missing` did not arrive", and what to change.
[[nodiscard]] std::string waited_in_vain(std::string_view waiter, Seconds span,
                                         std::string_view purpose, std::string_view missing);

}  // namespace warpshmem
