// Where the collectives benchmark keeps its buffers, and how it times calls on them.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

struct CUstream_st;

namespace warpshmem::perf {

struct Batches {
  std::vector<double> seconds;
  unsigned blocks = 0;  ///< the most that one of the batch's kernels has
};

class Processor {
 public:
  virtual ~Processor() = default;

  /// Empty for a CPU.
  [[nodiscard]] virtual std::string gpu() const = 0;
  [[nodiscard]] virtual CUstream_st* stream() const = 0;
  /// It lasts as long as the process.
  [[nodiscard]] virtual char* allocate(std::size_t bytes) = 0;
  /// These two wait for the calls before them, and are done when they return.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void clear(void* to, std::size_t bytes) = 0;
  /// Times `batch` that many times, after once more that lines the PEs up. A GPU replays a graph.
  [[nodiscard]] virtual Batches time(const std::function<void()>& batch, int repetitions) = 0;
};

std::unique_ptr<Processor> make_cpu();
/// Takes the GPU of this rank on its machine. Throws in a build without CUDA.
std::unique_ptr<Processor> make_gpu(int rank);

}  // namespace warpshmem::perf
