// The peer of the CPU backend. MPI's default handler ends the job at an error.
#include <mpi.h>

#include <stdexcept>

#include "perftest/collectives/library.h"

namespace warpshmem::perf {
namespace {

class Mpi final : public Library {
 public:
  explicit Mpi(Processor& processor) : processor_(processor) {
    if (!processor.gpu().empty()) throw std::runtime_error("MPI is measured with --cpu");
    MPI_Init(nullptr, nullptr);
  }

  [[nodiscard]] std::string name() const override {
    std::string text(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    return text.substr(0, text.find_first_of(std::string_view(",\n\0", 3)));
  }
  [[nodiscard]] bool offers(Operation operation) const override {
    return operation != Operation::rmsnorm;
  }
  char* allocate_symmetric(std::size_t bytes) override { return processor_.allocate(bytes); }

  void enqueue(const Call& call) override {
    char* const to = call.destination;
    const char* const from = call.source;
    const auto count = static_cast<int>(call.count);
    if (call.operation == Operation::allreduce) {
      MPI_Allreduce(from, to, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else if (call.operation == Operation::allgather) {
      MPI_Allgather(from, count, MPI_FLOAT, to, count, MPI_FLOAT, MPI_COMM_WORLD);
    } else if (call.operation == Operation::reduce_scatter) {
      MPI_Reduce_scatter_block(from, to, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Alltoall(from, count, MPI_FLOAT, to, count, MPI_FLOAT, MPI_COMM_WORLD);
    }
  }

  void finalize() override { MPI_Finalize(); }

 private:
  Processor& processor_;
};

}  // namespace

std::unique_ptr<Library> start_library(Rendezvous& /*rendezvous*/, Processor& processor) {
  return std::make_unique<Mpi>(processor);
}

}  // namespace warpshmem::perf
