// Moves a range between a file and a buffer, in chunks that several threads take in turn.
#pragma once

#include "core/storage/buffer.h"
#include "core/storage/choice.h"
#include "core/storage/progress.h"

namespace warpshmem::storage {

struct Move {
  const File& file;
  const CuFileHandle* cufile;  ///< if set, it moves the chunks
  bool needs_aligned_memory;
  const Buffer& buffer;
  char* memory;  ///< the range's place in the buffer
  Range range;
};

/// No thread and no copy is left running, whether it returns or throws. A cancellation ends it
/// early without an error.
void move_in_chunks(const Move& move, const Tuning& tuning, Progress& progress);

}  // namespace warpshmem::storage
