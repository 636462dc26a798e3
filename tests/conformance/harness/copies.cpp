#include "tests/conformance/harness/copies.h"

namespace conformance {
namespace {

size_t extent(const Copy& copy, size_t stride) {
  return copy.count == 0 ? 0 : ((copy.count - 1) * stride + 1) * size_of(copy.element);
}

bool signals(Op op) { return within(op, Op::put_signal, Op::put_signal_nbi); }

std::string describe(Scope scope, const Copy& copy) {
  using std::to_string;
  return spelling(scope, copy.op, copy.element) + "(count " + to_string(copy.count) + ", skews " +
         to_string(copy.dst_skew) + " and " + to_string(copy.src_skew) + ", strides " +
         to_string(copy.dst_stride) + " and " + to_string(copy.src_stride) + ", PE +" +
         to_string(copy.steps) + ")";
}

}  // namespace

Copy random_copy(Op op, Element element, size_t count) {
  const size_t strides = within(op, Op::iput, Op::iget) ? 4 : 1;
  return {.op = op,
          .element = element,
          .count = count,
          .dst_skew = random_below(16),
          .src_skew = random_below(16),
          .dst_stride = 1 + random_below(strides),
          .src_stride = 1 + random_below(strides),
          .steps = static_cast<int>(random_below(pes())),
          .signal_op = random_below(2) == 0 ? NVSHMEM_SIGNAL_SET : NVSHMEM_SIGNAL_ADD};
}

Copies::Copies(Scope scope, const std::vector<Copy>& copies, Memory local)
    : scope_(scope), layout_(place(copies)), local_(layout_, local), remote_(layout_) {}

// Both buffers have one layout; a copy uses its source slot in one and its destination in the
// other.
Layout Copies::place(const std::vector<Copy>& copies) {
  Layout layout;
  for (const Copy& copy : copies) {
    const std::string name = describe(scope_, copy);
    const size_t size = size_of(copy.element);
    placed_.push_back(
        {copy, layout.add("dst of " + name, extent(copy, copy.dst_stride), copy.dst_skew * size),
         layout.add("src of " + name, extent(copy, copy.src_stride), copy.src_skew * size),
         signals(copy.op) ? layout.add("the signal of " + name, 8, 8) : 0, random_bits()});
  }
  return layout;
}

void Copies::prepare() {
  local_.reset(local_noise_ = Noise());
  remote_.reset(remote_noise_ = Noise());
}

Program Copies::program() const {
  Program program;
  for (const Placed& copy : placed_) {
    program.push_back({.op = copy.op,
                       .element = copy.element,
                       .dst = (is_get(copy.op) ? local_ : remote_).at(copy.dst),
                       .src = (is_get(copy.op) ? remote_ : local_).at(copy.src),
                       .dst_stride = static_cast<ptrdiff_t>(copy.dst_stride),
                       .src_stride = static_cast<ptrdiff_t>(copy.src_stride),
                       .count = copy.count,
                       .signal = remote_.at<uint64_t>(copy.signal),
                       .value = copy.signal_value,
                       .how = copy.signal_op,
                       .pe = neighbour(copy.steps)});
  }
  return program;
}

testing::AssertionResult Copies::verify() const {
  Bytes local = local_noise_.bytes(me(), 0, layout_.size());
  Bytes remote = remote_noise_.bytes(me(), 0, layout_.size());
  for (const Placed& copy : placed_) {
    const bool get = is_get(copy.op);
    const Bytes source = (get ? remote_noise_ : local_noise_)
                             .bytes(neighbour(get ? copy.steps : -copy.steps), copy.src,
                                    extent(copy, copy.src_stride));
    const bool dense = copy.dst_stride == 1 && copy.src_stride == 1;
    const size_t piece = dense ? source.size() : size_of(copy.element);
    for (size_t i = 0; i < (dense ? 1 : copy.count); ++i) {
      paste(get ? local : remote, copy.dst + i * copy.dst_stride * piece,
            std::span(source).subspan(i * copy.src_stride * piece, piece));
    }
    if (signals(copy.op)) {
      const uint64_t base = copy.signal_op == NVSHMEM_SIGNAL_ADD ? load(remote, copy.signal) : 0;
      store(remote, copy.signal, base + copy.signal_value);
    }
  }
  const testing::AssertionResult remote_result = remote_.holds(remote);
  return remote_result ? local_.holds(local) : remote_result;
}

testing::AssertionResult Copies::check() {
  prepare();
  run(scope_, program());
  return verify();
}

}  // namespace conformance
