// Writes at the end of a file that other processes append to as well.
//
// The file is open with O_APPEND, so the kernel places each write and none lands on another. A
// reader never sees bytes that are yet to be written, as it would in a range that was reserved.
#pragma once

#include <optional>
#include <string_view>

#include "core/storage/buffer.h"
#include "core/storage/choice.h"
#include "core/storage/progress.h"

namespace warpshmem::storage {

/// Waits until no other append of this library, in any process, is at work on the file, and keeps
/// them off until the result is dropped. `file` outlives the result.
[[nodiscard]] Undo lock_for_append(const File& file, Progress& progress);

struct Append {
  const File& file;
  std::string_view header;
  const Buffer& buffer;
  std::size_t bytes;
  /// Where the part before this one ended, if there is one.
  std::optional<std::uint64_t> follows;
};

/// Appends the header and the bytes, and gives the offset of their end; `follows` if there are
/// none. Throws if a writer that takes no lock has come between two of the writes.
std::optional<std::uint64_t> append_in_pieces(const Append& append, const Tuning& tuning,
                                              Progress& progress);

}  // namespace warpshmem::storage
