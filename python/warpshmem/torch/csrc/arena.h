// Symmetric memory that a rank takes and returns by itself.
//
// The heap's own calls need every PE, but PyTorch allocates for a subgroup or under a lock, and
// frees in garbage collections. So the PEs reserve segments together, and each divides its own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace warpshmem::pytorch::arena {

/// Its memory stays valid while it lives, even past the end of the job.
struct Block {
  char* address;
  std::size_t bytes;
};

/// Blocks for the program come from the low end and ours from the high end. Ranks that allocate
/// alike then get the same offsets, whatever groups they are in.
enum class End { low, high };

/// That of PyTorch's caching allocator.
inline constexpr std::size_t kAlignment = 512;

/// Takes the aligned part of an allocation of the heap, which lasts as long as the job.
void add_segment(std::uintptr_t address, std::size_t bytes);

/// Forgets the segments of a job that has ended.
void close();

/// Throws if there is no room. It reuses freed blocks only once nothing else is left, and then
/// waits for the GPU, whose queued work may still use them.
std::shared_ptr<Block> allocate(std::size_t bytes, End end);

/// The address that all ranks count offsets from. Null unless `address` is in the arena.
char* origin_of(const void* address);

}  // namespace warpshmem::pytorch::arena
