#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <sys/socket.h>

#include <filesystem>
#include <random>

#include "runtime/control/acceptor.h"
#include "tests/bootstrap/threads.h"

namespace warpshmem {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::ptrdiff_t entries_in(const char* folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

FramedSocket dial(const LocalJob& job) {
  return {connect_to(job.root_handle().root, soon()), kParentLimit};
}

TEST(Join, OnePeNeedsNoThreadAndNoDescriptor) {
  const auto descriptors = entries_in("/proc/self/fd");
  const auto threads = entries_in("/proc/self/task");
  const auto control = join(loopback_settings(), JoinInfo{}, soon());
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
  EXPECT_LE(entries_in("/proc/self/task"), threads);
}

TEST(Join, NamesTheMissingOnEveryPeThatCame) {
  const LocalJob job(16);
  const auto errors = in_parallel(
      13, [&](int i) { std::ignore = job.join_as(i == 0 ? 0 : i + 2, i == 7 ? 1 : 30); });
  EXPECT_THAT(errors, Each(HasSubstr("1 s in init, but PEs 1-2, 15 did not arrive")));
}

TEST(Join, ARootThatComesTooLateLearnsThatItWasLate) {
  const LocalJob job(3);
  const std::string cause = error_of([&] { std::ignore = job.join_as(1, 0.05); });
  EXPECT_THAT(cause, HasSubstr("PE 0 did not arrive"));
  EXPECT_EQ(error_of([&] { std::ignore = job.join_as(0); }), cause);
}

TEST(Join, OneJoinInfoServesAgainAndAgain) {
  const LocalJob job(11);
  const auto errors = in_parallel(11, [&](int pe) {
    for (int round = 0; round < 20; ++round) job.join_as(pe)->leave();
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Join, TwoClaimsToOneRankAreNamedOnAll) {
  const LocalJob job(4);
  EXPECT_THAT(in_parallel(3, [&](int i) { std::ignore = job.join_as(std::min(i, 1)); }),
              Each(HasSubstr("two processes claim rank 1")));
}

TEST(Join, APeStillWaitingToBeAdmittedHearsWhyTheJobFailed) {
  const LocalJob job(64);
  std::vector<FramedSocket> waiting;
  for (int pe = 0; pe < 40; ++pe) {
    waiting.emplace_back(dial(job)).send(encode(Hello::own(job.root_handle().token, pe, 64)));
  }
  const std::string cause = error_of([&] { std::ignore = job.join_as(0); });
  EXPECT_THAT(cause, HasSubstr("two processes claim rank 0"));
  for (FramedSocket& link : waiting)
    EXPECT_EQ(decode_abort(link.await(soon()).value()).cause, cause);
}

TEST(Join, DifferingSizesAreNamedOnAll) {
  const LocalJob job(2);
  const auto errors = in_parallel(2, [&](int pe) {
    JoinInfo join_info = job.join_info(pe);
    join_info.size += pe;
    std::ignore = join(loopback_settings(), join_info, soon());
  });
  EXPECT_THAT(errors, Each(AllOf(HasSubstr("says 2"), HasSubstr("says 3"))));
}

TEST(Join, APeThatCannotListenGivesItsReasonToTheRoot) {
  const LocalJob job(10);
  const auto errors = in_parallel(2, [&](int pe) {
    Settings settings = loopback_settings();
    settings.socket_interface = "nosuch";
    std::ignore = join(settings, job.join_info(pe), soon());
  });
  EXPECT_THAT(errors, Each(AllOf(HasSubstr("PE 1 on "), HasSubstr("IFNAME=nosuch"))));
}

TEST(Join, AnotherVersionIsNamedToBothEndsWhateverFollowsTheHeadOfItsHello) {
  const LocalJob job(2);
  FramedSocket other = dial(job);
  WireWriter hello;
  hello.put(MessageKind::hello).put(job.root_handle().token).put_text("9.9 (protocol 77)");
  other.send(hello.put_text("/opt/libwarpshmem.so").put_text("PE 1 on far").put('?').take());

  const std::string cause = error_of([&] { std::ignore = job.join_as(0); });
  EXPECT_THAT(cause, HasSubstr("PE 1 on far has 9.9 (protocol 77) from /opt/libwarpshmem.so"));
  EXPECT_THAT(cause, HasSubstr(Hello::own({}, 0, 1).version));
  EXPECT_EQ(decode_abort(other.await(soon()).value()).cause, cause);
}

TEST(Join, AMemberThatTalksNonsenseEndsTheJobByName) {
  const LocalJob job(2);
  FramedSocket member = dial(job);
  member.send(encode(Hello::own(job.root_handle().token, 1, 2)));
  member.send(Bytes(3, std::byte{0xee}));
  EXPECT_THAT(error_of([&] { std::ignore = job.join_as(0); }),
              AllOf(HasSubstr("PE 1 on "), HasSubstr("broke the protocol")));
}

/// Connects to the root's TCP port, which is on loopback, and writes `bytes` as they are.
FramedSocket dial_by_tcp(const LocalJob& job, ByteView bytes) {
  Socket socket = Socket::open(AF_INET);
  const sockaddr_in to{AF_INET, htons(job.root_handle().root.port), {htonl(INADDR_LOOPBACK)}, {}};
  std::ignore = connect(socket.fd(), reinterpret_cast<const sockaddr*>(&to), sizeof to);
  EXPECT_TRUE(socket.wait(POLLOUT, soon()));
  EXPECT_EQ(send(socket.fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  return {std::move(socket), kParentLimit};
}

TEST(Join, UnknownClientsAreDroppedUnansweredAndTheJobGoesOn) {
  const LocalJob job(2);
  std::vector<FramedSocket> clients;
  clients.push_back(dial_by_tcp(job, std::as_bytes(std::span("GET / HTTP/1.0\r\n\r\n"))));
  clients.push_back(dial_by_tcp(job, to_wire(std::uint32_t{0xffffffff})));
  clients.push_back(dial_by_tcp(job, to_wire(std::uint32_t{100})));
  clients.emplace_back(dial(job)).send(encode(Hello::own(Token::random(), 1, 2)));
  clients.emplace_back(dial(job)).send(encode(Abort{.cause = "forged"}));
  clients.emplace_back(dial(job)).send({});
  std::mt19937 random(1);
  for (int i = 0; i < 50; ++i) {
    Bytes junk(1 + random() % 80, static_cast<std::byte>(MessageKind::hello));
    for (std::byte& byte : std::span(junk).subspan(1)) byte = static_cast<std::byte>(random() % 3);
    clients.emplace_back(dial(job)).send(junk);
  }
  for (int silent = 0; silent < 100; ++silent) clients.push_back(dial(job));

  const auto pes = job.join_all();
  EXPECT_THAT(in_parallel(2, [&](int pe) { pes[pe]->allgather(of_all(*pes[pe], 0), {}, soon()); }),
              Each(IsEmpty()));
  const Deadline deadline = soon();
  for (FramedSocket& client : clients) EXPECT_FALSE(client.await(deadline));
  EXPECT_FALSE(deadline.passed()) << "an unknown client's connection was left open";
}

TEST(Join, AMemberThatLetsItsTcpBufferFillIsNotTakenForDead) {
  constexpr std::uint64_t kReplies = 16;
  const LocalJob job(2);
  FramedSocket member = dial_by_tcp(job, {});
  member.send(encode(Hello::own(job.root_handle().token, 1, 2)));
  member.send(encode(AllgatherRequest{{UINT64_MAX - 2, 0}, 1, 2, 1, "init", {}}));
  for (std::uint64_t i = 0; i < kReplies; ++i)
    member.send(encode(AllgatherRequest{{0, i}, 1, 2, 1, "test", {}}));
  const auto root = join(loopback_settings(1), job.join_info(0), soon());
  for (std::uint64_t i = 0; i < kReplies; ++i)
    root->allgather(of_all(*root, i), Bytes(kMaxContribution), soon());

  std::this_thread::sleep_for(Seconds(2));
  EXPECT_EQ(kind_of(member.await(soon()).value()), MessageKind::hello_reply);
  for (std::uint64_t i = 0; i <= kReplies; ++i) {
    EXPECT_EQ(kind_of(member.await(soon()).value()), MessageKind::reply);
  }
}

TEST(UniqueId, AnyRankMayMakeItAndOthersMayComeFirst) {
  const Settings settings = loopback_settings();
  const UniqueId id = make_unique_id(settings);
  // Among threads, the first to join counts as the maker.
  const auto errors = in_parallel(3, [&](int i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20 * i));
    const auto control = join_by_unique_id(settings, id, 2 - i, 3);
    EXPECT_EQ(control->rank(), 2 - i);
    control->leave();
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
  EXPECT_THAT(error_of([&] { std::ignore = join_by_unique_id(settings, id, 0, 3); }),
              HasSubstr("the job has already started"));
}

TEST(UniqueId, UnusedOnesHoldABoundedNumberOfDescriptors) {
  const auto make_many = [] {
    for (std::size_t i = 0; i < 2 * kMostUnusedIds; ++i) {
      std::ignore = make_unique_id(loopback_settings());
    }
    return entries_in("/proc/self/fd");
  };
  const auto first = make_many();
  EXPECT_EQ(make_many(), first);
}

TEST(UniqueId, GarbageIsRefusedAtOnce) {
  const auto error_with = [](const UniqueId& id, int rank = 0, int size = 1) {
    return error_of([&] { std::ignore = join_by_unique_id(loopback_settings(), id, rank, size); });
  };
  EXPECT_THAT(error_with(UniqueId{}), HasSubstr("never filled in"));
  const UniqueId good = make_unique_id(loopback_settings());
  for (std::size_t i = 0; i < sizeof(RootHandle); ++i) {
    UniqueId damaged = good;
    damaged.at(i) ^= std::byte{1};
    EXPECT_THAT(error_with(damaged), HasSubstr("damaged"));
  }
  EXPECT_THAT(error_with(good, 2, 2), HasSubstr("rank 2 is outside a job of 2"));
  EXPECT_THAT(error_with(good, -1, 2), HasSubstr("rank -1"));
  EXPECT_THAT(error_with(good, 0, kMaxPes + 1), HasSubstr("1 to 32768 PEs"));
  EXPECT_EQ(error_with(good), "");
}

std::string chosen(const std::string& filter, const std::string& family = "af_inet") {
  const std::vector<Interface> host = {
      {"lo", {AF_INET, {127, 0, 0, 1}}, true, true},
      {"docker0", {AF_INET, {172, 17, 0, 1}}, true, false},
      {"eth0", {AF_INET, {10, 0, 0, 1}}, false, false},
      {"eth10", {AF_INET, {10, 0, 0, 10}}, true, false},
      {"eth1", {AF_INET, {10, 0, 0, 2}}, true, false},
      {"ib0", {AF_INET6, {0xfe, 0x80}}, true, false},
      {"ib0", {AF_INET6, {0xfd, 0x01}}, true, false},
  };
  Settings settings = default_settings();
  settings.socket_interface = filter;
  settings.socket_family = family;
  return choose_address(settings, host).value().text();
}

TEST(Interfaces, TheFilterIsReadAsNvshmemDocumentsIt) {
  EXPECT_EQ(chosen(""), "10.0.0.10");
  EXPECT_EQ(chosen("eth1"), "10.0.0.10");
  EXPECT_EQ(chosen("=eth1"), "10.0.0.2");
  EXPECT_EQ(chosen("=nosuch, eth1"), "10.0.0.2");
  EXPECT_EQ(chosen("^eth"), "172.17.0.1");
  EXPECT_EQ(chosen("^=eth10"), "10.0.0.2");
  EXPECT_EQ(chosen("lo"), "127.0.0.1");
  EXPECT_EQ(chosen("", "af_inet6"), "fd01::");
}

TEST(Interfaces, AFilterThatLeavesNoneSaysWhyEachWasPassedOver) {
  EXPECT_THAT(
      error_of([] { chosen("=eth0,ib0"); }),
      AllOf(HasSubstr("eth0 (10.0.0.1) is down"), HasSubstr("lo (127.0.0.1) is not selected"),
            HasSubstr("ib0 (fd01::) is not of NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY")));
  EXPECT_FALSE(choose_address(default_settings(), {}));
}

}  // namespace
}  // namespace warpshmem
