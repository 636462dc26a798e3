// The CPU backend: all memory is host memory, and a stream call runs at once.
#include <cstdlib>
#include <cstring>
#include <new>

#include "tests/conformance/harness/platform.h"

namespace conformance::platform {

constexpr std::align_val_t kAlignment{256};

const char* backend() { return "cpu"; }
std::vector<Scope> scopes() { return {Scope::host, Scope::stream}; }

bool start() {
  setenv("WARPSHMEM_BACKEND", "cpu", 1);
  nvshmem_init();
  return true;
}

void* allocate(Memory, size_t bytes) { return operator new(bytes, kAlignment); }
void release(Memory, void* address) { operator delete(address, kAlignment); }

void copy(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

void copy_on_stream(void* to, const void* from, size_t bytes, cudaStream_t) {
  copy(to, from, bytes);
}

void pause_on_stream(size_t microseconds, cudaStream_t) {
  perform_on_host({.op = Op::pause, .count = microseconds});
}

cudaStream_t usual_stream() { return nullptr; }
void finish_stream(cudaStream_t) {}

void execute(Scope scope, std::vector<Program>& programs, Shape) {
  for (Program& program : programs) {
    for (Call& call : program) {
      call.result = scope == Scope::host ? perform_on_host(call) : perform_on_stream(call, nullptr);
    }
  }
}

}  // namespace conformance::platform
