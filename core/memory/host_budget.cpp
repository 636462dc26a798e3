#include "core/memory/host_budget.h"

#include <algorithm>

namespace warpshmem {
namespace {

/// Stays free for the programs' code and stacks, even once the heaps have touched all their pages.
constexpr std::size_t kHeadroom = std::size_t{16} << 20;

/// Each PE that maps a page of 4 KiB needs 8 bytes of page table for it, and the file's own index
/// needs less than twice that.
std::size_t with_page_tables(std::size_t bytes, std::size_t pes) {
  return bytes + bytes / 512 * (pes + 2);
}

HostClaim claim_from(ByteView bytes) {
  WireReader reader(bytes);
  HostClaim claim = {reader.get<std::size_t>(), reader.get<std::size_t>(), {}};
  while (!reader.done()) claim.pools.push_back(reader.get<std::uint64_t>());
  return claim;
}

}  // namespace

void require_room_in(const MemoryPool& pool, std::span<const HostClaim> claims) {
  std::size_t pes = 0;
  std::size_t untouched = 0;
  std::size_t wanted = 0;
  for (const HostClaim& claim : claims) {
    if (std::ranges::count(claim.pools, pool.id) == 0) continue;
    ++pes;
    untouched += claim.untouched;
    wanted += claim.wanted;
  }
  const std::size_t promised = with_page_tables(untouched, pes) + kHeadroom;
  const std::size_t needed = with_page_tables(wanted, pes);
  const std::size_t free = pool.available - std::min(pool.available, promised);
  if (needed <= free) return;
  throw Error(Status::out_of_memory, "cannot get ", format_bytes(needed),
              " of host memory, page tables included, for ", pes, pes == 1 ? " PE" : " PEs", " in ",
              pool.name, "; ", format_bytes(free), " is free there beside the ",
              format_bytes(untouched),
              " of heap that is granted and not yet touched. Allocate less, or give the job more "
              "memory");
}

void require_host_memory(OobGroup& members, std::string_view purpose, const HeapMemory& memory,
                         std::size_t wanted) {
  std::vector<MemoryPool> pools;
  const std::vector<Bytes> all = members.allgather(purpose, [&] {
    // In this order, a page that another thread touches meanwhile counts twice and is not missed.
    WireWriter claim;
    claim.put(memory.untouched_bytes()).put(wanted);
    pools = memory_pools();
    for (const MemoryPool& pool : pools) claim.put(pool.id);
    return claim.take();
  });
  std::vector<HostClaim> claims(all.size());
  std::ranges::transform(all, claims.begin(), claim_from);
  if (std::ranges::count(claims, 0, &HostClaim::wanted) == std::ssize(claims)) return;
  members.agree_on_status(purpose, [&] {
    for (const MemoryPool& pool : pools) require_room_in(pool, claims);
  });
}

}  // namespace warpshmem
