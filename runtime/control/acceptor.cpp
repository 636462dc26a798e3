#include "runtime/control/acceptor.h"

namespace warpshmem {
namespace {

/// Beyond this, the oldest silent connection is dropped. If it was a slow PE, that reconnects.
constexpr std::size_t kMostUnidentified = 64;

/// Per socket and call, so that a flood of connections cannot starve the job's own.
constexpr int kAcceptsAtOnce = 8;

/// Moves the link to `admitted` if it has shown the token. False while it may yet do so.
bool settle(FramedSocket& link, const Token& token, std::vector<AcceptedPeer>& admitted) {
  try {
    if (!link.receive()) return true;
    const std::optional<Bytes> message = link.next();
    if (!message) return false;
    Hello hello = decode_hello(*message);
    if (hello.token.matches(token)) {
      link.identify(hello.rank, hello.name, kChildLimit);
      admitted.push_back({std::move(link), std::move(hello)});
    }
    return true;
  } catch (const Error&) {
    return true;  // junk
  }
}

}  // namespace

void Acceptor::watch(std::vector<pollfd>& watched) const {
  for (const Socket& socket : listener_->sockets()) watched.push_back({socket.fd(), POLLIN, 0});
  for (const FramedSocket& link : unidentified_) watched.push_back(link.watch());
}

std::vector<AcceptedPeer> Acceptor::admit() {
  for (const Socket& listening : listener_->sockets()) {
    for (int count = 0; count < kAcceptsAtOnce; ++count) {
      Socket accepted = listening.accept();
      if (!accepted) break;
      unidentified_.emplace_back(std::move(accepted), kUnidentifiedLimit);
    }
  }
  std::vector<AcceptedPeer> admitted;
  for (auto link = unidentified_.begin(); link != unidentified_.end();) {
    link = settle(*link, token_, admitted) ? unidentified_.erase(link) : std::next(link);
  }
  while (unidentified_.size() > kMostUnidentified) unidentified_.pop_front();
  return admitted;
}

TreeBuilder::TreeBuilder(const Hello& root)
    : root_(root), name_by_rank_{{root.rank, root.name}}, by_arrival_{{root.rank, root.address}} {}

HelloReply TreeBuilder::place(const Hello& peer) {
  if (peer.version != root_.version) {
    throw Error(Status::not_supported, "the PEs run different versions of warpshmem: ", root_.name,
                " has ", root_.version, " from ", root_.library, ", and ", peer.name, " has ",
                peer.version, " from ", peer.library);
  }
  if (!peer.problem.empty()) {
    throw Error(Status::internal, peer.name, " failed: ", peer.problem);
  }
  if (peer.size != root_.size) {
    throw Error(Status::invalid_value, "the PEs disagree on the size of the job: ", root_.name,
                " says ", root_.size, ", and ", peer.name, " says ", peer.size);
  }
  if (const auto [held, fresh] = name_by_rank_.emplace(peer.rank, peer.name); !fresh) {
    throw Error(Status::invalid_value, "two processes claim rank ", peer.rank, ": ", held->second,
                " and ", peer.name);
  }
  const std::size_t parent = (by_arrival_.size() - 1) / kFanOut;
  by_arrival_.emplace_back(peer.rank, peer.address);
  if (parent == 0) return {root_.rank, root_.name, std::nullopt, {}};
  const auto& [rank, address] = by_arrival_[parent];
  return {root_.rank, root_.name, address, name_by_rank_.at(rank)};
}

}  // namespace warpshmem
