#include "tests/bootstrap/fuzz_targets.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "runtime/base/log.h"
#include "runtime/bootstrap/pmi_wire.h"
#include "runtime/control/tree_node.h"

namespace warpshmem::testing {
namespace {

constexpr Seconds kEnough{60};
constexpr int kPes = 2;
constexpr std::size_t kFrameLimit = 40;

void promise(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", what);
  std::abort();
}

void write_and_hang_up(int fd, ByteView bytes) {
  promise(write(fd, bytes.data(), bytes.size()) == std::ssize(bytes), "the input fits a socket");
  shutdown(fd, SHUT_WR);
}

/// A unix socket of this process, with no TCP beside it.
const std::shared_ptr<const Listener>& own_listener() {
  static const auto listener = std::make_shared<const Listener>(random_word());
  return listener;
}

Socket call_and_say(ByteView stream) {
  Socket caller = connect_to(own_listener()->address(), Deadline::after(kEnough));
  write_and_hang_up(caller.fd(), stream);
  return caller;
}

FramedSocket take_call(std::size_t limit) {
  return {own_listener()->sockets().front().accept(), limit};
}

Bytes framed(const std::vector<Bytes>& messages) {
  WireWriter out;
  for (const Bytes& message : messages) out.put_bytes(message);
  return out.take();
}

/// The same bytes in any process, so that a corpus stays valid.
Hello hello_of(int rank) {
  return {{}, Hello::own({}, 0, 1).version, "l", "n", rank, kPes, {}, {}};
}

AllgatherRequest request_of(int rank) { return {{}, rank, kPes, rank, "init", to_wire(rank)}; }

void feed_message(ByteView message) {
  const MessageKind kind = kind_of(message);
  if (kind == MessageKind::hello) {
    const Hello hello = decode_hello(message);
    promise(hello.size == 0 || (hello.rank >= 0 && hello.rank < hello.size), "a rank in the job");
  } else if (kind == MessageKind::abort) {
    promise(decode_abort(message).kind <= FailureKind::timeout, "a known kind");
  } else if (kind == MessageKind::hello_reply) {
    promise(!decode_hello_reply(message).parent.value_or(Address{}).text().empty(), "an address");
  } else if (kind == MessageKind::request) {
    for (const AllgatherRequest& request : decode_requests(message)) {
      promise(
          request.rank >= 0 && request.rank < request.group_size && request.group_size <= kMaxPes,
          "a rank in the group");
    }
  } else if (kind == MessageKind::reply) {
    const AllgatherReply reply = decode_reply(message);
    promise(std::ssize(reply.contributions) <= kMaxPes, "no more ranks than PEs");
    promise(decode_reply(encode(reply)).contributions == reply.contributions, "a round trip");
  } else {
    std::ignore = decode_overdue(message);
  }
}

void feed_frames(ByteView stream) {
  const Socket caller = call_and_say(stream);
  FramedSocket link = take_call(kFrameLimit);
  while (const auto frame = link.await(Deadline::after(kEnough))) {
    promise(frame->size() <= kFrameLimit, "no frame past the limit");
  }
}

/// Lets the node, which is in an allgather, read all its input. Throws unless it gets a reply.
void serve_to_the_end(TreeNode node) {
  node.submit(request_of(node.self().rank));
  const Deadline deadline = Deadline::after(kEnough);
  for (auto watched = node.watch(); !node.is_over(); watched = node.watch()) {
    if (poll(watched.data(), watched.size(), 0) <= 0) break;
    promise(!deadline.passed(), "a node does not spin on a closed connection");
    node.serve(watched);
  }
  const std::optional<Bytes> reply = node.take_reply({});
  if (!reply) throw Error(Status::internal, "no reply");
  std::ignore = decode_reply(*reply);
}

void feed_root(ByteView stream) {
  const Socket child = call_and_say(stream);
  serve_to_the_end({hello_of(0), std::nullopt, own_listener(), kEnough});
}

void feed_child(ByteView stream) {
  const Socket parent = call_and_say(stream);
  serve_to_the_end({hello_of(1), take_call(kParentLimit), nullptr, kEnough});
}

void feed_pmi(ByteView answer) {
  std::array<int, 2> ends{};
  promise(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "a pair of sockets");
  const FileDescriptor server(ends[0]);
  const PmiConnection client{FileDescriptor(ends[1])};
  write_and_hang_up(server.get(), answer);
  const std::string digits =
      client.ask("cmd=get", "get_result", Deadline::after(kEnough)).value().field("value");
  promise(to_hex(from_hex(digits, 2)) == digits, "the value that the digits spell");
}

Bytes line(std::string_view text) {
  const ByteView view = std::as_bytes(std::span(text.data(), text.size()));
  return {view.begin(), view.end()};
}

std::vector<FuzzTarget> make_targets() {
  configure_log(LogLevel::error, "");  // the root warns of each slow allgather
  const Bytes hello = encode(hello_of(1));
  const Bytes request = encode(request_of(1));
  const Bytes reply = encode(AllgatherReply{{}, "", {to_wire(7), to_wire(7), {}}});
  const Bytes slow = encode(Overdue{{}, 1, "PE 1", 2.5, false});
  const Bytes abort = encode(Abort{.cause = "cause"});
  const Bytes hello_reply = encode(HelloReply{0, "root", Address{}, "parent"});
  const Bytes goodbye = encode(Goodbye{});
  return {
      {"message", {hello, request, reply, slow, abort, hello_reply}, feed_message},
      {"frames", {framed({Bytes(kFrameLimit), {}, line("end")})}, feed_frames},
      {"root",
       {framed({hello, slow, request, goodbye}), framed({hello, request, abort})},
       feed_root},
      {"child", {framed({reply, goodbye}), framed({reply, abort})}, feed_child},
      {"pmi",
       {line("cmd=get_result rc=0 msg=success value=00ff\n"),
        line(" value=00ff  msg=all is well cmd=get_result \r\n")},
       feed_pmi},
  };
}

}  // namespace

bool FuzzTarget::accepts(ByteView input) const {
  try {
    feed(input);
    return true;
  } catch (const Error&) {
    return false;
  }
}

const std::vector<FuzzTarget>& fuzz_targets() {
  static const std::vector<FuzzTarget> targets = make_targets();
  return targets;
}

}  // namespace warpshmem::testing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto& targets = warpshmem::testing::fuzz_targets();
  if (size == 0 || data[0] >= targets.size()) return 0;
  std::ignore = targets[data[0]].accepts(std::as_bytes(std::span(data + 1, size - 1)));
  return 0;
}
