// NVSHMEM's configuration files, as people save them.
#include "runtime/base/typed_settings.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "runtime/base/settings.h"
#include "runtime/base/text.h"

namespace warpshmem {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;

using NamedTexts = std::map<std::string, std::string>;

NamedTexts texts_in(std::string_view lines) {
  TypedSettings typed;
  typed.add_lines(lines, "a.conf");
  EXPECT_THAT(typed.warnings, IsEmpty());
  EXPECT_THAT(typed.problems, IsEmpty());
  NamedTexts texts;
  for (const auto& [name, entry] : typed.entries) texts[name] = entry.text;
  return texts;
}

TEST(ConfLines, MeanTheSameHoweverTheyWereSaved) {
  for (const char* lines : {
           "NVSHMEM_DEBUG=INFO\nNVSHMEM_HCA_LIST==a,b\n",
           "NVSHMEM_DEBUG=INFO\r\nNVSHMEM_HCA_LIST==a,b",
           "NVSHMEM_DEBUG=INFO\rNVSHMEM_HCA_LIST==a,b\r",
           "\ufeffNVSHMEM_DEBUG=INFO\nNVSHMEM_HCA_LIST==a,b\n",
           "\ufeff# it's mine\n\nNVSHMEM_DEBUG=INFO\nNVSHMEM_HCA_LIST==a,b\n#NVSHMEM_DEBUG=0\n",
           "  NVSHMEM_DEBUG = INFO  # or WARN\n\tNVSHMEM_HCA_LIST\t=\t=a,b\t# caf\xe9\n",
           "NVSHMEM_DEBUG\u00a0=\u00a0INFO\u00a0# pasted\nNVSHMEM_HCA_LIST=\u201c=a,b\u201d\n",
           "export NVSHMEM_DEBUG=\"INFO\" # \"loud\"\nexport  NVSHMEM_HCA_LIST='=a,b'\n",
           "NVSHMEM_DEBUG=WARN\nNCCL_DEBUG=1\nNVSHMEM_HCA_LIST==a,b\nNVSHMEM_DEBUG=INFO\n",
       }) {
    EXPECT_THAT(texts_in(lines),
                ElementsAre(Pair("NVSHMEM_DEBUG", "INFO"), Pair("NVSHMEM_HCA_LIST", "=a,b")))
        << printable(lines);
  }
}

TEST(ConfLines, KeepAHashThatIsPartOfAValue) {
  EXPECT_EQ(texts_in("NVSHMEM_DEBUG_FILE=run#1 # a")["NVSHMEM_DEBUG_FILE"], "run#1");
  EXPECT_EQ(texts_in("NVSHMEM_DEBUG_FILE = 'run #1' # a")["NVSHMEM_DEBUG_FILE"], "run #1");
}

TEST(ConfLines, ThatAssignNothingAreNamedByTheirNumber) {
  TypedSettings typed;
  typed.add_lines("[nvshmem]\r\n\r\nNVSHMEM_DEBUG: INFO\r\nset NVSHMEM_INFO=1\r\n=1", "a.conf");
  EXPECT_THAT(typed.warnings, ElementsAre(HasSubstr("a.conf:1: "), HasSubstr("a.conf:3: "),
                                          HasSubstr("a.conf:4: "), HasSubstr("a.conf:5: ")));
  EXPECT_THAT(typed.entries, IsEmpty());
}

/// Gives one test a home folder, and an environment with only that and `variables`.
class ConfFiles : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(home_); }
  void TearDown() override {
    environ = original_;
    std::filesystem::remove_all(home_);
  }

  std::string save(const char* name, const std::string& lines) {
    std::string path = concat(home_, "/", name);
    std::ofstream(path, std::ios::binary) << lines;
    return path;
  }

  Settings read_with(std::vector<std::string> variables) {
    variables_ = std::move(variables);
    variables_.push_back("HOME=" + home_);
    entries_.clear();
    for (std::string& variable : variables_) entries_.push_back(variable.data());
    entries_.push_back(nullptr);
    environ = entries_.data();
    problems.clear();
    return read_settings(problems);
  }

  std::vector<std::string> problems;

 private:
  std::string home_ = concat(::testing::TempDir(), "conf files-", getpid());
  char** original_ = environ;
  std::vector<std::string> variables_;
  std::vector<char*> entries_;
};

TEST_F(ConfFiles, TheNamedOneOverridesTheUsersAndThatTheEnvironment) {
  save(".nvshmem.conf", "NVSHMEM_MAX_TEAMS=20\nNVSHMEM_QP_DEPTH=20\nNVSHMEM_IB_SL=\n");
  const Settings settings = read_with(
      {"NVSHMEM_CONF_FILE=" + save("job.conf", "NVSHMEM_MAX_TEAMS=30\nWARPSHMEM_TIMEOUT=30\n"),
       "NVSHMEM_MAX_TEAMS=10", "NVSHMEM_QP_DEPTH=10", "NVSHMEM_MAX_CTAS=10", "NVSHMEM_IB_SL=10"});
  EXPECT_EQ(settings.max_teams, 30);
  EXPECT_EQ(settings.timeout, Seconds(30));
  EXPECT_EQ(settings.queue_depth, 20);
  EXPECT_EQ(settings.max_blocks, 10);
  EXPECT_EQ(settings.service_level, 0);
  EXPECT_THAT(problems, IsEmpty());
  EXPECT_THAT(misspelt_settings(), IsEmpty());
}

TEST_F(ConfFiles, MistakesAreNamedWithTheirFileAndLine) {
  const std::string path = save(".nvshmem.conf", "\nNVSHMEM_MAX_TEAMS=many\nnvshmem_debug=INFO\n");
  read_with({});
  EXPECT_THAT(problems, ElementsAre(HasSubstr(path + ":2: NVSHMEM_MAX_TEAMS=many")));
  EXPECT_THAT(misspelt_settings(), ElementsAre(HasSubstr(path + ":3: nvshmem_debug is not")));
}

TEST_F(ConfFiles, OneThatCannotBeReadGetsAWarning) {
  for (const std::string& path :
       {save("a", "") + ".missing", std::string("/"), std::string("/dev/zero")}) {
    read_with({"NVSHMEM_CONF_FILE=" + path});
    EXPECT_THAT(problems, IsEmpty());
    EXPECT_THAT(misspelt_settings(), ElementsAre(HasSubstr(path + " was not read: ")));
  }
}

TEST_F(ConfFiles, OneInUtf16OrOfGreatLengthIsRefused) {
  for (const auto& [lines, remedy] : {std::pair(std::string("\xff\xfeN\0V\0", 6), "as UTF-8"),
                                      {std::string((1 << 20) + 1, '\n'), "at most 1 MiB"}}) {
    const std::string path = save(".nvshmem.conf", lines);
    read_with({});
    EXPECT_THAT(problems, ElementsAre(AllOf(HasSubstr(path), HasSubstr(remedy))));
  }
}

}  // namespace
}  // namespace warpshmem
