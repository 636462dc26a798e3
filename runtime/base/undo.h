// Ownership of a resource that a C library hands out: the action that gives it back.
#pragma once

#include <functional>
#include <utility>

namespace warpshmem {

class Undo {
 public:
  Undo() = default;
  /// `action` must not throw.
  explicit Undo(std::function<void()> action) : action_(std::move(action)) {}
  Undo(Undo&& other) noexcept : action_(std::exchange(other.action_, nullptr)) {}
  Undo& operator=(Undo&& other) noexcept {
    std::swap(action_, other.action_);
    return *this;
  }
  ~Undo() {
    if (action_) action_();
  }

  /// One that runs `later` first, and then this.
  [[nodiscard]] Undo then(Undo later) && {
    return Undo(
        [first = std::exchange(later.action_, nullptr), last = std::exchange(action_, nullptr)] {
          if (first) first();
          if (last) last();
        });
  }

  void dismiss() { action_ = nullptr; }

 private:
  std::function<void()> action_;
};

}  // namespace warpshmem
