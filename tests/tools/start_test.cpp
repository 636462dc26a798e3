// The command line, and what each PE is given.
#include "runtime/base/text.h"
#include "tests/tools/fixture.h"

namespace warpshmem::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::UnorderedElementsAre;
using LauncherStart = LauncherTest;

TEST_F(LauncherStart, GivesEachPeItsRankAndTheSize) {
  const Outcome outcome = job(3, "echo $WARPSHMEM_RANK/$WARPSHMEM_SIZE");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(lines(outcome.out), UnorderedElementsAre("0/3", "1/3", "2/3"));
  EXPECT_EQ(outcome.err, "");
}

TEST_F(LauncherStart, GivesEachJobItsOwnRandomName) {
  const auto names = lines(job(2, "echo $WARPSHMEM_JOB").out);
  ASSERT_EQ(names.size(), 2U);
  EXPECT_THAT(names, Each(MatchesRegex("[0-9a-f]{48}")));
  EXPECT_EQ(names[0], names[1]);
  EXPECT_NE(job(1, "echo $WARPSHMEM_JOB").out, names[0] + "\n");
}

TEST_F(LauncherStart, TakesTheCountAsPeopleTypeIt) {
  for (const char* count : {"-n 2", "-n2", "-n=2", "-np 2", "-np2", "--np 2", "--np=2", "-n 5 -n 2",
                            "--no-mps -n 2 --"}) {
    EXPECT_EQ(shell(concat(R"("$RUN" )", count, " echo x")).out, "x\nx\n") << count;
  }
}

TEST_F(LauncherStart, PassesArgumentsUntouched) {
  EXPECT_EQ(shell(R"("$RUN" -n 1 printf '[%s]' -n 5 --help '' 'a b' '$HOME;*')").out,
            "[-n][5][--help][][a b][$HOME;*]");
  EXPECT_EQ(shell(R"("$RUN" -n 1 -- printf '<%s>' -np 2 -- --np= a= '[a,b]' '{}' ++)").out,
            "<-np><2><--><--np=><a=><[a,b]><{}><++>");
}

TEST_F(LauncherStart, RefusesAMistakeAndNamesIt) {
  const std::map<std::string, std::string> mistakes = {
      {"", "give the number of PEs"},
      {"echo x", "give the number of PEs"},
      {"-n 2", "no program"},
      {"-n", "from 1 to 1024"},
      {"-n 0 echo x", "not '0'"},
      {"-n 1025 echo x", "not '1025'"},
      {"-n two echo x", "not 'two'"},
      {"-n 2 --hosts a echo x", "unknown option --hosts"},
      {"-n 2 -no-mps echo x", "unknown option -no-mps"},
      {"-n 2 --no-mps=no echo x", "unknown option --no-mps=no"},
      {"--np= 2 echo x", "not ''"},
      {"-n 4294967298 echo x", "1 to 1024"}};
  for (const auto& [words, message] : mistakes) {
    const Outcome outcome = shell(R"("$RUN" )" + words);
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_EQ(outcome.out, "") << words;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST_F(LauncherStart, PrintsHelpAndVersion) {
  EXPECT_THAT(shell(R"("$RUN" --help)").out, HasSubstr("Usage: warpshmem-run -n N"));
  EXPECT_THAT(shell(R"("$RUN" --version)").out, MatchesRegex("warpshmem-run [0-9.]+\n"));
}

TEST_F(LauncherStart, SaysOnceWhyAProgramCannotRun) {
  const Outcome missing = shell(R"(cp /bin/true mine; "$RUN" -n 4 mine)");
  EXPECT_EQ(missing.status, 127);
  EXPECT_EQ(missing.err,
            "warpshmem-run: cannot run mine: No such file or directory; did you mean ./mine?\n");
  const Outcome denied = shell(R"(touch data; "$RUN" -n 4 ./data)");
  EXPECT_EQ(denied.status, 126);
  EXPECT_EQ(denied.err, "warpshmem-run: cannot run ./data: Permission denied\n");
}

TEST_F(LauncherStart, RunsMorePesThanTheSoftDescriptorLimitAndKeepsThatLimit) {
  const Outcome outcome = shell(R"(ulimit -Sn 64; "$RUN" -n 100 sh -c 'ulimit -Sn')");
  EXPECT_EQ(lines(outcome.out), std::vector<std::string>(100, "64")) << outcome;
}

TEST_F(LauncherStart, LeaksNoDescriptorOrBlockedSignalIntoAPe) {
  for (const char* look : {"ls /proc/self/fd", "grep SigBlk /proc/self/status"}) {
    EXPECT_EQ(shell(concat(R"("$RUN" -n 1 )", look)).out, shell(look).out);
  }
}

TEST_F(LauncherStart, WorksWithClosedStandardStreams) {
  EXPECT_EQ(shell(R"("$RUN" -n 2 bash -c "$PE" <&- >&- 2>&-)", "cat; echo x && exit 7").status, 7);
}

}  // namespace
}  // namespace warpshmem::testing
