#include "runtime/control/membership.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "runtime/base/thread.h"
#include "runtime/control/messages.h"
#include "runtime/net/framed_socket.h"

namespace warpshmem {
namespace {

constexpr std::size_t kMostOpenQueries = 64;

Bytes finish_with(WireWriter& out, const std::optional<Successor>& successor) {
  if (successor) {
    out.put(successor->ballot).put(successor->job_id).put(successor->root_handle);
    for (const std::uint16_t pe : successor->pes) out.put(pe);
  }
  return out.take();
}

std::optional<Successor> read_successor(WireReader& in) {
  if (in.done()) return std::nullopt;
  Successor successor = {
      in.get<std::uint64_t>(), in.get<std::uint64_t>(), in.get<RootHandle>(), {}};
  while (!in.done()) successor.pes.push_back(in.get<std::uint16_t>());
  return successor;
}

/// A server lasts as long as its process, so only a refused connection proves a death.
MemberAnswer ask_member(const Membership& job, int pe, MemberQuery query, Seconds timeout) {
  const Contact& contact = job.contacts[static_cast<std::size_t>(pe)];
  const Deadline deadline = Deadline::after(timeout);
  query.asked = {job.job_id, pe};
  try {
    // A connection that closes unanswered met a dying process or a full server. The next tells.
    for (int tries = 0; tries < 2 && !deadline.passed(); ++tries) {
      FramedSocket link(connect_to(contact.address, deadline), kChildLimit);
      if (!link.is_open()) return {Presence::gone};
      link.send(encode(Hello::own(contact.token, job.rank, job.size())));
      link.send(encode(query));
      if (const auto answer = link.await(deadline)) return decode_member_answer(*answer);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): there is no route, which proves nothing
  }
  return {Presence::silent};
}

}  // namespace

Bytes encode(const MemberQuery& query) {
  return finish_with(WireWriter().put(query.asked).put(query.ballot), query.proposal);
}

Bytes encode(const MemberAnswer& answer) {
  return finish_with(WireWriter().put(answer.presence).put(answer.promised), answer.successor);
}

MemberQuery decode_member_query(ByteView message) {
  WireReader in(message);
  return {in.get<MemberKey>(), in.get<std::uint64_t>(), read_successor(in)};
}

MemberAnswer decode_member_answer(ByteView message) {
  WireReader in(message);
  return {in.get<Presence>(), in.get<std::uint64_t>(), read_successor(in)};
}

std::vector<MemberAnswer> ask_members(const Membership& job, const std::vector<int>& pes,
                                      const MemberQuery& query, Seconds timeout) {
  std::vector<MemberAnswer> answers(pes.size());
  std::atomic<std::size_t> next = 0;
  const std::function<void()> ask = [&] {
    for (std::size_t i = next++; i < pes.size(); i = next++) {
      answers[i] = ask_member(job, pes[i], query, timeout);
    }
  };
  std::vector<std::jthread> askers;
  for (std::size_t count = 1; count < std::min(pes.size(), kMostOpenQueries); ++count) {
    askers.push_back(start_thread("warpshmem-ask", ask));
  }
  ask();
  askers.clear();
  return answers;
}

std::vector<int> find_absent_members(const Membership& job) {
  std::vector<int> pes(job.contacts.size());
  std::iota(pes.begin(), pes.end(), 0);
  const std::vector<MemberAnswer> answers = ask_members(job, pes, {}, kAnswerTime);
  std::erase_if(
      pes, [&](int pe) { return answers[static_cast<std::size_t>(pe)].presence > Presence::gone; });
  return pes;
}

}  // namespace warpshmem
