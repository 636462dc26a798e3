// Takes the place of gpu_backend.cu in a build without nvcc.
#include <stdexcept>

#include "perftest/backend.h"

namespace warpshmem::perf {

int count_gpus() { return 0; }

std::unique_ptr<Backend> make_gpu_backend(int /*node_rank*/) {
  throw std::runtime_error("this program was built without nvcc; set WARPSHMEM_BACKEND=cpu");
}

}  // namespace warpshmem::perf
