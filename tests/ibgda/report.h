// What the NIC model has counted.
#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "runtime/base/text.h"

namespace warpshmem::testing {

/// The model's counts for each process, such as "wqes".
class Report {
 public:
  Report() = default;
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report() { std::filesystem::remove(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] long most(const std::string& name) const {
    long most = -1;
    std::ifstream file(path_);
    for (std::string word; file >> word;) {
      if (word.starts_with(name + "="))
        most = std::max(most, std::stol(word.substr(name.size() + 1)));
    }
    return most;
  }

 private:
  std::string path_ = concat(::testing::TempDir(), "ibgda-report-", getpid());
};

}  // namespace warpshmem::testing
