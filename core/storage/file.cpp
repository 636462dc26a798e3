#include "core/storage/file.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <filesystem>

namespace warpshmem::storage {
namespace {

Status status_for(int os_error) {
  switch (os_error) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case ENOMEM:
      return Status::out_of_memory;
    case EOPNOTSUPP:
      return Status::not_supported;
    case EIO:
    case EMFILE:
    case ENFILE:
    case ESTALE:
      return Status::internal;
    default:
      return Status::invalid_value;
  }
}

}  // namespace

FileError file_failure(Direction direction, const std::string& path, int os_error,
                       const std::string& cause) {
  return {os_error,
          Error(status_for(os_error), direction == Direction::read ? "reading \"" : "writing \"",
                printable(path),
                "\": ", cause.empty() ? std::generic_category().message(os_error) : cause)};
}

int current_os_error() {
  try {
    throw;
  } catch (const FileError& error) {
    return error.os_error();
  } catch (...) {
    return 0;
  }
}

std::size_t page_bytes() { return static_cast<std::size_t>(getpagesize()); }

void require_regular(const struct stat& status, Direction direction, const std::string& name) {
  if (S_ISDIR(status.st_mode)) throw file_failure(direction, name, EISDIR);
  if (!S_ISREG(status.st_mode)) {
    throw file_failure(direction, name, ESPIPE, "it is a pipe, socket or device, and not a file");
  }
}

File::File(std::string name, const std::string& path, Direction direction, int flags, mode_t mode)
    : name_(std::move(name)), direction_(direction) {
  // Opening a pipe would wait for its other end.
  if (stat(path.c_str(), &status_) == 0) require_regular(status_, direction, name_);
  flags |= O_CLOEXEC | (direction == Direction::read ? O_RDONLY : O_WRONLY);
  const int opened = static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), flags, mode)));
  if (opened < 0) throw failure(errno);
  descriptor_.reset(opened);
  if (fstat(opened, &status_) != 0) throw failure(errno);
  path_ = std::filesystem::absolute(path);
}

File File::uncached() const {
  File again(name_, path_, direction_, O_DIRECT);
  if (again.status_.st_dev != status_.st_dev || again.status_.st_ino != status_.st_ino) {
    throw failure(ESTALE, "another file has taken its name");
  }
  return again;
}

std::uint64_t File::present_size() const {
  struct stat now{};
  if (fstat(descriptor(), &now) != 0) throw failure(errno);
  return static_cast<std::uint64_t>(now.st_size);
}

FileError File::failure(int os_error, const std::string& cause) const {
  return file_failure(direction_, name_, os_error, cause);
}

FileError File::shrunk(std::uint64_t offset) const {
  return failure(ENODATA, concat("the file was cut short, and has nothing at offset ", offset));
}

void File::require(Range range) const {
  constexpr std::uint64_t kLargestFile = INT64_MAX;
  if (range.offset > kLargestFile || range.bytes > kLargestFile - range.offset) {
    throw failure(EINVAL, concat(range.bytes, " bytes at offset ", range.offset,
                                 " lie past the end of any file"));
  }
  if (direction_ == Direction::read && range.end() > size()) {
    throw failure(ENODATA, concat("the file has ", size(), " bytes, too few for ", range.bytes,
                                  " at offset ", range.offset));
  }
  // The kernel would end the process with SIGXFSZ.
  rlimit limit{};
  if (direction_ == Direction::write && getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
      range.end() > limit.rlim_cur) {
    throw failure(EFBIG, concat("the file needs ", range.end(), " bytes, but `ulimit -f` allows ",
                                limit.rlim_cur));
  }
}

void File::move(char* memory, Range range) const {
  const bool reads = direction_ == Direction::read;
  for (std::uint64_t done = 0; done < range.bytes;) {
    const auto offset = static_cast<off_t>(range.offset + done);
    const ssize_t count = reads ? pread(descriptor(), memory + done, range.bytes - done, offset)
                                : pwrite(descriptor(), memory + done, range.bytes - done, offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw failure(errno);
    if (count == 0) throw reads ? shrunk(range.offset + done) : failure(ENOSPC);
    done += static_cast<std::uint64_t>(count);
  }
}

void File::sync() const {
  // Some FUSE file systems have nothing to sync, and say so with an error.
  if (fsync(descriptor()) != 0 && errno != EINVAL && errno != ENOSYS) throw failure(errno);
}

void File::close() {
  if (::close(descriptor_.release()) != 0 && errno != EINTR) throw failure(errno);
}

}  // namespace warpshmem::storage
