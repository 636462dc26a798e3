// Many puts and gets in one program, and the serial reference for them.
#pragma once

#include "tests/conformance/harness/suite.h"

namespace conformance {

struct Copy {
  Op op;  ///< from Op::put to Op::iget
  Element element = Element::mem;
  size_t count = 0;
  size_t dst_skew = 0;  ///< elements past a 16-byte boundary
  size_t src_skew = 0;
  size_t dst_stride = 1;
  size_t src_stride = 1;
  int steps = 1;  ///< how far round the ring the other PE is
  int signal_op = NVSHMEM_SIGNAL_ADD;
};

/// A copy with random skews, peer, signal operation and, where it has them, strides.
Copy random_copy(Op op, Element element, size_t count);

/// Every PE makes the same copies, each between slots of its own.
class Copies {
 public:
  Copies(Scope scope, const std::vector<Copy>& copies, Memory local = Memory::heap);

  /// Fills the buffers with new random data. Collective.
  void prepare();
  Program program() const;

  /// To be called once all PEs' programs are complete.
  testing::AssertionResult verify() const;

  /// All three steps.
  testing::AssertionResult check();

  const Buffer& local() const { return local_; }

 private:
  struct Placed : Copy {
    size_t dst;
    size_t src;
    size_t signal;
    uint64_t signal_value;
  };
  Layout place(const std::vector<Copy>& copies);

  Scope scope_;
  std::vector<Placed> placed_;
  Layout layout_;
  Buffer local_;
  Buffer remote_;
  Noise local_noise_;
  Noise remote_noise_;
};

}  // namespace conformance
