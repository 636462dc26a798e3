#include "transports/proxy/descriptor_monitor.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <cstring>
#include <filesystem>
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

bool listens_at(int fd, ByteView address) {
  int listens = 0;
  socklen_t flag_length = sizeof listens;
  sockaddr_storage own{};
  socklen_t length = sizeof own;
  return getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &flag_length) == 0 && listens != 0 &&
         getsockname(fd, reinterpret_cast<sockaddr*>(&own), &length) == 0 &&
         length <= address.size() && std::memcmp(&own, address.data(), length) == 0;
}

int find_listener(ByteView address) {
  std::error_code error;
  const std::filesystem::directory_iterator descriptors("/proc/self/fd", error);
  if (error == std::errc::too_many_files_open) throw system_failure("/proc/self/fd", EMFILE);
  for (const auto& entry : descriptors) {
    const auto fd = static_cast<int>(parse_integer(entry.path().filename().string()).value_or(-1));
    if (listens_at(fd, address)) return fd;
  }
  return -1;
}

}  // namespace

DescriptorMonitor::DescriptorMonitor(ByteView address) : listener_(find_listener(address)) {}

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
