// Where the heap lives: how to fill and check it, and how to time work on it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "perftest/pattern.h"
#include "perftest/work.h"

namespace warpshmem::perf {

struct Gpu {
  std::string name;
  int multiprocessors = 0;
  std::string mps;             ///< "off", "on", or the share of the SMs, such as "50%"
  std::uint64_t identity = 0;  ///< equal on PEs that share the GPU; zero without one
};

/// Every call has finished its work when it returns, and throws if that failed.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual Gpu gpu() const = 0;
  /// Of the whole GPU, whichever process holds it.
  [[nodiscard]] virtual std::size_t gpu_bytes_in_use() const = 0;

  /// Memory outside the heap, of the kind that a program would compute in.
  [[nodiscard]] virtual std::shared_ptr<char> allocate(std::size_t bytes) = 0;

  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void fill(char* buffer, std::size_t bytes, const Pattern& pattern) = 0;
  [[nodiscard]] virtual std::size_t count_wrong_bytes(const char* buffer, std::size_t bytes,
                                                      const Pattern& pattern) = 0;

  /// Lines the PEs up, then gives the seconds that `work` takes on this one. Collective.
  virtual double time(const Case& measured, Work work) = 0;
};

std::unique_ptr<Backend> make_cpu_backend();

/// Zero without a driver, and in a build without nvcc.
int count_gpus();

/// Selects the GPU of this rank on its machine, and makes its context.
std::unique_ptr<Backend> make_gpu_backend(int node_rank);

/// Backend::time for the host scope, by the host's clock.
double time_host_calls(const Case& measured, const Work& work);

class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace warpshmem::perf
