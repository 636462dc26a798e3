#include "runtime/control/membership_server.h"

#include <unistd.h>

#include <algorithm>
#include <list>

#include "runtime/base/thread.h"
#include "runtime/control/acceptor.h"

namespace warpshmem {
namespace {

/// A PE that has been forgotten counts as running, which can only keep a quorum from forming.
constexpr std::size_t kMostRemembered = 1024;

/// For a client that has been cut off, or is stopped.
constexpr Seconds kLongestVisit{5};

struct Visit {
  FramedSocket link;
  Deadline end;
};

}  // namespace

MembershipServer& MembershipServer::of_process(const Settings& settings) {
  static std::mutex mutex;
  static MembershipServer* server = nullptr;
  static pid_t owner = 0;  // a forked child has neither the thread nor the sockets
  const std::lock_guard lock(mutex);
  if (owner != getpid()) server = new MembershipServer(settings);
  owner = getpid();
  return *server;
}

MembershipServer::MembershipServer(const Settings& settings)
    : listener_(std::make_shared<const Listener>(settings)),
      contact_{listener_->address(), Token::random()},
      thread_(start_thread("warpshmem-vote", [this] {
        while (true) {
          try {
            serve();
          } catch (const std::exception&) {  // descriptors are short, so the PE is silent a while
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
          }
        }
      })) {}

void MembershipServer::serve() {
  Acceptor acceptor(listener_, contact_.token);
  std::list<Visit> visits;
  const auto is_over = [this](Visit& visit) {
    if (!visit.link.receive() || visit.end.passed()) return true;
    if (const auto query = visit.link.next()) {
      visit.link.send(encode(answer(decode_member_query(*query))));
    }
    visit.link.flush();
    return false;
  };
  while (true) {
    std::vector<pollfd> watched;
    acceptor.watch(watched);
    for (const Visit& visit : visits) watched.push_back(visit.link.watch());
    poll(watched.data(), watched.size(), visits.empty() ? -1 : visits.front().end.poll_timeout());
    for (AcceptedPeer& peer : acceptor.admit()) {
      visits.push_back({std::move(peer.link), Deadline::after(kLongestVisit)});
    }
    visits.remove_if(is_over);
  }
}

MemberAnswer MembershipServer::answer(const MemberQuery& query) {
  const std::lock_guard lock(mutex_);
  const auto found = members_.find(query.asked);
  if (found == members_.end()) return {};
  MemberAnswer& member = found->second;
  if (member.presence == Presence::shrinking && query.ballot >= member.promised) {
    member.promised = query.ballot;
    if (query.proposal) member.successor = query.proposal;
  }
  return member;
}

void MembershipServer::set_shrinking(const MemberKey& member, bool is_shrinking) {
  const std::lock_guard lock(mutex_);
  Presence& presence = members_[member].presence;
  if (presence == Presence::shrunk) return;
  presence = is_shrinking ? Presence::shrinking : Presence::running;
}

bool MembershipServer::learn(const MemberKey& member, const Successor& chosen) {
  const std::lock_guard lock(mutex_);
  MemberAnswer& own = members_[member];
  if (own.successor && own.successor->ballot > chosen.ballot &&
      own.successor->job_id != chosen.job_id) {
    return false;
  }
  own = {Presence::shrunk, own.promised, chosen};
  return true;
}

void MembershipServer::leave(const MemberKey& member) {
  const std::lock_guard lock(mutex_);
  if (MemberAnswer& own = members_[member]; own.presence != Presence::shrunk) {
    own = {Presence::gone};
  }
  left_.push_back(member);
  if (left_.size() <= kMostRemembered) return;
  members_.erase(left_.front());
  left_.pop_front();
}

}  // namespace warpshmem
