// The buffers of one case, and the runs on them. Every member function is collective.
#pragma once

#include <memory>

#include "perftest/job.h"

namespace warpshmem::perf {

enum class Check { no_data, ok, wrong };

class Trial {
 public:
  virtual ~Trial() = default;

  /// Makes the results of earlier runs wrong.
  virtual void reset() = 0;
  /// Seconds on the slowest PE.
  virtual double run(int iterations) = 0;
  virtual Check check() = 0;
};

/// Dispatch and combine of perftest/moe/, with no experts between them.
std::unique_ptr<Trial> make_moe_trial(const Case& measured, Job& job);

std::unique_ptr<Trial> make_window_trial(const Case& measured, Job& job);

std::unique_ptr<Trial> make_file_trial(const Case& measured, Job& job);

}  // namespace warpshmem::perf
