// The form of messages, the log, and settings as people type them.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/log.h"
#include "runtime/base/settings.h"
#include "tests/failures/faults.h"

namespace warpshmem::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Message, NamesThePeItsHostThePhaseTheCauseAndTheRemedy) {
  const auto pes = Job{3, {"plain"}, {}, {{"NVSHMEM_SYMMETRIC_SIZE", "lots"}}}.run();
  for (int pe = 0; pe < 3; ++pe) {
    expect_exit(pes[pe], 1);
    EXPECT_EQ(pes[pe].err, concat("warpshmem error [PE ", pe, " on ", host_name(),
                                  "] nvshmem_init: PE 1 on ", host_name(),
                                  " failed in init (settings): NVSHMEM_SYMMETRIC_SIZE=lots is not "
                                  "understood; it takes a size such as 4096, 64M, 1.5G or 2GiB\n"));
  }
}

TEST(Message, IsPrintedInFullOnceAndAsOneLineByTheOthers) {
  const auto sizes = Job{12, {"unequal_sizes"}}.expect_failure({"4096 bytes on PEs 0, 2-11; 8192"});
  expect_reported_once(sizes, 0, "equal on all PEs");
  const auto settings =
      Job{4, {"plain"}, {}, {{"NVSHMEM_LIBFABRIC_PROVIDER", "tcp"}}}.expect_failure(
          {"init (settings): NVSHMEM_LIBFABRIC_PROVIDER", "unset on PEs 0, 2-3; tcp on PE 1"});
  expect_reported_once(settings, 0, "It is tcp on " + host_name());
  EXPECT_THAT(settings[0].err, HasSubstr("mpirun -x"));
}

// hydra kills all PEs when the first has exited.
TEST(Message, InFullIsGivenTimeByTheOthers) {
  const auto pes = Job{3, {"init"}, {}, {{"NVSHMEM_DISABLE_P2P", "1"}}}.expect_failure({"P2P"});
  expect_reported_once(pes, 0, "mpirun -x");
  EXPECT_GE(std::min(pes[1].seconds, pes[2].seconds), 0.2);
}

TEST(Message, InFullListsTheOtherCausesOfTheSamePhase) {
  const Job job{4,
                {"plain"},
                {{"NVSHMEM_MAX_TEAMS", "many"}},
                {{"NVSHMEM_MAX_TEAMS", ""}, {"NVSHMEM_QP_DEPTH", "deep"}}};
  const auto pes = job.expect_failure({"NVSHMEM_MAX_TEAMS=many", "(PEs 1-3 failed too)"});
  expect_reported_once(pes, 0, "PEs 0, 2-3 on .*the cause above\n    PE 1 on .*QP_DEPTH=deep");
}

TEST(Message, OfGreatLengthKeepsItsBeginningAndEndOnTheOtherPes) {
  const std::string value(3000, '9');
  const auto pes = Job{3, {"plain"}, {}, {{"NVSHMEM_MAX_TEAMS", value}}}.expect_failure(
      {"NVSHMEM_MAX_TEAMS=999", "it takes 6 to 4096"});
  EXPECT_THAT(pes[1].err, HasSubstr(value));
  EXPECT_LT(pes[0].err.size() + pes[2].err.size(), 2100U);
}

TEST(Message, ShowsTextFromAnotherPeAsPlainText) {
  const char* const typed = "a\x1b[2J\nwarpshmem\xc2\x9b\xe2\x80\xae\xff\xc3\xa9";
  const char* const shown = "a\\x1b[2J\\x0awarpshmem\\xc2\\x9b\\xe2\\x80\\xae\\xff\xc3\xa9";
  const auto pes =
      Job{2, {"plain"}, {}, {{"NVSHMEM_LIBFABRIC_PROVIDER", typed}}}.expect_failure({shown});
  EXPECT_EQ(occurrences(pes[0].err, shown), 2) << "in the line and in the details";
  EXPECT_THAT(stderr_of(pes), Not(HasSubstr("\x1b")));
}

std::string log_with(const Variables& variables) {
  return stderr_of(Job{2, {"plain"}, variables}.expect_success());
}

TEST(Log, AHealthyJobPrintsNothing) {
  all_at_once(kRoutes, [](const Variables& route) { EXPECT_EQ(log_with(route), ""); });
  EXPECT_EQ(log_with({{"NVSHMEM_HOME", "/opt"},
                      {"NVSHMEM_DIR", "/opt"},
                      {"NVSHMEM_VERSION", "3.4.5"},
                      {"NVSHMEM_DISABLE_NCCL", "1"},
                      {"NVSHMEM_BOOTSTRAP", "PMI2"}}),
            "");
}

TEST(Log, NoneSilencesWarningsButNeitherErrorsNorWhatWasAskedFor) {
  const Variables none = {{"NVSHMEM_DEBUG", "NONE"}, {"NVSHMEM_DISABLE_P2PP", "1"}};
  EXPECT_EQ(log_with(none), "");
  EXPECT_THAT(log_with(with(none, {{"NVSHMEM_VERSION", "1"}})), HasSubstr("libwarpshmem"));
  Job{2, {"bad_pe"}, none}.expect_failure({"no PE 77"});
}

TEST(Log, TheVersionAndTheSettingsArePrintedOnce) {
  for (const auto& asks : Variables{{"NVSHMEM_VERSION", "yes"}, {"NVSHMEM_DEBUG", "VERSION"}}) {
    const std::string log = log_with({asks});
    EXPECT_THAT(log, ContainsRegex("PE 0.*warpshmem.*[0-9][.][0-9].*/libwarpshmem[.]so"));
    EXPECT_EQ(occurrences(log, "\n"), 1) << log;
  }
  const std::string log = log_with({{"NVSHMEM_INFO", "on"}, {"NVSHMEM_MAX_TEAMS", "'40'"}});
  EXPECT_EQ(occurrences(log, "NVSHMEM_MAX_TEAMS=40 "), 1) << log;
  EXPECT_EQ(occurrences(log, "\n"), std::ssize(setting_table())) << log;
}

TEST(Log, SubsystemsChooseAmongTheInfoMessages) {
  const Variables samples = {{"init", "in init (heap)"}, {"bootstrap", "joined a job"},
                             {"transport", "route to"},  {"p2p", "loads and stores reach"},
                             {"proxy", "proxy moved"},   {"mem", "heap grew"},
                             {"coll", "team 9 has"},     {"topo", "runs on CPUs"}};
  const Variables choices = {{"", "init bootstrap transport p2p proxy mem coll topo"},
                             {"INIT, Mem,coll,", "init mem coll"},
                             {"^init,transport,proxy", "bootstrap p2p mem coll topo"},
                             {"^ALL", ""}};
  all_at_once(choices, [&](const Variables::value_type& one) {
    const auto& [choice, printed] = one;
    Job job =
        steps("", with(kByShm, {{"NVSHMEM_DEBUG", "INFO"}, {"NVSHMEM_DEBUG_SUBSYS", choice}}));
    job.pes = 2;
    const std::string log = job.expect_success()[0].err;
    for (const auto& [topic, sample] : samples) {
      EXPECT_EQ(occurrences(log, sample) != 0, occurrences(printed, topic) != 0) << choice << topic;
    }
  });
  EXPECT_THAT(log_with({{"NVSHMEM_DEBUG_SUBSYS", "init,net"}}),
              ContainsRegex("SUBSYS=init,net is read as init;.*any of init, bootstrap"));
}

TEST(Log, EachPeWritesItsFileAndErrorsReachStderrToo) {
  const std::filesystem::path folder = concat(::testing::TempDir(), "warpshmem-logs-", getpid());
  Job job{2, {"bad_pe"}, {{"NVSHMEM_DEBUG", "info"}, {"NVSHMEM_DEBUG_FILE", folder / "%h.%p"}}};
  const Job before_the_folder = {2, {"plain"}, {{"NVSHMEM_DEBUG_FILE", folder / "log"}}};
  before_the_folder.expect_failure({"NVSHMEM_DEBUG_FILE", "No such file"});
  std::filesystem::create_directory(folder);
  EXPECT_THAT(stderr_of(job.expect_failure({"no PE 77"})), Not(HasSubstr("warpshmem info")));
  int files = 0;
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    EXPECT_THAT(file.path().filename().string(), ::testing::StartsWith(host_name() + "."));
    EXPECT_THAT(concat(std::ifstream(file.path()).rdbuf()),
                ContainsRegex("joined a job.*no PE 77"));
    ++files;
  }
  EXPECT_EQ(files, 2);
  std::filesystem::remove_all(folder);
}

TEST(Typed, ValuesThatMeanTheSameAgreeBetweenPes) {
  const std::array<const char*, 3> cases[] = {
      {"NVSHMEM_DISABLE_CUDA_VMM", "1", "true|YES|on| 1 |\"1\"|1\r|\u201cOn\u201d|1\u00a0"},
      {"NVSHMEM_DISABLE_CUDA_VMM", "0", "false|no|off|| \r|''"},
      {"NVSHMEM_SYMMETRIC_SIZE", "2147483648", "2G|2g|2GB|2GiB|' 2 gb'\r|\ufeff2\u202fG|+2G"},
      {"NVSHMEM_SYMMETRIC_SIZE", "1536M", "1.5G"}};
  for (const auto& [name, clean, spellings] : cases) {
    std::istringstream list(spellings);
    for (std::string typed; std::getline(list, typed, '|');) {
      SCOPED_TRACE(typed);
      EXPECT_EQ(stderr_of(Job{2, {"init"}, {{name, clean}}, {{name, typed}}}.expect_success()), "");
    }
  }
}

TEST(Typed, AnythingElseNamesTheVariable) {
  for (const auto& [name, value] : Variables{{"WARPSHMEM_REQUIRE_IBGDA", "2"},
                                             {"NVSHMEM_SYMMETRIC_SIZE", "1,5G"},
                                             {"NVSHMEM_HEAP_KIND", "please"},
                                             {"WARPSHMEM_TIMEOUT", "soon"}}) {
    Job{2, {"init"}, {}, {{name, value}}}.expect_failure({concat(name, "=", value), "it takes"});
  }
}

TEST(Typed, AMisspellingIsPointedOutAlsoWhenItMakesThePesDiffer) {
  const Job job{2,
                {"init"},
                {{"NVSHMEM_DISABLE_P2P", "1"}},
                {{"NVSHMEM_DISABLE_P2P", ""}, {"nvshmem_disable_p2p", "1"}}};
  EXPECT_THAT(job.expect_failure({"1 on PE 0; 0 on PE 1"})[0].err,
              HasSubstr("nvshmem_disable_p2p is not a setting; did you mean NVSHMEM_DISABLE_P2P?"));
}

TEST(IgnoredCode, EveryKindOfLaterCallRepeatsTheFirstCause) {
  for (const char* call : {"my_pe", "barrier", "malloc", "split"}) {
    const Job job{2, {"report_init_code", call}, {}, {{"NVSHMEM_MAX_TEAMS", "few"}}};
    for (const Outcome& pe : job.run()) {
      // A call that has a code returns it, and the scenario then exits with 3.
      expect_exit(pe, call == std::string("split") ? 3 : 1);
      EXPECT_THAT(pe.err,
                  ContainsRegex(concat(call, "[a-z_]*: init has failed: PE 1 on [^\n]*=few")));
    }
  }
}

}  // namespace
}  // namespace warpshmem::testing
