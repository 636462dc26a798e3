// What device code knows of a window. The library fills it in at registration.
#pragma once

#include "state.h"

namespace warpshmem {

/// One PE's memory in a window, as this PE reaches it.
struct WindowPart {
  char* mapped;  ///< null unless loads and stores reach it
  /// The address by which a network's link names its start. It is aligned as the memory is.
  char* remote;
  uint64_t bytes;
  /// If not null, a word of that PE's, which it sets when it takes its memory out of a failed job.
  const uint64_t* is_revoked;
  TransportId signals;  ///< the same on all PEs, as for a heap's atomics
};

/// An index in a list of pages is less than this.
constexpr uint64_t kMostPages = uint64_t{1} << 31;

/// Which pages of a buffer a transfer takes.
struct PageIndices {
  const void* list = nullptr;  ///< of signed integers; null for consecutive pages
  uint32_t width = 0;          ///< 4 or 8
  uint64_t first = 0;          ///< the place in the list at which the transfer starts

  /// A negative index becomes one that no buffer has.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t operator[](uint64_t i) const {
    if (list == nullptr) return first + i;
    return static_cast<uint64_t>(width == 4 ? static_cast<const int32_t*>(list)[first + i]
                                            : static_cast<const int64_t*>(list)[first + i]);
  }
};

/// Every put and get of a window is one of these. A contiguous one has a single page.
struct PageTransfer {
  bool puts;
  int pe;
  uint64_t offset;  ///< of page 0 in that PE's part
  char* local;
  uint64_t local_bytes;
  uint64_t page_bytes;
  uint64_t count = 1;
  PageIndices window_pages = {};
  PageIndices local_pages = {};

  [[nodiscard]] WARPSHMEM_INLINE bool is_empty() const { return count == 0 || page_bytes == 0; }
  /// How many whole pages lie in `bytes` from `start` on.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t pages_in(uint64_t bytes, uint64_t start = 0) const {
    return start > bytes ? 0 : (bytes - start) / page_bytes;
  }
};

struct WindowHandle {
  uint64_t key = 0;
  /// Has `key` until the window is deregistered. It and the parts last as long as the job, and may
  /// serve a later window.
  const uint64_t* live_key = nullptr;
  const WindowPart* parts = nullptr;  ///< one for each PE
  char* memory = nullptr;             ///< our own
  /// So many bytes of that are in the network's reach, at their addresses plus `shift`.
  uint64_t keyed_bytes = 0;
  uint64_t shift = 0;

  [[nodiscard]] WARPSHMEM_INLINE bool has_key_for(const PageTransfer& pages) const {
    const uint64_t inset = address_bits(pages.local) - address_bits(memory);
    return inset < keyed_bytes && pages.local_bytes <= keyed_bytes - inset;
  }
};

struct WindowState {
  DeviceState job;  ///< with the queues of the network that serves the window
  WindowHandle handle;
};

struct WindowSignal {
  int pe;
  int op;
  uint64_t offset;
  uint64_t value;
};

}  // namespace warpshmem
