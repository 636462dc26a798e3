// Runs work in a child process, so that a driver that hangs or crashes becomes a finding. The
// doctor's first process loads no driver and starts no thread.
#pragma once

#include <functional>
#include <string>

#include "runtime/base/deadline.h"
#include "runtime/base/file_descriptor.h"
#include "tools/doctor/json.h"

namespace warpshmem::doctor {

/// Hands the members of an object to the parent, from any thread.
using Emit = std::function<void(const Json&)>;

struct Outcome {
  /// The last value that the child emitted for each member.
  Json fields = Json::object();
  /// Why the work did not return, as in "crashed (Aborted)"; empty if it did.
  std::string failure;
  /// The end of what the child printed.
  std::string output;
};

class ChildRunner {
 public:
  enum class Output { kept, also_shown };

  /// Takes over SIGINT and SIGTERM. Either cuts short all work, and the report is still printed.
  ChildRunner();

  /// From now on, work that has not ended by then is cut short in the same way.
  void limit_to(Deadline end) { end_ = end; }

  /// The child is killed once it has emitted nothing for `timeout`.
  [[nodiscard]] Outcome run(const std::function<void(const Emit&)>& work, Seconds timeout,
                            Output output);

 private:
  void take_signals();
  /// Why no work may go on; empty if it may.
  [[nodiscard]] std::string interruption() const;

  FileDescriptor signals_;
  int signal_ = 0;
  Deadline end_ = Deadline::never();
};

}  // namespace warpshmem::doctor
