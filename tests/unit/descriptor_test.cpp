// The server that hands out the heap's descriptors.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "runtime/base/wire.h"
#include "runtime/net/descriptor_exchange.h"
#include "tests/unit/expect_error.h"

namespace warpshmem::testing {
namespace {

Deadline soon() { return Deadline::after(Seconds(30)); }

/// Memory that can be told by its size.
FileDescriptor memory_of(off_t bytes) {
  FileDescriptor memory(memfd_create("test", MFD_CLOEXEC));
  EXPECT_EQ(ftruncate(memory.get(), bytes), 0);
  return memory;
}

class Descriptors : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kKey = std::uint64_t{1} << 40;
  static constexpr off_t kBytes = 111;

  off_t size_under(std::uint64_t key) {
    return lseek(fetch_descriptor(server.export_handle(), key, soon()).get(), 0, SEEK_END);
  }

  /// A socket of our own, connected to the server's, on which an answer could arrive.
  [[nodiscard]] FileDescriptor connect_directly() const {
    FileDescriptor client(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
    const auto* const generic = reinterpret_cast<const sockaddr*>(&address);
    EXPECT_EQ(bind(client.get(), generic, sizeof(sa_family_t)), 0);
    const std::string name =
        concat("warpshmem-heap-", std::hex, server.export_handle().socket_name);
    name.copy(&address.sun_path[1], name.size());
    EXPECT_EQ(connect(client.get(), generic, sizeof(sa_family_t) + 1 + name.size()), 0);
    return client;
  }

  /// The server takes requests in order, so once it has served a later one, it is done with this.
  bool is_answered(const Bytes& request) {
    const FileDescriptor client = connect_directly();
    EXPECT_EQ(send(client.get(), request.data(), request.size(), 0), std::ssize(request));
    EXPECT_EQ(size_under(kKey), kBytes);
    pollfd entry = {client.get(), POLLIN, 0};
    return poll(&entry, 1, 0) == 1;
  }

  DescriptorServer server;
  Undo offer = server.offer(kKey, memory_of(kBytes));
};

TEST_F(Descriptors, EachKeyGivesItsOwnMemory) {
  const Undo other = server.offer(0, memory_of(222));
  EXPECT_EQ(size_under(0), 222);
  EXPECT_EQ(size_under(kKey), kBytes);
}

TEST_F(Descriptors, AreNotInheritedByPrograms) {
  EXPECT_EQ(fcntl(fetch_descriptor(server.export_handle(), kKey, soon()).get(), F_GETFD),
            FD_CLOEXEC);
}

TEST_F(Descriptors, ReachManyPeersAtOnce) {
  std::array<std::jthread, 24> peers;
  for (std::jthread& peer : peers) {
    peer = std::jthread([&] {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(size_under(kKey), kBytes);
    });
  }
}

TEST_F(Descriptors, UnknownAndWithdrawnKeysAreErrorsAndServiceGoesOn) {
  expect_error(Status::internal, "no heap segment at offset 7", [&] { size_under(7); });
  {
    const Undo withdrawn = server.offer(7, memory_of(1));
  }
  expect_error(Status::internal, "no heap segment at offset 7", [&] { size_under(7); });
  EXPECT_EQ(size_under(kKey), kBytes);
}

TEST_F(Descriptors, AWrongTokenGetsNothingAndServiceGoesOn) {
  for (const std::size_t word : {0, 1}) {
    DescriptorExportHandle wrong = server.export_handle();
    wrong.token.words.at(word) ^= 1;
    EXPECT_FALSE(is_answered(WireWriter().put(wrong.token).put(kKey).take()));
    expect_error(Status::internal, "gave no descriptor", [&] {
      const FileDescriptor none = fetch_descriptor(wrong, kKey, Deadline::after(Seconds(0.02)));
    });
  }
}

TEST_F(Descriptors, JunkGetsNothingAndServiceGoesOn) {
  const Bytes request = WireWriter().put(server.export_handle().token).put(kKey).take();
  EXPECT_TRUE(is_answered(request));
  for (const std::size_t length : {0UL, 1UL, request.size() - 1, request.size() + 1, 4096UL}) {
    Bytes resized = request;
    resized.resize(length);
    EXPECT_FALSE(is_answered(resized)) << length << " bytes";
  }
  EXPECT_FALSE(is_answered(Bytes(request.size(), std::byte{0xff})));
}

TEST_F(Descriptors, NoAnswerIsLostBehindOthersThatAreNotRead) {
  // They fill the server's socket, so it has to wait until some are dropped.
  std::vector<FileDescriptor> stopped;
  const Bytes request = WireWriter().put(server.export_handle().token).put(kKey + 1).take();
  while (stopped.size() < 600) {
    const int client = stopped.emplace_back(connect_directly()).get();
    ASSERT_EQ(send(client, request.data(), request.size(), 0), std::ssize(request));
    pollfd entry = {client, POLLIN, 0};
    if (poll(&entry, 1, 200) == 0) break;
  }
  const std::jthread resumption([&] {
    std::this_thread::sleep_for(Seconds(0.15));
    stopped.clear();
  });
  EXPECT_EQ(size_under(kKey), kBytes);
}

TEST_F(Descriptors, AServerThatHasEndedIsAnError) {
  const DescriptorExportHandle ended = DescriptorServer().export_handle();
  expect_error(Status::internal, "reaching the peer's socket",
               [&] { const FileDescriptor none = fetch_descriptor(ended, kKey, soon()); });
}

TEST_F(Descriptors, AServerThatEndsWithARequestUnansweredIsAnErrorAtOnce) {
  auto mortal = std::make_unique<DescriptorServer>();
  DescriptorExportHandle unanswered = mortal->export_handle();
  unanswered.token.words[0] ^= 1;
  const std::jthread death([&] {
    std::this_thread::sleep_for(Seconds(0.15));
    mortal.reset();
  });
  expect_error(Status::internal, "reaching the peer's socket",
               [&] { const FileDescriptor none = fetch_descriptor(unanswered, kKey, soon()); });
}

}  // namespace
}  // namespace warpshmem::testing
