// A GPU's grid on one CPU thread, so that the kernels' lanes, warps and barriers run as they would.
// Each thread is a fiber, which runs as far as it can before another does. So a missing barrier
// shows, and so does one that not all threads reach.
#pragma once

#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>

namespace warpshmem::testing {

class ModelBlock {
 public:
  static constexpr int kThreads = 64;
  static constexpr int kBlocks = 3;

  struct Worker {
    static constexpr int kLanes = 32;
    ModelBlock& model;
    int block_number;
    int number;

    [[nodiscard]] int block() const { return block_number; }
    static int blocks() { return kBlocks; }
    [[nodiscard]] int thread() const { return number; }
    static int threads() { return kThreads; }
    void sync_block() const { model.meet(model.block_barrier_, kThreads); }
    void sync_warp() const { model.meet(model.warp_barriers_[number / kLanes], kLanes); }
    [[nodiscard]] bool any(bool holds) const {
      model.values_[number] = holds ? 1 : 0;
      sync_block();
      const bool has_vote = std::ranges::count(model.values_, 1.0F) != 0;
      sync_block();
      return has_vote;
    }
    [[nodiscard]] float from_lane(float value, int x) const {
      model.values_[number] = value;
      sync_warp();
      const float other = model.values_[number ^ x];
      sync_warp();
      return other;
    }
    static void add(std::uint32_t& word, std::uint32_t amount) { word += amount; }
    static void set_bits(std::uint32_t& word, std::uint32_t bits) { word |= bits; }
    static int count_bits(std::uint32_t bits) { return __builtin_popcount(bits); }
  };

  void run(int block, std::function<void(const Worker&)> kernel) {
    kernel_ = std::move(kernel);
    block_ = block;
    running = this;
    for (Fiber& fiber : *fibers_) {
      getcontext(&fiber.context);
      fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
      fiber.context.uc_link = &scheduler_;
      fiber.has_ended = false;
      fiber.barrier = nullptr;
      makecontext(&fiber.context, start, 0);
    }
    is_backwards_ = !is_backwards_;
    while (!std::ranges::all_of(*fibers_, &Fiber::has_ended)) {
      if (!resume_each()) throw std::logic_error("not all threads reach a barrier");
    }
  }

 private:
  struct Barrier {
    int arrivals = 0;
    int round = 0;
  };
  struct Fiber {
    ucontext_t context;
    const Barrier* barrier;
    int round;
    bool has_ended;
    std::array<char, 64 << 10> stack;
  };

  static void start() {
    ModelBlock& model = *running;
    model.kernel_({model, model.block_, model.current_});
    (*model.fibers_)[model.current_].has_ended = true;
  }

  bool resume_each() {
    bool has_moved = false;
    for (int i = 0; i < kThreads; ++i) {
      current_ = is_backwards_ ? kThreads - 1 - i : i;
      Fiber& fiber = (*fibers_)[current_];
      if (fiber.has_ended || (fiber.barrier != nullptr && fiber.barrier->round == fiber.round))
        continue;
      has_moved = true;
      swapcontext(&scheduler_, &fiber.context);
    }
    return has_moved;
  }

  void meet(Barrier& barrier, int members) {
    Fiber& fiber = (*fibers_)[current_];
    fiber.barrier = &barrier;
    fiber.round = barrier.round;
    if (++barrier.arrivals == members) barrier = {0, barrier.round + 1};
    swapcontext(&fiber.context, &scheduler_);
  }

  static inline thread_local ModelBlock* running = nullptr;
  std::unique_ptr<std::array<Fiber, kThreads>> fibers_ =
      std::make_unique_for_overwrite<std::array<Fiber, kThreads>>();
  std::function<void(const Worker&)> kernel_;
  ucontext_t scheduler_ = {};
  Barrier block_barrier_;
  std::array<Barrier, kThreads / Worker::kLanes> warp_barriers_;
  std::array<float, kThreads> values_ = {};
  int block_ = 0;
  int current_ = 0;
  bool is_backwards_ = false;
};

}  // namespace warpshmem::testing
