// Jobs of real processes, under each way of starting them. pe.cpp explains the steps.

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <iomanip>

#include "runtime/base/log.h"
#include "runtime/base/token.h"
#include "runtime/control/acceptor.h"
#include "tests/support/process.h"

namespace warpshmem::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Variables = std::map<std::string, std::string>;

std::string beside_test(const std::string& file) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / file;
}

Command pe(const std::string& steps, Variables variables = {},
           const std::string& program = "bootstrap_pe") {
  Command command{{beside_test(program)}, std::move(variables)};
  std::istringstream words(steps);
  for (std::string word; words >> word;) command.arguments.push_back(word);
  return command;
}

Command prefixed(const std::vector<std::string>& words, Command command) {
  command.arguments.insert(command.arguments.begin(), words.begin(), words.end());
  return command;
}

/// What the process of launcher rank `process` printed.
std::string said_by(int process, const Outcome& outcome) {
  std::string said;
  std::istringstream lines(outcome.out);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(concat("[", process, "] "))) said += line + "\n";
  }
  return said;
}

void expect_whole_jobs(const Outcome& outcome, int size, int times = 1) {
  EXPECT_EQ(outcome.status, 0) << outcome;
  for (int rank = 0; rank < size; ++rank) {
    EXPECT_EQ(occurrences(said_by(rank, outcome), concat("was PE ", rank, " of ", size)), times)
        << outcome;
  }
}

void expect_errors(const Outcome& outcome, const std::vector<int>& processes,
                   const std::string& text) {
  EXPECT_NE(outcome.status, 0) << outcome;
  EXPECT_FALSE(outcome.timed_out) << outcome;
  for (const int process : processes) {
    EXPECT_THAT(said_by(process, outcome), HasSubstr(text)) << outcome;
  }
}

/// Starts `size` processes with no launcher. The outcome has all output, and the highest status.
Outcome run_by_hand(int size, const Command& command) {
  const auto word = [] {
    return concat(std::hex, std::setw(16), std::setfill('0'), random_word());
  };
  const std::string job = concat(word(), word(), word());
  std::vector<Command> commands(size, command);
  for (int rank = 0; rank < size; ++rank) {
    commands[rank].environment.insert({{"WARPSHMEM_JOB", job},
                                       {"WARPSHMEM_RANK", concat(rank)},
                                       {"WARPSHMEM_SIZE", concat(size)},
                                       {"TEST_SIZE", concat(size)}});
  }
  Outcome all;
  for (const Outcome& one : run_together(commands)) {
    all = {std::max(all.status, one.status), all.timed_out || one.timed_out,
           std::max(all.seconds, one.seconds), all.out + one.out, all.err + one.err};
  }
  return all;
}

struct IdFile {
  std::string path = concat(::testing::TempDir(), "warpshmem-id-", random_word());
  ~IdFile() { unlink(path.c_str()); }
};

const Variables kShortTimeout = {{"WARPSHMEM_TIMEOUT", "1.5"}, {"TEST_LINGER", "1"}};

TEST(NoLauncher, GivesAJobOfOnePe) {
  expect_whole_jobs(run(pe("join leave join leave", {{"WORLD_SIZE", "1"}})), 1, 2);
}

TEST(NoLauncher, RefusesToBeOneOfSeveralAndNamesTheRemedy) {
  for (const auto& [variable, remedy] : Variables{{"SLURM_STEP_NUM_TASKS", "srun --mpi=pmix"},
                                                  {"PMI_SIZE", "MPI_Init"},
                                                  {"OMPI_COMM_WORLD_SIZE", "PMIX_*"},
                                                  {"WORLD_SIZE", "UNIQUEID"}}) {
    const Outcome outcome = run(pe("join", {{variable, "4"}}));
    expect_errors(outcome, {0}, variable + "=4");
    expect_errors(outcome, {0}, remedy);
  }
}

TEST(WarpshmemRun, JoinsAgainAndOutranksPmix) {
  const Variables stale = {{"PMIX_NAMESPACE", "old"}, {"PMIX_RANK", "0"}};
  expect_whole_jobs(run_by_hand(3, pe("0:sleep=0.1 join leave join leave join leave", stale)), 3,
                    3);
}

TEST(WarpshmemRun, AJobOf128PesKeepsFewSocketsOnEach) {
  const Outcome outcome = run_by_hand(128, pe("join allgather allgather sockets leave"));
  expect_whole_jobs(outcome, 128);
  for (int rank = 0; rank < 128; ++rank) {
    const std::string said = said_by(rank, outcome);
    EXPECT_LE(std::stoi(said.substr(said.find("sockets ") + 8)), kFanOut + 1) << said;
  }
}

TEST(WarpshmemRun, BadVariablesAreNamed) {
  const std::string job(48, 'a');
  expect_errors(run(pe("join", {{"WARPSHMEM_JOB", job}})), {0}, "WARPSHMEM_RANK must be a number");
  expect_errors(run_by_hand(1, pe("join", {{"WARPSHMEM_JOB", "abc"}})), {0}, "48 hex digits");
  expect_errors(run_by_hand(1, pe("join", {{"WARPSHMEM_SIZE", "0"}})), {0}, "PEs, not 0");
}

TEST(WarpshmemRun, AnAbsentRootIsNamed) {
  expect_errors(run_by_hand(3, pe("0:quick_exit timeout=0.2 join")), {1, 2}, "PE 0 did not arrive");
}

TEST(Death, IsSeenThoughAForkedChildLivesOn) {
  const IdFile file;
  const Outcome outcome = run_by_hand(
      3,
      pe(concat("1:publish_id=", file.path, " join 1:fork_survivor=", file.path, " 1:die leave")));
  expect_errors(outcome, {0, 2}, concat("PE 1 on ", host_name(), " is gone"));
}

TEST(Deadline, HoldsThoughTheRootIsFrozen) {
  // The shell ends the frozen root once the other PE has given up.
  const char* script =
      R"(WARPSHMEM_RANK=0 "$@" & WARPSHMEM_RANK=1 "$@"; s=$?; kill -9 $!; exit $s)";
  const Command command =
      pe("join 0:freeze sleep=0.5 timeout=0.1 allgather", {{"WARPSHMEM_SIZE", "2"}});
  expect_errors(run_by_hand(1, prefixed({"sh", "-c", script, "sh"}, command)), {1},
                "or a PE beyond it does not answer");
}

TEST(UniqueIdJob, WorksWhenEveryProcessMakesAnIdAndTheMakerComesLast) {
  const IdFile file;
  expect_whole_jobs(run_by_hand(12, pe(concat("5:publish_id=", file.path,
                                              " 5:sleep=0.2 join_id=", file.path, " leave"))),
                    12);
}

TEST(UniqueIdJob, FailsAtOnceIfTheMakerIsDead) {
  const IdFile file;
  run(pe("publish_id=" + file.path));
  expect_errors(run_by_hand(2, pe("join_id=" + file.path)), {0, 1}, "made the unique id is gone");
}

TEST(Pmix, IsFoundWithNoSettingsAndJoinsAgain) {
  expect_whole_jobs(run(under_mpirun(11, pe("join leave join leave join leave"))), 11, 3);
  expect_whole_jobs(run(under_mpirun(1, pe("join leave"))), 1);
}

TEST(Pmix, SurvivesTheExitOfAForkedChildAndAQuickExit) {
  expect_whole_jobs(run(under_mpirun(2, pe("join fork_and_exit leave quick_exit"))), 2);
}

TEST(Pmix, NamesThePesThatNeverCome) {
  expect_errors(run(under_mpirun(4, pe("0:sleep=30 3:sleep=30 join", kShortTimeout))), {1, 2},
                "in init, but PEs 0, 3 did not arrive");
}

TEST(Pmix, GivesTheReasonOfARootThatCannotListenToAll) {
  expect_errors(run(under_mpirun(2, pe("0:interface=nosuch join", {{"TEST_LINGER", "0.3"}}))),
                {0, 1}, "IFNAME=nosuch");
}

TEST(Pmix, StaleVariablesAreNamed) {
  const IdFile nowhere;
  const Outcome outcome = run(pe("join", {{"PMIX_NAMESPACE", "gone"},
                                          {"PMIX_RANK", "0"},
                                          {"PMIX_SERVER_TMPDIR", nowhere.path},
                                          {"PMIX_SYSTEM_TMPDIR", nowhere.path}}));
  EXPECT_EQ(outcome.status, 1) << outcome;
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("PMIX_NAMESPACE"), HasSubstr("unset")));
}

class Mpi : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(beside_test(program()))) GTEST_SKIP() << "it is not installed";
  }

  static std::string program() { return "bootstrap_pe_" + GetParam(); }

  static Outcome launch(int size, Command command) {
    if (GetParam() == "openmpi") return run(under_mpirun(size, command));
    command.environment.insert({"UCX_TLS", "self,sm"});
    return run(prefixed({"mpirun.mpich", "-launcher", "fork", "-hosts", "127.0.0.1", "-localhost",
                         "127.0.0.1", "-n", concat(size)},
                        command));
  }

  static Outcome launch(int size, const std::string& steps, const Variables& variables = {}) {
    return launch(size, pe(steps, variables, program()));
  }
};
INSTANTIATE_TEST_SUITE_P(Library, Mpi, ::testing::Values("openmpi", "mpich"),
                         [](const auto& test) { return test.param; });

TEST_P(Mpi, ACommunicatorGivesTheRanks) {
  const Outcome outcome =
      launch(4, "mpi=init join_mpi=world leave join_mpi=reversed_halves leave mpi=finalize");
  expect_whole_jobs(outcome, 4);
  for (int process = 0; process < 4; ++process) {
    EXPECT_THAT(said_by(process, outcome), HasSubstr(concat("was PE ", 1 - process / 2, " of 2")));
  }
}

TEST_P(Mpi, IsFoundWhenLoadedLocally) {
  const std::string module = beside_test(concat("../lib/libmpi_user_", GetParam(), ".so"));
  expect_whole_jobs(
      launch(2, pe(concat("load_mpi=", module, " mpi=init join_mpi=world leave mpi=finalize"))), 2);
}

TEST_P(Mpi, PlainInitWorksAfterMpiInitAndMpiGoesOn) {
  for (const char* setting : {"auto", "MPI"}) {
    expect_whole_jobs(launch(2, "mpi=init join leave mpi=barrier join mpi=finalize leave",
                             {{"NVSHMEM_BOOTSTRAP", setting}}),
                      2, 2);
  }
}

TEST_P(Mpi, NamesTheRanksThatNeverComeAlsoToThoseThatWouldWaitLonger) {
  expect_errors(launch(4, "mpi=init 2:sleep=30 3:timeout=30 join_mpi=world", kShortTimeout),
                {0, 1, 3}, "PE 2 ");
}

TEST_P(Mpi, ABadCommunicatorIsRefused) {
  expect_errors(launch(1, "mpi=init join_mpi=null"), {0}, "communicator is null");
  expect_errors(run(pe("join_mpi=world", {}, program())), {0}, "between MPI_Init and MPI_Finalize");
}

TEST(Pmix, MayComeBeforeMpiInit) {
  if (!std::filesystem::exists(beside_test("bootstrap_pe_openmpi"))) GTEST_SKIP() << "no Open MPI";
  if (!run(under_mpirun(1, {{"printenv", "PRTE_LAUNCHED"}})).out.empty()) {
    GTEST_SKIP() << "MPI_Init of Open MPI 5 fails after any PMIx_Init";
  }
  const Command command =
      pe("join leave mpi=init join mpi=barrier leave mpi=finalize", {}, "bootstrap_pe_openmpi");
  expect_whole_jobs(run(under_mpirun(2, command)), 2, 2);
}

class Namespaces : public ::testing::Test {
 protected:
  void SetUp() override {
    const Outcome probe = run(on_node_a({{"true"}}));
    if (probe.status != 0) GTEST_SKIP() << "network namespaces need root and veth: " << probe;
  }

  static Command on_node_a(Command command) {
    command.environment.insert({"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", ""});
    return prefixed({"env", "unshare", "--net", beside_test("two_nodes.sh")}, std::move(command));
  }

  /// A unique-id job of 12 PEs; those whose rank matches the shell pattern `on_b` run on node B.
  static Outcome run_by_id(const std::string& on_b, const std::string& steps,
                           Variables variables = {}) {
    const std::string script = R"(
      export TEST_SIZE=12
      for rank in $(seq 0 11); do
        case $rank in
          $ON_B) TEST_RANK=$rank nsenter --target "$NODE_B" --net "$@" & ;;
          *) TEST_RANK=$rank "$@" & ;;
        esac
        pes="$pes $!"
      done
      status=0
      for pe in $pes; do wait $pe || status=1; done
      awk '/^Tcp: [0-9]/ { print "TCP segments: " $12 }' /proc/net/snmp
      exit $status)";
    const IdFile file;
    variables.insert({"ON_B", on_b});
    const std::string join = concat("0:publish_id=", file.path, " join_id=", file.path, " ");
    return run(on_node_a(prefixed({"sh", "-c", script, "sh"}, pe(join + steps, variables))));
  }

  /// Two PEs on each node.
  static Outcome run_by_mpirun(Command command) {
    command.environment.insert({{"OMPI_MCA_plm_rsh_agent", beside_test("two_nodes.sh")},
                                {"OMPI_MCA_if_base_do_not_resolve", "1"},
                                {"OMPI_MCA_oob_tcp_if_include", "wire"}});
    return run(
        on_node_a(under_mpirun(4, prefixed({"--host", "localhost:2,10.77.0.2:2"}, command))));
  }
};

TEST_F(Namespaces, AJobOnOneMachineSendsNoTcp) {
  const Outcome outcome = run_by_id("none", "leave");
  expect_whole_jobs(outcome, 12);
  EXPECT_THAT(outcome.out, HasSubstr("TCP segments: 0\n"));
}

TEST_F(Namespaces, TwoNodesWithOneHostNameJoinOverEitherFamily) {
  for (const char* family : {"AF_INET", "AF_INET6"}) {
    const Outcome outcome =
        run_by_id("*[13579]", "allgather leave", {{"NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY", family}});
    expect_whole_jobs(outcome, 12);
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex("TCP segments: [1-9]"));
  }
}

TEST_F(Namespaces, ADeathIsSeenOnBothNodes) {
  expect_errors(run_by_id("*[13579]", "allgather 3:die leave"), {0, 1, 2, 4, 5, 6, 7, 8, 9, 10, 11},
                concat("PE 3 on ", host_name(), " is gone"));
}

TEST_F(Namespaces, MpirunJoinsTwoNodesAgainAndAgain) {
  expect_whole_jobs(run_by_mpirun(pe("join leave join leave")), 4, 2);
}

TEST_F(Namespaces, MpirunNamesAPeThatIsMissingOnTheOtherNode) {
  expect_errors(run_by_mpirun(pe("3:sleep=30 join", kShortTimeout)), {0, 1, 2}, "but PE 3 did not");
}

}  // namespace
}  // namespace warpshmem::testing
