// What PEs say to each other on control connections.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/base/token.h"
#include "runtime/base/wire.h"
#include "runtime/control/control.h"
#include "runtime/net/endpoint.h"

namespace warpshmem {

/// A message's first byte. So that any two versions can tell each other that they differ, the heads
/// of `hello` and `abort` never change; for any other change, raise kProtocol.
enum class MessageKind : std::uint8_t {
  hello = 1,
  abort,
  hello_reply,
  request,
  reply,
  overdue,
  goodbye,
  ping,
};
inline constexpr int kProtocol = 5;

/// The longest message from an unidentified peer, from a child in the tree, and from the parent.
inline constexpr std::size_t kUnidentifiedLimit = std::size_t{16} << 10;
inline constexpr std::size_t kChildLimit = 4 * kMaxContribution;
inline constexpr std::size_t kParentLimit = (kMaxContribution + 16) * kMaxPes;

/// The first message on a connection.
struct Hello {
  Token token;
  std::string version;
  std::string library;  ///< the file that holds this code
  std::string name;     ///< "PE 3 on node7"
  // The head ends here. The rest is read only if the versions agree.
  int rank = 0;
  int size = 0;
  Address address;      ///< where the PE takes children
  std::string problem;  ///< why it cannot take part, if it cannot

  /// This process as PE `rank`.
  [[nodiscard]] static Hello own(const Token& token, int rank, int size);
};

/// The answer to a Hello.
struct HelloReply {
  int rank = 0;  ///< of the sender
  std::string name;
  /// The new peer's parent, unless that is the sender.
  std::optional<Address> parent;
  std::string parent_name;
};

struct AllgatherKey {
  std::uint64_t context_id = 0;
  std::uint64_t number = 0;

  auto operator<=>(const AllgatherKey&) const = default;
};

/// A PE's part in an allgather. Travels to the root, in a message that others of its key may share.
struct AllgatherRequest {
  AllgatherKey key;
  int pe = 0;
  int group_size = 0;
  int rank = 0;
  std::string purpose;
  Bytes contribution;
  bool is_alltoall = false;
};

/// The result of an allgather. Travels back along the links that its requests came by.
struct AllgatherReply {
  AllgatherKey key;
  std::string disagreement;  ///< empty if there was none
  std::vector<Bytes> contributions;
  int addressee = kNoPe;  ///< if it is for one PE alone
};

/// A PE has waited long. Travels to the root, which knows who is missing.
struct Overdue {
  AllgatherKey key;
  int pe = 0;
  std::string name;
  double seconds = 0;    ///< its time limit
  bool gives_up = true;  ///< the limit has passed; otherwise the wait is only slow
};

/// The sender is about to close the connection, and is not dead.
struct Goodbye {};

/// Floods the tree. The control thread of each PE answers by joining the allgather that it names.
struct Ping {
  AllgatherKey key;
};

[[nodiscard]] Bytes encode(const Hello& hello);
[[nodiscard]] Bytes encode(const Abort& abort);
[[nodiscard]] Bytes encode(const HelloReply& hello_reply);
[[nodiscard]] Bytes encode(const AllgatherRequest& request);
/// Requests of one key, in as few messages as the limit allows. What several have in common travels
/// once, so a further vote adds 4 bytes.
[[nodiscard]] std::vector<Bytes> encode_merged(std::span<const AllgatherRequest> requests);
[[nodiscard]] Bytes encode(const AllgatherReply& reply);
[[nodiscard]] Bytes encode(const Overdue& overdue);
[[nodiscard]] Bytes encode(Goodbye goodbye);
[[nodiscard]] Bytes encode(const Ping& ping);

// Each of these throws if the message is malformed or of another kind.
[[nodiscard]] MessageKind kind_of(ByteView message);
/// Of a request, a reply, an overdue or a ping, without decoding the rest.
[[nodiscard]] AllgatherKey key_of(ByteView message);
/// Of a reply, likewise.
[[nodiscard]] int addressee_of(ByteView message);
[[nodiscard]] Hello decode_hello(ByteView message);
[[nodiscard]] Abort decode_abort(ByteView message);
[[nodiscard]] HelloReply decode_hello_reply(ByteView message);
/// At least one.
[[nodiscard]] std::vector<AllgatherRequest> decode_requests(ByteView message);
[[nodiscard]] AllgatherReply decode_reply(ByteView message);
[[nodiscard]] Overdue decode_overdue(ByteView message);

}  // namespace warpshmem
