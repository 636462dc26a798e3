// One tile call by each member of a team, and what serial code makes of their memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tests/protocol/noise.h"
#include "warpshmem/tiles/tile.h"

namespace warpshmem::testing {

enum class TileOp : std::uint8_t {
  put,
  peer_put,
  get,
  peer_get,
  allgather,
  broadcast,
  allreduce,
  rooted,
  two_shot,
};
constexpr unsigned kTileOps = 9;

/// Places count bytes in a member's memory: first the symmetric part, and then the ordinary one.
struct TileCall {
  TileOp op;
  Reduction reduction;
  std::size_t to;
  std::size_t from;
  TileDimension first;
  TileDimension second;
  int peer;  ///< a rank: the other end of a put or a get, or the root
  bool is_made = true;

  [[nodiscard]] unsigned width() const { return reduction.type == ElementType::f32 ? 4 : 2; }
};

class TileScenario {
 public:
  /// Of either part of a member's memory.
  static constexpr std::size_t kMostBytes = std::size_t{2} << 20;

  /// Draws the rest. One that `is_large` takes several pieces where it is staged.
  TileScenario(std::uint64_t seed, unsigned members, TileOp op, bool is_large,
               std::optional<Reduction> reduction = {});

  /// `part_bytes()` of symmetric memory, and as much ordinary memory.
  [[nodiscard]] std::size_t part_bytes() const { return part_bytes_; }
  [[nodiscard]] const TileCall& call(int rank) const { return calls_[rank]; }
  [[nodiscard]] const Image& before(int rank) const { return before_[rank]; }
  /// Empty if both parts hold what they should.
  [[nodiscard]] std::string fault_in(int rank, const char* symmetric, const char* ordinary) const;

 private:
  void draw_calls(Random& random, TileOp op, Reduction reduction, bool is_large);
  void apply(unsigned rank);

  std::uint64_t seed_;
  std::size_t part_bytes_ = 0;
  std::vector<TileCall> calls_;
  std::vector<Image> before_;
  std::vector<Image> after_;
};

/// `rounds` of every operation, of which the first `large_rounds` are large.
std::vector<TileScenario> tile_scenarios(unsigned members, unsigned rounds, unsigned large_rounds);

}  // namespace warpshmem::testing
