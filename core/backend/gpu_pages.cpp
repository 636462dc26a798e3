#include "core/backend/gpu_pages.h"

#include <cstring>

namespace warpshmem {
namespace {

constexpr unsigned kCopyingThreads = 128;
constexpr std::size_t kMostCopyingBlocks = 1 << 16;

bool is_on_host(const PageIndices& indices) {
  return indices.list != nullptr && is_host_memory(indices.list);
}

/// A warp for each piece. Over a network one block posts all requests, and keeps to one queue.
Grid grid_of(const WindowPart& part, const PageTransfer& pages) {
  if (part.mapped == nullptr) return {1, BounceBuffer::kSlots * kWarpThreads};
  const std::size_t pieces = pages.count * divide_up(pages.page_bytes, kPagePiece);
  const std::size_t blocks = divide_up(pieces, kCopyingThreads / kWarpThreads);
  return {static_cast<unsigned>(smaller(blocks, kMostCopyingBlocks)), kCopyingThreads};
}

}  // namespace

void GpuPages::move(CUstream stream, const WindowState& window, const WindowPart& part,
                    const PageTransfer& pages) const {
  const bool needs_no_thread = part.mapped == nullptr && window.handle.has_key_for(pages);
  if (needs_no_thread || window.job.is_symmetric(pages.local) || is_gpu_accessible(pages.local)) {
    return launch(stream, window, part, pages);
  }
  parts_.gpu.require_reach(pages.local);
  move_by_host(stream, window, part, pages);
}

void GpuPages::launch(CUstream stream, const WindowState& window, const WindowPart& part,
                      const PageTransfer& pages) const {
  PagesWork work = {window.handle,
                    pages,
                    bounce_buffer_,
                    is_on_host(pages.window_pages),
                    is_on_host(pages.local_pages),
                    {},
                    {}};
  const bool carries = work.carries_window_pages || work.carries_local_pages;
  for (std::size_t done = 0; done < pages.count; done += work.pages.count) {
    work.pages.count = smaller(pages.count - done, carries ? PagesWork::kMostCarried : pages.count);
    work.pages.window_pages.first = work.pages.local_pages.first = done;
    for (std::size_t i = 0; carries && i < work.pages.count; ++i) {
      if (work.carries_window_pages) {
        work.window_pages[i] = static_cast<std::int32_t>(pages.window_pages[done + i]);
      }
      if (work.carries_local_pages) {
        work.local_pages[i] = static_cast<std::int32_t>(pages.local_pages[done + i]);
      }
    }
    parts_.kernels.pages.launch(stream, grid_of(part, work.pages), window.job, work);
  }
}

std::vector<std::uint64_t> GpuPages::read_indices(CUstream stream, PageIndices indices,
                                                  std::size_t count) const {
  std::vector<std::uint64_t> copy(count);
  if (indices.list != nullptr && !is_on_host(indices)) {
    parts_.host.read(stream, copy.data(), indices.list, count * indices.width);
    indices.list = copy.data();
  }
  std::vector<std::uint64_t> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = indices[i];
  return values;
}

/// No kernel reaches plain host memory, so the host packs it into pinned memory, and has to wait.
void GpuPages::move_by_host(CUstream stream, const WindowState& window, const WindowPart& part,
                            const PageTransfer& pages) const {
  HostStream::synchronize(stream);
  const std::vector<std::uint64_t> there = read_indices(stream, pages.window_pages, pages.count);
  const std::vector<std::uint64_t> here = read_indices(stream, pages.local_pages, pages.count);
  for (std::size_t i = 0; i < pages.count; ++i) {
    if (there[i] >= smaller(pages.pages_in(part.bytes, pages.offset), kMostPages) ||
        here[i] >= pages.pages_in(pages.local_bytes)) {
      throw Error(Status::invalid_value, "entry ", i,
                  " of the list names a page that the window or the local buffer does not have");
    }
  }
  const HostStream::Bounce bounce = parts_.host.bounce();
  // A round takes several whole pages, or a piece of one.
  const std::size_t piece = smaller(pages.page_bytes, HostStream::kBounceBytes);
  const std::size_t per_round = HostStream::kBounceBytes / piece;
  for (std::size_t first = 0; first < pages.count; first += per_round) {
    for (std::size_t start = 0; start < pages.page_bytes; start += piece) {
      PageTransfer round = {pages.puts,
                            pages.pe,
                            pages.offset,
                            bounce.bytes,
                            HostStream::kBounceBytes,
                            smaller(piece, pages.page_bytes - start),
                            smaller(per_round, pages.count - first)};
      if (per_round == 1) {
        round.offset += there[first] * pages.page_bytes + start;
      } else {
        round.window_pages = {&there[first], sizeof there[0]};
      }
      const auto copy_pages = [&] {
        for (std::size_t i = 0; i < round.count; ++i) {
          char* const own = pages.local + here[first + i] * pages.page_bytes + start;
          char* const packed = bounce.bytes + i * piece;
          std::memcpy(pages.puts ? packed : own, pages.puts ? own : packed, round.page_bytes);
        }
      };
      if (pages.puts) copy_pages();
      launch(stream, window, part, round);
      HostStream::synchronize(stream);
      if (!pages.puts) copy_pages();
    }
  }
}

}  // namespace warpshmem
