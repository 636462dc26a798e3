#include <cstring>

#include "core/api/team_caller.h"
#include "tools/doctor/validate/actors.h"
#include "tools/doctor/validate/checks.h"
#include "transports/kernel_access.h"

namespace warpshmem::doctor {
namespace {

/// The calls of the host or of a stream, on memory that the host may be unable to touch.
class HostCalls {
 public:
  using Group = Thread;

  HostCalls(Device& device, OptionalStream on_stream, const std::function<void()>& await_stream)
      : device_(device), on_stream_(on_stream), await_stream_(await_stream) {}

  [[nodiscard]] uint32_t count() const { return count_; }

  /// Streams have no channels, so a quiet stands in for a channel's order.
  void put(void* to, const void* from, size_t bytes, Target target, Completion completion) {
    if (!on_stream_ || completion != Completion::deferred) {
      return next().put(on_stream_, to, from, bytes, allowed(target), completion);
    }
    next().put(on_stream_, to, from, bytes, allowed(target), Completion::at_quiet);
    quiet(target);
  }
  void get(void* to, const void* from, size_t bytes, Target target, Completion completion) {
    next().get(on_stream_, to, from, bytes, allowed(target), completion);
  }
  void put_signal(void* to, const void* from, size_t bytes, const Signal& signal, Target target,
                  Completion completion) {
    next().put_signal(on_stream_, to, from, bytes, signal, allowed(target), completion);
  }
  void move_strided(const Strided& strided, Target target, bool puts) {
    if (puts) return next().put_strided(on_stream_, strided, target);
    next().get_strided(on_stream_, strided, target);
  }
  void store(void* to, uint64_t bits, unsigned width, Target target) {
    next().store(on_stream_, to, bits, width, allowed(target));
  }
  uint64_t load(const void* from, unsigned width, Target target) {
    return next().load(on_stream_, from, width, target);
  }
  uint64_t atomic(const Atomic& atomic, Target target) {
    return next().atomic(on_stream_, atomic, allowed(target));
  }
  void wait_until(const uint64_t* word, uint64_t least) {
    next().wait(on_stream_,
                condition_on(true, WaitCondition::Goal::value, word, NVSHMEM_CMP_GE, least));
  }
  /// Nor have they a fence.
  void fence() { on_stream_ ? next().quiet(on_stream_) : next().fence(); }
  void quiet(Target /*channel*/) { next().quiet(on_stream_); }

  void fill(unsigned char* at, size_t bytes, uint64_t seed) {
    unsigned char* const pattern = copy_of_size(bytes);
    for (size_t i = 0; i < bytes; ++i) pattern[i] = pattern_byte(seed, i);
    await_stream_();
    device_.write(at, pattern, bytes);
  }
  /// It lasts until the next fill or view.
  const unsigned char* view(const void* at, size_t bytes) {
    unsigned char* const copy = copy_of_size(bytes);
    await_stream_();
    read_own(device_, copy, at, bytes);
    return copy;
  }

 private:
  Operations& next() {
    ++count_;
    return device_.operations();
  }
  [[nodiscard]] Target allowed(Target target) const {
    return on_stream_ ? Target{target.pe} : target;
  }
  unsigned char* copy_of_size(size_t bytes) {
    copy_.resize(divide_up(bytes, sizeof copy_[0]));
    return reinterpret_cast<unsigned char*>(copy_.data());
  }

  Device& device_;
  OptionalStream on_stream_;
  const std::function<void()>& await_stream_;
  std::vector<uint64_t> copy_;
  uint32_t count_ = 0;
};

/// The slices are equal, so these two kinds have the results of an alltoall and of a ring's shift.
void run_messages(const TeamCaller& caller, Collective call, const OobGroup& members) {
  const std::size_t size = members.pes().size();
  if (call.kind == CallKind::alltoallv) {
    const std::vector<std::int64_t> ones(size, 1);
    const warpshmem_slices_t slices = {ones.data(), nullptr, size};
    call.row_length = static_cast<std::uint32_t>(std::exchange(call.extent.count, 0));
    return caller.alltoallv(call, slices, slices);
  }
  const auto message = [&](const void* buffer, std::size_t ahead) {
    const auto peer = static_cast<int>((static_cast<std::size_t>(members.rank()) + ahead) % size);
    return warpshmem_message_t{const_cast<void*>(buffer), call.count(), WARPSHMEM_UINT64, peer};
  };
  const warpshmem_message_t sent = message(call.source, 1);
  const warpshmem_message_t received = message(call.destination, size - 1);
  caller.send_and_receive({&sent, 1}, {&received, 1});
}

}  // namespace

Actors host_actor(Job& job, const char* name, OptionalStream on_stream,
                  const std::function<void()>& await_stream) {
  const auto play = [&job, on_stream, await_stream](const Step& step) {
    StepResult result = {};
    HostCalls calls(job.resources()->device(), on_stream, await_stream);
    Actor(calls, step, 0, 1, result).play();
    await_stream();
    return result;
  };
  const auto collective = [&job, on_stream, await_stream](const Collective& call) {
    const TeamCaller caller(job, "the doctor's collective", on_stream, call.team);
    if (call.kind == CallKind::alltoallv || call.kind == CallKind::send) {
      run_messages(caller, call, *job.teams().at(call.team).members);
    } else {
      caller.collective(call);
    }
    await_stream();
  };
  return {name, true, play, collective, true, !on_stream};
}

void read_own(Device& device, void* to, const void* from, std::size_t bytes) {
  if (KernelAccess* const gpu = device.kernel_access()) return gpu->read(to, from, bytes);
  std::memcpy(to, from, bytes);
}

}  // namespace warpshmem::doctor
