// Checks of a host call's arguments. Each throws an error that names the bad value.
#pragma once

#include "core/job/resources.h"

namespace warpshmem {

class ArgumentChecks {
 public:
  explicit ArgumentChecks(Resources& resources) : resources_(resources) {}

  /// Gives the size in bytes.
  std::size_t transfer(const void* remote, const void* local, Extent extent, Target target) const;
  void strided(const void* remote, std::ptrdiff_t stride, const void* local, Extent extent,
               Target target) const;
  void word(const void* address, unsigned width, Target target) const;
  void atomic(const Atomic& atomic, Target target) const;
  void signal(const Signal& signal, Target target) const;
  void wait(const WaitCondition& condition) const;
  void collective(const Collective& call, const TeamShape& shape) const;

 private:
  void peer(Target target) const;
  void symmetric(const void* address, std::size_t bytes) const;
  [[noreturn]] void fault(DeviceError error, int detail) const;

  Resources& resources_;
};

}  // namespace warpshmem
