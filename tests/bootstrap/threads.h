// Jobs whose PEs are threads of the test, joined by real sockets.
#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/join.h"

namespace warpshmem {

inline Settings loopback_settings(double timeout = 30) {
  Settings settings = default_settings();
  settings.socket_interface = "=lo";
  settings.timeout = Seconds(timeout);
  return settings;
}

inline Deadline soon() { return Deadline::after(Seconds(30)); }

/// The message of the Error that `body` throws; empty if it throws none.
inline std::string error_of(const std::function<void()>& body) {
  try {
    body();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// Runs `body(i)` for each i below `count` at the same time, and gives the error of each.
inline std::vector<std::string> in_parallel(int count, const std::function<void(int)>& body) {
  std::vector<std::string> errors(count);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([&, i] { errors[i] = error_of([&] { body(i); }); });
  }
  for (std::thread& thread : threads) thread.join();
  return errors;
}

/// A job that PEs can join, with rank 0 as its root.
class LocalJob {
 public:
  explicit LocalJob(int size) : size_(size) {}

  [[nodiscard]] RootHandle root_handle() const { return {listener_->address(), token_}; }

  [[nodiscard]] JoinInfo join_info(int rank) const {
    return {rank, size_, root_handle(), rank == 0 ? listener_ : nullptr};
  }

  [[nodiscard]] std::unique_ptr<Control> join_as(int rank, double timeout = 30) const {
    return join(loopback_settings(), join_info(rank), Deadline::after(Seconds(timeout)));
  }

  /// Every PE's Control, by rank.
  [[nodiscard]] std::vector<std::unique_ptr<Control>> join_all() const {
    std::vector<std::unique_ptr<Control>> controls(size_);
    for (const auto& error : in_parallel(size_, [&](int pe) { controls[pe] = join_as(pe); })) {
      if (!error.empty()) throw Error(Status::internal, error);
    }
    return controls;
  }

 private:
  int size_;
  Token token_ = Token::random();
  std::shared_ptr<const Listener> listener_ = std::make_shared<Listener>(loopback_settings());
};

inline Allgather of_all(const Control& control, std::uint64_t number,
                        std::string purpose = "test") {
  return {0, number, control.size(), control.rank(), std::move(purpose)};
}

}  // namespace warpshmem
