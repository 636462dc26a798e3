// The tree by which a team's collectives cross nodes (see collectives/tree_flows.h). It follows
// from the members' nodes alone, and so does the order of a sum.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "warpshmem/collectives/team.h"

namespace warpshmem {

class TeamTree {
 public:
  /// What is the same for all members at one level.
  struct Tier {
    std::size_t owners;       ///< the size of its smallest group
    std::size_t widest;       ///< that of its largest
    std::size_t widest_part;  ///< in units
  };

  /// One member's group at one level.
  struct Group {
    std::size_t place;
    std::size_t end_position;
    std::vector<Partner> partners;  ///< with ranks in place of PEs
  };

  /// `nodes` has each member's, by rank.
  explicit TeamTree(std::span<const int> nodes);

  [[nodiscard]] const std::vector<Tier>& tiers() const { return tiers_; }
  [[nodiscard]] const std::vector<std::uint16_t>& rank_of_unit() const { return rank_of_unit_; }
  [[nodiscard]] const std::vector<std::uint16_t>& position_of_rank() const { return positions_; }

  /// From the first level up to the one at which the member is no owner, or to the top.
  [[nodiscard]] std::vector<Group> groups_of(std::size_t rank) const;

 private:
  /// Its children are a run of the vertices below it, or at the first level of the leaves.
  struct Vertex {
    std::size_t first_child;
    std::size_t children;
    std::size_t first_position;
    std::size_t end_position;
  };
  /// A vertex, and which of its children leads to some leaf.
  struct Step {
    std::size_t vertex;
    std::size_t child;
  };

  void group_by_node(std::span<const int> nodes);
  void add_level(const std::vector<std::size_t>& sizes);
  void order_units();
  [[nodiscard]] std::vector<Step> path_of(std::size_t position) const;
  [[nodiscard]] std::size_t cell_of(std::size_t position) const;
  [[nodiscard]] Units carried_for(std::size_t position, std::size_t first, std::size_t end) const;

  std::vector<std::uint16_t> leaves_;  ///< the rank at each position
  std::vector<std::uint16_t> positions_;
  std::vector<std::vector<Vertex>> levels_;
  std::vector<Tier> tiers_;
  std::vector<std::uint16_t> rank_of_unit_;
  /// Each member that is an owner up to the top has a cell: the units that it ends up with. Cells
  /// are numbered by the owner's places, with that in its node as the highest digit.
  std::vector<std::size_t> cell_starts_;
};

}  // namespace warpshmem
