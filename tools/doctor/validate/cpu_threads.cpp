#include <thread>

#include "tools/doctor/validate/actors.h"
#include "tools/doctor/validate/direct_calls.h"

namespace warpshmem::doctor {

Actors cpu_threads(Resources& resources) {
  const auto play = [&state = resources.host_state()](const Step& step) {
    const unsigned count = step.check == Check::latency ? 1 : 4;
    StepResult result = {};
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (unsigned index = 0; index < count; ++index) {
      threads.emplace_back([&, index] {
        DirectCalls<HostThread> calls(state);
        Actor(calls, step, index, count, result).play();
      });
    }
    threads.clear();
    return result;
  };
  return {"threads", true, play};
}

}  // namespace warpshmem::doctor
