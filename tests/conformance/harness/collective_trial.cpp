#include "tests/conformance/harness/collective_trial.h"

#include <algorithm>
#include <cmath>

namespace conformance {
namespace {

bool has_sliced_source(Kind kind) {
  return kind == Kind::reduce_scatter || kind == Kind::alltoall || kind == Kind::scatter;
}

bool has_sliced_destination(Kind kind) {
  return kind == Kind::allgather || kind == Kind::alltoall || kind == Kind::gather;
}

std::string describe_spec(const CollectiveTrial::Spec& spec) {
  constexpr const char* kKinds[] = {"allreduce", "reduce_scatter", "allgather", "alltoall",
                                    "broadcast", "reduce",         "gather",    "scatter"};
  constexpr const char* kPlacements[] = {"", ", dest == source", ", in its own slice"};
  return std::string(kKinds[static_cast<int>(spec.kind)]) + "(" + std::to_string(spec.count) + " " +
         info_of(spec.type).name + (is_reduction(spec.kind) ? ", " : "") +
         (is_reduction(spec.kind) ? name_of(spec.op) : "") +
         kPlacements[static_cast<int>(spec.placement)] + ")";
}

Op named_op(Kind kind, warpshmem_op_t op) {
  if (kind == Kind::allgather) return Op::fcollect;
  if (kind == Kind::alltoall) return Op::alltoall;
  if (kind == Kind::broadcast) return Op::broadcast;
  if (kind == Kind::reduce_scatter && op == WARPSHMEM_SUM) return Op::sum_reducescatter;
  if (kind == Kind::allreduce && op == WARPSHMEM_SUM) return Op::sum_reduce;
  if (kind == Kind::allreduce && op == WARPSHMEM_MIN) return Op::min_reduce;
  if (kind == Kind::allreduce && op == WARPSHMEM_MAX) return Op::max_reduce;
  abandon("the trial does not know NVSHMEM's name for this call");
}

}  // namespace

Element element_of(warpshmem_type_t type) {
  if (type == WARPSHMEM_UINT8) return Element::mem;
  if (type == WARPSHMEM_FLOAT16) return Element::half_;
  if (type == WARPSHMEM_BFLOAT16) return Element::bfloat16_;
  if (type == WARPSHMEM_FLOAT32) return Element::float_;
  return type == WARPSHMEM_FLOAT64 ? Element::double_ : Element::none;
}

size_t count_for(Kind kind, warpshmem_type_t type, size_t bytes) {
  const size_t slices = has_sliced_source(kind) || has_sliced_destination(kind) ? pes() : 1;
  return bytes / slices / info_of(type).width | 1;
}

// Any bits, so that a move which passed through a type's arithmetic would change some NaN.
Bytes moved_period(uint64_t seed, int rank) {
  constexpr size_t kPrime = 4093;
  Bytes period(kPrime + 8);
  const uint64_t own = hash(seed) + (static_cast<uint64_t>(rank) << 20);
  for (size_t i = 0; i < kPrime; i += 8) store(period, i, hash(own + i));
  period.resize(kPrime);
  return period;
}

// Slots have room for a team of all PEs, so that the heap's layout is the same on all of them.
CollectiveTrial::CollectiveTrial(Trials& batch, const Spec& spec)
    : batch_(batch), spec_(spec), slice_(spec.count * info_of(spec.type).width) {
  const bool scatters = has_sliced_source(spec.kind);
  const bool gathers = has_sliced_destination(spec.kind);
  const auto take = [&](const char* role, bool is_sliced) {
    return batch.take(role + describe_spec(spec), slice_ * (is_sliced ? pes() : 1),
                      info_of(spec.type).width, spec.buffers);
  };
  if (spec.placement == Placement::apart || spec.is_apart_on_odd_pes) {
    destination_ = take("dest of ", gathers);
    source_ = take("source of ", scatters);
  }
  if (spec.placement == Placement::apart) return;
  const Slot both = take("buffer of ", scatters || gathers);
  if (spec.is_apart_on_odd_pes && me() % 2 == 1) {
    spec_.placement = Placement::apart;
    return;
  }
  const size_t own =
      spec.placement == Placement::own_slice ? std::max(batch.team().rank(), 0) * slice_ : 0;
  destination_ = both + (scatters && !gathers ? own : 0);
  source_ = both + (gathers && !scatters ? own : 0);
}

bool CollectiveTrial::uses_source() const {
  return batch_.team().rank() == root() ||
         (spec_.kind != Kind::broadcast && spec_.kind != Kind::scatter);
}

bool CollectiveTrial::uses_destination() const {
  return batch_.team().rank() == root() ||
         (spec_.kind != Kind::reduce && spec_.kind != Kind::gather);
}

size_t CollectiveTrial::source_bytes() const {
  return slice_ * (has_sliced_source(spec_.kind) ? batch_.team().size() : 1);
}

Bytes CollectiveTrial::period_of(int rank) const {
  if (!is_reduction(spec_.kind)) return moved_period(seed_, rank);
  return terms().of_member(rank, source_bytes() / info_of(spec_.type).scalar_width);
}

void CollectiveTrial::write_inputs(Image& image, uint64_t seed) {
  seed_ = hash(seed);
  repeat(image.at(source_), source_bytes(), period_of(batch_.team().rank()));
}

// Where a member's buffer is not used, odd PEs pass null.
int CollectiveTrial::call(OptionalStream stream) const {
  const nvshmem_team_t team = batch_.team().handle;
  void* const to = uses_destination() || me() % 2 == 0 ? batch_.address(destination_) : nullptr;
  const void* const from = uses_source() || me() % 2 == 0 ? batch_.address(source_) : nullptr;
  const size_t count = spec_.count;
  const warpshmem_type_t type = spec_.type;
  switch (spec_.kind) {
    case Kind::allreduce:
      return CALL_TYPED(stream, allreduce, team, to, from, count, type, spec_.op);
    case Kind::reduce_scatter:
      return CALL_TYPED(stream, reduce_scatter, team, to, from, count, type, spec_.op);
    case Kind::allgather:
      return CALL_TYPED(stream, allgather, team, to, from, count, type);
    case Kind::alltoall:
      return CALL_TYPED(stream, alltoall, team, to, from, count, type);
    case Kind::broadcast:
      return CALL_TYPED(stream, broadcast, team, to, from, count, type, root());
    case Kind::reduce:
      return CALL_TYPED(stream, reduce, team, to, from, count, type, spec_.op, root());
    case Kind::gather:
      return CALL_TYPED(stream, gather, team, to, from, count, type, root());
    default:
      return CALL_TYPED(stream, scatter, team, to, from, count, type, root());
  }
}

Call CollectiveTrial::named_call() const {
  return {.op = named_op(spec_.kind, spec_.op),
          .element = element_of(spec_.type),
          .team = batch_.team().handle,
          .dst = batch_.address(destination_),
          .src = batch_.address(source_),
          .count = spec_.count,
          .pe = root()};
}

void CollectiveTrial::write_reduced(Image& expected, const Image& actual) const {
  const TypeInfo& type = info_of(spec_.type);
  const bool scatters = spec_.kind == Kind::reduce_scatter;
  if (scatters && spec_.placement == Placement::same_address) {
    // What follows the result in the source is unspecified.
    std::copy_n(actual.at(source_), source_bytes(), expected.at(source_));
  }
  uint8_t* const result = expected.at(destination_);
  repeat(result, slice_, terms().reduced(source_bytes() / type.scalar_width),
         scatters ? batch_.team().rank() * slice_ : 0);
  if (spec_.values != Values::with_nans) return;
  // One NaN is as good as another.
  for (size_t i = 0; i < slice_ / type.scalar_width; ++i) {
    const uint64_t seen = load_scalar(type, actual.at(destination_), i);
    if (std::isnan(decode(type, seen)) && std::isnan(decode(type, load_scalar(type, result, i)))) {
      store_scalar(type, result, i, seen);
    }
  }
}

void CollectiveTrial::write_results(Image& expected, const Image& actual) {
  if (!uses_destination()) return;
  if (is_reduction(spec_.kind)) return write_reduced(expected, actual);
  const size_t own = has_sliced_source(spec_.kind) ? batch_.team().rank() * slice_ : 0;
  if (!has_sliced_destination(spec_.kind)) {
    return repeat(expected.at(destination_), slice_, period_of(root()), own);
  }
  for (int rank = 0; rank < batch_.team().size(); ++rank) {
    repeat(expected.at(destination_ + rank * slice_), slice_, period_of(rank), own);
  }
}

}  // namespace conformance
