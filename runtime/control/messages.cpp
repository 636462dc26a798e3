#include "runtime/control/messages.h"

#include <map>

#include "runtime/base/shared_library.h"

namespace warpshmem {
namespace {

/// Keeps every message within its limit, whatever text a caller passes.
constexpr std::size_t kLongestText = 4096;

/// Who has made a request.
struct Member {
  std::uint16_t pe;
  std::uint16_t rank;
};
static_assert(kMaxPes <= UINT16_MAX &&
              kMaxContribution + 2 * kLongestText + kMaxPes * sizeof(Member) <= kChildLimit);

std::string_view clipped(std::string_view text) { return text.substr(0, kLongestText); }

std::string own_version() { return concat(WARPSHMEM_RELEASE, " (protocol ", kProtocol, ")"); }

WireWriter begin(MessageKind kind) {
  WireWriter out;
  out.put(kind);
  return out;
}

WireReader expect(MessageKind kind, ByteView message) {
  WireReader in(message);
  if (in.get<MessageKind>() != kind) throw Error(Status::internal, "a message is out of turn");
  return in;
}

Bytes get_contribution(WireReader& in) {
  const ByteView bytes = in.get_bytes();
  if (bytes.size() > kMaxContribution) {
    throw Error(Status::internal, "a contribution of ", bytes.size(), " bytes is too long");
  }
  return {bytes.begin(), bytes.end()};
}

void require_place(int place, int count) {
  if (place < 0 || place >= count || count > kMaxPes) {
    throw Error(Status::internal, "a message speaks of PE ", place, " of ", count);
  }
}

}  // namespace

Hello Hello::own(const Token& token, int rank, int size) {
  return {token, own_version(), own_file(), own_name(rank), rank, size, {}, {}};
}

MessageKind kind_of(ByteView message) { return from_wire<MessageKind>(message); }

AllgatherKey key_of(ByteView message) {
  return expect(kind_of(message), message).get<AllgatherKey>();
}

int addressee_of(ByteView message) {
  WireReader in = expect(MessageKind::reply, message);
  in.get<AllgatherKey>();
  return in.get<int>();
}

Bytes encode(const Hello& hello) {
  WireWriter out = begin(MessageKind::hello);
  out.put(hello.token).put_text(hello.version).put_text(hello.library).put_text(hello.name);
  out.put(hello.rank).put(hello.size).put(hello.address).put_text(clipped(hello.problem));
  return out.take();
}

Hello decode_hello(ByteView message) {
  WireReader in = expect(MessageKind::hello, message);
  Hello hello{in.get<Token>(), in.get_text(), in.get_text(), in.get_text(), 0, 0, {}, {}};
  if (hello.version != own_version()) return hello;
  hello.rank = in.get<int>();
  hello.size = in.get<int>();
  require_place(hello.rank, hello.size);
  hello.address = in.get<Address>();
  hello.problem = in.get_text();
  return hello;
}

Bytes encode(const Abort& abort) {
  WireWriter out = begin(MessageKind::abort);
  out.put(abort.kind).put(abort.exit_status).put(abort.status).put_text(clipped(abort.cause));
  return out.put(abort.origin).take();
}

Abort decode_abort(ByteView message) {
  WireReader in = expect(MessageKind::abort, message);
  Abort abort;
  abort.kind = in.get<FailureKind>();
  abort.exit_status = in.get<int>();
  abort.status = in.get<Status>();
  abort.cause = in.get_text();
  if (!in.done()) abort.origin = in.get<int>();  // the head ends before it
  if (abort.kind > FailureKind::timeout)
    throw Error(Status::internal, "an abort is of no known kind");
  return abort;
}

Bytes encode(const HelloReply& hello_reply) {
  WireWriter out = begin(MessageKind::hello_reply);
  out.put(hello_reply.rank).put_text(hello_reply.name);
  if (hello_reply.parent) out.put(*hello_reply.parent).put_text(hello_reply.parent_name);
  return out.take();
}

HelloReply decode_hello_reply(ByteView message) {
  WireReader in = expect(MessageKind::hello_reply, message);
  const int rank = in.get<int>();
  std::string name = in.get_text();
  if (in.done()) return {rank, std::move(name), std::nullopt, {}};
  return {rank, std::move(name), in.get<Address>(), in.get_text()};
}

Bytes encode(const AllgatherRequest& request) { return encode_merged({&request, 1}).front(); }

std::vector<Bytes> encode_merged(std::span<const AllgatherRequest> requests) {
  std::map<Bytes, WireWriter> members_by_content;
  for (const AllgatherRequest& request : requests) {
    WireWriter content;
    content.put(request.group_size).put(static_cast<std::uint8_t>(request.is_alltoall));
    content.put_text(clipped(request.purpose)).put_bytes(request.contribution);
    members_by_content[content.take()].put(
        Member{static_cast<std::uint16_t>(request.pe), static_cast<std::uint16_t>(request.rank)});
  }
  std::vector<Bytes> messages;
  for (auto& [content, members] : members_by_content) {
    const Bytes list = WireWriter().put_bytes(members.take()).take();
    if (messages.empty() || messages.back().size() + content.size() + list.size() > kChildLimit) {
      messages.push_back(begin(MessageKind::request).put(requests.front().key).take());
    }
    messages.back().insert(messages.back().end(), content.begin(), content.end());
    messages.back().insert(messages.back().end(), list.begin(), list.end());
  }
  return messages;
}

std::vector<AllgatherRequest> decode_requests(ByteView message) {
  WireReader in = expect(MessageKind::request, message);
  AllgatherRequest request;
  request.key = in.get<AllgatherKey>();
  std::vector<AllgatherRequest> requests;
  do {
    request.group_size = in.get<int>();
    request.is_alltoall = in.get<std::uint8_t>() != 0;
    request.purpose = in.get_text();
    request.contribution = get_contribution(in);
    WireReader members(in.get_bytes());
    do {
      const auto member = members.get<Member>();
      request.pe = member.pe;
      request.rank = member.rank;
      require_place(request.pe, kMaxPes);
      require_place(request.rank, request.group_size);
      requests.push_back(request);
    } while (!members.done());
  } while (!in.done());
  return requests;
}

// A run of equal contributions travels once, so agreeing on success takes one size in any job.
Bytes encode(const AllgatherReply& reply) {
  WireWriter out = begin(MessageKind::reply);
  out.put(reply.key).put(reply.addressee).put_text(clipped(reply.disagreement));
  const std::vector<Bytes>& all = reply.contributions;
  for (std::size_t first = 0, end = 0; first < all.size(); first = end) {
    while (end < all.size() && all[end] == all[first]) ++end;
    out.put(static_cast<std::uint32_t>(end - first)).put_bytes(all[first]);
  }
  return out.take();
}

AllgatherReply decode_reply(ByteView message) {
  WireReader in = expect(MessageKind::reply, message);
  AllgatherReply reply;
  reply.key = in.get<AllgatherKey>();
  reply.addressee = in.get<int>();
  reply.disagreement = in.get_text();
  while (!in.done()) {
    const std::size_t group_size = reply.contributions.size() + in.get<std::uint32_t>();
    if (group_size > kMaxPes) throw Error(Status::internal, "a reply has too many ranks");
    reply.contributions.resize(group_size, get_contribution(in));
  }
  return reply;
}

Bytes encode(const Overdue& overdue) {
  WireWriter out = begin(MessageKind::overdue);
  out.put(overdue.key).put(overdue.pe).put_text(overdue.name).put(overdue.seconds);
  return out.put(static_cast<std::uint8_t>(overdue.gives_up)).take();
}

Overdue decode_overdue(ByteView message) {
  WireReader in = expect(MessageKind::overdue, message);
  return {in.get<AllgatherKey>(), in.get<int>(), in.get_text(), in.get<double>(),
          in.get<std::uint8_t>() != 0};
}

Bytes encode(Goodbye /*goodbye*/) { return begin(MessageKind::goodbye).take(); }

Bytes encode(const Ping& ping) { return begin(MessageKind::ping).put(ping.key).take(); }

}  // namespace warpshmem
