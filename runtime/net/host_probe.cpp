#include "runtime/net/host_probe.h"

#include <algorithm>

#include "runtime/base/error.h"

namespace warpshmem {

Seconds longest_backoff(Seconds outage) {
  constexpr Seconds kLongestRetransmissionTimeout{120};
  constexpr Seconds kFirstTimeouts{3};
  return std::min(outage, kLongestRetransmissionTimeout) + kFirstTimeouts;
}

HostProbe::Result HostProbe::look() {
  if (result_ != Result::pending) return result_;
  if (has_answer()) {
    result_ = Result::answered;
  } else if (deadline_.passed()) {
    result_ = Result::unanswered;
  }
  if (result_ != Result::pending) socket_.close();
  return result_;
}

bool HostProbe::has_answer() {
  try {
    if (!socket_) socket_ = Socket::open(address_.ss_family);
  } catch (const Error&) {
    return true;  // a lack of descriptors here is nothing against that host
  }
  // A repeated call tells how the first has gone.
  if (connect(socket_.fd(), reinterpret_cast<const sockaddr*>(&address_), sizeof address_) == 0) {
    return true;
  }
  if (errno == ECONNREFUSED || errno == ECONNRESET) return true;
  if (errno != EINPROGRESS && errno != EALREADY) socket_.close();
  return false;
}

}  // namespace warpshmem
