// The wires between processes: mapped files in the fabric folder, which no namespace hides.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "wqe.h"

namespace warpshmem::nic_model {

/// A QPN is a station, which stands for a process, above a number within that station.
inline constexpr std::uint32_t kQpsPerStation = 4096;
inline constexpr std::uint32_t kMostPacketBytes = 128 << 10;

/// The first four are numbered as in a QP context, and so is `error`.
enum class QpState : std::uint32_t { reset, init, rtr, rts, error = 6, destroyed };

enum class QpKind : std::uint8_t { rc, dc_initiator, dc_target };

/// What a QP's peer may know of it. The release of `state` publishes the rest.
struct QpCard {
  std::atomic<QpState> state;
  bool exists;
  bool roce_v2;
  QpKind kind;
  std::uint32_t pkey_index;
  std::uint64_t access_key;
  std::uint32_t nic;
  std::uint32_t peer_nic;
  std::uint32_t peer_qpn;
  std::uint32_t mtu;
  std::uint32_t receive_psn;
  std::uint32_t log_reads_served;
};

/// A piece of a request, or the reply to one. `payload_bytes` of data follow it.
struct alignas(16) Packet {
  std::uint32_t payload_bytes;
  std::uint32_t requester;
  std::uint32_t responder;
  std::uint8_t syndrome;
  std::uint64_t serial;  ///< of the WQE within its QP
  std::uint32_t offset;
  std::uint32_t bytes;
  Operation operation;
  /// In a write's acknowledgement, when its last straggler arrives. It counts only from then on.
  std::chrono::steady_clock::time_point valid_from = {};

  [[nodiscard]] bool is_last() const { return offset + bytes == operation.bytes; }
  [[nodiscard]] std::byte* payload() { return reinterpret_cast<std::byte*>(this + 1); }
};

/// One end of a queue of packets between two processes.
class Wire {
 public:
  Wire(const char* kind, std::uint32_t from, std::uint32_t to);

  /// A copy of `header` with room for a payload, or null if the wire is full.
  Packet* append(const Packet& header, std::uint32_t payload_bytes);
  /// Hands over what was appended, and says whether there was anything.
  bool send();

  /// Null if the wire is empty. The packet stays valid until `pop`.
  Packet* front();
  void pop();

 private:
  struct Shared;
  Shared* shared_;
  std::uint64_t position_ = 0;
};

/// The file in which a process shows its QPs, and through which it is woken.
class Station {
 public:
  /// Claims a free station for this process.
  Station();
  /// Another process's. Ends this one if there is no such station.
  explicit Station(std::uint32_t number);

  [[nodiscard]] std::uint32_t number() const { return number_; }
  [[nodiscard]] QpCard& card(std::uint32_t qpn) const;
  [[nodiscard]] bool is_alive() const;
  void go_dark() const;

  /// `sleep` returns at once if `wake` was called after the `wakes` that it is given.
  [[nodiscard]] std::uint32_t wakes() const;
  void sleep(std::uint32_t wakes_seen, std::chrono::nanoseconds longest) const;
  void wake() const;

  /// A DC target has no peer of its own, so a process tells the station that it will send there.
  void announce(std::uint32_t caller) const;
  /// Those that have, since the last call.
  [[nodiscard]] std::vector<std::uint32_t> take_callers() const;

 private:
  struct Shared;
  std::uint32_t number_;
  int fd_ = -1;
  Shared* shared_;
};

/// Replies have wires of their own, which are always drained, so full wires cannot deadlock.
struct Link {
  Link(std::uint32_t here, std::uint32_t there);

  Station peer;
  Wire requests_out;
  Wire replies_in;
  Wire requests_in;
  Wire replies_out;
};

struct Fabric {
  Link& link_to(std::uint32_t qpn);
  void link_to_callers();

  Station station;
  std::map<std::uint32_t, Link> links;
};

}  // namespace warpshmem::nic_model
