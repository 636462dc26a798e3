#include "perftest/moe/layer.cuh"
#include "perftest/trial.h"

namespace warpshmem::perf {
namespace {

constexpr int kLocalExperts = 32;
static_assert(kMoeChoices == moe::kTopK && info(Operation::moe).element_bytes == 2 * kMoeHidden);

class MoeTrial final : public Trial {
 public:
  MoeTrial(const Case& measured, Job& job) : measured_(measured), job_(job), batch_(new_batch()) {}

  void reset() override { batch_ = new_batch(); }

  double run(int iterations) override {
    Work work;
    work.iterations = iterations;
    work.exchange = &layer_.exchange();
    return job_.maximum(job_.backend().time(measured_, work));
  }

  Check check() override {
    const bool right =
        layer_.has_output_for(batch_, [](int, __nv_bfloat16 value) { return value; });
    return job_.maximum(right ? 0 : 1) == 0 ? Check::ok : Check::wrong;
  }

 private:
  moe::Batch new_batch() {
    return layer_.load_random_batch(++seed_,
                                    std::vector<double>(layer_.exchange().all_experts(), 1));
  }

  const Case& measured_;
  Job& job_;
  unsigned seed_ = 0;
  moe::Layer layer_{kMoeTokens, kMoeHidden, kLocalExperts};
  moe::Batch batch_;
};

}  // namespace

std::unique_ptr<Trial> make_moe_trial(const Case& measured, Job& job) {
  return std::make_unique<MoeTrial>(measured, job);
}

void launch_moe(Grid grid, const Work& work) {
  for (int i = 0; i < work.iterations; ++i) {
    moe::dispatch<<<grid.blocks, grid.threads, 0, work.stream>>>(*work.exchange);
    moe::combine<<<grid.blocks, grid.threads, 0, work.stream>>>(*work.exchange);
  }
}

}  // namespace warpshmem::perf
