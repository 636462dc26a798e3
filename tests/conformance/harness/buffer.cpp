#include "tests/conformance/harness/buffer.h"

#include <algorithm>
#include <cstring>

#include "tests/conformance/harness/suite.h"

namespace conformance {
namespace {

Layout one_piece(size_t bytes) {
  Layout layout;
  layout.add("the buffer", bytes);
  return layout;
}

}  // namespace

size_t Layout::add(std::string name, size_t bytes, size_t skew) {
  const size_t offset = size_ + skew;
  slots_.emplace(slots_.empty() ? 0 : size_ - kGap / 2, Slot{std::move(name), offset, bytes});
  size_ = (offset + bytes + 15) / 16 * 16 + kGap;
  return offset;
}

std::string Layout::describe(size_t offset) const {
  if (slots_.empty()) return "byte " + std::to_string(offset);
  const Slot& slot = std::prev(slots_.upper_bound(offset))->second;
  return "byte " + std::to_string(static_cast<ptrdiff_t>(offset - slot.offset)) + " of the " +
         std::to_string(slot.bytes) + " of " + slot.name;
}

Buffer::Buffer(Layout layout, Memory memory)
    : layout_(std::move(layout)),
      memory_(memory),
      base_(static_cast<uint8_t*>(memory == Memory::heap ? nvshmem_malloc(size())
                                                         : platform::allocate(memory, size()))) {
  if (base_ == nullptr) abandon("out of memory");
}

Buffer::Buffer(size_t bytes, Memory memory) : Buffer(one_piece(bytes), memory) {}

Buffer::~Buffer() {
  if (memory_ == Memory::heap) {
    nvshmem_free(base_);
  } else {
    platform::release(memory_, base_);
  }
}

Bytes Buffer::reset(Bytes image) {
  if (image.size() != size()) abandon("an image has the wrong size");
  platform::copy(base_, image.data(), size());
  if (memory_ == Memory::heap) nvshmem_barrier_all();
  return image;
}

Bytes Buffer::reset(const Noise& noise) { return reset(noise.bytes(me(), 0, size())); }

Bytes Buffer::read() const {
  Bytes image(size());
  platform::copy(image.data(), base_, size());
  return image;
}

testing::AssertionResult Buffer::holds(const Bytes& expected) const {
  return compare(read(), expected);
}

testing::AssertionResult Buffer::compare(const Bytes& actual, const Bytes& expected) const {
  if (actual == expected) return testing::AssertionSuccess();
  if (expected.size() != size()) abandon("an image has the wrong size");
  size_t wrong = 0, first = 0, last = 0;
  for (size_t i = 0; i < size(); ++i) {
    if (actual[i] == expected[i]) continue;
    if (wrong++ == 0) first = i;
    last = i;
  }
  return testing::AssertionFailure()
         << wrong << " bytes are wrong.\nThe first, " << int{actual[first]} << " for "
         << int{expected[first]} << ", is " << layout_.describe(first) << ".\nThe last is "
         << layout_.describe(last) << ".";
}

std::vector<uint64_t> gather(const std::vector<uint64_t>& mine) {
  const size_t bytes = mine.size() * sizeof(uint64_t);
  Buffer shown(bytes);
  Bytes image(shown.size());
  std::memcpy(image.data(), mine.data(), bytes);
  shown.reset(image);
  std::vector<uint64_t> all(mine.size() * pes());
  for (int pe = 0; pe < pes(); ++pe) nvshmem_getmem(&all[pe * mine.size()], shown.at(), bytes, pe);
  return all;
}

bool same_on_all_pes(uint64_t mine) { return std::ranges::count(gather({mine}), mine) == pes(); }

}  // namespace conformance
