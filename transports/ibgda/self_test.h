// Tries the NIC at init with every kind of request that the transport makes, posted the way that
// the program's will be, and checks what each did.
#pragma once

#include <functional>

#include "transports/ibgda/queue_set.h"

namespace warpshmem::ibgda {

class SelfTest {
 public:
  /// How much of a peer's heap one trial overwrites.
  static constexpr std::size_t kScratchBytes = 256;

  /// Nothing has been posted to `set` yet. `name_of` names a PE in messages.
  SelfTest(const QueueSet& set, Deadline deadline, std::function<bool()> is_called_off,
           std::function<std::string(int pe)> name_of);

  /// A read through each PE's first endpoint on each rail, from `first_pe` on. Each pair has one
  /// under way, so a failure names its peer. `readable(endpoint)` gives a word in that peer's heap.
  void read_from_all(int first_pe, const std::function<Region(std::uint32_t endpoint)>& readable);

  /// Writes, inline writes and reads. With `has_atomics`, also each atomic at both widths.
  void test_verbs(std::uint32_t endpoint, Region scratch, bool has_atomics);

 private:
  void try_copies(std::uint32_t endpoint, Region scratch);
  void try_atomic(std::uint32_t endpoint, Region scratch, AtomicOp op, unsigned width,
                  bool matches);
  void post(std::uint32_t endpoint, Wqe wqe);
  void await(std::uint32_t endpoint, std::string_view what) const;
  void run(std::uint32_t endpoint, const Wqe& wqe, std::string_view what);
  /// By a read through the NIC.
  [[nodiscard]] Bytes fetch(std::uint32_t endpoint, Region remote, std::uint32_t bytes);
  [[nodiscard]] Error failure(std::uint32_t endpoint, std::string_view what,
                              std::string_view how) const;

  const QueueSet& set_;
  Deadline deadline_;
  std::function<bool()> is_called_off_;
  std::function<std::string(int pe)> name_of_;
  std::vector<std::uint16_t> posted_;  // WQEBBs, by pair, as the NIC counts them
};

}  // namespace warpshmem::ibgda
