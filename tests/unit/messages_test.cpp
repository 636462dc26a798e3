// Text for people, bytes for peers, and the log.
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/log.h"
#include "runtime/base/wire.h"
#include "tests/unit/expect_error.h"

namespace warpshmem::testing {
namespace {

TEST(Text, PesAreNamedInSortedRuns) {
  EXPECT_EQ(name_pes({3}), "PE 3");
  EXPECT_EQ(name_pes({8, 2, 0, 1, 10, 11}), "PEs 0-2, 8, 10-11");
}

TEST(Text, HoldersAreGroupedByValueInOrderOfAppearance) {
  EXPECT_EQ(name_holders({"b", "b", "a", "b"}, {4, 5, 6, 7}), "b on PEs 4-5, 7; a on PE 6");
}

TEST(Text, BytesTakeTheLargestUnit) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1024), "1 KiB");
  EXPECT_EQ(format_bytes(std::size_t{3} << 29), "1.5 GiB");
  EXPECT_EQ(format_bytes(SIZE_MAX), "16 EiB");
}

TEST(Text, ControlCharactersAreEscapedAndOthersKept) {
  using namespace std::string_view_literals;
  EXPECT_EQ(printable("a\n\x1b[0m\0\x7f é"sv), "a\\x0a\\x1b[0m\\x00\\x7f é");
}

Bytes sample_message() { return WireWriter().put(-7).put_text("").put(0.5).put_text("end").take(); }

void read_sample(ByteView bytes) {
  WireReader reader(bytes);
  EXPECT_EQ(reader.get<int>(), -7);
  EXPECT_EQ(reader.get_text(), "");
  EXPECT_EQ(reader.get<double>(), 0.5);
  EXPECT_EQ(reader.get_text(), "end");
  EXPECT_TRUE(reader.done());
}

TEST(Wire, ValuesComeBackInOrder) { read_sample(sample_message()); }

TEST(Wire, AMessageCutAnywhereIsRefused) {
  const Bytes whole = sample_message();
  for (auto end = whole.begin(); end != whole.end(); ++end) {
    expect_error(Status::internal, "cut short", [&] { read_sample(Bytes(whole.begin(), end)); });
  }
}

TEST(Wire, ALengthBeyondTheMessageIsRefused) {
  const Bytes claim = to_wire(UINT32_MAX);
  expect_error(Status::internal, "cut short", [&] { WireReader(claim).get_bytes(); });
}

class Logging : public ::testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directory(folder); }
  void TearDown() override {
    configure_log(LogLevel::notice, "");
    set_log_pe(-1);
    std::filesystem::remove_all(folder);
  }

  static std::string stderr_of(const std::function<void()>& action) {
    ::testing::internal::CaptureStderr();
    action();
    return ::testing::internal::GetCapturedStderr();
  }

  static std::string line(const char* level, const char* message) {
    return concat("warpshmem ", level, " [", host_name(), "] ", message, "\n");
  }

  const std::string folder = concat(::testing::TempDir(), "warpshmem-log-test-", getpid());
};

TEST_F(Logging, AMessageIsOneLineThatNamesPeAndHost) {
  set_log_pe(3);
  EXPECT_EQ(stderr_of([] { log_warning("two\nlines, ", 42); }),
            concat("warpshmem warning [PE 3 on ", host_name(), "] two\\x0alines, 42\n"));
}

TEST_F(Logging, InfoAppearsOnlyWhenAskedFor) {
  EXPECT_EQ(stderr_of([] { log_info("detail"); }), "");
  configure_log(LogLevel::info, "");
  EXPECT_EQ(stderr_of([] { log_info("detail"); }), line("info", "detail"));
}

TEST_F(Logging, AFileTakesEverythingAndStderrKeepsTheWarnings) {
  configure_log(LogLevel::info, folder + "/%h.%p.%x%");
  const std::string shown = stderr_of([] {
    log_info("detail");
    log_warning("trouble");
  });
  EXPECT_EQ(shown, line("warning", "trouble"));
  const std::ifstream file(concat(folder, "/", host_name(), ".", getpid(), ".%x%"));
  EXPECT_EQ(concat(file.rdbuf()), line("info", "detail") + line("warning", "trouble"));
}

TEST_F(Logging, AFileThatCannotBeOpenedNamesItsSetting) {
  expect_error(Status::invalid_value, "NVSHMEM_DEBUG_FILE: " + folder,
               [&] { configure_log(LogLevel::info, folder + "/missing/log"); });
}

}  // namespace
}  // namespace warpshmem::testing
