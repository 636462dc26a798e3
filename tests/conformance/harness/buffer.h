// Memory under test. A buffer is always compared whole, so every byte that a call should leave
// alone is a guard.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "tests/conformance/harness/numbers.h"
#include "tests/conformance/harness/platform.h"

namespace conformance {

/// Named slots with gaps before, between and after them.
class Layout {
 public:
  /// Returns the slot's offset, which is `skew` more than a multiple of 16.
  size_t add(std::string name, size_t bytes, size_t skew = 0);
  size_t size() const { return size_; }

  /// Says where `offset` is, relative to the nearest slot.
  std::string describe(size_t offset) const;

 private:
  static constexpr size_t kGap = 32;
  struct Slot {
    std::string name;
    size_t offset;
    size_t bytes;
  };
  std::map<size_t, Slot> slots_;  ///< by the middle of the gap before each
  size_t size_ = kGap;
};

/// In the heap, construction, `reset` and destruction are collective over all PEs.
class Buffer {
 public:
  explicit Buffer(Layout layout, Memory memory = Memory::heap);
  explicit Buffer(size_t bytes, Memory memory = Memory::heap);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  size_t size() const { return layout_.size(); }

  template <class T = uint8_t>
  T* at(size_t offset = 0) const {
    return reinterpret_cast<T*>(base_ + offset);
  }

  /// Sets the whole contents and returns them. In the heap it waits until all PEs have.
  Bytes reset(Bytes image);
  Bytes reset(const Noise& noise);
  Bytes reset_to_zero() { return reset(Bytes(size())); }

  Bytes read() const;
  testing::AssertionResult holds(const Bytes& expected) const;
  /// The same, for contents that have been read already.
  testing::AssertionResult compare(const Bytes& actual, const Bytes& expected) const;

 private:
  Layout layout_;
  Memory memory_;
  uint8_t* base_;
};

/// The words of PE 0, then those of PE 1 and so on. Collective; all pass equally many.
std::vector<uint64_t> gather(const std::vector<uint64_t>& mine);

/// Collective.
bool same_on_all_pes(uint64_t mine);

}  // namespace conformance
