// Text for people, bytes for peers, and the log.
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/log.h"
#include "runtime/base/wire.h"
#include "runtime/bootstrap/pmi_wire.h"
#include "runtime/control/messages.h"
#include "runtime/net/framed_socket.h"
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

TEST(ControlMessages, AContributionPastTheLimitIsRefused) {
  AllgatherRequest request{{}, 0, 1, 0, "init", Bytes(kMaxContribution)};
  EXPECT_EQ(decode_requests(encode(request)).at(0).contribution.size(), kMaxContribution);
  request.contribution.emplace_back();
  expect_error(Status::internal, "too long",
               [&] { std::ignore = decode_requests(encode(request)); });
  const Bytes reply = encode(AllgatherReply{{}, "", {request.contribution}});
  expect_error(Status::internal, "too long", [&] { std::ignore = decode_reply(reply); });
}

Deadline in_time() { return Deadline::after(Seconds(30)); }

void write_all(int fd, ByteView bytes) {
  ASSERT_EQ(write(fd, bytes.data(), bytes.size()), std::ssize(bytes));
}

TEST(ControlMessages, AFramePastTheLimitIsRefusedByItsLengthAlone) {
  constexpr std::size_t kLimit = 40;
  const Listener listener(random_word());
  const auto frames_in = [&](const Bytes& stream) {
    Socket writer = connect_to(listener.address(), in_time());
    FramedSocket reader(listener.sockets().front().accept(), kLimit);
    write_all(writer.fd(), stream);
    writer.close();
    int frames = 0;
    for (; const auto frame = reader.await(in_time()); ++frames) EXPECT_LE(frame->size(), kLimit);
    return frames;
  };
  const Bytes stream = WireWriter().put_bytes(Bytes(kLimit)).put_text("").put_text("end").take();
  EXPECT_EQ(frames_in(stream), 3);
  expect_error(Status::internal, "41 bytes is too long", [&] { frames_in(to_wire(41U)); });
}

Bytes bytes_of(std::string_view text) {
  const ByteView view = std::as_bytes(std::span(text));
  return {view.begin(), view.end()};
}

/// Asks a PMI server that has sent `sent`, and has then hung up unless it is to `linger`.
std::optional<PmiAnswer> ask_pmi(const Bytes& sent, bool linger = false,
                                 Deadline deadline = in_time()) {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const FileDescriptor server(ends[0]);
  write_all(server.get(), sent);
  if (!linger) shutdown(server.get(), SHUT_WR);
  return PmiConnection(FileDescriptor(ends[1])).ask("cmd=get", "get_result", deadline);
}

const std::vector<Bytes> kPmiAnswers = {
    bytes_of("cmd=get_result rc=0 msg=success value=00ff\n"),
    bytes_of("cmd=get_result value=00ff\n"),
    bytes_of(" value=00ff  msg=all is well cmd=get_result \r\n")};

TEST(Pmi, AnswersAreReadByNameWhateverTheirOrderAndSpacing) {
  for (const Bytes& line : kPmiAnswers) EXPECT_EQ(ask_pmi(line).value().field("value"), "00ff");
}

TEST(Pmi, EachWrongAnswerIsNamed) {
  for (const auto& [line, part] : std::map<std::string, std::string>{
           {"cmd=get_result rc=-1 msg=key_not_found value=unknown\n", "key_not_found"},
           {"cmd=get_result rc=1\n", "where get_result was due"},
           {"cmd=barrier_out\x1b\n", "barrier_out\\x1b"},
           {"\n", "where get_result was due"},
           {"cmd=get_result value=\n", "left value out"},
           {"cmd=get_result value=1\ncmd=abort\n", "more than one line"},
           {"cmd=get_result value=1", "hung up"}}) {
    const Bytes sent = bytes_of(line);
    expect_error(Status::internal, part, [&] { std::ignore = ask_pmi(sent)->field("value"); });
  }
}

TEST(Pmi, ALinePastTheLimitIsRefusedBeforeItEndsAndAShortOneIsAwaited) {
  std::string line = "cmd=get_result";
  line.resize(kLongestPmiLine - 1, ' ');
  EXPECT_TRUE(ask_pmi(bytes_of(line + "\n")));
  EXPECT_FALSE(ask_pmi(bytes_of(line), true, Deadline::after(Seconds(0.01))));
  expect_error(Status::internal, "more than 2048 bytes",
               [&] { ask_pmi(bytes_of(line + " "), true); });
}

TEST(Pmi, AStoresLimitsCountTheClosingZeroAndMayBeLeftOut) {
  const PmiAnswer limits("cmd=maxes kvsname_max=256 vallen_max=4", "maxes");
  EXPECT_NO_THROW(limits.require_room("vallen_max", "abc"));
  EXPECT_NO_THROW(limits.require_room("keylen_max", "abcd"));
  expect_error(Status::internal, "vallen_max=4 where 5 is needed",
               [&] { limits.require_room("vallen_max", "abcd"); });
}

TEST(Pmi, HexDigitsSpellAValueOfExactlyItsSize) {
  EXPECT_EQ(from_hex("00ff", 2), (Bytes{std::byte{0}, std::byte{0xff}}));
  expect_error(Status::internal, "damaged", [] { std::ignore = from_hex("00f", 2); });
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
