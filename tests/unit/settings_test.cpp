// Values and settings as people type them.
#include "runtime/base/settings.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <set>

#include "runtime/base/parse.h"
#include "runtime/base/text.h"

namespace warpshmem {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::size_t kGiB = std::size_t{1} << 30;

TEST(Parse, StripDropsBlanksAndMatchingQuotesOnly) {
  EXPECT_EQ(strip(" \t\"' a b '\" \r\n"), "a b");
  EXPECT_EQ(strip("\"a'"), "\"a'");
  EXPECT_EQ(strip("\""), "\"");
  EXPECT_EQ(strip(" '' "), "");
  EXPECT_EQ(strip("\ufeff\u201c\u00a0é\u201d\u200b"), "é");
}

TEST(Parse, SizesTakeUnitsAndFractions) {
  const std::pair<const char*, std::size_t> sizes[] = {
      {"0", 0},          {"4096", 4096},     {"12B", 12},  {"64k", 64 << 10}, {"64Mi", 64 << 20},
      {"2 G", 2 * kGiB}, {"1T", kGiB << 10}, {".5K", 512}, {"0.001k", 2}};
  for (const auto& [text, bytes] : sizes) EXPECT_EQ(parse_size(text), bytes) << text;
}

TEST(Parse, WhatIsNoSizeIsRefused) {
  for (const char* text : {"", "G", "-1", "2X", "2GG", "2Gibs", "2iB", "1,5G", "0x10", "nan", "inf",
                           "1e30", "9999T"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Parse, TimesTakeUnits) {
  const std::pair<const char*, double> times[] = {
      {"30", 30},     {"0.5s", 0.5}, {"250ms", 0.25}, {"2m", 120},
      {"2 MIN", 120}, {"1h", 3600},  {"30sec", 30},   {"+2 minutes", 120}};
  for (const auto& [text, seconds] : times) EXPECT_EQ(parse_seconds(text), seconds) << text;
  for (const char* text : {"", "s", "-1", "2d", "inf"}) {
    EXPECT_EQ(parse_seconds(text), std::nullopt) << text;
  }
}

TEST(Parse, AnIntegerFillsItsText) {
  EXPECT_EQ(parse_integer("-12"), -12);
  EXPECT_EQ(parse_integer("010"), 10);
  for (const char* text : {"", "+", "+-1", "1.5", "7x", "99999999999999999999"}) {
    EXPECT_EQ(parse_integer(text), std::nullopt) << text;
  }
}

/// Replaces the process's environment for one test.
class Environment : public ::testing::Test {
 protected:
  void TearDown() override { environ = original_; }

  void set_only(std::string assignment) {
    assignment_ = std::move(assignment);
    entries_[0] = assignment_.data();
    environ = entries_;
  }

  /// The settings under one assignment, which must be understood.
  Settings read(const std::string& assignment) {
    set_only(assignment);
    std::vector<std::string> problems;
    Settings settings = read_settings(problems);
    EXPECT_THAT(problems, IsEmpty());
    return settings;
  }

  static std::vector<std::string> as_typed(const std::string& value) {
    return {value,        " " + value + " ", "\"" + value + "\"",
            value + "\r", "'" + value + "'", " \"" + value + "\"\r"};
  }

 private:
  char** original_ = environ;
  std::string assignment_;
  char* entries_[2] = {};
};

TEST_F(Environment, SpellingsOfASwitchMeanTheSame) {
  for (const char* yes : {"1", "true", "YES", "on", "Y", "True"}) {
    for (const std::string& text : as_typed(yes)) {
      EXPECT_TRUE(read("NVSHMEM_DISABLE_P2P=" + text).disable_p2p) << text;
    }
  }
  for (const char* no : {"0", "false", "no", "off", "N", "FALSE"}) {
    for (const std::string& text : as_typed(no)) {
      EXPECT_FALSE(read("NVSHMEM_DISABLE_P2P=" + text).disable_p2p) << text;
    }
  }
}

TEST_F(Environment, SpellingsOfASizeMeanTheSame) {
  for (const char* size : {"2G", "2g", "2GB", "2GiB", "2048M", "2147483648"}) {
    for (const std::string& text : as_typed(size)) {
      EXPECT_EQ(read("NVSHMEM_SYMMETRIC_SIZE=" + text).symmetric_size, 2 * kGiB) << text;
    }
  }
  EXPECT_EQ(read("NVSHMEM_SYMMETRIC_SIZE=1.5G").symmetric_size, kGiB * 3 / 2);
}

TEST_F(Environment, TheWatchdogTakesATimeOrTheWordsOfASwitch) {
  const std::pair<const char*, double> cases[] = {{"1", 1},   {"on", 1}, {"YES", 1},   {"0", 0},
                                                  {"Off", 0}, {"0s", 0}, {"2min", 120}};
  for (const auto& [text, seconds] : cases) {
    EXPECT_EQ(read(concat("WARPSHMEM_WATCHDOG=", text)).watchdog, Seconds(seconds)) << text;
  }
}

TEST_F(Environment, ChoicesIgnoreCaseAndTextKeepsIt) {
  EXPECT_EQ(read("NVSHMEM_HEAP_KIND=SYSMEM").heap_kind, "sysmem");
  EXPECT_EQ(read("NVSHMEM_DEBUG_FILE=Logs/A=b.%p").debug_file, "Logs/A=b.%p");
}

TEST_F(Environment, LimitsAreInclusive) {
  EXPECT_EQ(read("NVSHMEM_MAX_TEAMS=6").max_teams, 6);
  EXPECT_EQ(read("NVSHMEM_MAX_TEAMS=4096").max_teams, 4096);
  EXPECT_EQ(read("WARPSHMEM_TIMEOUT=168h").timeout, std::chrono::weeks(1));
}

TEST_F(Environment, AnEmptyValueIsUnset) {
  for (const SettingSpec& spec : setting_table()) {
    for (const std::string& text : as_typed("")) {
      EXPECT_EQ(spec.value_in(read(concat(spec.name, "=", text))),
                spec.value_in(default_settings()));
    }
  }
}

TEST_F(Environment, EverySettingHasItsOwnNameAndADefaultThatItAccepts) {
  std::set<std::string> names;
  for (const SettingSpec& spec : setting_table()) {
    EXPECT_TRUE(names.insert(spec.name).second) << spec.name;
    EXPECT_EQ(spec.value_in(read(concat(spec.name, "=", spec.default_text))),
              spec.value_in(default_settings()));
  }
}

TEST_F(Environment, ABadValueIsNamedWithWhatIsAcceptedAndKeepsTheDefault) {
  const std::pair<const char*, const char*> cases[] = {
      {"WARPSHMEM_REQUIRE_IBGDA=maybe", "true"}, {"NVSHMEM_SYMMETRIC_SIZE=lots", "1.5G"},
      {"NVSHMEM_MAX_TEAMS=x", "6 to 4096"},      {"NVSHMEM_IB_SL=4294967297", "0 to 15"},
      {"NVSHMEM_SYMMETRIC_SIZE=1,5G", "1.5G"},   {"WARPSHMEM_TIMEOUT=0", "a time"},
      {"WARPSHMEM_TIMEOUT=169h", "a week"},      {"WARPSHMEM_TIMEOUT=on", "a time"},
      {"WARPSHMEM_WATCHDOG=soon", "off"},        {"WARPSHMEM_BACKEND=tpu", "cuda, cpu"}};
  for (const auto& [assignment, accepted] : cases) {
    set_only(assignment);
    std::vector<std::string> problems;
    const Settings settings = read_settings(problems);
    EXPECT_THAT(problems, ElementsAre(AllOf(HasSubstr(assignment), HasSubstr(accepted))));
    for (const SettingSpec& spec : setting_table()) {
      EXPECT_EQ(spec.value_in(settings), spec.value_in(default_settings())) << assignment;
    }
  }
}

TEST_F(Environment, TheWordsOfNvshmemAndNvshmem4pyAreTakenInSilence) {
  const std::pair<const char*, const char*> cases[] = {
      {"REMOTE_TRANSPORT", "ibrc ucx libfabric ibdevx gpunetio staged None"},
      {"BOOTSTRAP", "PMI MPI SHMEM UID plugin"},
      {"IBGDA_NIC_HANDLER", "auto gpu cpu cpu_cuda_memory cpu_host_memory"},
      {"DEBUG", "VERSION WARN INFO ABORT TRACE DEBUG WARNING ERROR"}};
  for (const auto& [name, all] : cases) {
    std::istringstream words(all);
    for (std::string word; words >> word;) {
      read(concat("NVSHMEM_", name, "=", word));
      EXPECT_THAT(misspelt_settings(), IsEmpty());
    }
  }
  EXPECT_EQ(read("NVSHMEM_REMOTE_TRANSPORT=staged").proxy_path, "staged");
}

TEST_F(Environment, WhatOnlyNvshmemWouldUnderstandIsReadAsItDoesWithAWarning) {
  const std::array<std::string, 3> cases[] = {
      {"NVSHMEM_DISABLE_P2P", "2", "1"},        {"NVSHMEM_DISABLE_P2P", "enable", "1"},
      {"NVSHMEM_DISABLE_P2P", "None", "0"},     {"NVSHMEM_SYMMETRIC_SIZE", "20kk", "20k"},
      {"NVSHMEM_MAX_TEAMS", "5", "6"},          {"NVSHMEM_MAX_TEAMS", "4294967424", "4096"},
      {"NVSHMEM_MAX_CTAS", "0", "64"},          {"NVSHMEM_DEBUG", "1", "warn"},
      {"NVSHMEM_DEBUG_SUBSYS", "X,MEM", "MEM"}, {"NVSHMEM_DEBUG_SUBSYS", "^X,MEM", "^MEM"},
      {"NVSHMEM_DEBUG_SUBSYS", "X", "^all"}};
  for (const auto& [name, typed, meant] : cases) {
    const Settings wanted = read(concat(name, "=", meant));
    const Settings got = read(concat(name, "=", typed));
    EXPECT_THAT(misspelt_settings(),
                ElementsAre(HasSubstr(concat(name, "=", typed, " is read as ", meant, ";"))));
    for (const SettingSpec& spec : setting_table()) {
      EXPECT_EQ(spec.value_in(got), spec.value_in(wanted)) << name << "=" << typed;
    }
  }
}

TEST_F(Environment, ANearMissGetsASuggestion) {
  const std::pair<const char*, const char*> cases[] = {
      {"NVSHMEM_SYMETRIC_SIZE", "NVSHMEM_SYMMETRIC_SIZE"},
      {"NVSHMEM_MAX_TEAM", "NVSHMEM_MAX_TEAMS"},
      {"NVSHMEM_DEBGU", "NVSHMEM_DEBUG"},
      {"NVSHMEM_TIMEOUT", "WARPSHMEM_TIMEOUT"},
      {"WARPSHMEM_DEBUG", "NVSHMEM_DEBUG"},
      {"nvshmem_debug", "NVSHMEM_DEBUG"},
      {"WARPSHMEM_TIME_OUT", "WARPSHMEM_TIMEOUT"}};
  for (const auto& [typed, meant] : cases) {
    set_only(concat(typed, "=1"));
    EXPECT_THAT(misspelt_settings(),
                ElementsAre(AllOf(HasSubstr(typed), HasSubstr(concat("mean ", meant, "?")))));
  }
}

TEST_F(Environment, OurSettingsAndThoseOfNvshmemRaiseNoWarning) {
  std::vector<std::string> names = {"SHMEM_DEBUG", "NCCL_DEBUG", "WARPSHMEM_VERSION"};
  for (const SettingSpec& spec : setting_table()) names.emplace_back(spec.name);
  std::istringstream theirs(
      "BOOTSTRAP_PMI DISABLE_NVLS DISABLE_MNNVL DISABLE_NCCL DISABLE_GDRCOPY REMOTE_TRANSPORT "
      "LIBFABRIC_PROVIDER IB_ENABLE_IBGDA IBGDA_NUM_RC_PER_PE IBGDA_NIC_HANDLER QP_DEPTH HCA_LIST "
      "HCA_PE_MAPPING HCA_PREFIX ENABLE_NIC_PE_MAPPING IB_GID_INDEX IB_SL IB_TRAFFIC_CLASS "
      "CONF_FILE TMA_POLICY TMA_MAX_BLOCKS CPU_AFFINITY REGION_MAX_SLOTS MAX_PEER_STREAMS "
      "DEBUG_SUBSYS HOME DIR ROOT PREFIX LIB");
  for (std::string suffix; theirs >> suffix;) names.push_back("NVSHMEM_" + suffix);
  for (const std::string& name : names) {
    set_only(name + "=");
    EXPECT_THAT(misspelt_settings(), IsEmpty());
  }
}

TEST_F(Environment, AMakefilesIncludeFolderIsNoMisspeltSetting) {
  set_only("NVSHMEM_INC=/usr/include");
  EXPECT_THAT(misspelt_settings(), IsEmpty());
}

}  // namespace
}  // namespace warpshmem
