// The `caller` of warpshmem/api/calls.h for the host and for streams: it checks the arguments, and
// hands the call to its job's backend.
#pragma once

#include "core/api/boundary.h"

namespace warpshmem {

class HostCaller {
 public:
  /// `has_result` says whether the entry point `call` can return a code.
  HostCaller(const ApiCall& call, OptionalStream on_stream, bool has_result)
      : call_(call), on_stream_(on_stream), has_result_(has_result) {}

  void put(void* to, const void* from, Extent extent, Target target,
           Completion completion) const noexcept;
  void get(void* to, const void* from, Extent extent, Target target,
           Completion completion) const noexcept;
  void put_signal(void* to, const void* from, Extent extent, const Signal& signal, Target target,
                  Completion completion) const noexcept;
  void put_strided(const Strided& strided, Target target) const noexcept;
  void get_strided(const Strided& strided, Target target) const noexcept;
  void store(void* to, std::uint64_t bits, unsigned width, Target target) const noexcept;
  std::uint64_t load(const void* from, unsigned width, Target target) const noexcept;
  std::uint64_t atomic(const Atomic& atomic, Target target) const noexcept;
  void signal(const Signal& signal, Target target) const noexcept;
  std::uint64_t wait(const WaitCondition& condition) const noexcept;
  void fence() const noexcept;
  void quiet() const noexcept;
  /// The host's calls are few, so it completes them all.
  void quiet(const Channels& /*channels*/) const noexcept { quiet(); }
  /// A source is free at the latest when its put is complete.
  void flush() const noexcept { quiet(); }
  int is_in_region(std::uint32_t hints, int* is_active) const noexcept;
  int collective(const Collective& call) const noexcept;

  [[nodiscard]] int my_pe() const noexcept;
  [[nodiscard]] int n_pes() const noexcept;
  [[nodiscard]] int channel_count() const noexcept;
  [[nodiscard]] int team_rank(int team) const noexcept;
  [[nodiscard]] int team_size(int team) const noexcept;
  [[nodiscard]] int translate(int from_team, int rank, int to_team) const noexcept;
  void* peer_pointer(const void* address, int pe) const noexcept;
  void* multicast_pointer(int team, const void* address) const noexcept;
  void global_exit(int status) const noexcept;

 private:
  /// Gives `action(operations, checks)` for a call that takes a symmetric address.
  template <class Action>
  auto on_heap(Action action) const noexcept;
  /// What the host's region makes of a put or a get.
  [[nodiscard]] Completion in_region(Operations& operations, Completion completion) const;
  [[nodiscard]] Team* find_team(int handle) const noexcept;

  ApiCall call_;
  OptionalStream on_stream_;
  bool has_result_;
};

}  // namespace warpshmem
