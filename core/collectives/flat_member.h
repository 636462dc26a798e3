// A member of a flat team in one of the library's calls. A short call's time is that of its
// instructions, so the host has worked out where the peers are.
#pragma once

#include "core/collectives/work.h"

namespace warpshmem {

template <class Group, class Routes>
class FlatMember : public Member<Group, Routes> {
 public:
  WARPSHMEM_INLINE FlatMember(const Member<Group, Routes>& member, const CollectiveWork& work)
      : Member<Group, Routes>(member), work_(work) {}

  [[nodiscard]] WARPSHMEM_INLINE unsigned rank() const {
    return static_cast<unsigned>(work_.shape.rank);
  }
  [[nodiscard]] WARPSHMEM_INLINE unsigned size() const {
    return static_cast<unsigned>(work_.shape.size);
  }
  [[nodiscard]] WARPSHMEM_INLINE ptrdiff_t distance_to(unsigned of_rank) const {
    return work_.distances[of_rank];
  }

 private:
  const CollectiveWork& work_;
};

}  // namespace warpshmem
