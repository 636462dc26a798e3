#include <nvshmem.h>

#include <cstring>

#include "perftest/backend.h"

namespace warpshmem::perf {
namespace {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] Gpu gpu() const override { return {}; }
  [[nodiscard]] std::size_t gpu_bytes_in_use() const override { return 0; }

  std::shared_ptr<char> allocate(std::size_t bytes) override {
    return {new char[bytes], std::default_delete<char[]>()};
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }

  void fill(char* buffer, std::size_t bytes, const Pattern& pattern) override {
    for (std::size_t i = 0; i < bytes; ++i) buffer[i] = static_cast<char>(pattern.byte_at(i));
  }

  std::size_t count_wrong_bytes(const char* buffer, std::size_t bytes,
                                const Pattern& pattern) override {
    std::size_t wrong = 0;
    for (std::size_t i = 0; i < bytes; ++i) {
      if (buffer[i] != static_cast<char>(pattern.byte_at(i))) ++wrong;
    }
    return wrong;
  }

  double time(const Case& measured, Work work) override { return time_host_calls(measured, work); }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

double time_host_calls(const Case& measured, const Work& work) {
  nvshmem_barrier_all();
  const Stopwatch stopwatch;
  issue_from_host(measured, work);
  return stopwatch.seconds();
}

}  // namespace warpshmem::perf
