// Results as text. Tables and CSV come row by row, so a run that dies leaves what it had.
#pragma once

#include <array>
#include <ostream>
#include <string_view>
#include <vector>

#include "perftest/job.h"
#include "perftest/measure.h"

namespace warpshmem::perf {

enum class Format { table, csv, json };

inline constexpr std::array<std::string_view, 3> kFormatNames = {"table", "csv", "json"};

class Report {
 public:
  Report(Format format, Environment environment, std::ostream& out);

  void add(const Result& result);
  /// Throws if the output could not be written.
  void finish();

 private:
  Format format_;
  Environment environment_;
  std::ostream& out_;
  std::vector<Result> results_;
};

}  // namespace warpshmem::perf
