#include "runtime/bootstrap/rank_source.h"

#include "runtime/base/log.h"
#include "runtime/bootstrap/matcher.h"

namespace warpshmem::bootstrap {

Error RankSource::absence(const std::vector<int>& missing, Deadline deadline) const {
  const std::string who = missing.empty() ? "this PE or another" : name_pes(missing);
  if (!deadline.passed()) {
    return Error(
        Status::internal, who,
        " did not arrive in init before it ended or another PE's WARPSHMEM_TIMEOUT ran out");
  }
  const std::string self = concat("PE ", rank(), " on ", host_name());
  return Error(Status::internal, waited_in_vain(self, deadline.span(), "init", who));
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
      concat("PE 0 on ", host_name(), " failed: ", error.what())
          .copy(own.problem.data(), own.problem.size() - 1);
    }
  }
  Announcement heard = source.broadcast(own, deadline);
  heard.problem.back() = '\0';
  if (heard.problem.front() != '\0') throw Error(Status::internal, heard.problem.data());
  ticket.invitation = heard.invitation;
  return ticket;
}

}  // namespace warpshmem::bootstrap
