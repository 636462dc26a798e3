// A network that delays and reorders operations as far as the transport contract allows.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

namespace warpshmem::testing {

/// Of one PE's messages to another, only these keep their order: those with a fence between them,
/// atomics on the same word, and a signal with the put just before it.
class FakeNetwork {
 public:
  enum class Kind {
    put,
    store,
    atomic,
    signal,     ///< an atomic that follows the last put
    unordered,  ///< a get: not even a fence holds it back
  };

  struct Message {
    Kind kind;
    int target;
    const void* address;
    std::function<void()> land;
  };

  explicit FakeNetwork(std::size_t pes);
  FakeNetwork(const FakeNetwork&) = delete;
  FakeNetwork& operator=(const FakeNetwork&) = delete;
  ~FakeNetwork();

  /// Sends the parts of one operation, which count as one message but land apart.
  void send(int source, std::vector<Message> parts, std::size_t bytes = 0);
  /// Returns once the message has landed. Others land only if they must come first.
  void send_and_wait(int source, Message message);
  void fence(int source);
  /// Lands all that `source` has in flight.
  void drain(int source);

  struct Traffic {
    std::size_t messages = 0;
    std::size_t bytes = 0;  ///< of collectives alone
  };
  [[nodiscard]] Traffic traffic_from(int source);

 private:
  using Clock = std::chrono::steady_clock;

  struct InFlight {
    Message message;
    std::size_t number;
    std::size_t fences;    ///< made by its sender before it
    std::size_t last_put;  ///< the number of its sender's last put before it
    Clock::time_point due;
    bool has_landed = false;

    [[nodiscard]] bool must_follow(const InFlight& earlier) const;
  };

  struct Sender {
    std::vector<InFlight> in_flight;  // in the order sent
    std::size_t fences = 0;
    std::size_t last_put = 0;
    Traffic traffic;
  };

  Sender& sender(int pe) { return senders_[static_cast<std::size_t>(pe)]; }
  void enqueue(Sender& from, Message message);
  static void land(Sender& from, std::size_t number);
  void land_due(Sender& from, Clock::time_point now);
  void make_progress();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Sender> senders_;
  std::size_t last_number_ = 0;
  std::minstd_rand random_{1};
  bool stopping_ = false;
  std::thread progress_;
};

}  // namespace warpshmem::testing
