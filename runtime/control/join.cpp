#include "runtime/control/join.h"

#include <limits>
#include <utility>

#include "runtime/control/slow_start.h"
#include "runtime/control/tree_control.h"
#include "runtime/net/retry_backoff.h"

namespace warpshmem::bootstrap {
namespace {

/// How long the news of an ending may take to reach the root and come back.
constexpr Seconds kNewsDelay{1};

/// How long the root of a job that failed to start goes on telling latecomers why.
constexpr Seconds kLastCall{0.25};

struct Admission {
  Link link;
  Welcome welcome;
};

void throw_if_ending(const Bytes& message) {
  if (kind_of(message) != MessageKind::ending) return;
  const Ending ending = decode_ending(message);
  throw Error(ending.status, ending.cause);
}

/// Presents `hello` to the PE `host_name` at `address` until it answers. A connection that closes
/// unanswered was dropped in a crowd or outlived its listener; the next try tells which.
Admission knock(const Address& address, const std::string& host_name, bool may_be_late,
                const Hello& hello, Deadline deadline) {
  for (const Backoff backoff;; backoff.pause()) {
    Link link(connect_to(address, deadline), kStrangerLimit);
    if (link.is_open()) {
      link.send(encode(hello));
      if (const std::optional<Bytes> answer = link.await(deadline)) {
        throw_if_ending(*answer);
        Welcome welcome = decode_welcome(*answer);
        link.identify(welcome.name, kParentLimit);
        return {std::move(link), std::move(welcome)};
      }
    } else if (!may_be_late) {
      throw Error(Status::internal, hello.name, " finds nobody listening at ", address.text(), ": ",
                  host_name, " is gone, or the job has already started or failed, or another host ",
                  "cannot use that address (see NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME)");
    }
    if (deadline.passed()) {
      const std::string cause = waited_in_vain(hello.name, deadline.span(), "init", host_name);
      // A host that comes late reads this, and does not take the closed connection for a death.
      link.send(encode(failure(Status::internal, cause)));
      throw Error(Status::internal, cause);
    }
  }
}

Admission knock_at_root(const Ticket& ticket, const Hello& hello, Deadline deadline) {
  const Address& root = ticket.invitation.root;
  Lobby lobby(concat(root.name), ticket.rank, ticket.size);
  const Reminder reminder(hello.name, deadline, [&] {
    const std::string awaited = concat(ticket.root_name, ", which is to answer at ", root.text());
    return lobby.claim_voice() ? std::optional(awaited) : std::nullopt;
  });
  return knock(root, ticket.root_name, ticket.root_may_be_late, hello, deadline);
}

/// The link to this PE's parent, which the root names.
Link find_parent(const Ticket& ticket, const Hello& hello, Deadline deadline) {
  auto [root, welcome] = knock_at_root(ticket, hello, deadline);
  if (!welcome.parent) return std::move(root);
  try {
    Link parent = knock(*welcome.parent, welcome.parent_name, false, hello, deadline).link;
    root.send(encode(Farewell{}));
    return parent;
  } catch (const Error& error) {
    // The parent may have gone because the job has ended, and then that is the first cause.
    if (const auto news = root.await(Deadline::after(kNewsDelay))) throw_if_ending(*news);
    root.send(encode(failure(error.status(), error.what())));
    throw;
  }
}

Node enter_tree(const Settings& settings, const Ticket& ticket, Deadline deadline) {
  Hello hello = Hello::own(ticket.invitation.token, ticket.rank, ticket.size);
  if (ticket.size == 1) return {hello, std::nullopt, nullptr, settings.timeout};
  if (ticket.listener) return {hello, std::nullopt, ticket.listener, settings.timeout};

  std::shared_ptr<const Listener> listener;
  if (ticket.size > 1 + kFanOut) {
    try {
      listener = ticket.one_machine ? std::make_shared<Listener>(random_word())
                                    : std::make_shared<Listener>(settings);
      hello.address = listener->address();
    } catch (const Error& error) {
      hello.problem = error.what();  // the root ends the job with it, so that every PE hears
    }
  }
  return {hello, find_parent(ticket, hello, deadline), std::move(listener), settings.timeout};
}

void turn_away(Door door, const Ending& ending) {
  for (const Deadline closing = Deadline::after(kLastCall); !closing.passed();) {
    std::vector<pollfd> watched;
    door.watch(watched);
    poll(watched.data(), watched.size(), closing.poll_timeout());
    for (Newcomer& newcomer : door.admit()) newcomer.link.send(encode(ending));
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

std::unique_ptr<Control> join(const Settings& settings, const Ticket& ticket, Deadline deadline) {
  constexpr auto kOwnSeries = std::numeric_limits<std::uint64_t>::max();
  try {
    auto control = make_tree_control(enter_tree(settings, ticket, deadline));
    control->meet({kOwnSeries, 0, ticket.size, ticket.rank, "init"}, {}, deadline);
    return control;
  } catch (const Error& error) {
    if (ticket.listener) {
      turn_away(Door(ticket.listener, ticket.invitation.token),
                failure(error.status(), error.what()));
    }
    throw;
  }
}

}  // namespace warpshmem::bootstrap
