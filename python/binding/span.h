// An array as the calls see it, whichever library it is from.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <optional>

namespace warpshmem::python {

struct Span {
  static constexpr int kHost = -1;

  std::uintptr_t address;
  std::size_t size;  ///< in elements
  unsigned dtype;    ///< DLPack's type code * 256 + bits
  int device;        ///< a GPU's ordinal, or kHost
  bool contiguous = true;
  bool writable = true;
  bool lazy = false;  ///< the values are the conjugates or the negatives of what the memory holds

  [[nodiscard]] std::size_t itemsize() const { return dtype % 256 / 8; }
  [[nodiscard]] std::size_t nbytes() const { return size * itemsize(); }

  template <class T = void>
  [[nodiscard]] T* data() const {
    return reinterpret_cast<T*>(address);
  }
};

/// Reads `array` by the entry for its type in `_core.readers`: DLPack's exchange table, a
/// TensorReader, or a function that gives a Span. Empty if there is no entry, or the array is not
/// one that it can describe.
[[nodiscard]] std::optional<Span> read_if_known(nanobind::handle array);

/// Adds Span, and the ways between it and DLPack.
void bind_spans(nanobind::module_& module);

}  // namespace warpshmem::python
