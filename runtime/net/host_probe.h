// Whether a host can be reached now, when a TCP connection to it has long been silent.
//
// TCP doubles the pause between its retransmissions, so a connection stays silent after an outage
// for up to as long again. A new connection has no such pause, and the host's kernel answers it
// whatever the process there is doing.
#pragma once

#include <sys/socket.h>

#include "runtime/base/deadline.h"
#include "runtime/net/socket.h"

namespace warpshmem {

/// How long a TCP connection may stay silent after the end of an outage of this length.
[[nodiscard]] Seconds longest_backoff(Seconds outage);

/// It sends no data, and takes a refused connection for an answer.
class HostProbe {
 public:
  enum class Result { pending, answered, unanswered };

  explicit HostProbe(const sockaddr_storage& address) : address_(address) {}

  /// Never blocks. Call it a few times a second while it is pending.
  [[nodiscard]] Result look();

 private:
  /// Enough for a second SYN, and for ARP, which also asks once a second.
  static constexpr Seconds kTimeToAnswer{2};

  [[nodiscard]] bool has_answer();

  sockaddr_storage address_;
  Socket socket_;
  Deadline deadline_ = Deadline::after(kTimeToAnswer);
  Result result_ = Result::pending;
};

}  // namespace warpshmem
