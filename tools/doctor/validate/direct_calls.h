// The calls of an actor that runs the device code: in a kernel, or on a thread of the CPU backend.
#pragma once

#include "tools/doctor/validate/checks.h"
#include "warpshmem/api/caller.h"
#include "warpshmem/transport/router.h"

// Each call is compiled once, since nvcc takes long over every copy that it inlines.
#ifdef __CUDACC__
#define WARPSHMEM_CALL_SITE __device__ __noinline__
#else
#define WARPSHMEM_CALL_SITE
#endif

namespace warpshmem::doctor {

/// Those that one thread makes, whatever its group.
class WordCalls {
 public:
  explicit WARPSHMEM_ACTOR_CODE WordCalls(const DeviceState& state) : state_(state) {}

  [[nodiscard]] WARPSHMEM_ACTOR_CODE uint32_t count() const { return count_; }

  WARPSHMEM_CALL_SITE void store(void* to, uint64_t bits, unsigned width, Target target) {
    next<Thread>().store(to, bits, width, target);
  }
  WARPSHMEM_CALL_SITE uint64_t load(const void* from, unsigned width, Target target) {
    return next<Thread>().load(from, width, target);
  }
  WARPSHMEM_CALL_SITE uint64_t atomic(const Atomic& atomic, Target target) {
    return next<Thread>().atomic(atomic, target);
  }
  WARPSHMEM_CALL_SITE void wait_until(const uint64_t* word, uint64_t least) {
    next<Thread>().wait(
        condition_on(true, WaitCondition::Goal::value, word, NVSHMEM_CMP_GE, least));
  }
  WARPSHMEM_CALL_SITE void fence() { next<Thread>().fence(); }
  /// Of one channel, or with NVSHMEMX_PE_ALL of everything.
  WARPSHMEM_CALL_SITE void quiet(Target channel) {
    next<Thread>().quiet({channel.pe, &channel.channel, 1});
  }

 protected:
  template <class Group>
  WARPSHMEM_ACTOR_CODE Caller<Group, Router> next() {
    ++count_;
    return {{}, Router(state_)};
  }

 private:
  const DeviceState& state_;
  uint32_t count_ = 0;
};

template <class Threads>
class DirectCalls : public WordCalls {
 public:
  using Group = Threads;

  explicit WARPSHMEM_ACTOR_CODE DirectCalls(const DeviceState& state) : WordCalls(state) {}

  WARPSHMEM_CALL_SITE void put(void* to, const void* from, size_t bytes, Target target,
                               Completion completion) {
    next<Group>().put(to, from, {bytes, 1}, target, completion);
  }
  WARPSHMEM_CALL_SITE void get(void* to, const void* from, size_t bytes, Target target,
                               Completion completion) {
    next<Group>().get(to, from, {bytes, 1}, target, completion);
  }
  WARPSHMEM_CALL_SITE void put_signal(void* to, const void* from, size_t bytes,
                                      const Signal& signal, Target target, Completion completion) {
    next<Group>().put_signal(to, from, {bytes, 1}, signal, target, completion);
  }
  WARPSHMEM_CALL_SITE void move_strided(const Strided& strided, Target target, bool puts) {
    if (puts) return next<Group>().put_strided(strided, target);
    next<Group>().get_strided(strided, target);
  }

  static WARPSHMEM_ACTOR_CODE void fill(unsigned char* at, size_t bytes, uint64_t seed) {
    for (size_t i = Group::rank(); i < bytes; i += Group::size()) at[i] = pattern_byte(seed, i);
    Group::sync();
  }
  static WARPSHMEM_ACTOR_CODE const unsigned char* view(const void* at, size_t /*bytes*/) {
    return static_cast<const unsigned char*>(at);
  }
};

}  // namespace warpshmem::doctor
