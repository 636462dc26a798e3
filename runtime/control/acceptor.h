// Admission to a job: who gets in, and where in the tree.
#pragma once

#include <poll.h>

#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/control/messages.h"
#include "runtime/net/endpoint.h"
#include "runtime/net/framed_socket.h"

namespace warpshmem {

/// Children per PE. Up to nine PEs, an allgather is one hop to the root and one back.
inline constexpr int kFanOut = 8;

struct AcceptedPeer {
  FramedSocket link;
  Hello hello;
};

/// Accepts connections, and lets through those that open with the job's token.
class Acceptor {
 public:
  Acceptor(std::shared_ptr<const Listener> listener, const Token& token)
      : listener_(std::move(listener)), token_(token) {}

  void watch(std::vector<pollfd>& watched) const;

  /// Call it when something that it watches is ready.
  [[nodiscard]] std::vector<AcceptedPeer> admit();

 private:
  std::shared_ptr<const Listener> listener_;
  Token token_;
  std::list<FramedSocket> unidentified_;  ///< oldest first
};

/// The root's list of PEs. The tree is filled in order of arrival, not of rank, so every PE that
/// has come is connected and can be told who has not.
class TreeBuilder {
 public:
  explicit TreeBuilder(const Hello& root);

  /// Throws if the new peer cannot be of the same job as the others.
  [[nodiscard]] HelloReply place(const Hello& peer);

 private:
  Hello root_;
  std::map<int, std::string> name_by_rank_;
  std::vector<std::pair<int, Address>> by_arrival_;
};

}  // namespace warpshmem
