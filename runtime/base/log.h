// Messages to the user. Each is one line, written at once so that PEs do not interleave.
#pragma once

#include <string>
#include <string_view>

#include "runtime/base/text.h"

namespace warpshmem {

/// A notice is output that the user asked for.
enum class LogLevel { error, warning, notice, info };

/// Errors and warnings always reach stderr. `file`, if not empty, takes the rest and a copy of
/// those; %h and %p in it stand for the host name and the process id.
void configure_log(LogLevel most_verbose, const std::string& file);

/// The PE that later messages name; -1 for none.
void set_log_pe(int pe);

void log(LogLevel level, std::string_view message);

template <class... Parts>
void log_warning(const Parts&... parts) {
  log(LogLevel::warning, concat(parts...));
}

template <class... Parts>
void log_info(const Parts&... parts) {
  log(LogLevel::info, concat(parts...));
}

[[nodiscard]] std::string host_name();

}  // namespace warpshmem
