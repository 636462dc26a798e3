#include "tests/storage/system_calls.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>

namespace warpshmem::testing {

SystemCalls* system_calls = new SystemCalls;

namespace {

int fail_with(int error) {
  errno = error;
  return -1;
}

ssize_t move_bytes(long call, int fd, const void* memory, size_t bytes, off_t offset) {
  static std::atomic<unsigned> calls = 0;
  SystemCalls& planted = *system_calls;
  if (planted.hold && offset >= planted.hold_from) {
    ++planted.held;
    while (planted.hold) usleep(200);
  }
  const bool has_o_direct = (fcntl(fd, F_GETFL) & O_DIRECT) != 0;
  if (has_o_direct && planted.refuse_o_direct) return fail_with(EINVAL);
  if (offset + static_cast<off_t>(bytes) > planted.fail_from) {
    return planted.error == 0 ? 0 : fail_with(planted.error);
  }
  if (planted.stutter) {
    if (++calls % 3 == 0) return fail_with(EINTR);
    bytes = std::min<size_t>(bytes, getpagesize());
  }
  const ssize_t moved = syscall(call, fd, memory, bytes, offset);
  if (has_o_direct && moved > 0) planted.bytes_with_o_direct += moved;
  return moved;
}

}  // namespace
}  // namespace warpshmem::testing

using warpshmem::testing::fail_with;
using warpshmem::testing::move_bytes;
using warpshmem::testing::system_calls;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc has its own style
// By assembler names, since a fortified libc defines some of these inline.
ssize_t planted_pread(int, void*, size_t, off_t) asm("pread");
ssize_t planted_pread(int fd, void* memory, size_t bytes, off_t offset) {
  return move_bytes(SYS_pread64, fd, memory, bytes, offset);
}

ssize_t pwrite(int fd, const void* memory, size_t bytes, off_t offset) {
  return move_bytes(SYS_pwrite64, fd, memory, bytes, offset);
}

ssize_t writev(int fd, const iovec* parts, int count) {
  static std::atomic<unsigned> calls = 0;
  const auto& planted = *system_calls;
  ssize_t moved = 0;
  if (planted.stutter) {
    if (++calls % 3 == 0) return fail_with(EINTR);
    while (--count > 0 && parts->iov_len == 0) ++parts;
    moved = write(fd, parts->iov_base, std::min<size_t>(parts->iov_len, getpagesize()));
  } else {
    moved = syscall(SYS_writev, fd, parts, count);
  }
  if (planted.after_writev) planted.after_writev();
  return moved;
}

int fallocate(int fd, int mode, off_t offset, off_t bytes) {
  if (system_calls->fallocate_error != 0) return fail_with(system_calls->fallocate_error);
  return static_cast<int>(syscall(SYS_fallocate, fd, mode, offset, bytes));
}

/// No test cuts the power, so none needs to wait for the disk.
int fsync(int /*fd*/) {
  if (system_calls->die_in_fsync) raise(SIGKILL);
  if (system_calls->fsync_error != 0) return fail_with(system_calls->fsync_error);
  ++system_calls->syncs;
  return 0;
}

int rename(const char* from, const char* to) noexcept {
  system_calls->syncs_before_rename = system_calls->syncs.load();
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int fstatfs(int fd, struct statfs* facts) noexcept {
  const int result = static_cast<int>(syscall(SYS_fstatfs, fd, facts));
  if (system_calls->file_system != 0) facts->f_type = system_calls->file_system;
  return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
