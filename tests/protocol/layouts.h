// The made-up machines on which collectives are tested.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <thread>

#include "tests/protocol/machine.h"

namespace warpshmem::testing {

constexpr std::array kLibraryPlayers = {Player::cpu, Player::blocks, Player::one_block};

inline std::vector<Layout> every_layout() {
  return {{"OnePe", {0}, {2}},
          {"Pair", {0, 0}, {1, 2}},
          {"FlatWithMixedGroups", equal_nodes(1, 5), {1, 3, 2}},
          {"FlatOnCpus", equal_nodes(1, 3), {1}, {}, {}, 0},
          {"LargestFlat", equal_nodes(1, 16)},
          {"CrowdedNode", equal_nodes(1, 19)},
          {"NodeWithoutP2p", equal_nodes(1, 4), {1}, {}, {0, 1, 2, 3}},
          {"PairWithoutP2p", {0, 0}, {2, 1}, {}, {0, 1}, 8},
          {"NodesWithTwoDomains", equal_nodes(2, 3), {1}, {}, {0, 0, 2, 3, 4, 4}},
          {"OnePePerNode", equal_nodes(4, 1)},
          {"SevenNodes", equal_nodes(7, 1)},
          {"UnevenNodesWithMixedGroups", nodes_of_sizes({3, 1, 2}), {2, 1, 3}},
          {"FiveUnevenNodes", nodes_of_sizes({3, 2, 4, 2, 3}), {1}, {}, {}, 16},
          {"InterleavedNodes", {0, 1, 2, 0, 1, 2, 0}},
          {"StridedTeam", equal_nodes(2, 4), {1}, {1, 3, 5, 7}},
          {"UnorderedFlatTeam", equal_nodes(2, 4), {1}, {6, 4, 7}},
          {"UnorderedTeam", equal_nodes(3, 3), {1}, {7, 0, 5, 8, 2, 3}}};
}

inline void dawdle(int milliseconds = 1) {
  std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

}  // namespace warpshmem::testing
