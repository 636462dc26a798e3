#include "runtime/bootstrap/rank_source.h"

#include "runtime/base/parse.h"
#include "runtime/control/matcher.h"
#include "runtime/control/slow_start.h"

namespace warpshmem::bootstrap {

Error RankSource::absence(const std::string& missing, Deadline deadline) const {
  const std::string who = missing.empty() ? "this PE or another" : missing;
  if (!deadline.passed()) {
    return Error(
        Status::internal, who,
        " did not arrive in init before it ended or another PE's WARPSHMEM_TIMEOUT ran out");
  }
  return Error(Status::internal, waited_in_vain(own_name(rank()), deadline.span(), "init", who));
}

long launcher_number(const char* variable, const char* sign, const char* remedy) {
  const std::string text = environment(variable).value_or("");
  if (const std::optional<long> number = parse_integer(text)) return *number;
  throw Error(Status::invalid_value, sign, " is set, so ", variable, " must be a number, not \"",
              text, "\"; ", remedy);
}

Ticket ticket_from(RankSource& source, const Settings& settings, Deadline deadline) {
  Ticket ticket;
  ticket.rank = source.rank();
  ticket.size = source.size();
  check_rank(ticket.rank, ticket.size);
  if (ticket.size == 1) return ticket;

  Announcement own;
  if (ticket.rank == 0) {
    try {
      ticket.listener = std::make_shared<Listener>(settings);
      own.invitation = {ticket.listener->address(), Token::random()};
    } catch (const Error& error) {
      concat(own_name(0), " failed: ", error.what())
          .copy(own.problem.data(), own.problem.size() - 1);
    }
  }
  const Reminder reminder(own_name(ticket.rank), deadline, [&] { return source.awaited(); });
  Announcement heard = source.broadcast(own, deadline);
  heard.problem.back() = '\0';
  if (heard.problem.front() != '\0') throw Error(Status::internal, heard.problem.data());
  ticket.invitation = heard.invitation;
  return ticket;
}

}  // namespace warpshmem::bootstrap
