// All that differs between the two programs of the suite.
#pragma once

#include <nvshmem.h>

#include <vector>

#include "tests/conformance/harness/call.h"

namespace conformance {

enum class Memory : uint8_t { heap, device, pinned, pageable };

/// Makes `call` and returns its result; host_executor.cpp has these for both programs.
uint64_t perform_on_host(const Call& call);
uint64_t perform_on_stream(const Call& call, cudaStream_t stream);

namespace platform {

/// "cpu" or "cuda", as `warpshmem_backend` spells them.
const char* backend();
std::vector<Scope> scopes();

/// Initialises the library, or returns false if this machine cannot run the program.
bool start();

/// For every kind of memory but the heap; aligned to 256 bytes.
void* allocate(Memory memory, size_t bytes);
void release(Memory memory, void* address);

/// Copies between any kinds of memory, without the library.
void copy(void* to, const void* from, size_t bytes);
void copy_on_stream(void* to, const void* from, size_t bytes, cudaStream_t stream);
void pause_on_stream(size_t microseconds, cudaStream_t stream);

/// The stream of a test that needs only one.
cudaStream_t usual_stream();
void finish_stream(cudaStream_t stream);

/// Runs the programs to their ends and sets each call's result. Each has a stream, thread, warp or
/// block of its own; the host runs them one after another.
void execute(Scope scope, std::vector<Program>& programs, Shape shape);

}  // namespace platform
}  // namespace conformance
