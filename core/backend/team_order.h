// Keeps one team's host and stream collectives in the order in which they were issued, whatever
// their streams, since they share the team's counters and inboxes.
//
// An event is recorded after each call, and a call on another stream waits for it. The event
// cannot wait until such a call comes: by then the first stream may be destroyed, or hold work that
// needs the new call. We never see a graph's launch, so a graph waits for the event and records it
// by nodes of its own, which CUDA puts in order with eager calls at each launch.
#pragma once

#include <map>
#include <optional>

#include "runtime/cuda/context.h"

namespace warpshmem {

/// A team takes one call at a time, so there is no lock. Callers hold a StreamScope.
class TeamOrder {
 public:
  /// Without `orders_graphs`, a captured call follows only the others of its capture.
  TeamOrder(const Context& context, bool orders_graphs)
      : context_(context), orders_graphs_(orders_graphs), last_(context) {}

  /// Makes `stream` wait for the team's earlier calls.
  void begin(CUstream stream);
  /// The call that was begun is on `stream`, and ends in one kernel.
  void end(CUstream stream);
  /// The call that was begun has ended, since the host has waited for it.
  void end_on_host() { last_stream_.reset(); }

  [[nodiscard]] bool is_capturing() const { return capture_ != nullptr; }

 private:
  struct Capture {
    Event last;  ///< orders the capture's own streams, and makes no node
    CUgraph graph;
    bool has_event_nodes;
    CUgraphNode record = nullptr;
  };

  void begin_captured(CUstream stream, cuuint64_t id, CUgraph graph);
  void end_captured(CUstream stream);

  Context context_;
  bool orders_graphs_;
  Event last_;
  /// The id of the stream of the last eager call, unless that is known to have ended.
  std::optional<unsigned long long> last_stream_;
  bool is_in_graphs_ = false;  ///< so any launch may have recorded last_
  std::map<cuuint64_t, Capture> captures_;
  Capture* capture_ = nullptr;  ///< that of the call that was begun
};

}  // namespace warpshmem
