#include "core/team/team_plan.h"

#include <algorithm>
#include <bit>
#include <map>

#include "core/team/team_tree.h"
#include "runtime/base/error.h"
#include "warpshmem/collectives/slot.h"

namespace warpshmem {
namespace {

constexpr std::size_t kLine = 128;
constexpr std::size_t kMostLlStripes = 32;
/// Larger slots only push the data out of the caches.
constexpr std::size_t kMostSlotBytes = 512 << 10;
/// What a narrow block loads at a time. A slot that ends within such a round wastes the rest of it.
constexpr std::size_t kRoundBytes = 32 << 10;
/// Over a network, fewer stripes with longer messages do better than more with shorter ones.
constexpr std::size_t kNetworkStripeBytes = 1536 << 10;
constexpr std::size_t kNetworkSlotBytes = 128 << 10;
/// What a member sends whole at one level, in all: about what a link carries in a round's time.
constexpr std::size_t kWholeTrafficInNode = 64 << 10;
constexpr std::size_t kWholeBytesBetweenNodes = 8 << 10;

std::size_t round_down(std::size_t value, std::size_t unit) { return value / unit * unit; }

/// 0 unless the PEs rise evenly.
int stride_of(std::span<const int> pes) {
  const int stride = pes.size() == 1 ? 1 : pes[1] - pes[0];
  const auto uneven =
      std::ranges::adjacent_find(pes, [&](int a, int b) { return b - a != stride; });
  return stride > 0 && uneven == pes.end() ? stride : 0;
}

std::vector<int> look_up(std::span<const int> by_pe, std::span<const int> pes) {
  std::vector<int> values;
  for (const int pe : pes) values.push_back(by_pe[static_cast<std::size_t>(pe)]);
  return values;
}

class Planner {
 public:
  Planner(const TeamSite& site, std::span<const int> pes, int rank, char* address)
      : site_(site),
        pes_(pes),
        rank_(static_cast<std::size_t>(rank)),
        tree_(look_up(site.nodes, pes)),
        scratch_(address + kTeamStateBytes),
        scratch_bytes_(site.team_bytes - kTeamStateBytes) {
    std::map<int, int> domain_of_node;
    for (const int pe : pes) {
      const int domain = site.domains[static_cast<std::size_t>(pe)];
      const auto known =
          domain_of_node.try_emplace(site.nodes[static_cast<std::size_t>(pe)], domain);
      nodes_are_mapped_ = nodes_are_mapped_ && known.first->second == domain;
    }
    is_mapped_ = nodes_are_mapped_ && domain_of_node.size() == 1;
    is_flat_ = is_mapped_ && pes.size() <= kMostFlat;
  }

  TeamPlan plan() {
    TeamPlan plan = {std::make_unique<TeamState>(), {}, 0, {}};
    TeamState& state = *plan.state;
    state.shape = {.size = static_cast<std::int32_t>(pes_.size()),
                   .rank = static_cast<std::int32_t>(rank_),
                   .first_pe = static_cast<std::uint16_t>(pes_.front()),
                   .stride = static_cast<std::uint16_t>(stride_of(pes_)),
                   .levels = static_cast<std::uint8_t>(tree_.tiers().size()),
                   .is_flat = is_flat_};
    state.is_whole_domain = plan.limits.is_whole_domain =
        is_mapped_ &&
        std::ranges::count(site_.domains, site_.domains[static_cast<std::size_t>(pes_.front())]) ==
            std::ssize(pes_);
    std::ranges::transform(pes_, state.members,
                           [](int pe) { return static_cast<std::uint16_t>(pe); });
    plan_pairs(state.pairs);
    plan_inboxes(plan.limits.inboxes);
    plan.flag_bytes = used_;
    if (tree_.tiers().size() > 1) {
      plan.tables = tree_.rank_of_unit();
      plan.tables.insert(plan.tables.end(), tree_.position_of_rank().begin(),
                         tree_.position_of_rank().end());
      state.tree.rank_of_unit = reinterpret_cast<std::uint16_t*>(take(2 * plan.tables.size()));
      state.tree.position_of_rank = state.tree.rank_of_unit + pes_.size();
    }
    state.pairs.scratch = take(pair_slots(state.pairs.stripes) * state.pairs.slot_bytes);
    plan.limits.shape = state.shape;
    plan.limits.is_on_cpu = site_.most_blocks == 0;
    plan.limits.message_stripes = state.pairs.stripes;
    if (is_flat_) {
      std::copy_n(state.members, pes_.size(), plan.limits.flat_pes);
      plan_slots(plan.limits);
    } else {
      plan_stripes(state.tree);
      plan_levels(state.tree);
      plan.limits.stripes = state.tree.stripes;
    }
    return plan;
  }

 private:
  [[nodiscard]] bool is_alone() const { return pes_.size() == 1; }
  [[nodiscard]] std::size_t most_stripes() const {
    return site_.most_blocks == 0 ? kMostStripes : std::min(site_.most_blocks, kMostStripes);
  }
  /// A CPU thread gains from several stripes only while a network works for it.
  [[nodiscard]] std::size_t most_mapped_stripes() const {
    return site_.most_blocks == 0 ? 1 : most_stripes();
  }

  char* take(std::size_t bytes) {
    if (is_alone()) return nullptr;
    if (bytes > scratch_bytes_ - used_) throw too_little();
    return scratch_ + std::exchange(used_, used_ + round_up(bytes, kLine));
  }

  [[nodiscard]] Error too_little() const {
    return Error(Status::out_of_memory, "a team of ", pes_.size(), " needs more than ",
                 format_bytes(site_.team_bytes), " of scratch memory; raise WARPSHMEM_TEAM_MEMORY");
  }

  [[nodiscard]] std::size_t pair_slots(std::size_t stripes) const {
    return stripes * (is_mapped_ ? 2 : 4);
  }

  void plan_pairs(Pairs& pairs) {
    const std::size_t budget = scratch_bytes_ / 5;
    const std::size_t rounds = std::min({pes_.size(), most_stripes(), std::size_t{32}});
    const std::size_t wanted =
        is_mapped_ ? most_mapped_stripes() : budget / pair_slots(1) / kNetworkSlotBytes;
    const std::size_t strands =
        std::max<std::size_t>(std::min(wanted, most_stripes()) / pes_.size(), 1);
    pairs.strands = static_cast<std::uint16_t>(strands);
    pairs.stripes = static_cast<std::uint16_t>(strands * rounds);
    pairs.slot_bytes = static_cast<std::uint32_t>(
        std::min(round_down(budget / pair_slots(pairs.stripes), kLine), kMostSlotBytes));
    pairs.ends = reinterpret_cast<Pair*>(take(pes_.size() * strands * sizeof(Pair)));
  }

  void plan_inboxes(Inboxes& inboxes) {
    if (!is_flat_ || site_.most_blocks == 0) return;
    const std::size_t stripes = is_alone() ? 1 : std::min(most_stripes(), kMostLlStripes);
    inboxes.stripes = static_cast<std::uint32_t>(stripes);
    if (stripes == 1) return;
    // A mailbox is a whole number of lines.
    inboxes.plane_bytes = static_cast<std::uint32_t>(std::min<std::size_t>(
        round_down(scratch_bytes_ / 4 / 4 / (stripes - 1), kMostFlat * kLine), kPlaneBytes));
    inboxes.scratch = take((stripes - 1) * 4 * inboxes.plane_bytes);
  }

  void plan_slots(TeamLimits& limits) {
    limits.stripes = static_cast<unsigned>(most_mapped_stripes());
    const std::size_t slots = limits.stripes * 2 * (pes_.size() - 1);
    const std::size_t bytes =
        is_alone() ? kMostSlotBytes : round_down((scratch_bytes_ - used_) / slots, kLine);
    limits.slots.bytes = static_cast<std::uint32_t>(
        std::min(bytes < kRoundBytes ? bytes : round_down(bytes, kRoundBytes), kMostSlotBytes));
    limits.slots.scratch = take(slots * limits.slots.bytes);
  }

  [[nodiscard]] std::size_t slots_at(std::size_t level) const {
    const bool has_outbox = level != 0 || !nodes_are_mapped_;
    return (tree_.tiers()[level].widest - 1) * (has_outbox ? 4 : 2);
  }
  [[nodiscard]] std::size_t slot_bytes_at(std::size_t level, const Tree& tree) const {
    const bool can_be_whole = level != 0 || tree_.tiers().size() == 1;
    return kSlotHeader +
           round_up(std::max<std::size_t>(tree_.tiers()[level].widest_part * tree.unit_bytes,
                                          can_be_whole ? tree.whole_bytes : 0),
                    kLine);
  }
  /// A stripe's memory starts with its buffer of values.
  [[nodiscard]] std::size_t value_bytes(const Tree& tree) const {
    if (tree_.tiers().size() == 1) return 0;
    return round_up(tree_.tiers().front().widest_part * tree.unit_bytes, kLine);
  }

  /// Takes the largest units that fit `stripes` times. False if they are below `least`.
  bool fit_units(Tree& tree, std::size_t stripes, std::size_t least) const {
    const std::size_t room = (scratch_bytes_ - used_) / stripes;
    std::size_t slots = 0;
    std::size_t units = tree_.tiers().size() == 1 ? 0 : tree_.tiers().front().widest_part;
    for (std::size_t level = 0; level < tree_.tiers().size(); ++level) {
      slots += slots_at(level);
      units += slots_at(level) * tree_.tiers()[level].widest_part;
    }
    // A slot may be larger than its units need, by its header and to hold a whole range.
    const std::size_t upper_slots = slots - slots_at(0);
    const std::size_t whole = upper_slots == 0 ? 0
                                               : std::min(round_down(room / 8 / upper_slots, 16),
                                                          kWholeBytesBetweenNodes);
    const std::size_t spare = std::min((slots + 1) * 2 * kLine + upper_slots * whole, room);
    std::size_t unit = std::min((room - spare) / std::max<std::size_t>(units, 1), kMostSlotBytes);
    unit = round_down(unit, unit < kLine ? 16 : kLine);
    tree.stripes = static_cast<std::uint16_t>(stripes);
    tree.unit_bytes = static_cast<std::uint32_t>(unit);
    // A pair sends no more bytes whole than split.
    const std::size_t others = pes_.size() - 1;
    const std::size_t in_node = others == 1 ? unit : std::min(unit, kWholeTrafficInNode / others);
    tree.whole_bytes = static_cast<std::uint32_t>(upper_slots == 0 ? in_node : whole);
    return unit >= least;
  }

  void plan_stripes(Tree& tree) const {
    std::size_t stripes = most_mapped_stripes();
    if (!is_mapped_) {
      stripes = std::min(std::max<std::size_t>((scratch_bytes_ - used_) / kNetworkStripeBytes, 4),
                         most_stripes());
    }
    stripes = std::min<std::size_t>(stripes, kMostTreeStripes);
    while (!fit_units(tree, stripes, stripes == 1 ? 16 : 2 * kLine)) {
      if (stripes == 1) throw too_little();
      stripes /= 2;
    }
  }

  void plan_levels(Tree& tree) {
    const std::vector<TeamTree::Group> groups = tree_.groups_of(rank_);
    const std::vector<TeamTree::Tier>& tiers = tree_.tiers();
    std::size_t offset = value_bytes(tree);
    for (std::size_t index = 0; index < tiers.size(); ++index) {
      const std::size_t slot_bytes = slot_bytes_at(index, tree);
      if (index < groups.size()) {
        const auto& [place, end_position, partners] = groups[index];
        tree.levels[index] = {.size = static_cast<std::uint8_t>(partners.size()),
                              .place = static_cast<std::uint8_t>(place),
                              .owners = static_cast<std::uint8_t>(tiers[index].owners),
                              .is_top = index + 1 == tiers.size(),
                              .first_partner = tree.flags_in_row,
                              .end_position = static_cast<std::uint16_t>(end_position),
                              .slot_bytes = static_cast<std::uint32_t>(slot_bytes),
                              .inbox = static_cast<std::uint32_t>(offset),
                              .outbox = static_cast<std::uint32_t>(
                                  offset + (tiers[index].widest - 1) * 2 * slot_bytes)};
        std::ranges::transform(partners, tree.partners + tree.flags_in_row, [&](Partner partner) {
          partner.pe = static_cast<std::uint16_t>(pes_[partner.pe]);
          return partner;
        });
      }
      offset += slots_at(index) * slot_bytes;
      tree.flags_in_row = static_cast<std::uint16_t>(tree.flags_in_row + tiers[index].widest);
    }
    tree.stripe_bytes = static_cast<std::uint32_t>(offset);
    tree.scratch = take(tree.stripes * offset);
    tree.widest_part =
        static_cast<std::uint16_t>(tiers.size() == 1 ? pes_.size() : tiers[0].widest_part);
    tree.own_unit = static_cast<std::uint16_t>(std::ranges::find(tree_.rank_of_unit(), rank_) -
                                               tree_.rank_of_unit().begin());
  }

  const TeamSite& site_;
  std::span<const int> pes_;
  std::size_t rank_;
  TeamTree tree_;
  char* scratch_;
  std::size_t scratch_bytes_;
  std::size_t used_ = 0;
  bool nodes_are_mapped_ = true;
  bool is_mapped_;
  bool is_flat_;
};

}  // namespace

TeamPlan plan_team(const TeamSite& site, std::span<const int> pes, int rank, char* address) {
  return Planner(site, pes, rank, address).plan();
}

}  // namespace warpshmem
