// Passes on the output of many processes without mixing their lines.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "runtime/base/file_descriptor.h"

namespace warpshmem::launcher {

/// Where one process writes. `err` is not open if both streams go to one place.
struct Outlet {
  FileDescriptor out;
  FileDescriptor err;

  [[nodiscard]] int error_stream() const { return err ? err.get() : out.get(); }
};

class Relay {
 public:
  Relay();

  /// Adds a writer. If our output is a terminal so is the writer's, so that stdio flushes lines.
  [[nodiscard]] Outlet add_writer();

  /// Relays until the writer added last has closed its outlet and nothing is left to read.
  /// Returns false if output was lost for another reason than that its reader went away.
  [[nodiscard]] bool run();

  /// Closes the reading ends, as a forked copy must.
  void close() { sources_.clear(); }

 private:
  struct Source;
  struct Sink {
    int fd = -1;
    bool terminal = false;
    const Source* mid_line = nullptr;  ///< whose unfinished line was written last
  };
  struct Source {
    FileDescriptor reader;
    Sink* sink = nullptr;
    std::string held;  ///< the start of a line
  };

  [[nodiscard]] FileDescriptor add_source(Sink& sink);
  [[nodiscard]] int poll_timeout() const;
  void take_from(Source& source);
  void pass_on(Source& source, std::size_t bytes);

  std::array<Sink, 2> sinks_;
  bool one_destination_;
  std::vector<Source> sources_;
  bool lost_output_ = false;
};

}  // namespace warpshmem::launcher
