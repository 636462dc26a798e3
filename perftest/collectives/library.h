// What the collectives benchmark needs of a library. Each program links one file that provides it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "perftest/collectives/processor.h"
#include "perftest/rendezvous.h"

namespace warpshmem::perf {

enum class Operation : std::uint8_t { allreduce, allgather, reduce_scatter, alltoall, rmsnorm };

/// The length of a row in the fused all-reduce and RMSNorm: the hidden size of an 8B model.
constexpr std::size_t kRowLength = 4096;

/// Elements are bfloat16 on a GPU and float on a CPU. Reductions are sums.
struct Call {
  Operation operation;
  char* destination;
  const char* source;
  std::size_t count;  ///< of one member's slice, where a buffer holds a slice for each
  char* residual;     ///< these two serve the fused call
  const char* weight;
};

class Library {
 public:
  virtual ~Library() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] virtual bool offers(Operation operation) const = 0;
  /// Memory on which the library is fastest. Collective. It lasts as long as the process.
  [[nodiscard]] virtual char* allocate_symmetric(std::size_t bytes) = 0;
  virtual void enqueue(const Call& call) = 0;
  /// Not a destructor: a PE that has failed must not wait for the others.
  virtual void finalize() = 0;
};

std::unique_ptr<Library> start_library(Rendezvous& rendezvous, Processor& processor);

}  // namespace warpshmem::perf
