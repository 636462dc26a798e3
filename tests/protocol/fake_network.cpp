#include "tests/protocol/fake_network.h"

#include <algorithm>

namespace warpshmem::testing {

FakeNetwork::FakeNetwork(std::size_t pes) : senders_(pes), progress_([this] { make_progress(); }) {}

FakeNetwork::~FakeNetwork() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  progress_.join();
}

void FakeNetwork::send(int source, std::vector<Message> parts, std::size_t bytes) {
  const std::lock_guard lock(mutex_);
  ++sender(source).traffic.messages;
  sender(source).traffic.bytes += bytes;
  for (Message& part : parts) enqueue(sender(source), std::move(part));
  changed_.notify_one();
}

void FakeNetwork::send_and_wait(int source, Message message) {
  const std::lock_guard lock(mutex_);
  ++sender(source).traffic.messages;
  enqueue(sender(source), std::move(message));
  land(sender(source), last_number_);
}

void FakeNetwork::fence(int source) {
  const std::lock_guard lock(mutex_);
  ++sender(source).fences;
}

void FakeNetwork::drain(int source) {
  const std::lock_guard lock(mutex_);
  land_due(sender(source), Clock::time_point::max());
}

FakeNetwork::Traffic FakeNetwork::traffic_from(int source) {
  const std::lock_guard lock(mutex_);
  return sender(source).traffic;
}

bool FakeNetwork::InFlight::must_follow(const InFlight& earlier) const {
  const Message& other = earlier.message;
  if (other.target != message.target || other.kind == Kind::unordered) return false;
  if (earlier.fences < fences) return true;
  if (other.kind == Kind::put) return message.kind == Kind::signal && earlier.number == last_put;
  return other.kind != Kind::store && message.kind >= Kind::atomic &&
         other.address == message.address;
}

void FakeNetwork::enqueue(Sender& from, Message message) {
  // A few messages straggle, so that whole exchanges can overtake them. Puts nearly always do, so
  // that a missing drain shows.
  const bool is_put = message.kind == Kind::put;
  const bool straggles = (random_() % 16 == 0) != is_put;
  const std::chrono::microseconds delay(random_() % (straggles ? 2000 : 50));
  from.in_flight.push_back(
      {std::move(message), ++last_number_, from.fences, from.last_put, Clock::now() + delay});
  if (is_put) from.last_put = last_number_;
}

void FakeNetwork::land(Sender& from, std::size_t number) {
  const auto own = std::ranges::lower_bound(from.in_flight, number, {}, &InFlight::number);
  if (own->has_landed) return;
  if (own->message.kind != Kind::unordered) {
    for (auto earlier = from.in_flight.begin(); earlier != own; ++earlier) {
      if (own->must_follow(*earlier)) land(from, earlier->number);
    }
  }
  own->message.land();
  own->has_landed = true;
}

void FakeNetwork::land_due(Sender& from, Clock::time_point now) {
  std::vector<std::size_t> due;
  for (const InFlight& each : from.in_flight) {
    if (each.due <= now) due.push_back(each.number);
  }
  std::shuffle(due.begin(), due.end(), random_);
  for (const std::size_t number : due) land(from, number);
  std::erase_if(from.in_flight, [](const InFlight& each) { return each.has_landed; });
}

void FakeNetwork::make_progress() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    bool is_idle = true;
    for (Sender& each : senders_) {
      land_due(each, now);
      is_idle &= each.in_flight.empty();
    }
    if (is_idle) {
      changed_.wait(lock);
    } else {
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      lock.lock();
    }
  }
}

}  // namespace warpshmem::testing
