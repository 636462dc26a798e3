// Answers for this process's PEs when the peers of a failed job look for survivors. It is Paxos's
// acceptor. There is one, from the first job that can shrink until the process ends: if it closed
// with its jobs, a PE that had been given up would take the others for dead.
#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/control/membership.h"

namespace warpshmem {

class MembershipServer {
 public:
  /// The first call starts it, on the interface that `settings` choose.
  [[nodiscard]] static MembershipServer& of_process(const Settings& settings);

  [[nodiscard]] const Contact& contact() const { return contact_; }

  /// What a peer would be told. A job that the server has not heard of is running.
  [[nodiscard]] MemberAnswer answer(const MemberQuery& query);

  /// The PE votes only while it is in a shrink.
  void set_shrinking(const MemberKey& member, bool is_shrinking);

  /// Records a chosen successor. False if the PE has since accepted another under a later ballot,
  /// which only happens once all who chose this one have died.
  [[nodiscard]] bool learn(const MemberKey& member, const Successor& chosen);

  /// The PE takes no further part. A successor that it knows stays known.
  void leave(const MemberKey& member);

 private:
  explicit MembershipServer(const Settings& settings);
  void serve();

  std::shared_ptr<const Listener> listener_;
  Contact contact_;
  std::mutex mutex_;
  std::map<MemberKey, MemberAnswer> members_;
  std::deque<MemberKey> left_;  ///< oldest first
  std::jthread thread_;
};

}  // namespace warpshmem
