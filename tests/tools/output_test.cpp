// The standard streams.
#include <algorithm>

#include "tests/tools/fixture.h"

namespace warpshmem::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::UnorderedElementsAre;
using LauncherOutput = LauncherTest;

TEST_F(LauncherOutput, KeepsTheTwoStreamsApart) {
  const Outcome outcome = job(2, "echo out; echo err >&2");
  EXPECT_EQ(outcome.out, "out\nout\n");
  EXPECT_EQ(outcome.err, "err\nerr\n");
}

TEST_F(LauncherOutput, KeepsAPesOrderWhenBothStreamsGoToOnePlace) {
  EXPECT_EQ(shell(R"("$RUN" -n 1 bash -c "$PE" 2>&1)", "echo 1 >&2; echo 2; echo 3 >&2").out,
            "1\n2\n3\n");
}

TEST_F(LauncherOutput, HoldsHalfALineWhileAnotherPeWrites) {
  const Outcome outcome = job(2, R"(
    if ((me == 0)); then printf half; echo >began; await written; sleep 0.3; echo ' and half'
    else await began; echo whole; echo >written; fi)");
  EXPECT_THAT(lines(outcome.out), UnorderedElementsAre("whole", "half and half"));
}

TEST_F(LauncherOutput, KeepsLinesLongerThanAPipeWhole) {
  const auto all = lines(job(4, R"(
    for _ in 1 2 3 4 5; do head -c 200000 /dev/zero | tr '\0' $me; echo; done)")
                             .out);
  for (const char pe : {'0', '1', '2', '3'}) {
    EXPECT_EQ(std::ranges::count(all, std::string(200000, pe)), 5) << pe;
  }
}

TEST_F(LauncherOutput, SeparatesUnfinishedLastLines) {
  EXPECT_EQ(job(2, "printf end").out, "end\nend");
}

TEST_F(LauncherOutput, PassesBinaryDataUnchanged) {
  const Outcome outcome = shell(R"(
    { head -c 3000000 /dev/zero; cat /bin/bash; } >data; "$RUN" -n 1 cat <data | cmp - data)");
  EXPECT_EQ(outcome.status, 0) << outcome;
}

TEST_F(LauncherOutput, GivesInputToPeZeroAlone) {
  const Outcome outcome = shell(R"(echo typed | "$RUN" -n 3 bash -c "$PE")", "echo $me:$(cat)");
  EXPECT_THAT(lines(outcome.out), UnorderedElementsAre("0:typed", "1:", "2:"));
}

TEST_F(LauncherOutput, EndsQuietlyWhenTheReaderGoesAway) {
  const Outcome outcome = shell(R"(env --default-signal=PIPE "$RUN" -n 2 yes | head -1
                                   echo ${PIPESTATUS[0]})");
  EXPECT_THAT(lines(outcome.out), ElementsAre("y", "141"));
  EXPECT_EQ(outcome.err, "");
}

TEST_F(LauncherOutput, FailsWhenOutputIsLost) {
  const Outcome outcome = shell(R"("$RUN" -n 2 echo x >/dev/full)");
  EXPECT_EQ(outcome.status, 125);
  EXPECT_EQ(outcome.err, "warpshmem-run: cannot pass on the output: No space left on device\n");
}

TEST_F(LauncherOutput, KeepsPassingOnOneStreamAfterTheOtherFails) {
  // The missing MPS program makes the launcher write a warning first.
  const Outcome outcome = shell(R"(
    FAKE_GPUS=1 PATH=$DIR "$RUN" -n 2 /bin/sh -c "/bin/sleep 0.2; echo x" 2>/dev/full)");
  EXPECT_EQ(outcome.out, "x\nx\n");
}

TEST_F(LauncherOutput, OnATerminalShowsAPromptAndTakesTheAnswer) {
  const Outcome outcome = shell(R"(
    { await screen; echo 42; await done; } |
      script -qec '"$RUN" -n 2 bash -c "$PE"' /dev/null >screen)",
                                R"(
    [ -t 1 ] || exit 1
    if ((me == 0)); then printf 'Size? '; read -r size; echo "got $size" | tee done; fi)");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(file("screen"), HasSubstr("Size? 42\r\ngot 42\r\n"));
}

}  // namespace
}  // namespace warpshmem::testing
