// What the library's kernels do for a host or stream call on a window.
#pragma once

#include "core/backend/kernel_table.h"
#include "warpshmem/api/window_caller.h"

namespace warpshmem {

/// Calls `move(page, start, bytes)` for the share of one of the grid's `warps`.
template <class Move>
WARPSHMEM_INLINE void for_own_pieces(GroupPlace warps, const PageTransfer& pages, size_t piece,
                                     Move move) {
  const size_t per_page = divide_up(pages.page_bytes, piece);
  WARPSHMEM_NO_UNROLL
  for (size_t next = warps.rank(); next < pages.count * per_page; next += warps.size()) {
    const size_t page = next / per_page;
    const size_t start = (next - page * per_page) * piece;
    move(page, start, smaller(piece, pages.page_bytes - start));
  }
}

/// Over a network the grid is one block, with no more warps than the bounce buffer has slots.
template <class WholeBlock, class OneWarp>
WARPSHMEM_INLINE void run_pages(const WholeBlock& block, const OneWarp& warp, GroupPlace warps,
                                const DeviceState& state, const PagesWork& work) {
  const PageTransfer pages = work.transfer();
  const WindowTransfer transfer(state, work.window, pages);
  if (!transfer.is_open(block)) return;
  if (transfer.part().mapped != nullptr) {
    return for_own_pieces(warps, pages, kPagePiece, [&](size_t i, size_t start, size_t bytes) {
      transfer.copy_mapped(warp, i, start, bytes);
    });
  }
  if (uint64_t shift = 0; work.buffer == nullptr || transfer.find_key(block, shift)) {
    transfer.post(block);
  } else {
    for_own_pieces(warps, pages, bounce_piece(pages.count * pages.page_bytes),
                   [&](size_t i, size_t start, size_t bytes) {
                     const WindowTransfer::Page page = transfer.page(i);
                     const LinkTransfer whole = {transfer.part().remote + page.offset, page.local,
                                                 pages.page_bytes, pages.puts};
                     carry_piece(warp, transfer.link(), whole, start, bytes,
                                 work.buffer->slots[warps.rank()], state.abort_flag);
                   });
  }
  transfer.complete(block);
}

WARPSHMEM_INLINE void run_window_signal(const DeviceState& state, const WindowSignalWork& work) {
  const WindowTarget target(state, work.window, work.signal.pe);
  target.signal(work.signal);
  if (work.completes && target.part().signals != TransportId::p2p) target.link().drain();
}

}  // namespace warpshmem
