// The root's record of open meetings.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/control/messages.h"

namespace warpshmem {

class Matcher {
 public:
  explicit Matcher(int job_size) : job_size_(job_size) {}

  /// The verdict, once there is one. PEs that disagree on the seats cannot be counted, so they get
  /// theirs at once, and each later arrival gets it again.
  [[nodiscard]] std::optional<AllgatherReply> add(AllgatherRequest request);

  struct Absence {
    std::string purpose;
    std::string missing;
  };

  /// Nothing if the meeting has its verdict, or is only slow and has been explained before.
  [[nodiscard]] std::optional<Absence> explain(const Overdue& overdue);

 private:
  struct Table {
    std::map<int, AllgatherRequest> by_rank;
    std::string rank_conflict;
    bool explained = false;
  };

  int job_size_;
  std::map<AllgatherKey, Table> tables_;
};

/// "`waiter` waited 5 s in `purpose`, but `missing` did not arrive", and what to change.
[[nodiscard]] std::string waited_in_vain(std::string_view waiter, Seconds span,
                                         std::string_view purpose, std::string_view missing);

}  // namespace warpshmem
