#include <warpshmem.h>

#include <cstdlib>
#include <stdexcept>

#include "perftest/collectives/library.h"

namespace warpshmem::perf {
namespace {

void check(int status) {
  if (status != 0) throw std::runtime_error(warpshmem_last_error());
}

class Warpshmem final : public Library {
 public:
  explicit Warpshmem(Processor& processor)
      : stream_(processor.stream()),
        type_(processor.gpu().empty() ? WARPSHMEM_FLOAT32 : WARPSHMEM_BFLOAT16) {
    setenv("WARPSHMEM_BACKEND", processor.gpu().empty() ? "cpu" : "cuda", 1);
    nvshmem_init();
  }

  [[nodiscard]] std::string name() const override { return "warpshmem " WARPSHMEM_VERSION_STRING; }
  [[nodiscard]] bool offers(Operation /*operation*/) const override { return true; }

  char* allocate_symmetric(std::size_t bytes) override {
    void* const memory = nvshmem_malloc(bytes);
    if (memory == nullptr) throw std::runtime_error(warpshmem_last_error());
    return static_cast<char*>(memory);
  }

  void enqueue(const Call& call) override {
    constexpr nvshmem_team_t kTeam = NVSHMEM_TEAM_WORLD;
    constexpr float kEpsilon = 1e-5F;
    const auto& [operation, to, from, count, residual, weight] = call;
    switch (operation) {
      case Operation::allreduce:
        return check(
            warpshmem_allreduce_on_stream(kTeam, to, from, count, type_, WARPSHMEM_SUM, stream_));
      case Operation::allgather:
        return check(warpshmem_allgather_on_stream(kTeam, to, from, count, type_, stream_));
      case Operation::reduce_scatter:
        return check(warpshmem_reduce_scatter_on_stream(kTeam, to, from, count, type_,
                                                        WARPSHMEM_SUM, stream_));
      case Operation::alltoall:
        return check(warpshmem_alltoall_on_stream(kTeam, to, from, count, type_, stream_));
      case Operation::rmsnorm:
        return check(warpshmem_allreduce_rmsnorm_on_stream(kTeam, to, residual, from, weight,
                                                           count / kRowLength, kRowLength, type_,
                                                           kEpsilon, stream_));
    }
  }

  void finalize() override { nvshmem_finalize(); }

 private:
  cudaStream_t stream_;
  warpshmem_type_t type_;
};

}  // namespace

std::unique_ptr<Library> start_library(Rendezvous& /*rendezvous*/, Processor& processor) {
  return std::make_unique<Warpshmem>(processor);
}

}  // namespace warpshmem::perf
