// Atomics on a heap in GPU memory, which the CPU cannot reach. Each batch has its words copied out
// with one wait, during which the proxy goes on, and stores the results in the order of the
// atomics. That is atomic because all atomics, sets and signals on such a heap come here.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include "transports/host_pages.h"
#include "transports/proxy/frame.h"
#include "transports/proxy/heap_map.h"

namespace warpshmem::proxy {

class GpuAtomics {
 public:
  /// Gets the value before, once the store of the result has been given to the mover.
  using Done = std::function<void(int pe, const Record& record, std::uint64_t before)>;

  GpuAtomics(const HeapMap& heap, Mover& mover, GpuAccess* gpu, Done done);

  /// The atomic follows all that the mover has been given, and all earlier atomics. Its record's
  /// payload must last until it is done, which may be at once.
  void add(int pe, const Record& record);

  /// Whether an atomic that is not done touches the range.
  [[nodiscard]] bool touches(std::uint64_t offset, std::uint64_t bytes) const;

  /// Ends the batch if its words have come, and starts the next. Tells whether it did either.
  bool work();

 private:
  struct Waiting {
    int pe;
    Record record;
  };

  void start_batch();
  void end_batch();

  const HeapMap& heap_;
  Mover& mover_;
  Done done_;
  HostPages copies_;
  std::deque<Waiting> waiting_;
  std::map<std::uint64_t, std::size_t> atomics_by_cell_;  ///< of all that wait
  std::size_t in_batch_ = 0;                              ///< the first of `waiting_`
  std::map<std::uint64_t, std::byte*> copy_of_cell_;
  Mark copied_;
};

}  // namespace warpshmem::proxy
