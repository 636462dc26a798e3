// Calls of warpshmem/api/typed_collectives.h in batches, on buffers in the heap and outside it.
#pragma once

#include <array>
#include <memory>
#include <optional>

#include "tests/conformance/harness/collectives.h"
#include "tests/conformance/harness/typed_numbers.h"

namespace conformance {

/// Empty for a host call.
using OptionalStream = std::optional<cudaStream_t>;

/// `scope` is the host's or a stream's.
inline OptionalStream stream_of(Scope scope) {
  return scope == Scope::stream ? OptionalStream(platform::usual_stream()) : std::nullopt;
}

#define CALL_TYPED(stream, name, ...) \
  ((stream) ? warpshmem_##name##_on_stream(__VA_ARGS__, *(stream)) : warpshmem_##name(__VA_ARGS__))

enum class Buffers : uint8_t {
  symmetric,
  shifted,   ///< in the heap, at an offset that differs between members by whole elements
  ordinary,  ///< outside the heap
  mixed,     ///< each member has its own kind of memory and byte alignment for each buffer
};
constexpr Buffers kAllBuffers[] = {Buffers::symmetric, Buffers::shifted, Buffers::ordinary,
                                   Buffers::mixed};

/// Where a buffer lies on this PE.
struct Slot {
  bool is_in_heap = false;
  size_t offset = 0;

  Slot operator+(size_t bytes) const { return {is_in_heap, offset + bytes}; }
};

/// The host's copy of all the buffers of a batch.
struct Image {
  Bytes heap;
  Bytes outside;

  uint8_t* at(Slot slot) { return &(slot.is_in_heap ? heap : outside).at(slot.offset); }
  const uint8_t* at(Slot slot) const { return &(slot.is_in_heap ? heap : outside).at(slot.offset); }
};

class Trials;

/// One call with its buffers and its serial reference. Its constructor takes slots from the batch,
/// with sizes that are the same on all PEs. The rest runs only on members.
class Trial {
 public:
  virtual ~Trial() = default;

  /// `seed` is new each time, and the same on all PEs.
  virtual void write_inputs(Image& image, uint64_t seed) = 0;
  [[nodiscard]] virtual int call(OptionalStream stream) const = 0;
  /// The same call by NVSHMEM's name, for the executors.
  [[nodiscard]] virtual Call named_call() const { abandon("NVSHMEM has no such call"); }
  /// Takes from `actual` only what may have several right values, and only if it is one of them.
  virtual void write_results(Image& expected, const Image& actual) = 0;
};

/// Calls that the members of a team make one after another. All PEs construct, fill and prepare
/// the batch alike; they may name different teams, or one that they are not in.
class Trials {
 public:
  explicit Trials(Team team = world(), Memory outside = Memory::device);

  template <class Kind>
  const Kind& add(const typename Kind::Spec& spec) {
    return static_cast<Kind&>(*trials_.emplace_back(std::make_unique<Kind>(*this, spec)));
  }

  /// Fills the buffers with new data. Nothing may be added after it.
  void prepare();
  void issue(OptionalStream stream) const;
  /// Once after each `prepare`, when the calls have ended.
  testing::AssertionResult verify();

  /// All three steps.
  testing::AssertionResult check(Scope scope);
  /// The same by NVSHMEM's names, which exist in the scopes of kernels too.
  testing::AssertionResult check_by_names(Scope scope);

  // For the trials.
  const Team& team() const { return team_; }
  const std::vector<int>& nodes() const { return nodes_; }
  Slot take(const std::string& name, size_t bytes, size_t width, Buffers buffers);
  uint8_t* address(Slot slot) const {
    return (slot.is_in_heap ? heap_ : outside_)->at(slot.offset);
  }

 private:
  Team team_;
  std::vector<int> nodes_;  ///< by rank
  Memory outside_memory_;
  Layout heap_layout_;
  Layout outside_layout_;
  std::optional<Buffer> heap_;
  std::optional<Buffer> outside_;
  std::vector<std::unique_ptr<Trial>> trials_;
  Image image_;
};

bool is_on_gpu();
bool are_all_mapped();

/// Sizes of a call's larger buffer that reach each algorithm of this backend and these routes.
std::vector<size_t> sizes_of_each_algorithm();

/// A size that takes several pieces through a team's scratch memory. Over a network it is less.
size_t size_of_several_pieces();

}  // namespace conformance
