// The serial model of a collective. Each member's source is a known cut of the noise, so every
// member can work out its own result.
#pragma once

#include "calls.h"

namespace soak {

SOAK_CODE const unsigned char* contribution(const Job& job, const Phase& phase, unsigned rank) {
  return job.local->noise + phase.noise_start + 1021 * rank;
}

/// How many of the bytes in its slice one member sends to another in an alltoallv.
SOAK_ANYWHERE unsigned uneven_count(const Phase& phase, unsigned from, unsigned to) {
  Dice dice(phase.noise_start, from, to);
  return dice.one_in(4) ? 0 : dice.below(phase.bytes + 1);
}

/// RMSNorm's bfloat16 numbers are small and whole, and each new residual is 4 or -4. So with an
/// epsilon of 0, each result is exactly its weight with that sign. The weights follow the source,
/// and the residual follows the destination.
class NormModel {
 public:
  SOAK_CODE NormModel(const Job& job, const Phase& phase)
      : job_(job), phase_(phase), count_(phase.bytes / 2) {}

  SOAK_CODE unsigned char source_byte(unsigned byte) const {
    const unsigned i = byte / 2;
    return byte_of(i < count_ ? term(phase_.rank, i) : weight(i - count_), byte);
  }

  SOAK_CODE unsigned char byte_before(unsigned byte) const {
    if (byte / 2 < count_) return kPoison;
    const unsigned i = byte / 2 - count_;
    int residual = 4 * sign(i);
    for (int rank = 0; rank < phase_.size; ++rank) residual -= term(rank, i);
    return byte_of(residual, byte);
  }

  SOAK_CODE unsigned char byte_after(unsigned byte) const {
    const unsigned i = byte / 2;
    return byte_of(i < count_ ? sign(i) * weight(i % phase_.row_length) : 4 * sign(i - count_),
                   byte);
  }

 private:
  SOAK_CODE int term(int rank, unsigned i) const {
    return contribution(job_, phase_, rank)[i] % 8 - 4;
  }
  SOAK_CODE int sign(unsigned i) const { return contribution(job_, phase_, 0)[i] < 128 ? 1 : -1; }
  SOAK_CODE int weight(unsigned i) const { return 1 + contribution(job_, phase_, 1)[i] / 8; }

  static SOAK_CODE unsigned char byte_of(int value, unsigned byte) {
    return static_cast<unsigned char>(same_bits<uint32_t>(static_cast<float>(value)) >>
                                      (16 + byte % 2 * 8));
  }

  const Job& job_;
  const Phase& phase_;
  unsigned count_;
};

SOAK_CODE unsigned source_bytes(const Phase& phase) {
  return phase.bytes * (phase.kind == Kind::rmsnorm ? 2 : phase.size);
}

SOAK_CODE unsigned char source_byte(const Job& job, const Phase& phase, unsigned i) {
  if (phase.kind == Kind::rmsnorm) return NormModel(job, phase).source_byte(i);
  return contribution(job, phase, phase.rank)[i];
}

SOAK_CODE unsigned destination_bytes(const Phase& phase) {
  const Kind kind = phase.kind;
  if (kind == Kind::rmsnorm) return 2 * phase.bytes;
  const bool is_sliced = between(kind, Kind::fcollect, Kind::alltoall) || kind == Kind::gather ||
                         kind == Kind::alltoallv;
  return phase.bytes * (is_sliced ? phase.size : 1);
}

/// Of the destination.
SOAK_CODE unsigned char byte_before(const Job& job, const Phase& phase, unsigned i) {
  const bool has_residual = phase.kind == Kind::rmsnorm && i < destination_bytes(phase);
  return has_residual ? NormModel(job, phase).byte_before(i) : kPoison;
}

/// A reduce-scatter takes the greatest word, and the others add.
SOAK_CODE unsigned char reduced_byte(const Job& job, const Phase& phase, unsigned i) {
  const bool sums = phase.kind != Kind::reducescatter;
  const unsigned first = (sums ? 0 : phase.rank * phase.bytes) + i / 4 * 4;
  uint32_t result = 0;
  for (int rank = 0; rank < phase.size; ++rank) {
    uint32_t word = 0;
    memcpy(&word, contribution(job, phase, rank) + first, 4);
    result = sums ? result + word : (word > result ? word : result);
  }
  return static_cast<unsigned char>(result >> i % 4 * 8);
}

/// Of the destination. The messages of send_recv go `root` ranks on.
SOAK_CODE unsigned char byte_after(const Job& job, const Phase& phase, unsigned i) {
  const bool is_unused =
      between(phase.kind, Kind::reduce_to_root, Kind::gather) && phase.rank != phase.root;
  if (is_unused || i >= destination_bytes(phase)) return kPoison;
  const unsigned own_part = phase.rank * phase.bytes;
  const unsigned slice = i / phase.bytes;
  const unsigned place = i % phase.bytes;
  switch (phase.kind) {
    case Kind::barrier:
      return contribution(job, phase, (phase.rank + phase.size - 1) % phase.size)[i];
    case Kind::send_recv:
      return contribution(job, phase, (phase.rank + phase.size - phase.root) % phase.size)[i];
    case Kind::broadcast:
      return contribution(job, phase, phase.root)[i];
    case Kind::scatter:
      return contribution(job, phase, phase.root)[own_part + i];
    case Kind::fcollect:
    case Kind::gather:
      return contribution(job, phase, slice)[place];
    case Kind::alltoall:
    case Kind::alltoallv:
      return phase.kind == Kind::alltoall || place < uneven_count(phase, slice, phase.rank)
                 ? contribution(job, phase, slice)[own_part + place]
                 : kPoison;
    case Kind::rmsnorm:
      return NormModel(job, phase).byte_after(i);
    default:
      return reduced_byte(job, phase, i);
  }
}

}  // namespace soak
