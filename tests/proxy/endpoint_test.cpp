// An endpoint over TCP on loopback.
#include "transports/proxy/endpoint.h"

#include <gtest/gtest.h>
#include <netinet/in.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include <filesystem>

#include "transports/proxy/device_choice.h"

namespace warpshmem::proxy {
namespace {

std::ptrdiff_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST(Endpoint, KeepsNoDescriptorOfAPeerThatStoppedWhileItConnected) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler disabler;  // libfabric 1.17 also loses its 376 bytes for the peer
#endif
  const DeviceInfo device = find_device({.provider = "tcp", .interface = "lo"}, Machine());
  Endpoint(copy_of(*device), 2).close();  // the first one may start what lasts
  const std::ptrdiff_t before = open_descriptors();
  {
    Endpoint endpoint(copy_of(*device), 2);
    const Bytes address = endpoint.address();
    const auto* const name = reinterpret_cast<const sockaddr*>(address.data());
    const FileDescriptor peer(socket(name->sa_family, SOCK_STREAM, 0));
    const std::ptrdiff_t unaccepted = open_descriptors();
    ASSERT_EQ(connect(peer.get(), name, static_cast<socklen_t>(address.size())), 0);
    for (const Deadline end = Deadline::after(Seconds(60)); open_descriptors() == unaccepted;) {
      ASSERT_FALSE(end.passed());
      endpoint.poll();
    }
    endpoint.close();
  }
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace warpshmem::proxy
