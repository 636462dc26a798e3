#include "transports/proxy/descriptor_monitor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <map>
#include <utility>

#include "runtime/base/descriptor_limit.h"
#include "runtime/base/error.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/parse.h"

namespace warpshmem::proxy {
namespace {

constexpr Seconds kDescriptorLookPeriod{0.05};
/// The program may be about to close some.
constexpr Seconds kLongestShortage{2};
constexpr int kDescriptorsAtOnce = 16;

/// 0 if `fd` is no socket.
int socket_option(int fd, int name) {
  int value = 0;
  socklen_t length = sizeof value;
  return getsockopt(fd, SOL_SOCKET, name, &value, &length) == 0 ? value : 0;
}

bool is_bound_to(int fd, ByteView address) {
  sockaddr_storage own{};
  socklen_t length = sizeof own;
  return getsockname(fd, reinterpret_cast<sockaddr*>(&own), &length) == 0 &&
         length <= address.size() && std::memcmp(&own, address.data(), length) == 0;
}

/// The listener at `address`, and the connections that it has accepted.
std::vector<int> sockets_at(ByteView address, std::error_code& error) {
  std::vector<int> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", error)) {
    const auto fd = static_cast<int>(parse_integer(entry.path().filename().string()).value_or(-1));
    if (socket_option(fd, SO_TYPE) == SOCK_STREAM && is_bound_to(fd, address)) found.push_back(fd);
  }
  return found;
}

/// It tells a socket from a later one that has its descriptor. 0 if `fd` is no socket.
ino_t inode_of(int fd) {
  struct stat status = {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

DescriptorMonitor::DescriptorMonitor(ByteView address) : address_(address.begin(), address.end()) {
  std::error_code error;
  for (const int fd : sockets_at(address, error)) {
    if (socket_option(fd, SO_ACCEPTCONN) != 0) listener_ = fd;
  }
  if (error == std::errc::too_many_files_open) throw system_failure("/proc/self/fd", EMFILE);
}

Undo DescriptorMonitor::close_leftovers_later() const {
  std::error_code ignored;
  std::map<int, ino_t> sockets;
  for (const int fd : sockets_at(address_, ignored)) sockets[fd] = inode_of(fd);
  return Undo([sockets = std::move(sockets)] {
    for (const auto& [fd, inode] : sockets) {
      if (inode != 0 && inode_of(fd) == inode) close(fd);
    }
  });
}

bool DescriptorMonitor::has_caller() const {
  pollfd watched = {listener_, POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

void DescriptorMonitor::look() {
  if (!next_look_.passed()) return;
  next_look_ = Deadline::after(kDescriptorLookPeriod);
  int error = 0;
  if (std::exchange(wants_to_connect_, false) || has_caller()) {
    make_room_for_descriptors(kDescriptorsAtOnce);
    if (const FileDescriptor trial(eventfd(0, EFD_CLOEXEC)); !trial) error = errno;
  }
  if (error == 0) {
    shortage_ = Deadline::never();
  } else if (shortage_.is_never()) {
    shortage_ = Deadline::after(kLongestShortage);
  } else if (shortage_.passed()) {
    throw system_failure("each peer's connection takes a descriptor, and none is left", error);
  }
}

}  // namespace warpshmem::proxy
