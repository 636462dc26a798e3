// The one work of a batch whose operations run on several lanes.
#include <algorithm>

#include "lane.h"

namespace warpshmem::pytorch {
namespace {

class JointWork final : public c10d::Work {
 public:
  JointWork(std::vector<WorkPtr> parts, c10::Device device)
      : Work(-1, c10d::OpType::COALESCED), parts_(std::move(parts)), device_(device) {}

  bool isCompleted() override {
    return std::ranges::all_of(parts_, [](const WorkPtr& part) { return part->isCompleted(); });
  }
  [[nodiscard]] bool isSuccess() const override { return !exception(); }
  [[nodiscard]] std::exception_ptr exception() const override {
    for (const WorkPtr& part : parts_) {
      if (std::exception_ptr failure = part->exception()) return failure;
    }
    return nullptr;
  }

  Tensors result() override {
    Tensors all;
    for (const WorkPtr& part : parts_) std::ranges::move(part->result(), std::back_inserter(all));
    return all;
  }

  void blockCurrentStream() override { synchronize(); }
  void synchronize() override {
    for (const WorkPtr& part : parts_) part->synchronize();
    Work::synchronize();
  }

  bool wait(Timeout timeout) override {
    const auto deadline = std::chrono::steady_clock::now() + timeout;
    for (const WorkPtr& part : parts_) {
      const auto left = std::chrono::ceil<Timeout>(deadline - std::chrono::steady_clock::now());
      part->wait(timeout == kNoTimeout ? timeout : std::max(left, Timeout(1)));
    }
    Work::synchronize();
    return true;
  }

  FuturePtr getFuture() override {
    c10::List<FuturePtr> futures(c10::FutureType::create(c10::ListType::ofTensors()));
    for (const WorkPtr& part : parts_) futures.push_back(part->getFuture());
    // A GPU's futures are complete already. The callback of one runs on a stream of its own, which
    // then waits for the others.
    const FuturePtr first =
        device_.is_cuda() && !futures.empty() ? futures.get(0) : c10::collectAll(futures);
    return first->then(
        [futures, results = result()](c10::ivalue::Future& ended) {
          ended.waitAndThrow();
          for (const FuturePtr& future : futures.vec()) future->waitAndThrow();
          return c10::IValue(results);
        },
        c10::ListType::ofTensors());
  }

 private:
  std::vector<WorkPtr> parts_;
  c10::Device device_;
};

}  // namespace

WorkPtr join_works(std::vector<WorkPtr> parts, c10::Device device) {
  if (parts.size() == 1) return parts.front();
  return c10::make_intrusive<JointWork>(std::move(parts), device);
}

}  // namespace warpshmem::pytorch
