// Dispatch and combine for a mixture of experts. docs/moe.md explains them. Link -lwarpshmem_moe.
//
// Arrays are dense, in row-major order, and in the memory of the job's backend. None need be
// symmetric. Arrays of tokens and handles must be aligned to 16 bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "warpshmem/api/jobs.h"

namespace warpshmem::moe {

/// A call that throws one for its arguments has done nothing, and can be made again.
class WARPSHMEM_EXPORT Error : public std::runtime_error {
 public:
  Error(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

  /// An NVSHMEMX_ERROR_* value, or WARPSHMEM_ERROR_JOB_FAILED.
  [[nodiscard]] int code() const { return code_; }

 private:
  int code_;
};

enum class Type : std::uint8_t { bfloat16, float16 };

/// All but `sms` must be the same on all ranks of the team.
struct Options {
  int experts = 0;  ///< of the whole team, whose ranks hold equally many, in order
  int hidden = 0;
  int top_k = 0;
  int max_tokens = 0;  ///< in one dispatch of one rank
  Type type = Type::bfloat16;
  nvshmem_team_t team = NVSHMEM_TEAM_WORLD;
  int sms = 0;        ///< the most that a kernel takes; 0 for all
  int in_flight = 2;  ///< 1 or 2: the calls that may have been sent and not yet received
  /// Seconds of silence after which a rank is masked; 0 for no limit.
  double timeout = 0;
  /// Whether a node's partial sums are rounded to `type` for the network, which halves their bytes.
  bool narrow_sums = false;
};

/// The rows that a rank receives. Within an expert, they are ordered by source rank and token.
enum class Layout : std::uint8_t {
  padded,   ///< [local experts, ranks * max_tokens], and each expert's begin at its row 0
  packed,   ///< one expert's directly after another's
  by_rank,  ///< one row for a token, however many of this rank's experts it has chosen
};

/// FP8 is E4M3, with one scale for each 128 values of a token, and for the rest at its end.
enum class Format : std::uint8_t {
  plain,
  to_fp8,              ///< the dispatch quantizes
  to_fp8_powers_of_2,  ///< the same, with scales that are rounded up to powers of two
  fp8,                 ///< the tokens are FP8 already, and come with scales
};

/// The last two need Layout::padded. R is ranks * max_tokens.
enum class ScaleLayout : std::uint8_t {
  rows,       ///< floats [rows, scales]
  columns,    ///< floats [local experts, scales, R]
  exponents,  ///< UE8M0 bytes [local experts, scales / 4 rounded up, R, 4], of powers of two
};

/// What a combine needs to know of its dispatch. Any number of them may exist.
struct Handle {
  void* memory = nullptr;  ///< Exchange::handle_bytes(), which the dispatch fills
  int tokens = 0;          ///< that this rank dispatches
};

struct Dispatch {
  Handle handle;
  const void* x = nullptr;         ///< [tokens, hidden]
  const void* topk_idx = nullptr;  ///< [tokens, top_k]; -1 for no expert
  int index_bytes = 8;             ///< 8 for int64, or 4 for int32
  Layout layout = Layout::padded;
  Format format = Format::plain;
  const float* scales = nullptr;        ///< [tokens, scales], for Format::fp8
  const float* topk_weights = nullptr;  ///< [tokens, top_k], if Arrivals::weights is wanted
};

/// Where a dispatch delivers. Each pointer after `scales` may be null.
struct Arrivals {
  void* rows = nullptr;      ///< [capacity, hidden]
  std::size_t capacity = 0;  ///< at least Exchange::most_rows(), or else Counts::rows
  void* scales = nullptr;    ///< for FP8
  ScaleLayout scale_layout = ScaleLayout::rows;
  std::int32_t* counts = nullptr;  ///< [local experts]: the tokens that have chosen each
  /// [capacity, top_k]: the local expert of each choice that the row serves, and -1 for the others.
  std::int64_t* experts = nullptr;
  float* weights = nullptr;        ///< [capacity, top_k]: their weights, and 0 for the others
  std::int32_t* tokens = nullptr;  ///< [capacity]: the row's index in its source's x
  /// [local experts, ranks], or [ranks] for Layout::by_rank: the expert's first row from that rank
  /// times 2^32, plus the number of such rows.
  std::int64_t* ranges = nullptr;
};

struct Counts {
  std::size_t rows = 0;
  std::vector<int> by_expert;
};

/// The sum for a token is over its choices if there are weights, and otherwise over its rows.
/// `y` and `extras` may not be null where they are used, even if no row has arrived.
struct Combine {
  Handle handle;
  const void* y = nullptr;  ///< as Arrivals::rows, but of Options::type
  bool is_weighted = true;
  const float* topk_weights = nullptr;  ///< [tokens, top_k]
  void* out = nullptr;                  ///< [tokens, hidden]
  bool has_rows = true;                 ///< false to combine only the extras
  bool has_extras = false;
  const float* extras = nullptr;  ///< [rows, top_k], which are summed with no weights
  float* extras_out = nullptr;    ///< [tokens, top_k]
};

class Engine;

/// The ranks of the team make the same dispatches and combines in the same order. One thread may
/// call at a time. On a GPU the calls only queue kernels, unless they say that they wait.
class WARPSHMEM_EXPORT Exchange {
 public:
  /// Every PE of the thread's selected job makes one at the same time, each for its own team.
  explicit Exchange(const Options& options);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  /// Without a close(), the symmetric memory stays allocated until the job ends.
  ~Exchange();

  /// Waits for this PE's GPU and for every PE of the job, and frees the symmetric memory.
  void close();

  void dispatch(const Dispatch& batch, const Arrivals& arrivals, cudaStream_t stream = nullptr);
  void combine(const Combine& batch, cudaStream_t stream = nullptr);

  /// The same in two halves. A receive serves the oldest send that has had none. A send's inputs
  /// may be reused by later work on its stream.
  void send_dispatch(const Dispatch& batch, cudaStream_t stream = nullptr);
  void receive_dispatch(const Arrivals& arrivals, cudaStream_t stream = nullptr);
  void send_combine(const Combine& batch, cudaStream_t stream = nullptr);
  void receive_combine(cudaStream_t stream = nullptr);

  /// Before receive_dispatch, it waits for the stream and the peers, and tells what has arrived.
  [[nodiscard]] Counts wait_for_counts(cudaStream_t stream = nullptr);

  /// Throws, once, what a kernel has found wrong. Every send does that first too.
  void check();
  /// The ranks that this one has given up, as far as its kernels have run.
  [[nodiscard]] std::vector<int> masked_ranks() const;

  [[nodiscard]] std::size_t handle_bytes() const;
  [[nodiscard]] std::size_t most_rows(Layout layout) const;
  [[nodiscard]] std::size_t heap_bytes() const;

 private:
  [[nodiscard]] Engine& engine() const;

  warpshmem_job_t job_;
  void* buffer_ = nullptr;
  std::unique_ptr<Engine> engine_;
};

}  // namespace warpshmem::moe
