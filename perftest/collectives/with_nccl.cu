// scripts/compare builds this file against an installed NCCL.
#include <nccl.h>

#include <cstdlib>
#include <stdexcept>

#include "perftest/collectives/library.h"

namespace warpshmem::perf {
namespace {

void check(ncclResult_t status) {
  if (status == ncclSuccess) return;
  throw std::runtime_error(std::string(ncclGetErrorString(status)) + ": " +
                           ncclGetLastError(nullptr));
}

class Nccl final : public Library {
 public:
  Nccl(Rendezvous& rendezvous, Processor& processor) : stream_(processor.stream()) {
    // NCCL uses its sockets only between ranks that it takes to be on different hosts.
    if (const char* const host = std::getenv("NCCL_HOSTID")) {
      setenv("NCCL_HOSTID", (host + std::to_string(rendezvous.rank())).c_str(), 1);
    }
    ncclUniqueId id = {};
    if (rendezvous.rank() == 0) check(ncclGetUniqueId(&id));
    rendezvous.broadcast({id.internal, sizeof id}).copy(id.internal, sizeof id);
    check(ncclCommInitRank(&communicator_, rendezvous.size(), id, rendezvous.rank()));
  }

  [[nodiscard]] std::string name() const override {
    int version = 0;
    check(ncclGetVersion(&version));
    return "NCCL " + std::to_string(version / 10000) + "." + std::to_string(version / 100 % 100) +
           "." + std::to_string(version % 100);
  }
  [[nodiscard]] bool offers(Operation operation) const override {
    return operation != Operation::rmsnorm;
  }

  char* allocate_symmetric(std::size_t bytes) override {
    void* memory = nullptr;
    ncclWindow_t window = nullptr;
    check(ncclMemAlloc(&memory, bytes));
    check(ncclCommWindowRegister(communicator_, memory, bytes, &window, NCCL_WIN_COLL_SYMMETRIC));
    return static_cast<char*>(memory);
  }

  void enqueue(const Call& call) override {
    char* const to = call.destination;
    const char* const from = call.source;
    constexpr ncclDataType_t kType = ncclBfloat16;
    if (call.operation == Operation::allreduce) {
      check(ncclAllReduce(from, to, call.count, kType, ncclSum, communicator_, stream_));
    } else if (call.operation == Operation::allgather) {
      check(ncclAllGather(from, to, call.count, kType, communicator_, stream_));
    } else if (call.operation == Operation::reduce_scatter) {
      check(ncclReduceScatter(from, to, call.count, kType, ncclSum, communicator_, stream_));
    } else {
      check(ncclAlltoAll(from, to, call.count, kType, communicator_, stream_));
    }
  }

  void finalize() override { check(ncclCommAbort(communicator_)); }

 private:
  cudaStream_t stream_;
  ncclComm_t communicator_ = nullptr;
};

}  // namespace

std::unique_ptr<Library> start_library(Rendezvous& rendezvous, Processor& processor) {
  return std::make_unique<Nccl>(rendezvous, processor);
}

}  // namespace warpshmem::perf
