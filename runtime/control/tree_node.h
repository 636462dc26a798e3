// One PE's part in the tree of control connections.
//
// Requests travel up to the root, which matches them; each node remembers the links they came by,
// and the reply returns along those. An abort floods the tree from wherever it begins.
//
// In an allgather of all PEs, a node holds the requests of its subtree and sends them on together.
// It holds them only briefly, since the root must know who has come to say who is missing.
#pragma once

#include <poll.h>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/control/acceptor.h"
#include "runtime/control/matcher.h"
#include "runtime/control/messages.h"
#include "runtime/net/framed_socket.h"
#include "runtime/net/host_probe.h"

namespace warpshmem {

/// A state machine that never blocks and knows no threads; its owner serialises the calls.
class TreeNode {
 public:
  /// The root has no `parent`. Children come through `listener`, which may be null, until the first
  /// allgather is over; that must be one over all PEs. A host that is out of reach for longer than
  /// `timeout` ends the job.
  TreeNode(const Hello& self, std::optional<FramedSocket> parent,
           std::shared_ptr<const Listener> listener, Seconds timeout);

  [[nodiscard]] const Hello& self() const { return self_; }
  [[nodiscard]] std::string parent_name() const { return parent_ ? parent_->peer() : self_.name; }

  void submit(const AllgatherRequest& request);
  void report(const Overdue& overdue);
  /// The encoded reply to a request that this PE has submitted, once.
  [[nodiscard]] std::optional<Bytes> take_reply(const AllgatherKey& key);

  /// As Control::ping_all().
  [[nodiscard]] std::uint64_t ping_all();

  /// Does nothing once the job is over here.
  void end(const Abort& abort);
  void leave();
  [[nodiscard]] const std::optional<Abort>& first_abort() const { return abort_; }
  [[nodiscard]] bool has_left() const { return left_; }
  [[nodiscard]] bool is_over() const { return left_ || abort_; }

  /// Whether all that was sent has left this process.
  [[nodiscard]] bool flushed() const;
  [[nodiscard]] bool has_reply() const { return !replies_.empty(); }
  /// Whether a poll that began before the last call may be watching the wrong things.
  [[nodiscard]] bool needs_new_watch() const;

  // One thread calls these in turn, with poll(2) between. Only they add or close connections.
  [[nodiscard]] std::vector<pollfd> watch();
  void serve(std::span<const pollfd> watched);
  /// When serve() is due even if nothing is ready. Never, if all neighbours are on this machine
  /// and no request is held.
  [[nodiscard]] Deadline next_check() const {
    return release_time_.is_before(next_check_) ? release_time_ : next_check_;
  }

 private:
  using LinkPointer = std::shared_ptr<FramedSocket>;

  /// A link that has been silent for longer than the timeout.
  struct Outage {
    HostProbe probe;
    Deadline recovery;  ///< if the host answers the probe
  };

  LinkPointer add_link(FramedSocket link);
  void check_for_silence();
  [[nodiscard]] bool is_lost(const LinkPointer& link, Seconds silence);
  void admit();
  void read(const LinkPointer& link);
  void handle_received(const LinkPointer& link);
  void handle(const LinkPointer& from, const Bytes& message);
  void flood_ping(std::uint64_t round, const LinkPointer& from);
  void take_requests(std::vector<AllgatherRequest> requests, const LinkPointer& from);
  void release(const AllgatherKey& key);
  void pass_up(const Overdue& overdue);
  void answer(const Overdue& overdue);
  void pass_down(const Bytes& reply);
  void end_if_stranded();

  Hello self_;
  LinkPointer parent_;
  std::vector<LinkPointer> links_;  ///< the parent's included
  std::optional<Acceptor> acceptor_;
  bool admitting_ = true;
  Seconds timeout_;
  std::map<LinkPointer, Outage> outages_;
  Deadline next_check_ = Deadline::never();

  // Only the root uses these.
  TreeBuilder tree_builder_;
  Matcher matcher_;

  /// The PEs that wait for each reply, with the link to each. Null stands for this PE.
  std::map<AllgatherKey, std::map<int, LinkPointer>> waiting_;
  std::size_t subtree_pes_ = 0;  ///< known after the first allgather
  std::map<AllgatherKey, std::vector<AllgatherRequest>> held_;
  Deadline release_time_ = Deadline::never();
  bool is_release_time_new_ = false;  ///< since the last watch()
  std::map<AllgatherKey, Bytes> replies_;
  std::uint64_t pings_begun_ = 0;
  std::uint64_t pings_answered_ = 0;
  std::optional<Abort> abort_;
  bool left_ = false;
};

}  // namespace warpshmem
