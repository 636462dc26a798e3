// The machine behind a libcuda.so.1 on which a job's host calls run, and which refuses what the
// real one is documented to refuse. Each process reads it from the environment. GPUs are named by
// their place in the machine, a digit, unless they are called ordinals.
//
//   FAKE_GPUS             their number
//   CUDA_VISIBLE_DEVICES  if not empty, the ones that this process sees, in order
//   FAKE_LINK             "none" or "no-atomics", for all pairs
//   FAKE_CUT              pairs with no access from the first to the second, as in "01 20"
//   FAKE_SWALLOW          pairs, likewise, that have access but lose every write
//   FAKE_MIG=1            they are instances of one card
//   FAKE_IMPORT=own       the memory of a hidden GPU cannot be mapped
//   FAKE_ATTRIBUTES       device attributes that are not 1, as in "122=0 118=100"
//   FAKE_GRANULE          of VMM, in KiB
//   FAKE_SKEW             how far behind a page cuMemAlloc's memory starts
//   FAKE_MPS=1            claims MPS
//   FAKE_NVML             "all" starts NVML; "container" hides from it what CUDA does not see
//   FAKE_FABRIC           the digits of the GPU's NVLink cluster and clique; "00" within a machine
//   FAKE_IMEX             the process's IMEX channel, without which it has no fabric handles
//   FAKE_MULTICAST=1      a switch joins the GPUs; FAKE_MULTICAST_GRANULE is its unit in KiB
//   FAKE_MULTICAST_FAULT  "create", "add", "map", "bind" or "bindN" fails; "store" reaches no peer
//   FAKE_FAULT            "crash" or "hang" in cuInit; "stuck" or "lost-add" in a kernel;
//                         "stuck-link" for streams that never end; "slow-close" in CUDA IPC
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstdlib>
#include <string>
#include <string_view>

namespace fake {

/// Exported descriptors start here, which tells them from those that stand for the driver's memory.
inline constexpr int kFirstExport = 768;

inline std::string_view variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline std::size_t number(const char* name, std::size_t otherwise) {
  return variable(name).empty() ? otherwise : std::stoul(std::string(variable(name)));
}

/// By ordinal.
inline std::string visible_gpus() {
  std::string gpus(variable("CUDA_VISIBLE_DEVICES"));
  std::erase(gpus, ',');
  return gpus.empty() ? std::string("01234567", number("FAKE_GPUS", 1)) : gpus;
}

inline char gpu_at(int ordinal) { return visible_gpus().at(static_cast<std::size_t>(ordinal)); }

/// -1 for a hidden one.
inline int ordinal_of(char gpu) { return static_cast<int>(visible_gpus().find(gpu)); }

inline bool is_mig() { return variable("FAKE_MIG") == "1"; }

inline bool has_access(char from, char to) {
  return from == to || (!is_mig() && variable("FAKE_LINK") != "none" &&
                        variable("FAKE_CUT").find(std::string{from, to}) == std::string_view::npos);
}

inline bool swallows(char from, char to) {
  return variable("FAKE_SWALLOW").find(std::string{from, to}) != std::string_view::npos;
}

template <class Place, class Value>
CUresult give(Place* place, Value value) {
  *place = static_cast<Place>(value);
  return CUDA_SUCCESS;
}

/// That of the calling thread's context; 0 if it has none.
char current_gpu();

/// Where the bytes of `address` lie. GPU memory faults when the host touches it at its own address.
char* bytes_at(CUdeviceptr address);

/// Whether a kernel or a stream's write on the current GPU can use `address`.
bool is_usable(CUdeviceptr address);

/// Whether a copy can: it also takes plain host memory, and cuMemAlloc's on any GPU.
bool is_copyable(CUdeviceptr address);

/// It stands in the place of a GPU as the owner of a multicast object.
inline constexpr char kMulticast = 'm';

/// As cuMemCreate. A handle's low half is a descriptor.
CUresult create_memory(CUmemGenericAllocationHandle* handle, std::size_t bytes, char owner,
                       unsigned handle_types);
/// The descriptor of the current GPU's VMM memory that starts at `address`; -1 if there is none.
int own_memory_at(CUdeviceptr address, std::size_t bytes);
int open_descriptor_of(int process, int descriptor);

CUresult check_multicast_mapping(int file, std::size_t bytes);
void store_to_members(int file, std::size_t offset, std::uint64_t bits);
/// What multimem.st does. Any other address ends the process.
void store_by_multicast(CUdeviceptr address, std::uint64_t bits);

}  // namespace fake
