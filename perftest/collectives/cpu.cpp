#include <chrono>
#include <cstring>
#include <list>

#include "perftest/collectives/processor.h"

namespace warpshmem::perf {
namespace {

class Cpu final : public Processor {
 public:
  [[nodiscard]] std::string gpu() const override { return {}; }
  [[nodiscard]] CUstream_st* stream() const override { return nullptr; }
  char* allocate(std::size_t bytes) override { return buffers_.emplace_back(bytes).data(); }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void clear(void* to, std::size_t bytes) override { std::memset(to, 0, bytes); }

  Batches time(const std::function<void()>& batch, int repetitions) override {
    using Clock = std::chrono::steady_clock;
    Batches batches;
    batch();
    for (int i = 0; i < repetitions; ++i) {
      const Clock::time_point start = Clock::now();
      batch();
      batches.seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    return batches;
  }

 private:
  std::list<std::vector<char>> buffers_;
};

}  // namespace

std::unique_ptr<Processor> make_cpu() { return std::make_unique<Cpu>(); }

}  // namespace warpshmem::perf
