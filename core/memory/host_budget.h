// Keeps the host heaps of a machine's PEs within its memory, and within that of their cgroups.
//
// The kernel provides a page at its first use, and kills a process if it cannot. So what a heap has
// been granted and has not touched counts as taken, though it still costs no memory.
#pragma once

#include <span>
#include <vector>

#include "runtime/control/oob_group.h"
#include "runtime/heap/heap_memory.h"
#include "runtime/topology/memory_pools.h"

namespace warpshmem {

/// What the heap of one PE may yet take from each of its pools.
struct HostClaim {
  std::size_t untouched = 0;
  std::size_t wanted = 0;
  std::vector<std::uint64_t> pools;
};

/// Throws unless `pool` can meet all the `claims` that name it, or they want nothing more.
void require_room_in(const MemoryPool& pool, std::span<const HostClaim> claims);

/// Collective. Throws a CollectiveError unless each member's heap can grow by its `wanted` bytes.
void require_host_memory(OobGroup& members, std::string_view purpose, const HeapMemory& memory,
                         std::size_t wanted);

}  // namespace warpshmem
