// What a transport's own thread may do with its PE's GPU. None of it launches a kernel, so it goes
// on while the program's kernels fill the GPU and wait.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <memory>
#include <span>

#include "runtime/base/file_descriptor.h"
#include "runtime/base/undo.h"
#include "runtime/base/wire.h"
#include "runtime/topology/pci_address.h"

namespace warpshmem {

/// Equal pieces at equal distances, which a copy engine takes as one job, in any order.
struct Rows {
  void* to;
  const void* from;
  std::size_t bytes;  ///< of each
  std::size_t count = 1;
  std::size_t to_pitch = 0;
  std::size_t from_pitch = 0;
};

/// Copies that the GPU's copy engines carry out in order, while one thread goes on.
class CopyQueue {
 public:
  virtual ~CopyQueue() = default;

  /// One end is pinned memory, which must stay as it is until a later mark is reached. The jobs of
  /// one batch run in any order, so none may write what another touches.
  virtual void copy(std::span<const Rows> batch) = 0;

  /// An aligned word of 1, 2, 4 or 8 bytes. It may wait for the next mark() to start.
  virtual void store(void* to, std::uint64_t bits, unsigned width) = 0;
  /// The same for memory of another context, which a stream's own writes do not reach.
  virtual void store_by_copy(void* to, std::uint64_t bits, unsigned width) {
    store(to, bits, width);
  }

  /// A number that is reached once all that came before it is done.
  [[nodiscard]] virtual std::uint64_t mark() = 0;
  /// Throws if it never will be.
  [[nodiscard]] virtual bool reached(std::uint64_t mark) = 0;
};

/// A dma-buf consists of whole pages of the host.
[[nodiscard]] inline std::size_t dma_buf_offset(const void* memory) {
  return reinterpret_cast<std::size_t>(memory) % static_cast<std::size_t>(getpagesize());
}

class GpuAccess {
 public:
  struct Allocation {
    void* address;
    Undo release;
  };

  virtual ~GpuAccess() = default;

  [[nodiscard]] virtual int ordinal() const = 0;
  [[nodiscard]] virtual PciAddress pci_address() const = 0;

  /// Lets kernels and copies use host memory at its own address.
  [[nodiscard]] virtual Undo pin(void* memory, std::size_t bytes) = 0;
  /// GPU memory that holds `contents`.
  [[nodiscard]] virtual Allocation allocate(ByteView contents) = 0;
  /// None if the GPU cannot export this memory. It starts at dma_buf_offset() in the dma-buf.
  [[nodiscard]] virtual FileDescriptor dma_buf(void* memory, std::size_t bytes) = 0;
  [[nodiscard]] virtual std::unique_ptr<CopyQueue> make_queue() = 0;

  /// Readies the calling thread for the queues, and for libraries that call CUDA themselves.
  virtual void enter_thread() = 0;
  /// Whether flush_nic_writes() works here. If not, no NIC may write into GPU memory.
  [[nodiscard]] virtual bool can_flush_nic_writes() const = 0;
  /// Lets running kernels, on any GPU that maps the heap, see a NIC's finished writes to it.
  virtual void flush_nic_writes() = 0;
};

}  // namespace warpshmem
