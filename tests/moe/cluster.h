// Exchanges on a made-up machine: a thread for each rank, and the fake network between nodes.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "moe/engine.h"
#include "tests/protocol/fake_network.h"

namespace warpshmem::testing {

/// What runs a rank's kernels.
enum class Grid { one_thread, model_gpu };

class Cluster {
 public:
  /// `nodes` is by rank.
  Cluster(const moe::Options& options, const std::vector<int>& nodes, Grid grid);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();

  /// Runs `program` for every rank. At its deadline it ends the process.
  void run(const std::function<void(int, moe::Engine&)>& program);

  /// Of all ranks so far.
  [[nodiscard]] FakeNetwork::Traffic traffic() const;

 private:
  std::size_t heap_bytes_;
  char* heaps_;
  std::unique_ptr<FakeNetwork> network_;
  std::vector<std::unique_ptr<moe::Engine>> engines_;
};

}  // namespace warpshmem::testing
