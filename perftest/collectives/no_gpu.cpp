#include <stdexcept>

#include "perftest/collectives/processor.h"

namespace warpshmem::perf {

std::unique_ptr<Processor> make_gpu(int /*rank*/) {
  throw std::runtime_error("this program was built without CUDA; pass --cpu");
}

}  // namespace warpshmem::perf
