// The processes of a job on one machine find each other through files, before any library is up.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warpshmem::perf {

class Rendezvous {
 public:
  /// Takes rank and size from the launcher's variables; without them the process is alone.
  explicit Rendezvous(std::filesystem::path folder);

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  void barrier();
  /// Rank 0's `bytes`, on every rank.
  [[nodiscard]] std::string broadcast(const std::string& bytes);
  /// Call once no rank can still be waiting here.
  void remove_own_files();

 private:
  [[nodiscard]] std::filesystem::path file_of(int rank) const;
  void publish(const std::string& bytes);
  [[nodiscard]] std::string await(int rank) const;

  std::filesystem::path folder_;
  int rank_ = 0;
  int size_ = 1;
  int step_ = 0;
  std::vector<std::filesystem::path> own_files_;
};

}  // namespace warpshmem::perf
