// Messages to the user. Each is written at once, so that PEs do not interleave.
#pragma once

#include <string>
#include <string_view>

#include "runtime/base/error.h"

namespace warpshmem {

/// A notice is output that the user asked for, so every level lets it through.
enum class LogLevel { error, warning, notice, info };

/// What an info message is about, in the order of the words that NVSHMEM_DEBUG_SUBSYS takes.
enum class Topic { init, bootstrap, transport, p2p, proxy, mem, coll, topo, util };

/// Errors and warnings go to stderr. `file`, if not empty, takes the rest and a copy of those; %h
/// and %p in it stand for the host name and process id. `topics` has a bit for each Topic shown.
void configure_log(LogLevel most_verbose, const std::string& file, unsigned topics = ~0U);

/// The PE that later messages name; -1 for none.
void set_log_pe(int pe);
[[nodiscard]] int log_pe();

/// One line. An info message counts as one about init.
void log(LogLevel level, std::string_view message);
void log(Topic topic, std::string_view message);

/// In full if this PE is its reporter, and otherwise as one line of bounded length.
void log_error(const Error& error);

template <class... Parts>
void log_warning(const Parts&... parts) {
  log(LogLevel::warning, concat(parts...));
}

template <class... Parts>
void log_info(const Parts&... parts) {
  log(LogLevel::info, concat(parts...));
}

template <class... Parts>
void log_info(Topic topic, const Parts&... parts) {
  log(topic, concat(parts...));
}

[[nodiscard]] std::string host_name();

}  // namespace warpshmem
