#include <gmock/gmock.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <random>

#include "runtime/base/thread.h"
#include "runtime/control/oob_group.h"
#include "runtime/control/tree_node.h"
#include "tests/bootstrap/threads.h"

namespace warpshmem {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// The root's children have children.
constexpr int kTwoLevels = 12;

Bytes pattern(int seed, std::size_t size) {
  Bytes bytes(size);
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(i * 7 + seed);
  return bytes;
}

class AllgatherOfSize : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Pes, AllgatherOfSize, ::testing::Values(1, 2, 9, 10, 80),
                         ::testing::PrintToStringParamName());

TEST_P(AllgatherOfSize, GivesEveryContributionByRank) {
  const int size = GetParam();
  const auto job = LocalJob(size).join_all();
  // Ranks in reverse, with runs of equal contributions and empty ones among them.
  const auto brought = [](int rank, int round) {
    return pattern(rank / 3, (rank / 3 + round) % 4);
  };
  const auto errors = in_parallel(size, [&](int pe) {
    for (int round = 0; round < 5; ++round) {
      const int rank = size - 1 - pe;
      const Allgather call{0, static_cast<std::uint64_t>(round), size, rank, "test"};
      const auto all = job[pe]->allgather(call, brought(rank, round), soon());
      ASSERT_EQ(std::ssize(all), size);
      for (int other = 0; other < size; ++other) EXPECT_EQ(all[other], brought(other, round));
    }
    job[pe]->leave();
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Allgather, TheLargestReplyArrivesThoughTheRootLeavesAtOnce) {
  auto job = LocalJob(kTwoLevels).join_all();
  const auto errors = in_parallel(kTwoLevels, [&](int pe) {
    const auto all = job[pe]->allgather(of_all(*job[pe], 0), pattern(pe, kMaxContribution), soon());
    job[pe]->leave();
    job[pe].reset();
    EXPECT_TRUE(all.back() == pattern(kTwoLevels - 1, kMaxContribution));
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Allgather, RandomSubsetsGatherAtOnceFromSeveralThreadsOfEachPe) {
  constexpr int kContextId = 3;
  const auto job = LocalJob(kTwoLevels).join_all();
  const auto errors = in_parallel(kTwoLevels * kContextId, [&](int thread) {
    const int pe = thread % kTwoLevels;
    const auto context_id = static_cast<std::uint64_t>(thread / kTwoLevels);
    std::mt19937 random(context_id);
    for (std::uint64_t number = 0; number < 30; ++number) {
      std::vector<int> members(kTwoLevels);
      std::iota(members.begin(), members.end(), 0);
      std::ranges::shuffle(members, random);
      members.resize(1 + random() % kTwoLevels);
      const int group_size = static_cast<int>(members.size());
      const int rank = static_cast<int>(std::ranges::find(members, pe) - members.begin());
      if (rank == group_size) continue;
      const auto all =
          job[pe]->allgather({context_id, number, group_size, rank, "test"}, to_wire(pe), soon());
      for (int i = 0; i < group_size; ++i) EXPECT_EQ(from_wire<int>(all.at(i)), members[i]);
    }
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Allgather, DifferentPurposesAreNamedOnEveryPeAndTheJobGoesOn) {
  const auto job = LocalJob(4).join_all();
  const auto errors = in_parallel(4, [&](int pe) {
    EXPECT_THAT(error_of([&] {
                  job[pe]->allgather(of_all(*job[pe], 0, pe == 3 ? "free" : "malloc"), {}, soon());
                }),
                HasSubstr("malloc on PEs 0-2; free on PE 3"));
    job[pe]->allgather(of_all(*job[pe], 1), {}, soon());
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Allgather, ADisputeOverRanksAlsoReachesAPeThatComesLater) {
  const auto job = LocalJob(3).join_all();
  const auto come = [&](int pe) {
    job[pe]->allgather({0, 0, pe == 1 ? 2 : 3, pe, "split"}, {}, soon());
  };
  const auto named = AllOf(HasSubstr("PE 0 came to split as member 0 of 3"),
                           HasSubstr("PE 1 came to split as member 1 of 2"));
  EXPECT_THAT(in_parallel(2, come), Each(named));
  EXPECT_THAT(error_of([&] { come(2); }), named);
}

TEST(Allgather, TwoPesWithOneRankAreNamed) {
  const auto job = LocalJob(2).join_all();
  EXPECT_THAT(
      in_parallel(2, [&](int pe) { job[pe]->allgather({0, 0, 2, 1, "split"}, {}, soon()); }),
      Each(AllOf(HasSubstr("PE 0 came to split as member 1"), HasSubstr("PE 1 came"))));
}

TEST(Allgather, BadArgumentsAreRefusedAtOnce) {
  const auto control = LocalJob(1).join_as(0);
  EXPECT_THAT(error_of([&] { control->allgather({0, 0, 2, 0, "test"}, {}, soon()); }),
              HasSubstr("no member 0 of 2"));
  EXPECT_THAT(error_of([&] {
                control->allgather(of_all(*control, 0), Bytes(kMaxContribution + 1), soon());
              }),
              HasSubstr("exceeds the limit"));
}

TEST(Alltoall, GivesEachMemberItsOwnPiecesInAsManyRoundsAsTheyNeed) {
  const auto job = LocalJob(kTwoLevels).join_all();
  std::vector<int> backwards(kTwoLevels);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  const auto errors = in_parallel(kTwoLevels, [&](int pe) {
    OobGroup group(*job[pe], 0, backwards);
    for (const std::size_t bytes : {std::size_t{4}, kMaxContribution / kTwoLevels + 3}) {
      Bytes sent;
      Bytes expected;
      for (const int other : backwards) {
        std::ranges::copy(pattern(pe * kTwoLevels + other, bytes), std::back_inserter(sent));
        std::ranges::copy(pattern(other * kTwoLevels + pe, bytes), std::back_inserter(expected));
      }
      EXPECT_TRUE(group.alltoall("test", sent) == expected) << bytes;
    }
    EXPECT_THAT(error_of([&] { std::ignore = group.alltoall("test", Bytes(pe == 5 ? 24 : 12)); }),
                HasSubstr("differ in size"));
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

/// A real child of the root in a job of 16384 PEs. The rest of its subtree is made up.
class Subtree : public ::testing::Test {
 protected:
  static constexpr int kJobPes = 16384;
  static constexpr int kPesOfChild = 585;
  static constexpr int kPes = 1 + kFanOut * kPesOfChild;

  Subtree() {
    for (int child = 0; child < kFanOut; ++child) {
      children_.emplace_back(connect_to(below_->address(), soon()), kParentLimit)
          .send(encode(Hello::own({}, 2 + child * kPesOfChild, kJobPes)));
    }
    // A node learns its subtree from the first allgather.
    vote(0, kFanOut);
    std::ignore = messages_with(kPes);
    parent_.send(encode(AllgatherReply{}));
    serve_until([&] { return node_.take_reply({}).has_value(); });
  }

  void vote(std::uint64_t number, int children) {
    for (int child = 0; child < children; ++child) {
      std::vector<AllgatherRequest> votes;
      for (int pe = 2 + child * kPesOfChild; std::ssize(votes) < kPesOfChild; ++pe) {
        votes.push_back({{0, number}, pe, kJobPes, pe, "init", to_wire(0)});
      }
      children_[child].send(encode_merged(votes).at(0));
    }
    node_.submit({{0, number}, 1, kJobPes, 1, "init", to_wire(0)});
  }

  void serve_until(const std::function<bool()>& is_done) {
    for (const Deadline deadline = soon(); !is_done();) {
      ASSERT_FALSE(deadline.passed());
      std::vector<pollfd> watched = node_.watch();
      poll(watched.data(), watched.size(), 1);
      node_.serve(watched);
    }
  }

  /// The messages in which the root gets that many requests.
  std::vector<Bytes> messages_with(std::size_t requests) {
    std::vector<Bytes> messages;
    serve_until([&] {
      while (auto message = parent_.receive() ? parent_.next() : std::nullopt) {
        requests -= decode_requests(messages.emplace_back(std::move(*message))).size();
      }
      return requests == 0;
    });
    return messages;
  }

  Listener above_{random_word()};
  std::shared_ptr<const Listener> below_ = std::make_shared<Listener>(random_word());
  TreeNode node_{Hello::own({}, 1, kJobPes),
                 FramedSocket(connect_to(above_.address(), soon()), kParentLimit), below_,
                 Seconds(30)};
  FramedSocket parent_{above_.sockets().front().accept(), kChildLimit};
  std::vector<FramedSocket> children_;
};

TEST_F(Subtree, SendsAllItsVotesInOneMessage) {
  vote(1, kFanOut);
  const std::vector<Bytes> messages = messages_with(kPes);
  ASSERT_EQ(messages.size(), 1U);
  EXPECT_LT(messages[0].size(), 4U * kPes + 64);
}

TEST_F(Subtree, DoesNotWaitForEverForAChildThatIsLate) {
  vote(1, kFanOut - 1);
  EXPECT_EQ(messages_with(kPes - kPesOfChild).size(), 1U);
}

TEST(Ping, IsAnsweredWithoutTheProgramWhoeverAsks) {
  const auto controls = LocalJob(kTwoLevels).join_all();
  const auto errors = in_parallel(kTwoLevels, [&](int pe) {
    Control& control = *controls[pe];
    for (const Deadline deadline = soon(); pe % 5 == 1 && control.ping_all() < 20;) {
      if (deadline.passed()) throw Error(Status::internal, "the pings stand still");
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    control.allgather(of_all(control, 0), {}, soon());
  });
  EXPECT_THAT(errors, Each(IsEmpty()));
}

TEST(Allgather, OneDeadlineTellsEveryPeWhoIsMissingAndWhere) {
  const auto job = LocalJob(kTwoLevels).join_all();
  const auto errors = in_parallel(kTwoLevels - 2, [&](int pe) {
    const Deadline deadline = pe == 4 ? Deadline::after(Seconds(0.5)) : soon();
    job[pe]->allgather(of_all(*job[pe], 0, "mapping heaps"), {}, deadline);
  });
  EXPECT_THAT(errors, Each(AllOf(HasSubstr("PE 4 on "), HasSubstr("0.5 s in mapping heaps"),
                                 HasSubstr("PEs 10-11 did not arrive"))));
}

TEST(Allgather, ADeadlineInASubsetNamesWhoCame) {
  const auto job = LocalJob(4).join_all();
  EXPECT_THAT(error_of([&] {
                job[2]->allgather({7, 0, 3, 0, "split"}, {}, Deadline::after(Seconds(0.05)));
              }),
              HasSubstr("2 of its 3 PEs (all but PE 2) did not arrive"));
}

/// The abort that a PE's handler gets.
std::future<Abort> abort_at(Control& control) {
  auto promise = std::make_shared<std::promise<Abort>>();
  std::future<Abort> future = promise->get_future();
  control.on_abort([promise](const Abort& abort) { promise->set_value(abort); });
  return future;
}

Abort await(std::future<Abort> future) {
  if (is_ready_by(future, soon())) return future.get();
  throw Error(Status::internal, "no abort came");
}

TEST(Abort, ReachesEveryOtherPeAlsoIfItsHandlerIsSetLater) {
  auto job = LocalJob(kTwoLevels).join_all();
  auto own = abort_at(*job[5]);
  job[5]->broadcast_abort({FailureKind::global_exit, 5, "PE 5 said so", Status::internal, 42});
  job[5].reset();
  EXPECT_THROW(own.get(), std::future_error) << "the handler is for aborts from elsewhere";
  for (const auto& control : job) {
    if (!control) continue;
    EXPECT_EQ(error_of([&] { control->allgather(of_all(*control, 0), {}, soon()); }),
              "PE 5 said so");
    const Abort abort = await(abort_at(*control));
    EXPECT_EQ(abort.kind, FailureKind::global_exit);
    EXPECT_EQ(abort.origin, 5);
    EXPECT_EQ(abort.exit_status, 42);
  }
}

TEST(Abort, EveryPeNamesTheOneThatVanishedWhereverItWasInTheTree) {
  for (int victim = 0; victim < kTwoLevels; ++victim) {
    auto job = LocalJob(kTwoLevels).join_all();
    job[victim].reset();
    for (auto& control : job) {
      if (!control) continue;
      const Abort abort = await(abort_at(*control));
      EXPECT_EQ(abort.kind, FailureKind::pe_died);
      EXPECT_EQ(abort.origin, victim);
      EXPECT_THAT(abort.cause,
                  AllOf(HasSubstr(concat("PE ", victim, " on ")), HasSubstr("is gone")));
      control.reset();  // a survivor's own end must not become the cause elsewhere
    }
  }
}

TEST(Abort, TheHandlerRunsBeforeAnAllgatherThrows) {
  auto job = LocalJob(2).join_all();
  bool handled = false;
  job[1]->on_abort([&](const Abort&) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    handled = true;
  });
  job[0].reset();
  EXPECT_THAT(error_of([&] { job[1]->allgather(of_all(*job[1], 0), {}, soon()); }),
              HasSubstr("gone"));
  EXPECT_TRUE(handled);
}

TEST(Abort, TheHandlerMayDestroyItsControl) {
  auto job = LocalJob(2).join_all();
  std::promise<Abort> done;
  auto finished = done.get_future();
  job[1]->on_abort([&job, &done](const Abort& abort) {
    job[1].reset();
    done.set_value(abort);
  });
  job[0].reset();
  EXPECT_THAT(await(std::move(finished)).cause, HasSubstr("PE 0"));
}

TEST(Abort, APeThatHasLeftIsNotTakenForDead) {
  auto job = LocalJob(3).join_all();
  job[2]->leave();
  job[2].reset();
  for (std::uint64_t number = 0; number < 3; ++number) {
    EXPECT_THAT(
        in_parallel(2, [&](int pe) { job[pe]->allgather({0, number, 2, pe, "x"}, {}, soon()); }),
        ElementsAre("", ""));
  }
}

TEST(Abort, AnAllgatherWithoutTheRootFailsRatherThanHangs) {
  auto job = LocalJob(2).join_all();
  job[0]->leave();
  EXPECT_THAT(error_of([&] { job[1]->allgather(of_all(*job[1], 0), {}, soon()); }),
              HasSubstr("has left the job"));
}

}  // namespace
}  // namespace warpshmem
