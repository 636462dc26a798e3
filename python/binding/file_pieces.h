// Many ranges of files, moved by one call.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <list>
#include <string>
#include <thread>

#include "python/binding/file_watcher.h"
#include "python/binding/gil_release.h"
#include "python/binding/streams.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {

/// The path, the offset in the file, the memory, its bytes, and the stream to follow.
using FilePiece = std::tuple<nanobind::bytes, std::uint64_t, Address, std::size_t, Address>;

/// Keeps several asynchronous transfers going, since a tensor of a few MiB alone would occupy only
/// a thread or two. It needs no GIL.
class PieceMover {
 public:
  PieceMover(bool writes, int engine, FileWatcher& watcher)
      : writes_(writes), engine_(engine), watcher_(watcher) {}

  /// No transfer is left running. The first failure cancels the others.
  void run(const std::vector<FilePiece>& pieces) {
    constexpr std::chrono::microseconds kNap{50};
    std::uint64_t total = 0;
    for (const FilePiece& piece : pieces) total += std::get<3>(piece);
    for (auto next = pieces.begin(); !running_.empty() || (next != pieces.end() && code == 0);) {
      if (next != pieces.end() && code == 0 && has_room()) {
        start(*next++);
      } else {
        std::this_thread::sleep_for(kNap);
      }
      notify(collect(), total);
    }
  }

  int code = NVSHMEMX_SUCCESS;
  std::string message;
  warpshmem_file_report report{};  ///< of the first failure, or else of the largest piece

 private:
  using Clock = std::chrono::steady_clock;

  struct Running {
    std::size_t bytes;
    warpshmem_file_transfer* transfer = nullptr;
    warpshmem_file_report report{};
  };

  /// A transfer takes a thread for each chunk, so the bytes in flight bound the threads.
  [[nodiscard]] bool has_room() const {
    constexpr std::size_t kMostTransfers = 32;
    constexpr std::size_t kEnoughBytes = std::size_t{48} << 20;
    return running_.size() < 2 || (running_.size() < kMostTransfers && in_flight_ < kEnoughBytes);
  }

  void start(const FilePiece& piece) {
    const auto& [path, offset, address, bytes, stream] = piece;
    Running& own = running_.emplace_back(Running{bytes});
    in_flight_ += bytes;
    const warpshmem_file_options options = {engine_, &own.report, nullptr, nullptr, nullptr, 0};
    auto* const memory = reinterpret_cast<void*>(address);
    const char* const name = PyBytes_AS_STRING(path.ptr());
    const int result = writes_
                           ? warpshmem_file_write_async(name, offset, memory, bytes,
                                                        stream_at(stream), &options, &own.transfer)
                           : warpshmem_file_read_async(name, offset, memory, bytes,
                                                       stream_at(stream), &options, &own.transfer);
    if (result != NVSHMEMX_SUCCESS) end(std::prev(running_.end()), result);
  }

  /// Ends the transfers that are through, and gives the bytes that all have moved.
  std::uint64_t collect() {
    std::uint64_t partly = 0;
    for (auto next = running_.begin(); next != running_.end();) {
      const auto own = next++;
      if (std::uint64_t moved = 0; warpshmem_file_test(own->transfer, &moved) == 0) {
        partly += moved;
      } else {
        end(own, warpshmem_file_wait(own->transfer));
      }
    }
    return done_ + partly;
  }

  void end(std::list<Running>::iterator own, int result) {
    if (code == 0 && (result != 0 || own->bytes >= largest_)) {
      report = own->report;
      largest_ = own->bytes;
    }
    done_ += own->bytes;
    in_flight_ -= own->bytes;
    running_.erase(own);
    if (code == 0 && result != 0) {
      message = warpshmem_last_error();
      cancel(result);
    }
  }

  void notify(std::uint64_t done, std::uint64_t total) {
    constexpr std::chrono::milliseconds kPeriod{100};
    if (code != 0 || Clock::now() - notified_ < kPeriod) return;
    notified_ = Clock::now();
    // The watcher may call the library, which must find no pair open.
    warpshmem_try_end();
    const bool cancels = FileWatcher::notify(&watcher_, done, total) != 0;
    warpshmem_try_begin();
    if (cancels) cancel(NVSHMEMX_ERROR_INTERNAL);
  }

  void cancel(int cause) {
    code = cause;
    for (const Running& other : running_) warpshmem_file_cancel(other.transfer);
  }

  bool writes_;
  int engine_;
  FileWatcher& watcher_;
  std::list<Running> running_;
  std::size_t in_flight_ = 0;
  std::size_t largest_ = 0;
  std::uint64_t done_ = 0;
  Clock::time_point notified_ = Clock::now();
};

inline nanobind::tuple move_pieces(bool writes, const std::vector<FilePiece>& pieces, int engine,
                                   nanobind::handle watch) {
  FileWatcher watcher = {watch};
  PieceMover mover(writes, engine, watcher);
  {
    const nanobind::gil_scoped_release released;
    warpshmem_try_begin();
    mover.run(pieces);
    warpshmem_try_end();
  }
  return watcher.outcome(mover.code, mover.message.c_str(), mover.report);
}

/// Between rows that lie `stride` apart in the file, and host memory where they follow each other.
/// It touches no byte between them. Gives 0 or an errno.
inline int move_rows(bool writes, int descriptor, std::uint64_t offset, std::uint64_t stride,
                     std::size_t width, std::size_t rows, Address address) {
  const nanobind::gil_scoped_release released;
  for (std::size_t done = 0; done < rows * width;) {
    char* const memory = reinterpret_cast<char*>(address) + done;
    const auto place = static_cast<off_t>(offset + done / width * stride + done % width);
    const std::size_t rest = width - done % width;
    const ssize_t count =
        writes ? pwrite(descriptor, memory, rest, place) : pread(descriptor, memory, rest, place);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return errno;
    if (count == 0) return writes ? ENOSPC : ENODATA;
    done += static_cast<std::size_t>(count);
  }
  return 0;
}

}  // namespace warpshmem::python
