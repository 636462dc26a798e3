#include "core/memory/multicast.h"

#include <algorithm>
#include <set>

#include "core/routing/p2p_self_test.h"
#include "runtime/base/log.h"

namespace warpshmem {

Multicast::Multicast(const Context& context, const HeapLayout& layout)
    : context_(context), layout_(layout) {
  if (const char* const reason = obstacle()) {
    limit_ = reason;
  } else {
    try {
      open();
      test();
    } catch (const CollectiveError& error) {
      limit_ = error.what();
      bindings_.clear();
      object_.reset();
    }
  }
  if (context.job.kernels == nullptr) return;
  log_info(Topic::mem, limit_.empty() ? "multicast has passed its test" : "no multicast: ", limit_);
}

/// By what all PEs know already.
const char* Multicast::obstacle() const {
  if (context_.job.settings.disable_nvls) return "NVSHMEM_DISABLE_NVLS is set";
  if (context_.device.heap_kind() != HeapKind::gpu_growing)
    return "the heap is not made by CUDA VMM";
  if (!std::ranges::all_of(context_.processors, &Processor::has_multicast)) {
    return "a GPU does not support it";
  }
  const std::vector<int>& domains = context_.domains;
  std::map<int, std::set<GpuId>> gpus;
  for (std::size_t pe = 0; pe < domains.size(); ++pe) {
    if (!gpus[domains[pe]].insert(context_.processors[pe].gpu).second) return "PEs share a GPU";
  }
  const auto is_alone = [](const auto& domain) { return domain.second.size() == 1; };
  return std::ranges::any_of(gpus, is_alone) ? "a PE maps no other PE's heap" : nullptr;
}

void Multicast::open() {
  const TransportContext& job = context_.job;
  const std::vector<int>& domains = context_.domains;
  const int first_member = domains[static_cast<std::size_t>(job.my_pe)];
  const std::vector<Bytes> handles = context_.world.allgather("init (making multicast)", [&] {
    object_ = context_.device.make_multicast_object(
        {static_cast<int>(std::ranges::count(domains, first_member)), layout_.allocations.end(),
         job.place(job.my_pe).nvlink.has_value()});
    return job.my_pe == first_member ? object_->create() : Bytes();
  });
  context_.world.agree_on_status("init (joining multicast)", [&] {
    object_->join(handles[static_cast<std::size_t>(first_member)],
                  Deadline::after(job.settings.timeout));
  });
  context_.world.agree_on_status("init (mapping multicast)",
                                 [&] { distance_ = object_->map() - job.heap.base(); });
}

/// As the heap's segments will be, its first page is bound to an object that is mapped already.
void Multicast::test() {
  bind({0, kHeapPage}, "init (binding multicast)");
  test_multicast(context_.world, context_.job, context_.domains, distance_);
}

void Multicast::bind(Segment segment, const char* purpose) {
  Undo binding;
  context_.world.agree_on_status(purpose, [&] {
    binding = object_->bind(segment, context_.job.heap.base() + segment.offset);
  });
  bindings_.push_back(std::move(binding));
}

bool Multicast::extend(Segment segment) {
  if (!limit_.empty()) return true;
  try {
    bind(segment, "growing the multicast range");
  } catch (const CollectiveError& error) {
    limit_ = error.what();
    if (context_.job.my_pe == 0) {
      log_warning("nvshmemx_mc_ptr gives NULL for the heap beyond its first ",
                  format_bytes(segment.offset - layout_.allocations.offset), ": ", limit_);
    }
    return segment.offset == layout_.allocations.offset;
  }
  end_ = segment.end();
  const MulticastRange now = range();
  char* const shared = context_.job.heap.base() + layout_.team(NVSHMEM_TEAM_SHARED).offset;
  context_.device.write(shared + offsetof(TeamState, multicast), &now, sizeof now);
  return true;
}

}  // namespace warpshmem
