// The typed collectives whose slices all have one size.
#pragma once

#include "tests/conformance/harness/trials.h"

namespace conformance {

enum class Kind : uint8_t {
  allreduce,
  reduce_scatter,
  allgather,
  alltoall,
  broadcast,
  // NVSHMEM has no names for the rest.
  reduce,
  gather,
  scatter,
};
constexpr Kind kAllKinds[] = {Kind::allreduce, Kind::reduce_scatter, Kind::allgather,
                              Kind::alltoall,  Kind::broadcast,      Kind::reduce,
                              Kind::gather,    Kind::scatter};
constexpr std::span<const Kind> kNamedKinds(kAllKinds, 5);
constexpr Kind kReducingKinds[] = {Kind::allreduce, Kind::reduce_scatter, Kind::reduce};

constexpr bool is_reduction(Kind kind) {
  return kind <= Kind::reduce_scatter || kind == Kind::reduce;
}

/// The element of NVSHMEM's names for uint8, which only moves, and for the real types they have.
Element element_of(warpshmem_type_t type);

/// An odd count with which the call's larger buffer has about `bytes` in a team of all PEs.
size_t count_for(Kind kind, warpshmem_type_t type, size_t bytes);

class CollectiveTrial : public Trial {
 public:
  struct Spec {
    Kind kind;
    warpshmem_type_t type;
    size_t count;
    Buffers buffers = Buffers::symmetric;
    warpshmem_op_t op = WARPSHMEM_SUM;
    Values values = Values::random;
    Placement placement = Placement::apart;
    bool is_apart_on_odd_pes = false;
    size_t root = random_bits();  ///< modulo the team's size
  };

  CollectiveTrial(Trials& batch, const Spec& spec);

  void write_inputs(Image& image, uint64_t seed) override;
  [[nodiscard]] int call(OptionalStream stream) const override;
  [[nodiscard]] Call named_call() const override;
  void write_results(Image& expected, const Image& actual) override;

 private:
  int root() const { return static_cast<int>(spec_.root % batch_.team().size()); }
  bool uses_source() const;
  bool uses_destination() const;
  size_t source_bytes() const;
  Terms terms() const { return {spec_.type, spec_.op, spec_.values, seed_, batch_.nodes()}; }
  Bytes period_of(int rank) const;
  void write_reduced(Image& expected, const Image& actual) const;

  const Trials& batch_;
  Spec spec_;
  size_t slice_;  ///< in bytes
  Slot destination_;
  Slot source_;
  uint64_t seed_ = 0;
};

/// One period of the bytes that a member moves.
Bytes moved_period(uint64_t seed, int rank);

}  // namespace conformance
