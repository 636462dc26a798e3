// The arguments of a collective call, with their types erased.
#pragma once

#include "../operations/requests.h"
#include "reduction.h"

namespace warpshmem {

struct Collective {
  enum class Kind : uint8_t {
    sync,
    barrier,
    broadcast,
    fcollect,
    alltoall,
    reduce,
    reduce_scatter
  };

  Kind kind;
  int team;
  void* destination = nullptr;
  const void* source = nullptr;
  Extent extent = {};  ///< of one member's slice, where a buffer holds a slice for each
  Reduction reduction = {};
  int root = 0;

  // These use no_hoist(), so that one algorithm keeps no registers while another runs.
  [[nodiscard]] WARPSHMEM_INLINE char* to() const {
    return no_hoist(static_cast<char*>(destination));
  }
  [[nodiscard]] WARPSHMEM_INLINE const char* from() const {
    return no_hoist(static_cast<const char*>(source));
  }
  [[nodiscard]] WARPSHMEM_INLINE size_t bytes() const {
    return no_hoist(uint64_t{extent.count}) * extent.width;
  }

  [[nodiscard]] WARPSHMEM_INLINE bool moves_data() const {
    return kind != Kind::sync && kind != Kind::barrier;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool reduces() const {
    return kind == Kind::reduce || kind == Kind::reduce_scatter;
  }
  /// Whether the source, or the destination, holds one slice for each member.
  [[nodiscard]] WARPSHMEM_INLINE bool scatters() const {
    return kind == Kind::alltoall || kind == Kind::reduce_scatter;
  }
  [[nodiscard]] WARPSHMEM_INLINE bool gathers() const {
    return kind == Kind::alltoall || kind == Kind::fcollect;
  }
};

}  // namespace warpshmem
