#include "core/storage/append.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <thread>

#include "core/storage/stage_pool.h"

namespace warpshmem::storage {
namespace {

// One write is atomic against every other writer, so pieces are as long as they can be. Linux
// writes less than 2 GiB at a time, and a piece of GPU memory has to fit into a stage.
constexpr std::size_t kHostPieceBytes = std::size_t{1} << 30;
constexpr std::size_t kGpuPieceBytes = std::size_t{64} << 20;

/// No file has data here, so the program's own locks on ranges of data do not meet ours.
constexpr off_t kLockedByte = INT64_MAX - 1;

struct flock append_lock(short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = kLockedByte;
  lock.l_len = 1;
  return lock;
}

/// Any other lock there is a program's, on the whole file. Its holder may be our caller.
bool is_locked_by_program(const File& file) {
  struct flock holder = append_lock(F_WRLCK);
  if (fcntl(file.descriptor(), F_OFD_GETLK, &holder) != 0) throw file.failure(errno);
  return holder.l_type != F_UNLCK && holder.l_start != kLockedByte;
}

class Appender {
 public:
  explicit Appender(const Append& append)
      : file_(append.file), header_(append.header), end_(append.follows) {}

  [[nodiscard]] std::optional<std::uint64_t> end() const { return end_; }

  /// The header goes out in one write with the first piece.
  void write(std::string_view piece) {
    while (!header_.empty() || !piece.empty()) {
      const std::array<iovec, 2> parts = {{{const_cast<char*>(header_.data()), header_.size()},
                                           {const_cast<char*>(piece.data()), piece.size()}}};
      const ssize_t result = writev(file_.descriptor(), parts.data(), parts.size());
      if (result < 0 && errno == EINTR) continue;
      if (result <= 0) throw file_.failure(result < 0 ? errno : ENOSPC);
      const auto count = static_cast<std::size_t>(result);
      require_adjacent(count);
      const std::size_t of_header = std::min(count, header_.size());
      header_.remove_prefix(of_header);
      piece.remove_prefix(count - of_header);
    }
  }

 private:
  /// The descriptor is ours alone, so its position is the end of our last write.
  void require_adjacent(std::size_t count) {
    const off_t position = lseek(file_.descriptor(), 0, SEEK_CUR);
    if (position < 0) throw file_.failure(errno);
    const std::uint64_t start = static_cast<std::uint64_t>(position) - count;
    if (end_ && start != *end_) {
      throw file_.failure(
          EBUSY,
          concat("one part of the append ends at offset ", *end_, ", but the next landed at ",
                 start, "; all who write to the file at once must append through warpshmem, ",
                 "on a file system that they share and that has locks"));
    }
    end_ = start + count;
  }

  const File& file_;
  std::string_view header_;
  std::optional<std::uint64_t> end_;
};

}  // namespace

Undo lock_for_append(const File& file, Progress& progress) {
  constexpr std::chrono::microseconds kLongestNap{2000};
  struct flock lock = append_lock(F_WRLCK);
  for (std::chrono::microseconds nap{10}; fcntl(file.descriptor(), F_OFD_SETLK, &lock) != 0;
       nap = std::min(2 * nap, kLongestNap)) {
    // Without the lock nothing is lost either, and an append that is split says so.
    const bool is_held = errno == EAGAIN || errno == EACCES || errno == EINTR;
    if (!is_held || is_locked_by_program(file)) return {};
    progress.notify();
    if (progress.is_cancelled()) throw file.failure(ECANCELED);
    std::this_thread::sleep_for(nap);
  }
  // Closing would not release it while a forked child has the descriptor.
  return Undo([descriptor = file.descriptor()] {
    struct flock unlock = append_lock(F_UNLCK);
    fcntl(descriptor, F_OFD_SETLK, &unlock);
  });
}

std::optional<std::uint64_t> append_in_pieces(const Append& append, const Tuning& tuning,
                                              Progress& progress) {
  const Undo entered = append.buffer.enter();
  std::size_t piece_bytes = kHostPieceBytes;
  std::optional<StagePool::Lease> stage;
  std::unique_ptr<Copier> copier;
  if (append.buffer.is_on_gpu()) {
    // Both halves of the stage hold one piece. The pool is likely to have one of the usual size.
    piece_bytes = append.bytes <= 2 * tuning.chunk_bytes ? 2 * tuning.chunk_bytes : kGpuPieceBytes;
    stage.emplace(piece_bytes / 2)->prepare_for(append.buffer);
    copier = append.buffer.make_copier();
  }
  Appender appender(append);
  for (std::size_t done = 0; done < append.bytes; done += piece_bytes) {
    progress.notify();
    if (progress.is_cancelled()) throw append.file.failure(ECANCELED);
    std::string_view piece(append.buffer.address() + done,
                           std::min(piece_bytes, append.bytes - done));
    if (stage) {
      copier->begin(0, (*stage)->half(0), piece.data(), piece.size());
      copier->await(0);
      piece = {(*stage)->half(0), piece.size()};
    }
    appender.write(piece);
    progress.add(piece.size());
  }
  appender.write({});  // a header with no data
  return appender.end();
}

}  // namespace warpshmem::storage
