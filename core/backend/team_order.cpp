#include "core/backend/team_order.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace warpshmem {
namespace {

constexpr const char* kOrdering = "ordering the collective after the team's earlier ones";

/// CUDA does not tell when a capture ends, so we remember the newest. Their ids rise.
constexpr std::size_t kRememberedCaptures = 256;

bool allocates_memory(CUgraph graph) {
  std::size_t count = 0;
  check(driver().cuGraphGetNodes(graph, nullptr, &count), kOrdering);
  std::vector<CUgraphNode> nodes(count);
  if (count != 0) check(driver().cuGraphGetNodes(graph, nodes.data(), &count), kOrdering);
  return std::ranges::any_of(nodes, [](CUgraphNode node) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    check(driver().cuGraphNodeGetType(node, &type), kOrdering);
    return type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  });
}

/// Such a graph cannot hold event nodes, which CUDA says only when its parent is instantiated. It
/// is the one kind that can be neither cloned nor instantiated, and cloning is the cheaper test.
bool is_conditional_body(CUgraph graph) {
  const Driver& cuda = driver();
  const RelaxedCaptureScope relaxed;
  CUgraph clone = nullptr;
  if (cuda.cuGraphClone(&clone, graph) == CUDA_SUCCESS) {
    cuda.cuGraphDestroy(clone);
    return false;
  }
  // No body allocates, and once instantiated, a graph can no longer free its own allocations.
  if (allocates_memory(graph)) return false;
  CUgraphExec instance = nullptr;
  const CUresult result = cuda.cuGraphInstantiateWithFlags(&instance, graph, 0);
  if (result == CUDA_SUCCESS) cuda.cuGraphExecDestroy(instance);
  return result == CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

void TeamOrder::begin(CUstream stream) {
  const Driver& cuda = driver();
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  check(cuda.capture_info(stream, &status, &capture, &graph, nullptr, nullptr),
        "asking for the stream's state");
  capture_ = nullptr;
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    check(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "capturing the collective");
  }
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) return begin_captured(stream, capture, graph);

  // A handle would not do: default streams share theirs, and a new stream can get an old one.
  unsigned long long id = 0;
  check(cuda.cuStreamGetId(stream, &id), "identifying the stream");
  if (is_in_graphs_ || last_stream_.value_or(id) != id) {
    check(cuda.cuStreamWaitEvent(stream, last_.handle(), 0), kOrdering);
  }
  last_stream_ = id;
}

void TeamOrder::end(CUstream stream) {
  if (capture_ != nullptr) return end_captured(stream);
  check(driver().cuEventRecord(last_.handle(), stream), kOrdering);
}

void TeamOrder::begin_captured(CUstream stream, cuuint64_t id, CUgraph graph) {
  if (const auto known = captures_.find(id); known != captures_.end()) {
    capture_ = &known->second;
    return check(driver().cuStreamWaitEvent(stream, capture_->last.handle(), 0), kOrdering);
  }
  if (captures_.size() == kRememberedCaptures) captures_.erase(captures_.begin());
  Capture capture = {Event(context_), graph, orders_graphs_ && !is_conditional_body(graph)};
  capture_ = &captures_.emplace(id, std::move(capture)).first->second;
  if (!capture_->has_event_nodes) return;
  is_in_graphs_ = true;
  check(driver().cuStreamWaitEvent(stream, last_.handle(), CU_EVENT_WAIT_EXTERNAL), kOrdering);
}

// One node records the event for all of a graph's calls, and is no part of any stream's chain.
void TeamOrder::end_captured(CUstream stream) {
  const Driver& cuda = driver();
  check(cuda.cuEventRecord(capture_->last.handle(), stream), kOrdering);
  if (!capture_->has_event_nodes) return;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* kernel = nullptr;
  std::size_t count = 0;
  check(cuda.capture_info(stream, &status, nullptr, nullptr, &kernel, &count), kOrdering);
  CUgraphNode& record = capture_->record;
  // Earlier calls keep their edges, since a graph that allocates memory cannot lose any.
  check(record == nullptr
            ? cuda.cuGraphAddEventRecordNode(&record, capture_->graph, kernel, 1, last_.handle())
            : cuda.add_graph_edges(capture_->graph, kernel, &record, 1),
        kOrdering);
}

}  // namespace warpshmem
