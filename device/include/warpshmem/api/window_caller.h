// The operations on a window, as a group of threads performs them.
//
// Each PE's part has a route of its own: a mapping, or else a network. So that calls keep their
// order across routes and windows, a transfer by a network is complete when its call returns.
#pragma once

#include "../operations/wait.h"
#include "../state/window.h"
#include "../transport/router.h"
#include "windows.h"

namespace warpshmem {

/// False if the lists have no valid width.
[[nodiscard]] WARPSHMEM_INLINE bool set_pages(PageTransfer& transfer,
                                              const warpshmem_pages_t& pages) {
  const auto width = static_cast<uint32_t>(pages.index_bytes);
  transfer.page_bytes = pages.page_bytes;
  transfer.count = pages.count;
  transfer.window_pages = {pages.window_indices, width};
  transfer.local_pages = {pages.local_indices, width};
  return pages.index_bytes == 4 || pages.index_bytes == 8 ||
         (pages.window_indices == nullptr && pages.local_indices == nullptr);
}

/// A call's way to one PE's part. Whatever is wrong with the call fails the job, before it touches
/// any memory that it must not.
class WindowTarget {
 public:
  WARPSHMEM_INLINE WindowTarget(const DeviceState& state, const WindowHandle& window, int pe)
      : router_(state), window_(window), pe_(pe) {
    if (window.live_key == nullptr || load_relaxed(window.live_key, 8) != window.key) {
      router_.raise(DeviceError::stale_window, pe);
    }
    if (pe < 0 || pe >= state.n_pes) router_.raise(DeviceError::bad_pe, pe);
  }

  [[nodiscard]] WARPSHMEM_INLINE const WindowPart& part() const { return window_.parts[pe_]; }
  [[nodiscard]] WARPSHMEM_INLINE Link link() const {
    if (!router_.has_network()) router_.raise(DeviceError::dropped_transport, pe_);
    return router_.unmapped({pe_});
  }

  /// Synchronises the group. False if the job has failed, here or at the target: the data may then
  /// be undefined, and the target's memory may serve another job by now.
  template <class Group>
  [[nodiscard]] WARPSHMEM_INLINE bool is_open(const Group& group) const {
    const uint64_t* const is_revoked = group.rank() == 0 ? part().is_revoked : nullptr;
    if (group.any(is_revoked != nullptr && load_relaxed(is_revoked, 8) != 0)) {
      router_.raise(DeviceError::stale_window, pe_);
    }
    return !group.any(has_given_up(router_.state().abort_flag));
  }

  /// One thread's signal, which follows its earlier puts.
  WARPSHMEM_INLINE void signal(const WindowSignal& update) const {
    const bool by_p2p = part().signals == TransportId::p2p;
    const Signal signal = {word_at(by_p2p ? part().mapped : part().remote, update.offset),
                           update.value, update.op};
    if (!signal.is_valid()) router_.raise(DeviceError::bad_signal_op, signal.op);
    if (part().signals == TransportId::none) router_.raise(DeviceError::no_atomics, pe_);
    if (!is_open(Thread{})) return;
    release_fence();  // pairs with the acquire in WaitCondition::read
    if (by_p2p) {
      P2p(0).atomic(signal.as_atomic());
      return;
    }
    link().atomic(signal.as_atomic());
    // A fence would not keep later stores to a mapped heap behind it.
    if (ptrdiff_t distance = 0; router_.find_mapping(pe_, distance)) link().drain();
  }

  /// For our own part.
  [[nodiscard]] WARPSHMEM_INLINE uint64_t* own_word(uint64_t offset) const {
    if (part().mapped == nullptr) router_.raise(DeviceError::outside_window, pe_);
    return word_at(window_.memory, offset);
  }

 protected:
  Router router_;
  const WindowHandle& window_;
  int pe_;

 private:
  [[nodiscard]] WARPSHMEM_INLINE uint64_t* word_at(char* start, uint64_t offset) const {
    if (part().bytes < 8 || offset > part().bytes - 8 || (address_bits(start) + offset) % 8 != 0) {
      router_.raise(DeviceError::outside_window, pe_);
    }
    return reinterpret_cast<uint64_t*>(start + offset);
  }
};

/// A put or a get that is not empty.
class WindowTransfer : public WindowTarget {
 public:
  struct Page {
    uint64_t offset;  ///< in the part
    char* local;
  };

  WARPSHMEM_INLINE WindowTransfer(const DeviceState& state, const WindowHandle& window,
                                  const PageTransfer& pages)
      : WindowTarget(state, window, pages.pe),
        pages_(pages),
        window_pages_(pages.pages_in(part().bytes, pages.offset)),
        local_pages_(pages.pages_in(pages.local_bytes)) {}

  [[nodiscard]] WARPSHMEM_INLINE Page page(uint64_t i) const {
    const uint64_t there = pages_.window_pages[i];
    const uint64_t here = pages_.local_pages[i];
    if (there >= window_pages_) router_.raise(DeviceError::outside_window, pe_);
    if (here >= local_pages_) router_.raise(DeviceError::outside_buffer, pe_);
    return {pages_.offset + there * pages_.page_bytes, pages_.local + here * pages_.page_bytes};
  }

  /// The whole call.
  template <class Group>
  WARPSHMEM_INLINE void run(const Group& group) const {
    if (!is_open(group)) return;
    if (part().mapped == nullptr) {
      post(group);
      return complete(group);
    }
    WARPSHMEM_NO_UNROLL
    for (uint64_t i = 0; i < pages_.count; ++i) copy_mapped(group, i, 0, pages_.page_bytes);
    group.sync();
  }

  /// Copies `bytes` from `start` on of the `i`th page.
  template <class Group>
  WARPSHMEM_INLINE void copy_mapped(const Group& group, uint64_t i, uint64_t start,
                                    uint64_t bytes) const {
    const Page found = page(i);
    char* const there = part().mapped + found.offset + start;
    if (pages_.puts) {
      copy<PlainAccess>(group, there, found.local + start, bytes);
    } else {
      copy<PeerAccess>(group, found.local + start, there, bytes);
    }
  }

  /// Whether the network reaches the local buffer by itself, and if so at what distance. The
  /// threads agree, since the host may be registering the buffer just now.
  template <class Group>
  WARPSHMEM_INLINE bool find_key(const Group& group, uint64_t& shift) const {
    const bool is_own = window_.has_key_for(pages_);
    shift = is_own ? window_.shift : 0;
    if (is_own || router_.state().is_symmetric(pages_.local)) return true;
    const BufferTable::Entry* const entry =
        link().registration_of(pages_.local, pages_.local_bytes);
    if (entry != nullptr) shift = entry->shift;
    return !group.any(entry == nullptr);
  }

  /// With a key, each thread posts pages of its own. Without, the group carries each page.
  template <class Group>
  WARPSHMEM_INLINE void post(const Group& group) const {
    uint64_t shift = 0;
    const bool has_key = find_key(group, shift);
    WARPSHMEM_NO_UNROLL
    for (uint64_t i = has_key ? group.rank() : 0; i < pages_.count;
         i += has_key ? group.size() : 1) {
      const Page found = page(i);
      char* const there = part().remote + found.offset;
      if (has_key) {
        char* const here = reinterpret_cast<char*>(address_bits(found.local) + shift);
        link().move_between_heaps(pages_.puts, pages_.puts ? there : here,
                                  pages_.puts ? here : there, pages_.page_bytes);
      } else if (pages_.puts) {
        link().put_by_network(group, there, found.local, pages_.page_bytes, Completion::at_quiet);
      } else {
        link().get_by_network(group, found.local, there, pages_.page_bytes, Completion::at_quiet);
      }
    }
  }

  /// Waits for what the group has posted.
  template <class Group>
  WARPSHMEM_INLINE void complete(const Group& group) const {
    group.sync();
    if (group.rank() == 0) {
      link().drain();
      full_fence();
    }
    group.sync();
  }

 private:
  const PageTransfer& pages_;
  uint64_t window_pages_;
  uint64_t local_pages_;
};

}  // namespace warpshmem
