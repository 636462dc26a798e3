#include "runtime/bootstrap/rank_source.h"

#include "runtime/base/parse.h"
#include "runtime/control/matcher.h"
#include "runtime/control/slow_start.h"

namespace warpshmem {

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

JoinInfo join_info_from(RankSource& source, const Settings& settings, Deadline deadline) {
  JoinInfo join_info;
  join_info.rank = source.rank();
  join_info.size = source.size();
  check_rank(join_info.rank, join_info.size);
  if (join_info.size == 1) return join_info;

  RootMessage own;
  if (join_info.rank == 0) {
    try {
      join_info.listener = std::make_shared<Listener>(settings);
      own.root_handle = {join_info.listener->address(), Token::random()};
    } catch (const Error& error) {
      concat(own_name(0), " failed: ", error.what())
          .copy(own.problem.data(), own.problem.size() - 1);
    }
  }
  const std::jthread warning =
      warn_if_slow(own_name(join_info.rank), deadline, [&] { return source.awaited(); });
  RootMessage heard = source.broadcast(own, deadline);
  heard.problem.back() = '\0';
  if (heard.problem.front() != '\0') throw Error(Status::internal, heard.problem.data());
  join_info.root_handle = heard.root_handle;
  return join_info;
}

}  // namespace warpshmem
