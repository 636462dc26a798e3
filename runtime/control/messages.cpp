#include "runtime/control/messages.h"

#include <dlfcn.h>

#include "runtime/base/log.h"

namespace warpshmem::bootstrap {
namespace {

/// Keeps every message within its limit, whatever text a caller passes.
constexpr std::size_t kLongestText = 4096;

std::string_view clipped(std::string_view text) { return text.substr(0, kLongestText); }

std::string own_version() { return concat(WARPSHMEM_RELEASE, " (protocol ", kProtocol, ")"); }

std::string own_library() {
  Dl_info info{};
  const bool found = dladdr(&kLongestText, &info) != 0 && info.dli_fname != nullptr;
  return found ? info.dli_fname : "an unknown file";
}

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

std::string own_name(int rank) { return concat("PE ", rank, " on ", host_name()); }

Hello Hello::own(const Token& token, int rank, int size) {
  return {token, own_version(), own_library(), own_name(rank), rank, size, {}, {}};
}

MessageKind kind_of(ByteView message) { return from_wire<MessageKind>(message); }

MeetingKey key_of(ByteView message) { return expect(kind_of(message), message).get<MeetingKey>(); }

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

Bytes encode(const Ending& ending) {
  WireWriter out = begin(MessageKind::ending);
  out.put(ending.kind).put(ending.exit_status).put(ending.status).put_text(clipped(ending.cause));
  return out.take();
}

Ending decode_ending(ByteView message) {
  WireReader in = expect(MessageKind::ending, message);
  Ending ending{in.get<Ending::Kind>(), in.get<int>(), in.get<Status>(), in.get_text()};
  if (ending.kind > Ending::Kind::global_exit) {
    throw Error(Status::internal, "an ending is of no known kind");
  }
  return ending;
}

Bytes encode(const Welcome& welcome) {
  WireWriter out = begin(MessageKind::welcome);
  out.put_text(welcome.name);
  if (welcome.parent) out.put(*welcome.parent).put_text(welcome.parent_name);
  return out.take();
}

Welcome decode_welcome(ByteView message) {
  WireReader in = expect(MessageKind::welcome, message);
  std::string name = in.get_text();
  if (in.done()) return {std::move(name), std::nullopt, {}};
  return {std::move(name), in.get<Address>(), in.get_text()};
}

Bytes encode(const Arrival& arrival) {
  WireWriter out = begin(MessageKind::arrival);
  out.put(arrival.key).put(arrival.rank).put(arrival.seats).put(arrival.seat);
  return out.put_text(clipped(arrival.purpose)).put_bytes(arrival.contribution).take();
}

Arrival decode_arrival(ByteView message) {
  WireReader in = expect(MessageKind::arrival, message);
  Arrival arrival{in.get<MeetingKey>(), in.get<int>(), in.get<int>(),
                  in.get<int>(),        in.get_text(), get_contribution(in)};
  require_place(arrival.rank, kMaxPes);
  require_place(arrival.seat, arrival.seats);
  return arrival;
}

// A run of equal contributions travels once, so a unanimous vote has one size for any job.
Bytes encode(const Verdict& verdict) {
  WireWriter out = begin(MessageKind::verdict);
  out.put(verdict.key).put_text(clipped(verdict.disagreement));
  const std::vector<Bytes>& all = verdict.contributions;
  for (std::size_t first = 0, end = 0; first < all.size(); first = end) {
    while (end < all.size() && all[end] == all[first]) ++end;
    out.put(static_cast<std::uint32_t>(end - first)).put_bytes(all[first]);
  }
  return out.take();
}

Verdict decode_verdict(ByteView message) {
  WireReader in = expect(MessageKind::verdict, message);
  Verdict verdict{in.get<MeetingKey>(), in.get_text(), {}};
  while (!in.done()) {
    const std::size_t seats = verdict.contributions.size() + in.get<std::uint32_t>();
    if (seats > kMaxPes) throw Error(Status::internal, "a verdict has too many seats");
    verdict.contributions.resize(seats, get_contribution(in));
  }
  return verdict;
}

Bytes encode(const Overdue& overdue) {
  WireWriter out = begin(MessageKind::overdue);
  out.put(overdue.key).put_text(overdue.name).put(overdue.seconds);
  return out.put(static_cast<std::uint8_t>(overdue.gives_up)).take();
}

Overdue decode_overdue(ByteView message) {
  WireReader in = expect(MessageKind::overdue, message);
  return {in.get<MeetingKey>(), in.get_text(), in.get<double>(), in.get<std::uint8_t>() != 0};
}

Bytes encode(Farewell /*farewell*/) { return begin(MessageKind::farewell).take(); }

Bytes encode(const Ping& ping) { return begin(MessageKind::ping).put(ping.key).take(); }

}  // namespace warpshmem::bootstrap
