// What a program creates on the NIC.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "dma.h"
#include "fabric.h"
#include "nic.h"
#include "wqe.h"

namespace warpshmem::nic_model {

using Clock = std::chrono::steady_clock;

inline constexpr unsigned kLogMostRingWqebbs = 15;
inline constexpr unsigned kLogMostCqEntries = 22;
inline constexpr unsigned kLogMostReads = 4;
inline constexpr unsigned kLogMostDcReads = 3;
inline constexpr unsigned kPartitionKeys = 2;
inline constexpr unsigned kBondPorts = 2;
inline constexpr std::size_t kCqeBytes = 64;
inline constexpr std::size_t kRecordBytes = 8;
inline constexpr std::uint32_t kEqn = 0x17;

/// An open device. Its descriptor is a memory file, whose pages stand for UARs.
struct Context {
  int fd = -1;
  const Nic* nic = nullptr;
  std::byte* pages = nullptr;
  std::uint32_t uars_allocated = 0;
  bool refused = false;
  bool devx = false;
  /// libmlx5 is past the calls with which it opens a device, and whose failure it hides.
  bool opened = false;
};

struct Object {
  explicit Object(const char* name) : kind(name) {}
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;
  virtual ~Object() = default;

  void use(Object& other) {
    used.push_back(&other);
    ++other.users;
  }

  const char* kind;
  Context* context = nullptr;
  std::uint32_t handle = 0;  ///< the kernel's name for it
  std::uint32_t id = 0;      ///< the NIC's name for it
  std::vector<Object*> used;
  unsigned users = 0;
};

struct Pd : Object {
  static constexpr const char* kKind = "PD";
  Pd() : Object(kKind) {}
};

struct AddressHandle : Object {
  static constexpr const char* kKind = "address handle";
  AddressHandle() : Object(kKind) {}
};

/// A shared receive queue, which a DC target must have. Nothing is ever received.
struct Srq : Object {
  static constexpr const char* kKind = "SRQ";
  Srq() : Object(kKind) {}
};

struct Memory {
  Place start;
  std::uint64_t bytes = 0;
  std::uint32_t access = 0;
  std::shared_ptr<void> mapping;  ///< the model's own view of a file that stands for a dma-buf

  [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t length) const {
    return offset <= bytes && length <= bytes - offset;
  }
};

/// Its `id` is the lkey. The rkey differs in one bit, so that a mix-up of the two shows.
struct Region : Object {
  static constexpr const char* kKind = "MR";
  static constexpr std::uint32_t kRemoteKeyBit = 0x8000'0000;
  Region() : Object(kKind) {}

  Memory memory;
  std::uint64_t iova = 0;
  const Pd* pd = nullptr;
};

struct Umem : Object {
  static constexpr const char* kKind = "umem";
  Umem() : Object(kKind) {}

  Memory memory;
};

struct Qp;

struct Uar : Object {
  static constexpr const char* kKind = "UAR";
  Uar() : Object(kKind) {}

  std::byte* page = nullptr;
  std::vector<Qp*> qps;
};

/// A ring of 64-byte entries and its doorbell record.
struct Queue : Object {
  using Object::Object;

  Place ring;
  Place record;
  std::uint32_t entries = 0;
};

struct Cq : Queue {
  static constexpr const char* kKind = "CQ";
  Cq() : Queue(kKind) {}

  bool collapsed = false;
  bool ignores_overrun = false;
  std::uint32_t produced = 0;
  std::uint32_t consumed = 0;  ///< as last read from the record
};

/// A WQE on its way from the ring to its completion.
struct PendingWqe {
  Wqe wqe;
  std::uint64_t index = 0;
  std::uint64_t serial = 0;
  Clock::time_point start_after = {};
  Clock::duration completion_delay = {};
  Clock::time_point complete_after = {};
  Link* link = nullptr;  ///< with `responder`, known from its first packet on
  std::uint32_t responder = 0;
  std::uint32_t bytes_sent = 0;
  bool issued = false;
  bool finished = false;
  bool muted = false;
  bool dropped = false;
  std::uint8_t syndrome = 0;
};

struct Rights {
  bool read = false;
  bool write = false;
  bool atomic = false;
  unsigned atomic_mode = 0;
};

/// A DC target is one too, with no ring, CQ or UAR.
struct Qp : Queue {
  static constexpr const char* kKind = "QP";
  Qp() : Queue(kKind) {}

  [[nodiscard]] QpState state() const { return card->state; }
  [[nodiscard]] bool is(QpKind wanted) const { return card->kind == wanted; }

  const Pd* pd = nullptr;
  Cq* cq = nullptr;
  Uar* uar = nullptr;
  QpCard* card = nullptr;
  Link* link = nullptr;
  std::uint32_t user_index = 0;
  Rights rights;
  unsigned log_message_bytes = kLogMostMessageBytes;
  unsigned log_reads_sent = 0;
  std::uint32_t send_psn = 0;
  bool path_checked = false;

  std::uint32_t record_seen = 0;  ///< big-endian
  std::uint64_t fetched = 0;      ///< WQEBBs
  std::uint64_t freed = 0;        ///< WQEBBs that a CQE has given back
  std::uint64_t executed = 0;     ///< WQEBBs
  std::vector<std::byte> ring_as_fetched;
  std::vector<std::byte> ring_now;
  std::deque<PendingWqe> pending;
  std::uint64_t next_serial = 0;
  std::uint64_t first_unissued = 0;  ///< a serial
  unsigned fetches_in_flight = 0;
  unsigned audits_unrung = 0;
};

}  // namespace warpshmem::nic_model
