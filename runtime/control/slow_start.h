// Telling the user whom a slow start waits for, while the PEs are not yet connected.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <thread>

#include "runtime/base/deadline.h"
#include "runtime/net/endpoint.h"

namespace warpshmem {

/// A wait of init that lasts this long is reported, and goes on.
inline constexpr Seconds kSlowStartThreshold{10};

/// "`waiter` has waited 10 s in `purpose` for `missing`", and for how long it will go on.
void warn_of_slow_start(std::string_view waiter, std::string_view purpose, std::string_view missing,
                        Seconds timeout);

/// Reports a wait that lasts until the result is dropped. It has a thread, so the wait may block.
/// `awaited` runs on that thread after kSlowStartThreshold. It is empty if another PE reports.
[[nodiscard]] std::jthread warn_if_slow(std::string waiter, Deadline deadline,
                                        std::function<std::optional<std::string>()> awaited);

/// The waiting PEs of one job on this machine. Each holds a socket whose name the others can work
/// out, and on which nothing is ever read. Only messages depend on it, so it never throws.
class LocalPresence {
 public:
  /// `job` is any text that the job's PEs share and other jobs lack.
  LocalPresence(std::string job, int rank, int size);

  /// True on one PE of this machine.
  [[nodiscard]] bool claim_reporter();

  /// The PEs that are not seen here, as words: they are late, or on other machines.
  [[nodiscard]] std::string name_unseen() const;

 private:
  [[nodiscard]] std::uint64_t socket_name(int slot) const;
  [[nodiscard]] std::optional<Listener> take(int slot) const;
  [[nodiscard]] bool is_taken(int slot) const;

  std::string job_;
  int rank_;
  int size_;
  std::optional<Listener> slot_;
  std::optional<Listener> reporter_;
};

}  // namespace warpshmem
