// All the kernels behind one call, for whatever runs them on a CPU.
#pragma once

#include "moe/protocol/combine.h"
#include "moe/protocol/control.h"
#include "moe/protocol/pack.h"
#include "moe/protocol/unpack.h"

namespace warpshmem::moe {

/// What a GPU has in a block's shared memory.
struct BlockMemory {
  PackMemory pack;
  UnpackMemory unpack;
  PushMemory push;
  SumMemory sum;
  ControlMemory control;
};

template <class W, class Job>
void run_kernel(Kernel kernel, const W& w, const Job& job, const Context& c, const Step& step,
                BlockMemory& m) {
  switch (kernel) {
    case Kernel::pack:
      return Packer<W>(w, c, step, m.pack).run();
    case Kernel::unpack:
      return Unpacker<W>(w, c, step, m.unpack).run();
    case Kernel::push:
      return push(w, c, step, m.push);
    case Kernel::sum:
      return Summer<W>(w, c, step, m.sum).run();
    case Kernel::control:
      return Controller<W, Job>(w, job, c, step, m.control).run();
  }
}

/// One CPU thread as the whole grid.
struct SoleWorker {
  static constexpr int kLanes = 1;
  static int block() { return 0; }
  static int blocks() { return 1; }
  static int thread() { return 0; }
  static int threads() { return 1; }
  static void sync_block() {}
  static void sync_warp() {}
  static bool any(bool holds) { return holds; }
  static void add(uint32_t& word, uint32_t amount) { word += amount; }
  static void set_bits(uint32_t& word, uint32_t bits) { word |= bits; }
  static int count_bits(uint32_t bits) { return __builtin_popcount(bits); }
};

}  // namespace warpshmem::moe
