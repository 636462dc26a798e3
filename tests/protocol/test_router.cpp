#include "tests/protocol/test_router.h"

#include <cstring>
#include <string>

namespace warpshmem::testing {

void Link::send(Kind kind, const void* address, std::function<void()> land) const {
  port_.network->send(port_.state.my_pe, {{kind, target_, address, std::move(land)}});
}

void Link::send_and_wait(Kind kind, const void* address, std::function<void()> land) const {
  port_.network->send_and_wait(port_.state.my_pe, {kind, target_, address, std::move(land)});
}

void Link::put(const ThreadGroup& group, void* to, const void* from, std::size_t bytes,
               Completion completion) const {
  if (mapped_) return mapped_->put(group, to, from, bytes, completion);
  if (group.rank() != 0) return;
  char* const remote = advance(to, distance());
  if (completion == Completion::at_quiet) {
    return send(Kind::put, to, [=] { std::memcpy(remote, from, bytes); });
  }
  const std::string payload(static_cast<const char*>(from), bytes);
  send(Kind::put, to, [=] { payload.copy(remote, bytes); });
}

void Link::get(const ThreadGroup& group, void* to, const void* from, std::size_t bytes,
               Completion completion) const {
  if (mapped_) return mapped_->get(group, to, from, bytes, completion);
  if (group.rank() != 0) return;
  const auto land = [=, remote = advance(from, distance())] { std::memcpy(to, remote, bytes); };
  if (completion == Completion::at_quiet) return send(Kind::unordered, from, land);
  send_and_wait(Kind::unordered, from, land);
}

void Link::put_strided(const ThreadGroup& group, const StridedWords& words) const {
  if (mapped_) return mapped_->put_strided(group, words);
  for (std::size_t i = group.rank(); i < words.count(); i += group.size()) {
    store(words.to(i), PlainAccess::load(words.from(i), words.width()), words.width());
  }
}

void Link::get_strided(const ThreadGroup& group, const StridedWords& words) const {
  if (mapped_) return mapped_->get_strided(group, words);
  for (std::size_t i = group.rank(); i < words.count(); i += group.size()) {
    PlainAccess::store(words.to(i), load(words.from(i), words.width()), words.width());
  }
}

void Link::store(void* to, std::uint64_t bits, unsigned width) const {
  char* const remote = advance(to, distance());
  if (!mapped_) return send(Kind::store, to, [=] { store_after_fence(remote, bits, width); });
  if (port_.release == Release::removed) return store_relaxed(remote, bits, width);
  mapped_->store(to, bits, width);
}

void Link::store_flags(void* to, Vector pair) const {
  store(to, pair.low, 8);
  store(advance(to, 8), pair.high, 8);
}

void Link::put_and_set(Thread /*poster*/, void* to, const void* from, std::size_t bytes,
                       std::uint64_t* flag, std::uint64_t value) const {
  const P2p remote(distance());
  std::vector<FakeNetwork::Message> parts;
  if (bytes != 0) {
    parts.push_back(
        {Kind::put, target_, to, [=] { std::memcpy(remote.address_of(to), from, bytes); }});
  }
  parts.push_back({bytes != 0 ? Kind::signal : Kind::atomic, target_, flag,
                   [=] { remote.store(flag, value, 8); }});
  port_.network->send(port_.state.my_pe, std::move(parts), bytes + sizeof value);
}

std::uint64_t Link::load(const void* from, unsigned width) const {
  if (mapped_) return mapped_->load(from, width);
  std::uint64_t bits = 0;
  send_and_wait(Kind::unordered, from,
                [&] { bits = load_relaxed(advance(from, distance()), width); });
  return bits;
}

std::uint64_t Link::atomic(const Atomic& atomic) const {
  if (atomic.follows_puts) {
    signal_after_put(atomic);
    return 0;
  }
  if (mapped_) return mapped_->atomic(atomic);
  const P2p remote(distance());
  std::uint64_t before = 0;
  if (atomic.fetches) {
    send_and_wait(Kind::atomic, atomic.address, [&] { before = remote.atomic(atomic); });
  } else {
    send(Kind::atomic, atomic.address, [=] { remote.atomic(atomic); });
  }
  return before;
}

void Link::signal_after_put(const Atomic& signal) const {
  const P2p remote(distance());
  if (!mapped_) return send(Kind::signal, signal.address, [=] { remote.atomic(signal); });
  if (port_.release == Release::kept) return static_cast<void>(mapped_->atomic(signal));
  if (signal.op == AtomicOp::swap) return store(signal.address, signal.operand, 8);
  auto* const word = reinterpret_cast<std::uint64_t*>(advance(signal.address, distance()));
  __atomic_fetch_add(word, signal.operand, __ATOMIC_RELAXED);
}

bool TestRouter::find_mapping(int pe, std::ptrdiff_t& distance) const {
  if (router_.find_mapping(pe, distance)) return true;
  distance = std::ptrdiff_t{1} << 60;
  return false;
}

void TestRouter::fence() const {
  router_.fence();
  if (port_.network != nullptr) port_.network->fence(state().my_pe);
}

void TestRouter::drain() const {
  router_.drain();
  if (port_.network != nullptr) port_.network->drain(state().my_pe);
}

Link TestRouter::data(Target target) const {
  if (std::ptrdiff_t distance = 0; !find_mapping(target.pe, distance))
    return {port_, target.pe, {}};
  return {port_, target.pe, router_.data(target)};
}

Link TestRouter::atomics(Target target, const Atomic& atomic) const {
  if (std::ptrdiff_t distance = 0; !find_mapping(target.pe, distance))
    return {port_, target.pe, {}};
  return {port_, target.pe, router_.atomics(target, atomic)};
}

}  // namespace warpshmem::testing
