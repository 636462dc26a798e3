#include "runtime/control/tree_node.h"

#include <algorithm>
#include <set>
#include <utility>

#include "runtime/control/slow_start.h"

namespace warpshmem {
namespace {

/// A new peer stays linked to the root until its parent has taken it, so that its death is never
/// missed. With this many links the root lets the rest wait in the listen queue.
constexpr std::size_t kMostLinks = 4 * std::size_t{kFanOut};

/// A host that loses power or its link closes nothing, so its silence is looked at this often.
constexpr Seconds kCheckPeriod{0.25};

/// A subtree that is complete waits for nothing, so this delays no reply.
constexpr Seconds kLongestHold{0.05};

constexpr std::uint64_t kPingContextId = UINT64_MAX - 1;

}  // namespace

TreeNode::TreeNode(const Hello& self, std::optional<FramedSocket> parent,
                   std::shared_ptr<const Listener> listener, Seconds timeout)
    : self_(self), timeout_(timeout), tree_builder_(self), matcher_(self.size) {
  if (listener) acceptor_.emplace(std::move(listener), self.token);
  if (parent) {
    parent_ = add_link(std::move(*parent));
    handle_received(parent_);
  }
}

void TreeNode::submit(const AllgatherRequest& request) {
  if (!is_over()) take_requests({request}, nullptr);
}

void TreeNode::report(const Overdue& overdue) {
  if (!is_over()) pass_up(overdue);
}

std::optional<Bytes> TreeNode::take_reply(const AllgatherKey& key) {
  auto entry = replies_.extract(key);
  return entry ? std::optional(std::move(entry.mapped())) : std::nullopt;
}

std::uint64_t TreeNode::ping_all() {
  if (!is_over()) flood_ping(pings_answered_, nullptr);
  return pings_answered_;
}

void TreeNode::end(const Abort& abort) {
  if (is_over()) return;
  abort_ = abort;
  const Bytes message = encode(abort);
  for (const LinkPointer& link : links_) link->send(message);
}

void TreeNode::leave() {
  if (is_over()) return;
  left_ = true;
  for (const LinkPointer& link : links_) link->send(encode(Goodbye{}));
}

bool TreeNode::flushed() const { return std::ranges::all_of(links_, &FramedSocket::flushed); }

bool TreeNode::needs_new_watch() const {
  return is_over() || !flushed() || (acceptor_ && !admitting_) || is_release_time_new_;
}

std::vector<pollfd> TreeNode::watch() {
  is_release_time_new_ = false;
  if (!admitting_ || is_over()) acceptor_.reset();
  std::erase_if(links_, [](const LinkPointer& link) { return !link->is_open(); });
  std::vector<pollfd> watched;
  watched.reserve(links_.size() + 1);
  for (const LinkPointer& link : links_) watched.push_back(link->watch());
  if (acceptor_ && links_.size() < kMostLinks) acceptor_->watch(watched);
  return watched;
}

void TreeNode::serve(std::span<const pollfd> watched) {
  for (std::size_t i = 0; i < links_.size(); ++i) {
    if ((watched[i].revents & POLLOUT) != 0) links_[i]->flush();
    if ((watched[i].revents & ~POLLOUT) != 0) read(links_[i]);
  }
  const bool has_connections =
      std::ranges::any_of(watched.subspan(links_.size()), &pollfd::revents);
  if (has_connections && admitting_ && !is_over()) admit();
  if (next_check_.passed()) check_for_silence();
  while (release_time_.passed()) release(held_.begin()->first);
}

TreeNode::LinkPointer TreeNode::add_link(FramedSocket link) {
  if (link.socket().keep_alive(timeout_)) next_check_ = Deadline::after(kCheckPeriod);
  return links_.emplace_back(std::make_shared<FramedSocket>(std::move(link)));
}

void TreeNode::check_for_silence() {
  next_check_ = Deadline::after(kCheckPeriod);
  for (const LinkPointer& link : links_) {
    const Seconds silence = link->socket().silence();
    if (!is_lost(link, silence)) continue;
    link->close();
    end({FailureKind::unreachable, link->pe(),
         concat(link->peer(), " is out of reach: ", self_.name, " has had no answer for ",
                std::chrono::round<std::chrono::seconds>(silence).count(),
                " s, so that host is down or the network between them is cut; ",
                "WARPSHMEM_TIMEOUT sets the wait")});
  }
}

bool TreeNode::is_lost(const LinkPointer& link, Seconds silence) {
  // The last answer may have come a whole interval before the outage.
  if (silence < timeout_ + kKeepaliveInterval) {
    outages_.erase(link);
    return false;
  }
  if (!outages_.contains(link)) {
    outages_.emplace(link, Outage{HostProbe(link->socket().peer_address()),
                                  Deadline::after(longest_backoff(silence))});
  }
  Outage& outage = outages_.at(link);
  return outage.probe.look() == HostProbe::Result::unanswered || outage.recovery.passed();
}

void TreeNode::admit() {
  for (auto& [accepted, hello] : acceptor_.value().admit()) {
    const LinkPointer link = add_link(std::move(accepted));
    if (abort_) {
      link->send(encode(*abort_));
      continue;
    }
    try {
      link->send(encode(parent_ ? HelloReply{self_.rank, self_.name, std::nullopt, {}}
                                : tree_builder_.place(hello)));
    } catch (const Error& error) {
      end({FailureKind::error, link->pe(), error.what(), error.status()});
    }
    handle_received(link);
  }
}

void TreeNode::read(const LinkPointer& link) {
  if (link->receive()) {
    handle_received(link);
    return;
  }
  link->close();
  end({FailureKind::pe_died, link->pe(),
       link->peer() + " is gone: it died, or exited without leaving the job"});
}

void TreeNode::handle_received(const LinkPointer& link) {
  try {
    while (const std::optional<Bytes> message = link->next()) {
      if (!is_over()) handle(link, *message);
    }
  } catch (const Error& error) {
    end({FailureKind::error, link->pe(),
         concat(link->peer(), " broke the protocol: ", error.what())});
    link->close();
  }
}

void TreeNode::handle(const LinkPointer& from, const Bytes& message) {
  const MessageKind kind = kind_of(message);
  const bool from_above = from == parent_;
  if (kind == MessageKind::abort) {
    end(decode_abort(message));
  } else if (kind == MessageKind::goodbye) {
    from->close();
    end_if_stranded();
  } else if (kind == MessageKind::ping) {
    flood_ping(key_of(message).number, from);
  } else if (kind == MessageKind::reply && from_above) {
    pass_down(message);
  } else if (kind == MessageKind::request && !from_above) {
    take_requests(decode_requests(message), from);
  } else if (kind == MessageKind::overdue && !from_above) {
    pass_up(decode_overdue(message));
  } else {
    throw Error(Status::internal, "a message is out of turn");
  }
}

/// Several PEs may begin one round.
void TreeNode::flood_ping(std::uint64_t round, const LinkPointer& from) {
  if (round < pings_begun_) return;
  pings_begun_ = round + 1;
  const Ping ping = {{kPingContextId, round}};
  for (const LinkPointer& link : links_) {
    if (link != from) link->send(encode(ping));
  }
  submit({ping.key, self_.rank, self_.size, self_.rank, "ping", {}});
}

void TreeNode::take_requests(std::vector<AllgatherRequest> requests, const LinkPointer& from) {
  const AllgatherKey key = requests.front().key;
  std::map<int, LinkPointer>& waiting = waiting_[key];
  for (const AllgatherRequest& request : requests) waiting[request.pe] = from;
  if (!parent_) {
    for (AllgatherRequest& request : requests) {
      for (const AllgatherReply& reply : matcher_.add(std::move(request))) pass_down(encode(reply));
    }
    return;
  }
  const bool more_will_come =
      requests.front().group_size == self_.size && waiting.size() < subtree_pes_;
  std::ranges::move(requests, std::back_inserter(held_[key]));
  if (!more_will_come) {
    release(key);
  } else if (release_time_.is_never()) {
    release_time_ = Deadline::after(kLongestHold);
    is_release_time_new_ = true;
  }
  end_if_stranded();
}

void TreeNode::release(const AllgatherKey& key) {
  const auto entry = held_.extract(key);
  if (held_.empty()) release_time_ = Deadline::never();
  if (!entry || is_over()) return;
  for (const Bytes& message : encode_merged(entry.mapped())) parent_->send(message);
}

void TreeNode::pass_up(const Overdue& overdue) {
  if (!parent_) return answer(overdue);
  release(overdue.key);
  parent_->send(encode(overdue));
  end_if_stranded();
}

void TreeNode::answer(const Overdue& overdue) {
  const auto absence = matcher_.explain(overdue);
  if (!absence) return;
  const Seconds limit(overdue.seconds);
  if (overdue.gives_up) {
    end({FailureKind::timeout, overdue.pe,
         waited_in_vain(overdue.name, limit, absence->purpose, absence->missing)});
  } else {
    warn_of_slow_start(overdue.name, absence->purpose, absence->missing, limit);
  }
}

void TreeNode::pass_down(const Bytes& reply) {
  const bool is_first = std::exchange(admitting_, false);
  const AllgatherKey key = key_of(reply);
  const auto entry = waiting_.find(key);
  if (entry == waiting_.end()) return;
  std::map<int, LinkPointer>& waiting = entry->second;
  if (is_first) subtree_pes_ = waiting.size();
  std::set<LinkPointer> links;
  if (const int addressee = addressee_of(reply); addressee == kNoPe) {
    for (const auto& [pe, link] : std::exchange(waiting, {})) links.insert(link);
  } else if (const auto one = waiting.extract(addressee)) {
    links.insert(one.mapped());
  }
  if (waiting.empty()) waiting_.erase(entry);
  for (const LinkPointer& link : links) {
    if (link) {
      link->send(reply);
    } else if (key.context_id == kPingContextId) {
      ++pings_answered_;
    } else {
      replies_[key] = reply;
    }
  }
}

void TreeNode::end_if_stranded() {
  if (!parent_ || parent_->is_open() || waiting_.empty()) return;
  end({FailureKind::error, parent_->pe(),
       parent_->peer() + " has left the job while others still wait for it"});
}

}  // namespace warpshmem
