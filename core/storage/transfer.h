// One transfer between a file and memory, from the call to its end.
#pragma once

#include "core/storage/mover.h"
#include "core/storage/replacement.h"

namespace warpshmem::storage {

struct Request {
  enum class Kind { read, write, save, append };

  Kind kind;
  const char* path;
  std::uint64_t offset;  ///< a save and an append ignore it
  const void* memory;
  std::size_t bytes;
  CUstream_st* stream;
  FileEngine engine = FileEngine::automatic;
  std::string_view header = {};
};

class Transfer {
 public:
  explicit Transfer(Progress::Watcher watcher = {}) : progress_(std::move(watcher)) {}

  /// A whole transfer of one PE is these two. Only the first must be on the calling thread, and
  /// only the second waits.
  void open(const Request& request);
  void run();

  /// The parts of those, for a transfer that a team shares. After `accept` and `await_stream`,
  /// `move` takes `range` of the file to or from the bytes at `start` in the request's memory.
  void accept(const Request& request);
  void await_stream(const File& file);
  void move(const File& file, Range range, std::size_t start);
  /// In place of `move`, for a caller that has seen to the lock. See append_in_pieces.
  std::optional<std::uint64_t> append(const File& file, std::string_view header, std::size_t bytes,
                                      std::optional<std::uint64_t> follows);

  [[nodiscard]] Progress& progress() { return progress_; }
  [[nodiscard]] const Progress& progress() const { return progress_; }
  [[nodiscard]] const Decision& decision() const { return decision_; }

 private:
  void move_by(const Choice& choice, const File& file, Range range, char* memory);
  void stop_if_cancelled(const File& file) const;

  Progress progress_;
  Tuning tuning_;
  Decision decision_;
  Request::Kind kind_ = Request::Kind::read;
  std::string header_;  ///< of an append
  std::unique_ptr<Buffer> buffer_;
  Range range_;
  std::optional<File> file_;
  std::optional<Replacement> replacement_;
};

}  // namespace warpshmem::storage
