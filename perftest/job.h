// The running job: how it starts, what it runs on, and how its PEs agree on a number.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "perftest/backend.h"

namespace warpshmem::perf {

/// What a figure ran on.
struct Environment {
  std::string library;
  std::string backend;
  std::string route;  ///< from PE 0 to its peer
  std::string cpu;
  Gpu gpu;
  int pes = 0;
  int pes_on_gpu = 0;            ///< on that of PE 0
  bool first_maps_peer = false;  ///< the same on every PE, unlike `route`
};

struct Startup {
  double seconds = 0;    ///< from asking for the unique id to the first allocation
  double gpu_bytes = 0;  ///< that all PEs on this GPU took meanwhile
};

/// An allocation in the symmetric heap. Making and ending one are collective.
class SymmetricBuffer {
 public:
  explicit SymmetricBuffer(std::size_t bytes);
  SymmetricBuffer(const SymmetricBuffer&) = delete;
  SymmetricBuffer& operator=(const SymmetricBuffer&) = delete;
  ~SymmetricBuffer();

  [[nodiscard]] char* data() const { return data_; }

 private:
  char* data_;
};

class Job {
 public:
  /// Starts by a unique id that passes through `rendezvous`, or by nvshmem_init if that is empty.
  explicit Job(const std::string& rendezvous);
  /// Not a destructor: a PE that has failed must not wait for the others.
  void finalize();

  [[nodiscard]] int me() const { return me_; }
  [[nodiscard]] int pes() const { return environment_.pes; }
  /// The PE that PE 0 talks to in point-to-point cases.
  [[nodiscard]] int peer_of_first() const { return 1 % pes(); }
  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const Environment& environment() const { return environment_; }
  /// Known only after a start by unique id.
  [[nodiscard]] const std::optional<Startup>& startup() const { return startup_; }

  /// The largest `value` of any PE. Collective, and a barrier.
  [[nodiscard]] double maximum(double value);

 private:
  void start_by_launcher();
  void start_by_unique_id(const std::string& folder);
  void make_first_allocation();
  void describe();
  [[nodiscard]] std::vector<std::uint64_t> gather(std::uint64_t value);

  std::unique_ptr<Backend> backend_;
  std::optional<SymmetricBuffer> gathered_;
  std::optional<Startup> startup_;
  Environment environment_;
  int me_ = 0;
};

}  // namespace warpshmem::perf
