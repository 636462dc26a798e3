#include "core/team/team_plan.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>

namespace warpshmem {
namespace {

using Cluster = std::vector<int>;  // its PEs, the leader first
using Action = Step::Action;

// A leader never writes its own mailbox of the cluster, and no round reaches the last mailbox.
constexpr std::size_t kAnswerMailbox = 0;
constexpr std::size_t kRemainderMailbox = kTeamMailboxes - 1;

int domain_of(std::span<const int> domains, int pe) {
  return domains[static_cast<std::size_t>(pe)];
}

std::vector<Cluster> form_clusters(std::span<const int> pes, std::span<const int> domains) {
  std::vector<Cluster> clusters;
  std::map<int, std::size_t> open_cluster;
  for (const int pe : pes) {
    auto [open, is_new] = open_cluster.try_emplace(domain_of(domains, pe), clusters.size());
    if (!is_new && clusters[open->second].size() == kMaxCluster) open->second = clusters.size();
    if (open->second == clusters.size()) clusters.emplace_back();
    clusters[open->second].push_back(pe);
  }
  return clusters;
}

Step step(Action action, std::size_t mailbox, int pe) {
  return {static_cast<std::uint16_t>(pe), static_cast<std::uint8_t>(mailbox), action};
}

/// Leaders beyond the largest power of two send their value to one below it, and get the result.
void plan_among_leaders(std::vector<Step>& steps, const std::vector<Cluster>& clusters,
                        std::size_t own) {
  const std::size_t core = std::bit_floor(clusters.size());
  if (own >= core) {
    steps.push_back(step(Action::send, kRemainderMailbox, clusters[own - core].front()));
    steps.push_back(step(Action::replace, kRemainderMailbox, clusters[own - core].front()));
    return;
  }
  const bool has_remainder = own + core < clusters.size();
  if (has_remainder)
    steps.push_back(step(Action::append, kRemainderMailbox, clusters[own + core].front()));
  for (std::size_t bit = 1, mailbox = kMaxCluster; bit < core; bit *= 2, ++mailbox) {
    // Both partners put the lower one's value first, and so compute the same bits.
    steps.push_back(step(Action::send, mailbox, clusters[own ^ bit].front()));
    steps.push_back(step((own & bit) == 0 ? Action::append : Action::prepend, mailbox,
                         clusters[own ^ bit].front()));
  }
  if (has_remainder)
    steps.push_back(step(Action::send, kRemainderMailbox, clusters[own + core].front()));
}

/// 0 unless the PEs rise evenly.
int stride_of(std::span<const int> pes) {
  const int stride = pes.size() == 1 ? 1 : pes[1] - pes[0];
  const auto uneven =
      std::ranges::adjacent_find(pes, [&](int a, int b) { return b - a != stride; });
  return stride > 0 && uneven == pes.end() ? stride : 0;
}

}  // namespace

std::vector<Step> plan_steps(std::span<const int> pes, int rank, std::span<const int> domains) {
  const std::vector<Cluster> clusters = form_clusters(pes, domains);
  if (clusters.size() == 1) return {};
  const int me = pes[static_cast<std::size_t>(rank)];
  const auto own = std::ranges::find_if(
      clusters, [&](const Cluster& each) { return std::ranges::count(each, me) != 0; });
  const auto place = static_cast<std::size_t>(std::ranges::find(*own, me) - own->begin());
  if (place != 0)
    return {step(Action::send, place, own->front()),
            step(Action::replace, kAnswerMailbox, own->front())};

  std::vector<Step> steps;
  for (std::size_t mailbox = 1; mailbox < own->size(); ++mailbox)
    steps.push_back(step(Action::append, mailbox, (*own)[mailbox]));
  plan_among_leaders(steps, clusters, static_cast<std::size_t>(own - clusters.begin()));
  for (const int pe : std::span(*own).subspan(1))
    steps.push_back(step(Action::send, kAnswerMailbox, pe));
  return steps;
}

void describe_team(TeamState& state, std::span<const int> pes, int rank,
                   std::span<const int> domains) {
  const std::vector<Step> steps = plan_steps(pes, rank, domains);
  const auto is_with_first = [&](int pe) {
    return domain_of(domains, pe) == domain_of(domains, pes.front());
  };
  state.shape = {.size = static_cast<std::int32_t>(pes.size()),
                 .rank = rank,
                 .first_pe = static_cast<std::uint16_t>(pes.front()),
                 .stride = static_cast<std::uint16_t>(stride_of(pes)),
                 .steps = static_cast<std::uint8_t>(steps.size()),
                 .all_mapped = std::ranges::all_of(pes, is_with_first)};
  std::ranges::copy(steps, state.schedule);
  std::ranges::transform(pes, state.members, [](int pe) { return static_cast<std::uint16_t>(pe); });
}

}  // namespace warpshmem
