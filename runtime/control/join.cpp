#include "runtime/control/join.h"

#include <utility>

#include "runtime/base/thread.h"
#include "runtime/control/slow_start.h"
#include "runtime/control/tree_control.h"
#include "runtime/net/retry_backoff.h"

namespace warpshmem {
namespace {

/// How long an abort may take to reach the root and come back.
constexpr Seconds kAbortDelay{1};

/// How long the root of a job that failed to start goes on telling late PEs why.
constexpr Seconds kLingerTime{0.25};

constexpr Seconds kDropoutPeriod{0.05};

struct Admission {
  FramedSocket link;
  HelloReply hello_reply;
};

void throw_if_abort(const Bytes& message) {
  if (kind_of(message) != MessageKind::abort) return;
  throw decode_abort(message).as_error();
}

/// Presents `hello` to the PE `host_name` at `address` until it answers. A connection that closes
/// unanswered was dropped under load or outlived its listener; the next try tells which.
Admission handshake(const Address& address, const std::string& host_name, bool may_be_late,
                    const Hello& hello, Deadline deadline) {
  for (const RetryBackoff backoff;; backoff.pause()) {
    FramedSocket link(connect_to(address, deadline), kUnidentifiedLimit);
    if (link.is_open()) {
      link.send(encode(hello));
      if (const std::optional<Bytes> answer = link.await(deadline)) {
        throw_if_abort(*answer);
        HelloReply hello_reply = decode_hello_reply(*answer);
        link.identify(hello_reply.rank, hello_reply.name, kParentLimit);
        return {std::move(link), std::move(hello_reply)};
      }
    } else if (!may_be_late) {
      throw Abort{FailureKind::pe_died, kNoPe,
                  concat(hello.name, " finds nobody listening at ", address.text(), ": ", host_name,
                         " is gone, or the job has already started or failed, or another host ",
                         "cannot use that address (see NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME)")}
          .as_error();
    }
    if (deadline.passed()) {
      const Abort abort = {FailureKind::timeout, hello.rank,
                           waited_in_vain(hello.name, deadline.span(), "init", host_name)};
      // A host that comes late reads this, and does not take the closed connection for a death.
      link.send(encode(abort));
      throw abort.as_error();
    }
  }
}

Admission handshake_with_root(const JoinInfo& join_info, const Hello& hello, Deadline deadline) {
  const Address& root = join_info.root_handle.root;
  LocalPresence presence(concat(root.name), join_info.rank, join_info.size);
  const std::jthread warning = warn_if_slow(hello.name, deadline, [&] {
    const std::string awaited =
        concat(join_info.root_name, ", which is to answer at ", root.text());
    return presence.claim_reporter() ? std::optional(awaited) : std::nullopt;
  });
  return handshake(root, join_info.root_name, join_info.root_may_be_late, hello, deadline);
}

/// The link to this PE's parent, which the root names.
FramedSocket find_parent(const JoinInfo& join_info, const Hello& hello, Deadline deadline) {
  auto [root, hello_reply] = handshake_with_root(join_info, hello, deadline);
  if (!hello_reply.parent) return std::move(root);
  try {
    FramedSocket parent =
        handshake(*hello_reply.parent, hello_reply.parent_name, false, hello, deadline).link;
    root.send(encode(Goodbye{}));
    return parent;
  } catch (const Error& error) {
    // The parent may have gone because the job has ended, and then that is the first cause.
    if (const auto message = root.await(Deadline::after(kAbortDelay))) throw_if_abort(*message);
    root.send(encode(Abort::quoting(error)));
    throw;
  }
}

TreeNode enter_tree(const Settings& settings, const JoinInfo& join_info, Deadline deadline) {
  Hello hello = Hello::own(join_info.root_handle.token, join_info.rank, join_info.size);
  if (join_info.size == 1) return {hello, std::nullopt, nullptr, settings.timeout};
  if (join_info.listener) return {hello, std::nullopt, join_info.listener, settings.timeout};

  std::shared_ptr<const Listener> listener;
  if (join_info.size > 1 + kFanOut) {
    try {
      listener = join_info.one_machine ? std::make_shared<Listener>(random_word())
                                       : std::make_shared<Listener>(settings);
      hello.address = listener->address();
    } catch (const Error& error) {
      hello.problem = error.what();  // the root ends the job with it, so that every PE hears
    }
  }
  return {hello, find_parent(join_info, hello, deadline), std::move(listener), settings.timeout};
}

void reject_late_peers(Acceptor acceptor, const Abort& abort) {
  for (const Deadline closing = Deadline::after(kLingerTime); !closing.passed();) {
    std::vector<pollfd> watched;
    acceptor.watch(watched);
    poll(watched.data(), watched.size(), closing.poll_timeout());
    for (AcceptedPeer& peer : acceptor.admit()) peer.link.send(encode(abort));
  }
}

}  // namespace

void check_rank(long rank, long size) {
  if (size < 1 || size > kMaxPes) {
    throw Error(Status::invalid_value, "a job has 1 to ", kMaxPes, " PEs, not ", size);
  }
  if (rank < 0 || rank >= size) {
    throw Error(Status::invalid_value, "rank ", rank, " is outside a job of ", size, " PEs");
  }
}

std::unique_ptr<Control> join(const Settings& settings, const JoinInfo& join_info,
                              Deadline deadline) {
  constexpr std::uint64_t kJoinContextId = UINT64_MAX - 2;
  try {
    auto control = make_tree_control(enter_tree(settings, join_info, deadline));
    std::jthread lookout;
    if (join_info.find_dropout) {
      lookout = start_periodic("warpshmem-join", kDropoutPeriod, [&] {
        if (const auto dropout = join_info.find_dropout()) control->broadcast_abort(*dropout);
      });
    }
    control->allgather({kJoinContextId, 0, join_info.size, join_info.rank, "init"}, {}, deadline);
    return control;
  } catch (const Error& error) {
    if (join_info.listener) {
      reject_late_peers(Acceptor(join_info.listener, join_info.root_handle.token),
                        Abort::quoting(error));
    }
    throw;
  }
}

}  // namespace warpshmem
