// Runs warpshmem-run from a shell, as a user does, with a fake driver and a fake MPS.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/support/process.h"

namespace warpshmem::testing {

class LauncherTest : public ::testing::Test {
 protected:
  LauncherTest();
  ~LauncherTest() override;

  /// Runs `script` under bash in $DIR, an empty folder. $RUN is the launcher, $PE is `pe_script`,
  /// and `await FILE...` returns once the files have contents, in both scripts.
  Outcome shell(const std::string& script, const std::string& pe_script = "");

  /// `pe_script` as a job of `pes` PEs.
  Outcome job(int pes, const std::string& pe_script);

  [[nodiscard]] std::string file(const std::string& name) const;

  /// Whether the process whose id is in the file runs.
  [[nodiscard]] bool runs(const std::string& pid_file) const;

  /// The launcher's TMPDIR.
  [[nodiscard]] std::filesystem::path temporary() const { return folder_ / "t"; }

  std::filesystem::path folder_;
  std::map<std::string, std::string> environment_;
};

[[nodiscard]] std::vector<std::string> lines(const std::string& text);

/// Whether `condition` comes true within 20 seconds.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

}  // namespace warpshmem::testing
