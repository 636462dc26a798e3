// What the rest of the API needs of the file calls.
#pragma once

#include <cstddef>
#include <cstdint>

namespace warpshmem {

/// Waits for the asynchronous transfers whose memory is in the range, by default for all.
void await_file_transfers(const void* start = nullptr, std::size_t bytes = SIZE_MAX);

}  // namespace warpshmem
