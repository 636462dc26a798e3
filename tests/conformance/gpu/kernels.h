// The suite's device code, for launching from plain C++. nvcc is slow, so no test is a .cu file.
#pragma once

#include <cuda_runtime.h>
#include <nvshmem.h>

#include "tests/conformance/harness/call.h"

namespace conformance {

template <class... Parameters>
using Kernel = void (*)(Parameters...);

/// Caller i < count runs the calls from starts[i] up to starts[i + 1].
using Interpreter = Kernel<Call* /*calls*/, const size_t* /*starts*/, size_t /*count*/>;
extern const Interpreter thread_interpreter;
extern const Interpreter warp_interpreter;
extern const Interpreter block_interpreter;

struct Answers {
  int my_pe, n_pes, team_my_pe, team_n_pes, first_member, invalid_my_pe;
  int major, minor, vendor_version;
  char name[NVSHMEM_MAX_NAME_LEN];
  void* next_pes_address;
  void* bad_pes_address;
  void* multicast_address;
};

constexpr unsigned kStressThreads = 256;
struct Mailbox {
  uint64_t flag;
  uint64_t reply;
  uint64_t words[kStressThreads];
};

struct Conversation {
  uint64_t question[512];
  uint64_t answer[512];
  uint64_t asked, answered, acknowledged;
};

constexpr unsigned kWarpgroupThreads = 128;

/// `groups` threads, warps or blocks each put or get `bytes`, one part after the other.
struct TmaCopy {
  Scope scope = Scope::thread;
  bool puts = true;
  unsigned groups = 1;
  size_t bytes = 0;
  size_t skew = 0;  ///< of the calls' local buffer
  nvshmemx_smem_amount_t amount = NVSHMEMX_SMEM_RECOMMENDED;
  bool releases_first = false;
  char* own = nullptr;  ///< fills that buffer before the calls, and is filled from it after them
  char* scratch = nullptr;  ///< that buffer, or null for shared memory after the TMA scratch
  char* remote = nullptr;
  int pe = 0;
};

/// The parts of the TMA scratch that a copy has changed.
struct TmaScratchUse {
  bool barriers;
  bool stages;
};

namespace kernels {

extern const Kernel<Answers*, nvshmem_team_t, void* /*symmetric*/> ask;

/// Each block passes messages round the ring through its own mailbox, and counts stale words.
extern const Kernel<Mailbox*, uint64_t /*rounds*/, unsigned* /*stale*/> stress_messages;

/// Reads `word` on the next PE until it is not zero, for at most a few seconds.
extern const Kernel<const int* /*word*/, int* /*seen*/> poll_with_g;

/// Every block waits for two flags to be 1. After a few seconds all give up and set `*gave_up`.
extern const Kernel<uint64_t* /*flags*/, int* /*started*/, int* /*gave_up*/> occupy;

/// The first block sends PE 1 its question back by way of `scratch`, and every block waits for the
/// acknowledgement. After a few seconds all give up and set `*gave_up`.
extern const Kernel<Conversation*, void* /*scratch*/, int* /*gave_up*/> converse;

extern const Kernel<unsigned /*milliseconds*/> linger;
extern const Kernel<int*, size_t /*count*/, int /*value*/> fill;

/// For one test alone, so that CUDA has to load it there.
extern const Kernel<> never_launched_before;

/// Each block adds 1 to counters[0], and 1 to counters[1] if it sees all blocks do so.
extern const Kernel<unsigned* /*counters*/> sync_in_grid;

/// Warpgroups 1 and 2 each put a word per thread and round to the next PE, and read their own after
/// a barrier on their team. Warpgroup 0 takes no part.
extern const Kernel<unsigned* /*inbox*/, unsigned /*rounds*/, nvshmem_team_t, nvshmem_team_t,
                    unsigned* /*stale*/>
    sync_in_warpgroups;

extern const Kernel<double2* /*dst*/, const double2* /*src*/, size_t /*count*/, int* /*status*/>
    maxloc;

/// One block, whose dynamic shared memory starts with the TMA scratch.
extern const Kernel<TmaCopy, TmaScratchUse*> copy_with_tma;

/// Word i of PE p's sequence differs from every other word of every PE.
extern const Kernel<uint64_t* /*words*/, size_t /*count*/, int /*pe*/> write_sequence;
extern const Kernel<const uint64_t* /*words*/, size_t /*count*/, int /*pe*/, unsigned* /*wrong*/>
    check_sequence;

}  // namespace kernels
}  // namespace conformance
