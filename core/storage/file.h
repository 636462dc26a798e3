// An open regular file, whose every failure names its path and the cause.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <string>

#include "runtime/base/error.h"
#include "runtime/base/file_descriptor.h"

namespace warpshmem::storage {

enum class Direction { read, write };

struct Range {
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + bytes; }
};

/// A failure that has an errno.
class FileError : public Error {
 public:
  FileError(int os_error, const Error& error) : Error(error), os_error_(os_error) {}

  [[nodiscard]] int os_error() const { return os_error_; }

 private:
  int os_error_;
};

/// `reading "x": cause`. Without a cause it is the system's text for `os_error`.
[[nodiscard]] FileError file_failure(Direction direction, const std::string& path, int os_error,
                                     const std::string& cause = {});

/// That of the exception in flight, or 0.
[[nodiscard]] int current_os_error();

/// What O_DIRECT is aligned to. With whole pages, no page is both written past the cache and in it.
[[nodiscard]] std::size_t page_bytes();

class File {
 public:
  /// `name` is the path that the user gave, for messages. `flags` are added to those of open().
  File(std::string name, const std::string& path, Direction direction, int flags = 0,
       mode_t mode = 0666);

  /// The same file, with O_DIRECT.
  [[nodiscard]] File uncached() const;

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  [[nodiscard]] Direction direction() const { return direction_; }
  /// As it was when the file was opened.
  [[nodiscard]] const struct stat& status() const { return status_; }
  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(status_.st_size); }
  [[nodiscard]] std::uint64_t present_size() const;
  [[nodiscard]] FileError failure(int os_error, const std::string& cause = {}) const;
  /// For a read that met the end of the file at `offset`.
  [[nodiscard]] FileError shrunk(std::uint64_t offset) const;

  /// Throws if a read would pass the end of the file, or a write the process's limit.
  void require(Range range) const;

  /// Reads or writes all of the range. Any number of threads may.
  void move(char* memory, Range range) const;

  void sync() const;
  /// Network file systems tell of a full disk only here.
  void close();

 private:
  std::string name_;
  std::string path_;
  Direction direction_;
  FileDescriptor descriptor_;
  struct stat status_{};
};

/// Throws unless `status` is that of a regular file.
void require_regular(const struct stat& status, Direction direction, const std::string& name);

}  // namespace warpshmem::storage
