#include "tests/tiles/scenario.h"

#include <array>

namespace warpshmem::testing {
namespace {

template <class T, std::size_t Count>
T one_of(Random& random, const std::array<T, Count>& choices) {
  return choices[random() % Count];
}

std::int64_t tile_draw(Random& random, std::int64_t end) {
  return static_cast<std::int64_t>(random() % static_cast<std::uint64_t>(end));
}

float element_at(const char* address, ElementType type) {
  const std::uint64_t bits = PlainAccess::load(address, type == ElementType::f32 ? 4 : 2);
  if (type == ElementType::f32) return from_bits<float>(bits);
  return type == ElementType::f16 ? from_bits<Half>(bits).widen()
                                  : from_bits<Bfloat16>(bits).widen();
}

std::uint64_t bits_of_element(float value, ElementType type) {
  if (type == ElementType::f32) return to_bits(value);
  return type == ElementType::f16 ? Half::narrow(value).bits : Bfloat16::narrow(value).bits;
}

/// Where a matrix lies, in elements.
struct MatrixPlace {
  std::int64_t start;
  std::int64_t stride;
  std::int64_t end;
};

/// Mostly its rows are aligned to vectors. Sometimes they touch, or run backwards.
MatrixPlace place_matrix(Random& random, std::int64_t after, std::int64_t rows,
                         std::int64_t columns, bool is_aligned) {
  const auto padded = [&](std::int64_t count) {
    return is_aligned ? (count / 8 + 1 + tile_draw(random, 3)) * 8 : count + tile_draw(random, 5);
  };
  const std::int64_t first = padded(after + 8);
  const std::int64_t stride = random() % 3 == 0 ? columns : padded(columns);
  const std::int64_t end = first + rows * stride + 8;
  if (random() % 8 == 0 && stride > 1) return {first + (rows - 1) * stride, -stride, end};
  return {first, stride, end};
}

}  // namespace

TileScenario::TileScenario(std::uint64_t seed, unsigned members, TileOp op, bool is_large,
                           std::optional<Reduction> reduction)
    : seed_(seed), calls_(members) {
  Random random(seed);
  const Reduction drawn = {
      one_of(random, std::array{ReduceOp::sum, ReduceOp::sum, ReduceOp::least, ReduceOp::greatest}),
      one_of(random, std::array{ElementType::f32, ElementType::f16, ElementType::bf16})};
  draw_calls(random, op, reduction.value_or(drawn), is_large);
  for (unsigned rank = 0; rank < members; ++rank) {
    Image image = noise(random, 2 * part_bytes_);
    // With the top bit of the exponent clear, every element of every type is finite.
    for (std::size_t i = 1; i < image.size(); i += 2) image[i] &= ~0x40;
    before_.push_back(std::move(image));
  }
  after_ = before_;
  for (unsigned rank = 0; rank < members; ++rank) apply(rank);
}

void TileScenario::draw_calls(Random& random, TileOp op, Reduction reduction, bool is_large) {
  const auto members = static_cast<std::int64_t>(calls_.size());
  const bool reduces = op >= TileOp::allreduce;
  TileCall common = {op, reduction, 0, 0, {}, {}, static_cast<int>(tile_draw(random, members))};
  const std::int64_t width = common.width();
  std::int64_t rows = one_of(random, std::array{1, 1, 2, 3, 7, 16, 45});
  std::int64_t columns = one_of(random, std::array{1, 3, 8, 24, 64, 67, 200});
  if (is_large) {
    rows = one_of(random, std::array{2, 300});
    columns = (op == TileOp::allgather ? 300'000 / members : 300'000) / width / rows + 8;
  }
  std::int64_t in_row = op == TileOp::allgather ? 1 + tile_draw(random, members) : 1;
  while (members % in_row != 0) --in_row;
  const std::int64_t in_column = op == TileOp::allgather ? members / in_row : 1;
  const bool is_aligned = random() % 4 != 0;
  const MatrixPlace from = place_matrix(random, 0, rows, columns, is_aligned);
  MatrixPlace to = place_matrix(random, from.end, rows * in_column, columns * in_row, is_aligned);
  part_bytes_ = round_up(static_cast<std::size_t>((to.end + 8 * members) * width), 16);

  enum { kAlike, kAlikeToo, kInPlace, kOrdinary, kShifted, kBands, kForms };
  const auto form = random() % kForms;
  if (form == kInPlace && (reduces || op == TileOp::broadcast)) to = from;
  TileDimension along = {columns, columns * in_row, 1, 1};
  const TileDimension across = {rows, rows * in_column, from.stride, to.stride,
                                random() % 4 == 0 ? tile_draw(random, rows + 2) - 1 : rows + 5};
  if (random() % 4 == 0) along.room = tile_draw(random, columns + 1);
  // A dimension of one element that has stride 1 too would leave the grid's direction open.
  const bool is_transposed = random() % 2 == 0 && columns > 1;
  const bool is_ambiguous = across.is_contiguous() && op == TileOp::allgather;

  for (std::int64_t rank = 0; TileCall& call : calls_) {
    call = common;
    call.to = static_cast<std::size_t>(to.start * width);
    call.from = static_cast<std::size_t>(from.start * width);
    TileDimension own = across;
    if (is_ambiguous) own.source_stride = 0;
    if (op <= TileOp::peer_get) call.peer = static_cast<int>((rank + common.peer) % members);
    if (op == TileOp::broadcast) call.is_made = rank == common.peer;
    const bool writes_locally = op == TileOp::get || op == TileOp::peer_get ||
                                op == TileOp::allreduce || op == TileOp::rooted;
    if (form == kOrdinary && writes_locally && rank % 3 != 1) call.to += part_bytes_;
    if (form == kOrdinary && !writes_locally && !reduces) call.from += part_bytes_;
    if (form == kShifted && writes_locally) call.to += static_cast<std::size_t>(rank * 16);
    if (form == kBands && reduces) {
      // As in PyTorch: each member is the root of its own rows, if it is a root at all.
      const std::int64_t each = (rows + members - 1) / members;
      own.source_extent = own.destination_extent = std::min(each, rows - rank * each);
      if (own.source_extent > 0) {
        call.to += static_cast<std::size_t>(rank * each * to.stride * width);
        call.from += static_cast<std::size_t>(rank * each * from.stride * width);
      }
      call.peer = static_cast<int>(rank % 3 == 2 ? members : rank);
    }
    call.first = is_transposed ? along : own;
    call.second = is_transposed ? own : along;
    ++rank;
  }
}

/// Does what one member asks for, an element at a time.
void TileScenario::apply(unsigned rank) {
  const TileCall& call = calls_[rank];
  const auto& [op, reduction, to, from, first, second, peer, is_made] = call;
  const bool is_rooted = op == TileOp::rooted || op == TileOp::two_shot;
  if (!is_made || (is_rooted && peer != static_cast<int>(rank))) return;
  std::int64_t corner[2] = {0, 0};
  if (op == TileOp::allgather) {
    const int unit = second.source_stride == 1 && second.destination_stride == 1 ? 1 : 0;
    const TileDimension& along = unit == 0 ? first : second;
    const TileDimension& across = unit == 0 ? second : first;
    corner[unit] = rank * along.source_extent % along.destination_extent;
    corner[1 - unit] = rank * along.source_extent / along.destination_extent * across.source_extent;
  }
  const bool gets = op == TileOp::get || op == TileOp::peer_get;
  const bool is_to_all =
      op == TileOp::allgather || op == TileOp::broadcast || op == TileOp::two_shot;
  for (std::int64_t i = 0; i < first.source_extent && i < first.room; ++i) {
    for (std::int64_t j = 0; j < second.source_extent && j < second.room; ++j) {
      const std::size_t source =
          from + (i * first.source_stride + j * second.source_stride) * call.width();
      const std::size_t target = to + ((corner[0] + i) * first.destination_stride +
                                       (corner[1] + j) * second.destination_stride) *
                                          call.width();
      std::uint64_t bits = PlainAccess::load(&before_[gets ? peer : rank][source], call.width());
      if (op >= TileOp::allreduce) {
        float total = element_at(&before_[0][source], reduction.type);
        for (std::size_t other = 1; other < calls_.size(); ++other) {
          const float term = element_at(&before_[other][source], reduction.type);
          total = reduction.op == ReduceOp::sum     ? total + term
                  : reduction.op == ReduceOp::least ? std::min(total, term)
                                                    : std::max(total, term);
        }
        bits = bits_of_element(total, reduction.type);
      }
      const std::size_t only = op <= TileOp::peer_put ? peer : rank;
      for (std::size_t member = 0; member < calls_.size(); ++member) {
        if (is_to_all || member == only)
          PlainAccess::store(&after_[member][target], bits, call.width());
      }
    }
  }
}

std::string TileScenario::fault_in(int rank, const char* symmetric, const char* ordinary) const {
  Image found(symmetric, symmetric + part_bytes_);
  found.insert(found.end(), ordinary, ordinary + part_bytes_);
  const std::ptrdiff_t place = first_difference(after_[rank], found.data());
  if (place == kSame) return {};
  return "scenario " + std::to_string(seed_) + ", rank " + std::to_string(rank) + ": byte " +
         std::to_string(place) + " is wrong; the destination starts at " +
         std::to_string(calls_[rank].to);
}

std::vector<TileScenario> tile_scenarios(unsigned members, unsigned rounds, unsigned large_rounds) {
  std::vector<TileScenario> scenarios;
  scenarios.reserve(std::size_t{rounds} * kTileOps);
  for (unsigned i = 0; i < rounds * kTileOps; ++i) {
    scenarios.emplace_back(members * 10'000 + i, members, static_cast<TileOp>(i % kTileOps),
                           i < large_rounds * kTileOps);
  }
  return scenarios;
}

}  // namespace warpshmem::testing
