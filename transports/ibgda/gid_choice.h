// Which of a port's addresses IBGDA uses.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "transports/port_choice.h"

namespace warpshmem::ibgda {

struct Gid {
  std::array<std::uint8_t, 16> bytes{};
  unsigned index = 0;
  bool is_roce_v2 = false;

  [[nodiscard]] bool is_ipv4() const;
  [[nodiscard]] bool is_link_local() const { return bytes[0] == 0xfe && bytes[1] >> 6 == 2; }
};

/// From the entries of a port's table that are in use. `wanted` is an index, or -1 for the best.
[[nodiscard]] Gid choose_gid(std::span<const Gid> table, const Port& port, int wanted);

}  // namespace warpshmem::ibgda
