#include "runtime/control/matcher.h"

#include <numeric>
#include <set>
#include <utility>

namespace warpshmem::bootstrap {
namespace {

std::string find_seating_dispute(const std::map<int, Arrival>& by_seat, const Arrival& arrival) {
  if (by_seat.empty()) return {};
  const auto describe = [](const Arrival& one) {
    return concat("PE ", one.rank, " came to ", one.purpose, " as member ", one.seat, " of ",
                  one.seats);
  };
  const auto rival = by_seat.find(arrival.seat);
  const Arrival& other = (rival != by_seat.end() ? rival : by_seat.begin())->second;
  if (other.seats == arrival.seats && other.seat != arrival.seat) return {};
  return concat("the PEs disagree on who takes part: ", describe(other), ", and ",
                describe(arrival));
}

Verdict conclude(const MeetingKey& key, std::map<int, Arrival>& by_seat) {
  Verdict verdict{key, {}, {}};
  std::vector<std::string> purposes;
  std::vector<int> ranks;
  bool agreed = true;
  for (auto& [seat, arrival] : by_seat) {
    purposes.push_back(std::move(arrival.purpose));
    ranks.push_back(arrival.rank);
    verdict.contributions.push_back(std::move(arrival.contribution));
    agreed = agreed && purposes.back() == purposes.front();
  }
  if (agreed) return verdict;
  return {key, "the PEs make different collective calls: " + name_holders(purposes, ranks), {}};
}

}  // namespace

std::optional<Verdict> Matcher::add(Arrival arrival) {
  const MeetingKey key = arrival.key;
  const int seats = arrival.seats;
  Table& table = tables_[key];
  if (table.seating_dispute.empty()) {
    table.seating_dispute = find_seating_dispute(table.by_seat, arrival);
  }
  if (!table.seating_dispute.empty()) return Verdict{key, table.seating_dispute, {}};
  table.by_seat.emplace(arrival.seat, std::move(arrival));
  if (std::ssize(table.by_seat) < seats) return std::nullopt;
  Verdict verdict = conclude(key, table.by_seat);
  tables_.erase(key);
  return verdict;
}

std::optional<Matcher::Absence> Matcher::explain(const Overdue& overdue) {
  const auto table = tables_.find(overdue.key);
  if (table == tables_.end() || !table->second.seating_dispute.empty()) return std::nullopt;
  if (std::exchange(table->second.explained, true) && !overdue.gives_up) return std::nullopt;
  std::set<int> present;
  for (const auto& [seat, arrival] : table->second.by_seat) present.insert(arrival.rank);
  const Arrival& first = table->second.by_seat.begin()->second;

  std::string missing;
  if (first.seats == job_size_) {
    std::vector<int> absent(static_cast<std::size_t>(job_size_));
    std::iota(absent.begin(), absent.end(), 0);
    std::erase_if(absent, [&](int rank) { return present.contains(rank); });
    missing = name_pes(absent);
  } else {
    // A subset's members are known only once they come.
    missing = concat(first.seats - std::ssize(present), " of its ", first.seats, " PEs (all but ",
                     name_pes({present.begin(), present.end()}), ")");
  }
  return Absence{first.purpose, missing};
}

std::string waited_in_vain(std::string_view waiter, Seconds span, std::string_view purpose,
                           std::string_view missing) {
  return concat(waiter, " waited ", span.count(), " s in ", purpose, ", but ", missing,
                " did not arrive; WARPSHMEM_TIMEOUT sets the wait");
}

}  // namespace warpshmem::bootstrap
