// The program's memory at one end of a transfer. The classes here serve plain host memory.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "runtime/base/undo.h"

struct CUstream_st;

namespace warpshmem::storage {

/// One thread's copies between a buffer and the two halves of its stage. Its end waits for them.
class Copier {
 public:
  virtual ~Copier() = default;

  virtual void begin(int half, void* to, const void* from, std::size_t bytes);
  /// Waits for the last copy that was begun on `half`, if there was one.
  virtual void await(int /*half*/) {}
};

class Buffer {
 public:
  explicit Buffer(void* address) : address_(static_cast<char*>(address)) {}
  virtual ~Buffer() = default;

  [[nodiscard]] char* address() const { return address_; }
  [[nodiscard]] virtual bool is_on_gpu() const { return false; }
  /// Why cuFile has no direct path to this memory; empty if it may have one.
  [[nodiscard]] virtual std::string cufile_obstacle() const { return "the memory is the host's"; }

  /// Lets the calling thread use the calls below, until the result is dropped.
  [[nodiscard]] virtual Undo enter() const { return {}; }
  /// Whether the work that came before the transfer on its stream has ended.
  [[nodiscard]] virtual bool is_ready() const { return true; }
  [[nodiscard]] virtual std::unique_ptr<Copier> make_copier() const;
  /// Makes copies with `stage` fast.
  [[nodiscard]] virtual Undo pin(void* /*stage*/, std::size_t /*bytes*/) const { return {}; }

 private:
  char* address_;
};

/// Finds out what memory this is, and marks the present end of `stream`.
[[nodiscard]] std::unique_ptr<Buffer> buffer_at(const void* address, std::size_t bytes,
                                                CUstream_st* stream);

}  // namespace warpshmem::storage
