#include "transports/proxy/rails.h"

namespace warpshmem::proxy {
namespace {

/// A shorter frame is sent in about the time that handing it to a worker and back would take.
constexpr std::size_t kLeastBytesForWorker = std::size_t{64} << 10;

}  // namespace

Rails::Rails(const Plan& plan, int pes, ShmShare shm_share)
    : shared_(static_cast<std::size_t>(pes), 1) {
  for (const DeviceInfo& device : plan.devices) {
    for (std::size_t i = 0; i <= plan.workers; ++i) {
      endpoints_.emplace_back(copy_of(*device), pes, shm_share);
    }
  }
  for (std::size_t rail = 1; rail <= plan.workers; ++rail) {
    workers_.emplace_back(endpoints_[rail], plan.begin_worker);
  }
}

std::string Rails::description() const {
  std::string text = first().description();
  if (workers_.size() == 1) return text + " with a worker";
  if (!workers_.empty()) return concat(text, " with ", workers_.size(), " workers");
  for (std::size_t rail = 1; rail < size(); ++rail) {
    text += concat(", ", endpoints_[rail].device().domain_attr->name);
  }
  return text;
}

std::vector<std::string> Rails::nics() const {
  std::vector<std::string> names(size() - workers_.size());
  for (std::size_t rail = 0; rail < names.size(); ++rail) {
    names[rail] = endpoints_[rail].device().domain_attr->name;
  }
  return names;
}

std::vector<std::unique_lock<std::mutex>> Rails::pause_workers() {
  std::vector<std::unique_lock<std::mutex>> locks;
  locks.reserve(workers_.size());
  for (Worker& worker : workers_) locks.push_back(worker.pause());
  return locks;
}

Bytes Rails::addresses() {
  const auto paused = pause_workers();
  WireWriter writer;
  for (const Endpoint& endpoint : endpoints_) writer.put_bytes(endpoint.address());
  return writer.take();
}

void Rails::add_peer(int pe, ByteView addresses) {
  const auto paused = pause_workers();
  std::uint8_t rails = 0;
  for (WireReader reader(addresses); rails < size() && !reader.done(); ++rails) {
    endpoints_[rails].add_peer(pe, reader.get_bytes());
  }
  shared_[static_cast<std::size_t>(pe)] = rails;
}

std::size_t Rails::for_transfer(int pe, std::size_t turn) const {
  const std::size_t skipped = has_worker(shared_with(pe) - 1) ? 1 : 0;
  return skipped + turn % (shared_with(pe) - skipped);
}

std::size_t Rails::for_frame(int pe, std::size_t turn, std::size_t bytes) const {
  return workers_.empty() || bytes < kLeastBytesForWorker ? 0 : for_transfer(pe, turn);
}

bool Rails::poll() {
  bool progressed = false;
  for (std::size_t rail = 0; rail < size(); ++rail) {
    progressed |= has_worker(rail) ? workers_[rail - 1].poll() : endpoints_[rail].poll();
  }
  return progressed;
}

/// A worker's endpoint is not ours to ask, and sockets have no detail to add.
Error Rails::link_failure(std::size_t rail, int pe, int error) const {
  return endpoints_[has_worker(rail) ? 0 : rail].link_failure(pe, error);
}

void Rails::close() {
  for (Worker& worker : workers_) worker.stop();
  for (Endpoint& endpoint : endpoints_) endpoint.close();
}

void Rails::wake_workers() {
  for (Worker& worker : workers_) worker.wake();
}

}  // namespace warpshmem::proxy
