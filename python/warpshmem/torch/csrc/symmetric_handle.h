// What torch.distributed._symmetric_memory.rendezvous gives: a buffer on each rank of a group.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/symm_mem/SymmetricMemory.hpp>

#include "arena.h"

namespace warpshmem::pytorch {

using SymmetricHandlePtr = c10::intrusive_ptr<c10d::symmetric_memory::SymmetricMemory>;

/// Collective over `group`, through its store. The buffer runs from `start` to the end of `block`.
SymmetricHandlePtr make_symmetric_handle(std::shared_ptr<arena::Block> block, char* start,
                                         c10d::ProcessGroup& group);

}  // namespace warpshmem::pytorch
