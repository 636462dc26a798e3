#include "runtime/control/acceptor.h"

namespace warpshmem::bootstrap {
namespace {

/// Beyond this, the oldest silent connection is dropped. If it was a slow PE, that knocks again.
constexpr std::size_t kMostStrangers = 64;

/// Per socket and call, so that a flood of connections cannot starve the job's own.
constexpr int kAcceptsAtOnce = 8;

/// Moves the link to `admitted` if it has shown the token. False while it may yet do so.
bool settle(Link& link, const Token& token, std::vector<Newcomer>& admitted) {
  try {
    if (!link.receive()) return true;
    const std::optional<Bytes> message = link.next();
    if (!message) return false;
    Hello hello = decode_hello(*message);
    if (hello.token.matches(token)) {
      link.identify(hello.name, kChildLimit);
      admitted.push_back({std::move(link), std::move(hello)});
    }
    return true;
  } catch (const Error&) {
    return true;  // junk
  }
}

}  // namespace

void Door::watch(std::vector<pollfd>& watched) const {
  for (const Socket& socket : listener_->sockets()) watched.push_back({socket.fd(), POLLIN, 0});
  for (const Link& stranger : strangers_) watched.push_back(stranger.watch());
}

std::vector<Newcomer> Door::admit() {
  for (const Socket& listening : listener_->sockets()) {
    for (int count = 0; count < kAcceptsAtOnce; ++count) {
      Socket accepted = listening.accept();
      if (!accepted) break;
      strangers_.emplace_back(std::move(accepted), kStrangerLimit);
    }
  }
  std::vector<Newcomer> admitted;
  for (auto link = strangers_.begin(); link != strangers_.end();) {
    link = settle(*link, token_, admitted) ? strangers_.erase(link) : std::next(link);
  }
  while (strangers_.size() > kMostStrangers) strangers_.pop_front();
  return admitted;
}

Roster::Roster(const Hello& root)
    : root_(root), name_by_rank_{{root.rank, root.name}}, by_arrival_{{root.rank, root.address}} {}

Welcome Roster::place(const Hello& newcomer) {
  if (newcomer.version != root_.version) {
    throw Error(Status::not_supported, "the PEs run different versions of warpshmem: ", root_.name,
                " has ", root_.version, " from ", root_.library, ", and ", newcomer.name, " has ",
                newcomer.version, " from ", newcomer.library);
  }
  if (!newcomer.problem.empty()) {
    throw Error(Status::internal, newcomer.name, " failed: ", newcomer.problem);
  }
  if (newcomer.size != root_.size) {
    throw Error(Status::invalid_value, "the PEs disagree on the size of the job: ", root_.name,
                " says ", root_.size, ", and ", newcomer.name, " says ", newcomer.size);
  }
  if (const auto [held, fresh] = name_by_rank_.emplace(newcomer.rank, newcomer.name); !fresh) {
    throw Error(Status::invalid_value, "two processes claim rank ", newcomer.rank, ": ",
                held->second, " and ", newcomer.name);
  }
  const std::size_t parent = (by_arrival_.size() - 1) / kFanOut;
  by_arrival_.emplace_back(newcomer.rank, newcomer.address);
  if (parent == 0) return {root_.name, std::nullopt, {}};
  const auto& [rank, address] = by_arrival_[parent];
  return {root_.name, address, name_by_rank_.at(rank)};
}

}  // namespace warpshmem::bootstrap
