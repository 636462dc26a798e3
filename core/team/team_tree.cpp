#include "core/team/team_tree.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace warpshmem {
namespace {

std::uint16_t narrow(std::size_t value) { return static_cast<std::uint16_t>(value); }

}  // namespace

TeamTree::TeamTree(std::span<const int> nodes) : positions_(nodes.size()) {
  group_by_node(nodes);
  while (levels_.back().size() > 1) {
    std::vector<std::size_t> sizes(levels_.back().size() / 2, 2);
    sizes.front() += levels_.back().size() % 2;
    add_level(sizes);
  }
  order_units();
}

/// Nodes come in the order of their first members. One that is too crowded counts as several.
void TeamTree::group_by_node(std::span<const int> nodes) {
  std::vector<std::vector<std::uint16_t>> members;
  std::map<int, std::size_t> index_of_node;
  for (std::size_t rank = 0; rank < nodes.size(); ++rank) {
    const auto [known, is_new] = index_of_node.try_emplace(nodes[rank], members.size());
    if (is_new) members.emplace_back();
    members[known->second].push_back(narrow(rank));
  }
  std::vector<std::size_t> sizes;
  for (const std::vector<std::uint16_t>& node : members) {
    const std::size_t groups = divide_up(node.size(), kMostInNode);
    for (std::size_t i = 0; i < groups; ++i) sizes.push_back((node.size() + i) / groups);
    leaves_.insert(leaves_.end(), node.begin(), node.end());
  }
  for (std::size_t position = 0; position < leaves_.size(); ++position) {
    positions_[leaves_[position]] = narrow(position);
  }
  add_level(sizes);
}

void TeamTree::add_level(const std::vector<std::size_t>& sizes) {
  std::vector<Vertex> level;
  for (std::size_t first = 0; const std::size_t size : sizes) {
    const std::size_t end = first + size;
    level.push_back({first, size, levels_.empty() ? first : levels_.back()[first].first_position,
                     levels_.empty() ? end : levels_.back()[end - 1].end_position});
    first = end;
  }
  levels_.push_back(std::move(level));
  tiers_.push_back({std::ranges::min(sizes), std::ranges::max(sizes), 0});
}

std::vector<TeamTree::Step> TeamTree::path_of(std::size_t position) const {
  std::vector<Step> path;
  for (std::size_t below = position; const std::vector<Vertex>& level : levels_) {
    const auto vertex = std::ranges::upper_bound(level, below, {}, &Vertex::first_child) - 1;
    path.push_back({static_cast<std::size_t>(vertex - level.begin()), below - vertex->first_child});
    below = path.back().vertex;
  }
  return path;
}

/// Groups start at different owners with the units of those who own nothing, to even the load.
std::size_t TeamTree::cell_of(std::size_t position) const {
  std::size_t cell = 0;
  for (std::size_t level = 0; const auto& [vertex, child] : path_of(position)) {
    const std::size_t owners = tiers_[level++].owners;
    cell = cell * owners + (child < owners ? child : (child + vertex) % owners);
  }
  return cell;
}

/// Within a cell, units are in the order of the leaves, so those below any vertex are a run.
void TeamTree::order_units() {
  std::size_t cells = 1;
  for (const Tier& tier : tiers_) cells *= tier.owners;
  std::vector<std::size_t> cell_by_position(leaves_.size());
  cell_starts_.assign(cells + 1, 0);
  for (std::size_t position = 0; position < leaves_.size(); ++position) {
    cell_by_position[position] = cell_of(position);
    ++cell_starts_[cell_by_position[position] + 1];
  }
  std::partial_sum(cell_starts_.begin(), cell_starts_.end(), cell_starts_.begin());
  rank_of_unit_ = leaves_;
  std::ranges::stable_sort(rank_of_unit_, {},
                           [&](std::uint16_t rank) { return cell_by_position[positions_[rank]]; });
  for (std::size_t run = cells; Tier& tier : tiers_) {
    run /= tier.owners;
    for (std::size_t first = 0; first < cells; first += run) {
      tier.widest_part =
          std::max(tier.widest_part, cell_starts_[first + run] - cell_starts_[first]);
    }
  }
}

/// The units in the cell of the leaf at `position` whose members are at `first` to `end`.
Units TeamTree::carried_for(std::size_t position, std::size_t first, std::size_t end) const {
  const std::size_t cell = cell_of(position);
  const auto units = std::span(rank_of_unit_).first(cell_starts_[cell + 1]);
  const auto unit_at = [&](std::size_t bound) {
    return narrow(std::ranges::lower_bound(units.subspan(cell_starts_[cell]), bound, {},
                                           [&](std::uint16_t rank) { return positions_[rank]; }) -
                  units.begin());
  };
  return {unit_at(first), unit_at(end)};
}

std::vector<TeamTree::Group> TeamTree::groups_of(std::size_t rank) const {
  const std::vector<Step> path = path_of(positions_[rank]);
  std::vector<Group> groups;
  std::size_t first_cell = 0;
  std::size_t cells = cell_starts_.size() - 1;
  for (std::size_t level = 0; level < path.size(); ++level) {
    const Vertex& vertex = levels_[level][path[level].vertex];
    const std::size_t owners = tiers_[level].owners;
    cells /= owners;
    Group group = {path[level].child, vertex.end_position, {}};
    for (std::size_t child = 0; child < vertex.children; ++child) {
      // The partner has our places at all the levels below.
      const std::size_t index = vertex.first_child + child;
      std::size_t leaf = index;
      for (std::size_t below = level; below-- > 0;) {
        leaf = levels_[below][leaf].first_child + path[below].child;
      }
      const std::size_t first = level == 0 ? index : levels_[level - 1][index].first_position;
      const std::size_t end = level == 0 ? index + 1 : levels_[level - 1][index].end_position;
      const std::size_t cell = first_cell + child * cells;
      group.partners.push_back(
          {leaves_[leaf], narrow(first),
           child < owners ? Units{narrow(cell_starts_[cell]), narrow(cell_starts_[cell + cells])}
                          : carried_for(leaf, first, end)});
    }
    groups.push_back(std::move(group));
    if (path[level].child >= owners) break;
    first_cell += path[level].child * cells;
  }
  return groups;
}

}  // namespace warpshmem
