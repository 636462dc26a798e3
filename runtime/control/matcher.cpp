#include "runtime/control/matcher.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

namespace warpshmem {
namespace {

std::string find_rank_conflict(const std::map<int, AllgatherRequest>& by_rank,
                               const AllgatherRequest& request) {
  if (by_rank.empty()) return {};
  const auto describe = [](const AllgatherRequest& one) {
    return concat("PE ", one.pe, " came to ", one.purpose, " as member ", one.rank, " of ",
                  one.group_size);
  };
  const auto rival = by_rank.find(request.rank);
  const AllgatherRequest& other = (rival != by_rank.end() ? rival : by_rank.begin())->second;
  if (other.group_size == request.group_size && other.rank != request.rank) return {};
  return concat("the PEs disagree on who takes part: ", describe(other), ", and ",
                describe(request));
}

/// `all` has the contributions of `pes` to an alltoall.
std::vector<AllgatherReply> transpose(const AllgatherReply& all, const std::vector<int>& pes) {
  const std::size_t piece = all.contributions.front().size() / pes.size();
  if (std::ranges::any_of(all.contributions, [&](const Bytes& pieces) {
        return pieces.size() != piece * pes.size();
      })) {
    return {{all.key, "the pieces of an alltoall differ in size", {}}};
  }
  std::vector<AllgatherReply> replies;
  replies.reserve(pes.size());
  for (std::size_t rank = 0; rank < pes.size(); ++rank) {
    Bytes joined;
    for (const ByteView pieces : all.contributions) {
      const ByteView own = pieces.subspan(rank * piece, piece);
      joined.insert(joined.end(), own.begin(), own.end());
    }
    replies.push_back({all.key, {}, {std::move(joined)}, pes[rank]});
  }
  return replies;
}

std::vector<AllgatherReply> conclude(const AllgatherKey& key,
                                     std::map<int, AllgatherRequest>& by_rank) {
  AllgatherReply reply{key, {}, {}};
  std::vector<std::string> purposes;
  std::vector<int> pes;
  bool agreed = true;
  for (auto& [rank, request] : by_rank) {
    purposes.push_back(request.purpose + (request.is_alltoall ? " (an alltoall)" : ""));
    pes.push_back(request.pe);
    reply.contributions.push_back(std::move(request.contribution));
    agreed = agreed && purposes.back() == purposes.front();
  }
  if (!agreed)
    return {{key, "the PEs make different collective calls: " + name_holders(purposes, pes), {}}};
  if (by_rank.begin()->second.is_alltoall) return transpose(reply, pes);
  std::vector<AllgatherReply> replies;
  replies.push_back(std::move(reply));
  return replies;
}

}  // namespace

std::vector<AllgatherReply> Matcher::add(AllgatherRequest request) {
  const AllgatherKey key = request.key;
  const int group_size = request.group_size;
  Pending& entry = pending_[key];
  if (entry.rank_conflict.empty()) {
    entry.rank_conflict = find_rank_conflict(entry.by_rank, request);
  }
  if (!entry.rank_conflict.empty()) return {{key, entry.rank_conflict, {}}};
  entry.by_rank.emplace(request.rank, std::move(request));
  if (std::ssize(entry.by_rank) < group_size) return {};
  std::vector<AllgatherReply> replies = conclude(key, entry.by_rank);
  pending_.erase(key);
  return replies;
}

std::optional<Matcher::Absence> Matcher::explain(const Overdue& overdue) {
  const auto entry = pending_.find(overdue.key);
  if (entry == pending_.end() || !entry->second.rank_conflict.empty()) return std::nullopt;
  if (std::exchange(entry->second.explained, true) && !overdue.gives_up) return std::nullopt;
  std::set<int> present;
  for (const auto& [rank, request] : entry->second.by_rank) present.insert(request.pe);
  const AllgatherRequest& first = entry->second.by_rank.begin()->second;

  std::string missing;
  if (first.group_size == job_size_) {
    std::vector<int> absent(static_cast<std::size_t>(job_size_));
    std::iota(absent.begin(), absent.end(), 0);
    std::erase_if(absent, [&](int pe) { return present.contains(pe); });
    missing = name_pes(absent);
  } else {
    // A subset's members are known only once they come.
    missing = concat(first.group_size - std::ssize(present), " of its ", first.group_size,
                     " PEs (all but ", name_pes({present.begin(), present.end()}), ")");
  }
  return Absence{first.purpose, missing};
}

std::string waited_in_vain(std::string_view waiter, Seconds span, std::string_view purpose,
                           std::string_view missing) {
  return concat(waiter, " waited ", span.count(), " s in ", purpose, ", but ", missing,
                " did not arrive; WARPSHMEM_TIMEOUT sets the wait");
}

}  // namespace warpshmem
