// A thread that runs one endpoint for the proxy. A provider over sockets copies every byte in the
// thread that posts or polls, so one thread cannot fill a fast link.
#pragma once

#include <deque>

#include "transports/progress_thread.h"
#include "transports/proxy/endpoint.h"

namespace warpshmem::proxy {

/// The proxy's thread makes all calls.
class Worker {
 public:
  /// Hands an operation to the endpoint, or gives false if that has no room.
  using Start = std::function<bool(Endpoint&, Operation&)>;

  /// `begin` runs first in the new thread.
  Worker(Endpoint& endpoint, std::function<void()> begin);

  /// The worker repeats `start` until it succeeds. A later poll() runs the operation's `done`.
  void post(Operation& operation, Start start);
  /// Tells whether any operation has ended. Throws what has ended the worker.
  bool poll();

  /// Ends the thread. Its operations stay with the endpoint, which must close before this goes.
  void stop() { thread_.stop(); }
  void wake() { thread_.wake(); }
  /// The caller may use the endpoint while it holds the lock.
  [[nodiscard]] std::unique_lock<std::mutex> pause() { return thread_.pause(); }

 private:
  struct Job : Operation {
    Operation* for_whom = nullptr;
    Start start;
    std::size_t bytes = 0;
    int error = 0;
  };

  Job& free_job();
  bool step();

  Endpoint& endpoint_;
  std::deque<Job> jobs_;
  std::vector<Job*> free_;
  std::vector<Job*> unstarted_;  ///< the worker's own

  std::mutex mutex_;  ///< for the next three
  std::vector<Job*> posted_;
  std::vector<Job*> ended_;
  std::optional<Error> failure_;
  std::atomic<bool> has_posts_ = false;
  std::atomic<bool> has_news_ = false;
  ProgressThread thread_;
};

}  // namespace warpshmem::proxy
