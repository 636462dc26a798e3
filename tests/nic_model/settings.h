// The NIC_MODEL_ settings. README.md describes each.
#pragma once

#include <cstdint>
#include <string>

namespace warpshmem::nic_model {

enum class AtomicReply { host, big, lying };
enum class Atomics { masked, standard, none };
enum class Bond { none, by_queue, by_hash };
enum class GpuDoorbell { pin, refuse, driver };

/// Positions such as `error_at` count from 1, and 0 means never.
struct Settings {
  std::string fabric;
  std::string report;
  std::uint64_t seed;
  std::uint64_t hostility;
  std::uint64_t delay_us;
  std::uint64_t bus_us;
  std::uint64_t timeout_ms;
  AtomicReply atomic_reply;
  Atomics atomics;
  GpuDoorbell gpu_doorbell;
  Bond bond;
  unsigned mtu;  ///< as `ibv_mtu` encodes it
  bool devx;
  bool dc;
  bool real_time_clock;
  bool dmabuf;
  bool peermem;
  bool blueflame_uars;
  bool uncached_uars;
  bool leaks_fail;
  std::uint64_t uars;
  std::uint64_t pin_limit;
  std::uint64_t longest_pin;
  std::uint64_t error_at;
  std::uint8_t error_syndrome;
  std::uint64_t mute_at;
  std::uint64_t drop_at;
  std::string failing_name;  ///< empty if `failing_position` counts all calls
  std::uint64_t failing_position;
  std::uint64_t trace;
};

/// Read at the first call. A bad value ends the process.
const Settings& settings();

}  // namespace warpshmem::nic_model
