#include "core/storage/replacement.h"

#include <fcntl.h>

#include "runtime/base/parse.h"
#include "runtime/base/token.h"

namespace warpshmem::storage {
namespace {

struct Destination {
  std::filesystem::path path;
  int descriptor = -1;  ///< that of this process which the way led through, as /dev/stdout does
  bool has_name = true;
};

Destination follow_links(const std::string& path) {
  constexpr int kMostLinks = 40;
  if (path.empty()) throw file_failure(Direction::write, path, ENOENT);
  Destination reached = {std::filesystem::absolute(path)};
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code failure;
    const std::filesystem::path folder = reached.path.parent_path();
    const std::filesystem::path text = std::filesystem::read_symlink(reached.path, failure);
    if (failure) return reached;
    if (std::filesystem::equivalent(folder, "/proc/self/fd", failure)) {
      reached.descriptor =
          static_cast<int>(parse_integer(reached.path.filename().string()).value_or(-1));
    }
    // A descriptor's link leads to its file even where the link's text does not.
    if (std::filesystem::exists(reached.path, failure) &&
        !std::filesystem::exists(folder / text, failure)) {
      reached.has_name = false;
      return reached;
    }
    reached.path = folder / text;
  }
  throw file_failure(Direction::write, path, ELOOP);
}

void require_replaceable(const std::string& path) {
  const Destination reached = follow_links(path);
  if (!reached.has_name) {
    throw file_failure(Direction::write, path, EINVAL,
                       "the file has no name for a new one to take; use warpshmem_file_write");
  }
  if (reached.descriptor >= 0 && (fcntl(reached.descriptor, F_GETFL) & O_APPEND) != 0) {
    throw file_failure(Direction::write, path, EINVAL,
                       "it is open for appending, and a save would lose what it holds; use "
                       "warpshmem_file_append");
  }
}

}  // namespace

std::filesystem::path final_path(const std::string& path) { return follow_links(path).path; }

Replacement::Replacement(const std::string& path, std::string header, std::uint64_t bytes)
    : target_(final_path(path)) {
  if (struct stat old{}; stat(path.c_str(), &old) == 0) {
    require_regular(old, Direction::write, path);
    require_replaceable(path);
    // A rename asks only the folder, and would replace a file that is protected from writes.
    if (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) {
      throw file_failure(Direction::write, path, errno);
    }
    old_ = old;
  } else if (errno != ENOENT) {
    throw file_failure(Direction::write, path, errno);
  }
  const std::string name = target_.filename();
  // The whole name, with what is added, must stay below the limit of 255 bytes.
  constexpr std::size_t kLongestStem = 100;
  temporary_ = target_.parent_path() / concat(".", name.size() > kLongestStem ? "warpshmem" : name,
                                              ".", std::hex, random_word(), ".tmp");
  file_.emplace(path, temporary_, Direction::write, O_CREAT | O_EXCL, old_ ? 0600 : 0666);
  removal_ = Undo([temporary = temporary_] { unlink(temporary.c_str()); });
  file_->require({header.size(), bytes});
  reserve(header.size() + bytes);
  file_->move(header.data(), {0, header.size()});
}

/// A full disk then shows at once, and parallel writes with O_DIRECT need not take turns to extend
/// the file. A file system that cannot do this finds its room as it goes.
void Replacement::reserve(std::uint64_t bytes) {
  if (bytes == 0 || fallocate(file_->descriptor(), 0, 0, static_cast<off_t>(bytes)) == 0) return;
  if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) throw file_->failure(errno);
}

/// As far as this user and this file system allow.
void Replacement::inherit_rights() const {
  const int descriptor = file_->descriptor();
  const bool has_group = fchown(descriptor, old_->st_uid, old_->st_gid) == 0 ||
                         fchown(descriptor, static_cast<uid_t>(-1), old_->st_gid) == 0;
  // Another group gets only what everybody had.
  const mode_t for_group = has_group ? old_->st_mode & 0070 : (old_->st_mode & 0007) << 3;
  fchmod(descriptor, (old_->st_mode & 0707) | for_group);
}

void Replacement::commit() {
  if (old_) inherit_rights();
  file_->sync();
  file_->close();
  if (rename(temporary_.c_str(), target_.c_str()) != 0) throw file_->failure(errno);
  removal_.dismiss();
  // Without this a power cut may bring the old file back, which is whole too.
  const FileDescriptor folder(open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder) fsync(folder.get());
}

}  // namespace warpshmem::storage
