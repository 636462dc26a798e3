// A small DevX client. It spells out its own offsets, so that it can disagree with the model's.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "../verbs_pair.h"

namespace warpshmem::testing {

/// Where the QP's context and its primary path start in a command, in bits.
constexpr unsigned kQpc = 0xc0;
constexpr unsigned kPath = kQpc + 0xc0;

/// A WQE, or part of one, as 32-bit words in host order.
using Words = std::vector<std::uint32_t>;
Words operator+(Words left, const Words& right);
Words wide(std::uint64_t value);

struct FirmwareCommand {
  FirmwareCommand& set(unsigned offset, unsigned width, std::uint64_t value);
  [[nodiscard]] std::uint64_t get(unsigned offset, unsigned width) const;

  std::uint8_t bytes[272] = {};
};

struct RigOptions {
  int nic = 0;
  unsigned log_wqebbs = 4;
  bool collapsed = true;
  /// Sees each command before it is sent.
  std::function<void(unsigned opcode, FirmwareCommand&)> tamper = {};
  /// Where the NIC finds the rig's memory, if not where the CPU does.
  std::uint8_t* cpu_view = nullptr;
  std::uint64_t nic_view = 0;
  int dmabuf = -1;
};

/// One QP with its CQ and a registered buffer. Throws std::runtime_error if a call fails.
struct DevxRig {
  static constexpr std::size_t kBytes = 4 << 20;
  static constexpr std::size_t kCqOffset = 0x10000;
  static constexpr std::size_t kRecordOffset = 0x20000;
  static constexpr std::size_t kDataOffset = 0x21000;
  static constexpr std::uint32_t kSignalled = 0x08;

  explicit DevxRig(RigOptions chosen = {});
  DevxRig(const DevxRig&) = delete;
  DevxRig& operator=(const DevxRig&) = delete;
  ~DevxRig();

  /// Takes the QP through the first `steps` of its three modifies.
  DevxRig& connect(std::uint32_t peer, int steps = 3);
  DevxRig& loop_back() { return connect(qpn); }
  void send(FirmwareCommand& command, mlx5dv_devx_obj*& object, std::uint32_t* id = nullptr) const;

  [[nodiscard]] std::uint64_t& word(std::size_t index) const;
  [[nodiscard]] Words remote(std::size_t index) const;
  [[nodiscard]] Words local(std::size_t index, std::uint32_t bytes = 8) const;

  /// Writes a WQE without announcing it. The modifier is the second byte of `opcode`.
  void write(std::uint32_t opcode, const Words& segments, std::uint32_t flags = kSignalled);
  void set_record() const;
  void ring_only() const;
  void ring() const;
  /// Waits for the collapsed CQE of the last WQE, and returns its syndrome; -1 at the deadline.
  [[nodiscard]] int wait(double seconds = 10) const;
  int run(std::uint32_t opcode, const Words& segments);

  RigOptions options;
  std::uint8_t* memory;
  ibv_context* context;
  ibv_pd* pd = nullptr;
  ibv_mr* region = nullptr;
  mlx5dv_devx_umem* umem = nullptr;
  mlx5dv_devx_uar* uar = nullptr;
  mlx5dv_devx_obj* cq = nullptr;
  mlx5dv_devx_obj* qp = nullptr;
  std::uint32_t qpn = 0;
  std::uint32_t next_index = 0;
  std::uint32_t last_index = 0;

 private:
  void register_memory();
  void set_address(FirmwareCommand& command) const;
};

}  // namespace warpshmem::testing
