// One case of the collectives benchmark: its name, its buffers, and the check of its result.
#pragma once

#include <string>

#include "perftest/collectives/library.h"

namespace warpshmem::perf {

/// Named as in allgather/symmetric-in-place/48KiB. The size is that of the larger buffer.
struct CollectiveCase {
  /// Throws unless `text` is such a name.
  explicit CollectiveCase(const std::string& text);

  std::string name;
  Operation operation = Operation::allreduce;
  bool is_symmetric = false;
  bool is_in_place = false;  ///< as NCCL means it
  std::size_t bytes = 0;
};

/// Buffers of one kind, for cases of up to `bytes`. Making them is collective.
class CollectiveTrial {
 public:
  CollectiveTrial(Library& library, Processor& processor, const Rendezvous& job, std::size_t bytes,
                  bool are_symmetric);

  [[nodiscard]] Call call_for(const CollectiveCase& measured) const;
  /// Makes the call once on fresh buffers, and compares both ends and the middle of each slice.
  [[nodiscard]] bool is_right(const CollectiveCase& measured);

 private:
  [[nodiscard]] float expected(const Call& call, std::size_t index) const;
  void write(char* to, const std::vector<float>& values);
  [[nodiscard]] std::vector<float> read(const char* from, std::size_t count) const;

  Library& library_;
  Processor& processor_;
  std::size_t rank_;
  std::size_t pes_;
  std::size_t width_;
  char* source_;
  char* destination_;
  char* residual_;
  char* weight_;
};

}  // namespace warpshmem::perf
