// The Caller of a file that defines WARPSHMEM_CHECKED: it tests the arguments first, and ends the
// job with the call's name and the thread's place if one is wrong.
#pragma once

#include "argument_checks.h"
#include "caller.h"

namespace warpshmem {

template <class Group, class Routes>
class CheckedCaller : public Caller<Group, Routes> {
 public:
  WARPSHMEM_INLINE CheckedCaller(const Group& group, const Routes& routes, const char* name)
      : Base(group, routes), check_(routes.state(), {routes, name}) {}

  WARPSHMEM_INLINE void put(void* to, const void* from, Extent extent, Target target,
                            Completion completion) const {
    check_.transfer(to, from, extent, target);
    Base::put(to, from, extent, target, completion);
  }
  WARPSHMEM_INLINE void get(void* to, const void* from, Extent extent, Target target,
                            Completion completion) const {
    check_.transfer(from, to, extent, target);
    Base::get(to, from, extent, target, completion);
  }
  WARPSHMEM_INLINE void put_signal(void* to, const void* from, Extent extent, const Signal& signal,
                                   Target target, Completion completion) const {
    check_.transfer(to, from, extent, target);
    check_.signal(signal, target);
    Base::put_signal(to, from, extent, signal, target, completion);
  }
  WARPSHMEM_INLINE void put_strided(const Strided& strided, Target target) const {
    check_.strided(strided.destination, strided.destination_stride, strided.source, strided.extent,
                   target);
    Base::put_strided(strided, target);
  }
  WARPSHMEM_INLINE void get_strided(const Strided& strided, Target target) const {
    check_.strided(strided.source, strided.source_stride, strided.destination, strided.extent,
                   target);
    Base::get_strided(strided, target);
  }
  WARPSHMEM_INLINE void store(void* to, uint64_t bits, unsigned width, Target target) const {
    check_.word(to, width, target);
    Base::store(to, bits, width, target);
  }
  WARPSHMEM_INLINE uint64_t load(const void* from, unsigned width, Target target) const {
    check_.word(from, width, target);
    return Base::load(from, width, target);
  }
  WARPSHMEM_INLINE uint64_t atomic(const Atomic& atomic, Target target) const {
    check_.atomic(atomic, target);
    return Base::atomic(atomic, target);
  }
  WARPSHMEM_INLINE void signal(const Signal& signal, Target target) const {
    check_.signal(signal, target);
    Base::signal(signal, target);
  }
  WARPSHMEM_INLINE uint64_t wait(const WaitCondition& condition) const {
    check_.wait(condition);
    return Base::wait(condition);
  }
  template <class Call>
  WARPSHMEM_INLINE int collective(const Call& call) const {
    if (const int members = Base::team_size(call.team); members > 0 && moves_data(Call::kind)) {
      check_.device_collective(call, members);
    }
    return Base::collective(call);
  }
  WARPSHMEM_INLINE void check_range(const void* symmetric, size_t bytes, Target target) const {
    check_.transfer(symmetric, symmetric, {bytes, 1}, target);
  }

 private:
  using Base = Caller<Group, Routes>;

  /// The first thread to find a fault reports it.
  struct Refuse {
    Routes routes;
    const char* name;

    [[noreturn]] WARPSHMEM_INLINE void operator()(const Fault& fault) const {
      const DeviceState& state = routes.state();
      const auto describe = [&](BadCall& call) {
        WARPSHMEM_NO_UNROLL
        for (unsigned i = 0; i + 1 < sizeof call.name && name[i] != 0; ++i) call.name[i] = name[i];
        call.fault = fault;
        call.place = grid_place();
      };
      if (state.reports != nullptr && !state.reports->bad_call.write(describe))
        halt(state.abort_flag);
      routes.raise(fault.error, fault.detail);
    }
  };

  ArgumentChecks<Refuse> check_;
};

}  // namespace warpshmem
