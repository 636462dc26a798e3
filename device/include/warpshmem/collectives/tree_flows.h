// What flows between the partners at one level of a team's tree, for one piece of a call.
//
// A piece divides into a unit for each member. On the way up, each level splits the units that it
// has among its owners, which combine them; at the top each member is left with its own. On the way
// down they are put together again. So each byte enters and leaves a node once, by the member
// whose place in the node it falls to, and every NIC has an equal share.
//
// Where groups differ in size, the members beyond the smallest group's size own nothing. They hand
// their data to the owners and wait, and an owner carries the unit that is meant for them.
#pragma once

#include "call.h"
#include "team.h"

namespace warpshmem {

/// Bytes of a piece, whose units lie `pitch` apart.
struct Range {
  uint32_t start;
  uint32_t bytes;
};

/// Who has data at the start, and who wants it at the end.
enum class Holders : uint8_t {
  all,   ///< every member has, or wants, every unit
  root,  ///< the root has, or wants, every unit
  own,   ///< each member has, or wants, its own unit
};

template <class Call>
class TreeFlows {
 public:
  static constexpr unsigned kNobody = 0xff;

  /// The piece is the first of the `left` bytes of each slice. With none, only flags flow.
  WARPSHMEM_INLINE TreeFlows(const Call& call, const Tree& tree, unsigned members, unsigned level,
                             size_t left)
      : call_(call), tree_(tree), level_(tree.levels[level]), is_first_(level == 0) {
    if (!Call::kHasPayload) return;
    const bool is_sliced = scatters(call.kind) || gathers(call.kind);
    width_ =
        static_cast<uint32_t>(smaller<size_t>(left, (is_sliced ? 1 : members) * tree.unit_bytes));
    const uint32_t unit = is_sliced ? width_ : (width_ + members - 1) / members;
    pitch_ = smaller<uint32_t>(round_up(unit, is_sliced || unit < 128 ? 16 : 128), tree.unit_bytes);
    total_ = is_sliced ? members * pitch_ : width_;
  }

  [[nodiscard]] WARPSHMEM_INLINE const Level& level() const { return level_; }
  [[nodiscard]] WARPSHMEM_INLINE unsigned place() const { return level_.place; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_owner(unsigned partner) const {
    return partner < level_.owners;
  }
  [[nodiscard]] WARPSHMEM_INLINE int pe(unsigned of_partner) const {
    return partner(of_partner).pe;
  }

  /// The bytes of the whole piece, or of each slice where a buffer holds one for each member.
  [[nodiscard]] WARPSHMEM_INLINE uint32_t width() const { return width_; }
  [[nodiscard]] WARPSHMEM_INLINE uint32_t pitch() const { return pitch_; }
  [[nodiscard]] WARPSHMEM_INLINE bool is_sliced() const {
    return (scatters(call_.kind) || gathers(call_.kind)) && width_ != 0;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool transposes() const {
    return call_.kind == CallKind::alltoall && width_ != 0;
  }
  [[nodiscard]] WARPSHMEM_INLINE Holders origin() const {
    if (width_ == 0 || transposes()) return Holders::all;
    return is_from_root(call_.kind) ? Holders::root
           : gathers(call_.kind)    ? Holders::own
                                    : Holders::all;
  }
  [[nodiscard]] WARPSHMEM_INLINE Holders goal() const {
    if (width_ == 0) return Holders::all;
    return is_to_root(call_.kind) ? Holders::root
           : scatters(call_.kind) ? Holders::own
                                  : Holders::all;
  }

  /// Whether this level passes a short range on without splitting it. Every owner then computes the
  /// same result, and the level needs no exchange on the way down.
  [[nodiscard]] WARPSHMEM_INLINE bool is_whole() const {
    return (!is_first_ || level_.is_top) && !is_sliced() &&
           smaller(total_, tree_.widest_part * pitch_) <= tree_.whole_bytes;
  }

  /// The first piece of any call visits every level, so that members in different calls meet.
  [[nodiscard]] WARPSHMEM_INLINE bool exchanges_up(bool is_first_piece) const {
    return level_.size > 1 && (origin() != Holders::own || !is_owner(level_.size - 1) ||
                               (is_first_piece && !level_.is_top));
  }
  [[nodiscard]] WARPSHMEM_INLINE bool exchanges_down() const {
    return level_.size > 1 &&
           (!is_owner(level_.size - 1) || (!is_whole() && goal() != Holders::own));
  }
  /// Only the owners of the first unit go up with nothing.
  [[nodiscard]] WARPSHMEM_INLINE bool goes_up() const {
    return !level_.is_top && is_owner(place()) &&
           (share(place()).bytes != 0 || units_of_share(place()).first == 0);
  }

  /// The partner that the root is, or is below.
  [[nodiscard]] WARPSHMEM_INLINE unsigned root_place() const {
    if (!is_from_root(call_.kind) && !is_to_root(call_.kind)) return kNobody;
    if (is_first_ && level_.is_top) return static_cast<unsigned>(call_.root);
    const unsigned position = tree_.position_of_rank[call_.root];
    unsigned found = kNobody;
    WARPSHMEM_NO_UNROLL
    for (unsigned j = 0; j < level_.size && position < level_.end_position; ++j) {
      if (partner(j).first_position <= position) found = j;
    }
    return found;
  }
  /// That of a broadcast has all the data already.
  [[nodiscard]] WARPSHMEM_INLINE unsigned served_place() const {
    return call_.kind == CallKind::broadcast ? root_place() : kNobody;
  }

  [[nodiscard]] WARPSHMEM_INLINE Range everything() const { return {0, total_}; }
  [[nodiscard]] WARPSHMEM_INLINE Range own_unit() const {
    return range_of({tree_.own_unit, static_cast<uint16_t>(tree_.own_unit + 1)});
  }
  [[nodiscard]] WARPSHMEM_INLINE Range part(unsigned of_partner) const {
    return range_of(partner(of_partner).part);
  }
  /// What an owner combines.
  [[nodiscard]] WARPSHMEM_INLINE Range share(unsigned owner) const {
    return is_whole() && is_first_ ? everything() : range_of(units_of_share(owner));
  }
  /// What we own at the first level. All that we hold at the others lies within it.
  [[nodiscard]] WARPSHMEM_INLINE Units first_part() const {
    return tree_.partners[tree_.levels[0].place].part;
  }

  /// What one partner sends to another.
  [[nodiscard]] WARPSHMEM_INLINE Range flow(bool is_up, unsigned from, unsigned to) const {
    if (width_ == 0 || from == to || !is_owner(is_up ? to : from)) return {};
    const Holders holders = is_up ? origin() : goal();
    const unsigned other = is_up ? from : to;
    const unsigned owner = is_up ? to : from;
    if (holders == Holders::own) return carries(owner, other) ? part(other) : Range{};
    const bool flows = !is_up && is_whole()       ? owner == 0 && !is_owner(other)
                       : holders == Holders::root ? other == root_place()
                                                  : is_up || other != served_place();
    return flows ? share(owner) : Range{};
  }

 private:
  [[nodiscard]] WARPSHMEM_INLINE const Partner& partner(unsigned index) const {
    return tree_.partners[level_.first_partner + index];
  }
  [[nodiscard]] WARPSHMEM_INLINE Units units_of_share(unsigned owner) const {
    return is_whole() ? first_part() : partner(owner).part;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool carries(unsigned owner, unsigned other) const {
    const Units outer = partner(owner).part;
    const unsigned first = partner(other).part.first;
    return !is_owner(other) && outer.first <= first && first < outer.end;
  }
  [[nodiscard]] WARPSHMEM_INLINE Range range_of(Units units) const {
    const uint32_t start = smaller(units.first * pitch_, total_);
    return {start, smaller(units.end * pitch_, total_) - start};
  }

  const Call& call_;
  const Tree& tree_;
  const Level& level_;
  bool is_first_;
  uint32_t width_ = 0;
  uint32_t pitch_ = 0;
  uint32_t total_ = 0;
};

}  // namespace warpshmem
