#include "tests/moe/cluster.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "moe/protocol/kernels.h"
#include "tests/moe/model_gpu.h"

namespace warpshmem::testing {
namespace {

/// The calls of a DeviceJob that the protocol makes.
struct FakeJob {
  using Kind = FakeNetwork::Kind;
  FakeNetwork& network;
  int rank;
  std::ptrdiff_t heap_bytes;

  [[nodiscard]] FakeNetwork::Message set(Kind kind, uint64_t* flag, uint64_t value, int pe) const {
    return {kind, pe, flag,
            [=, to = advance(flag, (pe - rank) * heap_bytes)] { store_after_fence(to, value, 8); }};
  }
  void nvshmem_putmem_signal_nbi(void* to, const void* from, size_t bytes, uint64_t* flag,
                                 uint64_t value, int /*op*/, int pe) const {
    char* const remote = advance(to, (pe - rank) * heap_bytes);
    network.send(rank,
                 {{Kind::put, pe, to, [=] { std::memcpy(remote, from, bytes); }},
                  set(Kind::signal, flag, value, pe)},
                 bytes + sizeof value);
  }
  void nvshmemx_signal_op(uint64_t* flag, uint64_t value, int /*op*/, int pe) const {
    network.send(rank, {set(Kind::atomic, flag, value, pe)}, sizeof value);
  }
  static bool has_failed() { return false; }
};

class FakeProcessor final : public moe::Processor {
 public:
  FakeProcessor(const FakeJob& job, Grid grid)
      : job_(job), model_(grid == Grid::model_gpu ? std::make_unique<ModelBlock>() : nullptr) {}

  moe::Status& status() override { return status_; }
  [[nodiscard]] bool is_host() const override { return model_ == nullptr; }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  void run(moe::Kernel kernel, const moe::Context& context, const moe::Step& step) override {
    if (is_host()) return run_kernel(kernel, moe::SoleWorker{}, job_, context, step, memory_);
    for (int block = kernel == moe::Kernel::control ? 1 : ModelBlock::kBlocks; block-- != 0;) {
      std::memset(static_cast<void*>(&memory_), 0x55,
                  sizeof memory_);  // shared memory starts undefined
      model_->run(block, [&](const auto& worker) {
        run_kernel(kernel, worker, job_, context, step, memory_);
      });
    }
  }

 private:
  FakeJob job_;
  std::unique_ptr<ModelBlock> model_;
  moe::Status status_ = {};
  moe::BlockMemory memory_ = {};
};

}  // namespace

Cluster::Cluster(const moe::Options& options, const std::vector<int>& nodes, Grid grid)
    : heap_bytes_(moe::make_plan(options, nodes, 0).bytes),
      heaps_(static_cast<char*>(mmap(nullptr, nodes.size() * heap_bytes_, PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))),
      network_(std::make_unique<FakeNetwork>(nodes.size())) {
  if (heaps_ == MAP_FAILED) throw std::bad_alloc();
  for (int rank = 0; rank < std::ssize(nodes); ++rank) {
    moe::Plan plan = moe::make_plan(options, nodes, rank);
    plan.context.buffer = heaps_ + rank * heap_bytes_;
    for (int other = 0; other < std::ssize(nodes); ++other) {
      plan.peers[other].pe = other;
      if (nodes[other] == nodes[rank]) plan.peers[other].buffer = heaps_ + other * heap_bytes_;
    }
    const FakeJob job = {*network_, rank, static_cast<std::ptrdiff_t>(heap_bytes_)};
    engines_.push_back(
        std::make_unique<moe::Engine>(plan, std::make_unique<FakeProcessor>(job, grid)));
  }
}

Cluster::~Cluster() {
  network_.reset();
  munmap(heaps_, engines_.size() * heap_bytes_);
}

void Cluster::run(const std::function<void(int, moe::Engine&)>& program) {
  constexpr unsigned kDeadlineSeconds = 400;
  alarm(kDeadlineSeconds);
  std::vector<std::jthread> threads;
  threads.reserve(engines_.size());
  for (int rank = 0; const auto& engine : engines_) {
    threads.emplace_back(std::cref(program), rank++, std::ref(*engine));
  }
  threads.clear();
  alarm(0);
}

FakeNetwork::Traffic Cluster::traffic() const {
  FakeNetwork::Traffic all;
  for (int rank = 0; rank < std::ssize(engines_); ++rank) {
    const auto [messages, bytes] = network_->traffic_from(rank);
    all = {all.messages + messages, all.bytes + bytes};
  }
  return all;
}

}  // namespace warpshmem::testing
