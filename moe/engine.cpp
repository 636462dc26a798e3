#include "moe/engine.h"

#include "moe/refusal.h"
#include "warpshmem/primitives/counter.h"

namespace warpshmem::moe {
namespace {

void require_array(const char* name, const void* array, bool is_needed, std::size_t alignment) {
  if (array == nullptr && is_needed) throw refusal(name, " is null");
  if (address_bits(array) % alignment == 0) return;
  throw refusal(name, " is not aligned to ", alignment, " bytes");
}

Error bad_index(const Context& c, std::size_t choice, std::int64_t index, const char* outcome) {
  return refusal("topk_idx[", choice / c.top_k, ", ", choice % c.top_k, "] is ", index,
                 ", but must be -1 or an expert from 0 to ", c.experts - 1, outcome);
}

}  // namespace

Engine::Engine(const Plan& plan, std::unique_ptr<Processor> processor)
    : context_(plan.context), heap_bytes_(plan.bytes), processor_(std::move(processor)) {
  context_.status = &processor_->status();
  processor_->copy(context_.control().peers, plan.peers.data(), plan.peers.size() * sizeof(Peer));
}

void Engine::dispatch(const Dispatch& batch, const Arrivals& arrivals, cudaStream_t stream) {
  admit(false);
  Step step = checked(batch);
  check_arrivals({step, {}}, arrivals);
  step.arrivals = arrivals;
  processor_->begin(stream);
  run(Kernel::pack, step);
  control(step, kPost | kBeginReceive | kAwaitPosts);
  run(Kernel::unpack, step);
  finish();
}

void Engine::send_dispatch(const Dispatch& batch, cudaStream_t stream) {
  admit(true);
  const Step step = checked(batch);
  processor_->begin(stream);
  run(Kernel::pack, step);
  control(step, kPost);
  in_flight_.push_back({step, {}});
  processor_->end();
}

Counts Engine::wait_for_counts(cudaStream_t stream) {
  Sent& sent = oldest(false);
  if (sent.counts) return *sent.counts;
  if (processor_->is_captured(stream)) {
    throw refusal("the host cannot wait for the counts while a graph is being captured; use the ",
                  "padded layout of the low-latency mode");
  }
  processor_->begin(stream);
  control(sent.step, kBeginReceive | kAwaitPosts | kReportCounts);
  processor_->end();
  processor_->wait();
  const Status& status = *context_.status;
  sent.counts = {static_cast<std::size_t>(status.rows),
                 {status.totals, status.totals + context_.local_experts}};
  return *sent.counts;
}

void Engine::receive_dispatch(const Arrivals& arrivals, cudaStream_t stream) {
  Sent sent = oldest(false);
  check_arrivals(sent, arrivals);
  sent.step.arrivals = arrivals;
  processor_->begin(stream);
  in_flight_.pop_front();
  if (!sent.counts) control(sent.step, kBeginReceive | kAwaitPosts);
  run(Kernel::unpack, sent.step);
  finish();
}

void Engine::combine(const Combine& batch, cudaStream_t stream) {
  admit(false);
  const Step step = checked(batch);
  processor_->begin(stream);
  run(Kernel::push, step);
  if (context_.has_network) {
    join(step, kBeginReceive | kAwaitSums);
  } else {
    control(step, kPost | kBeginReceive | kAwaitPosts);
  }
  run(Kernel::sum, step);
  finish();
}

void Engine::send_combine(const Combine& batch, cudaStream_t stream) {
  admit(true);
  Step step = checked(batch);
  step.is_split = true;
  processor_->begin(stream);
  run(Kernel::push, step);
  if (context_.has_network) {
    join(step, 0);
  } else {
    control(step, kPost);
  }
  in_flight_.push_back({step, {}});
  processor_->end();
}

void Engine::receive_combine(cudaStream_t stream) {
  const Step step = oldest(true).step;
  processor_->begin(stream);
  in_flight_.pop_front();
  control(step, kBeginReceive | (context_.has_network ? kAwaitSums : kAwaitPosts));
  run(Kernel::sum, step);
  finish();
}

void Engine::control(Step step, int actions) {
  step.actions = static_cast<uint8_t>(actions);
  run(Kernel::control, step);
}

void Engine::join(Step step, int then) {
  control(step, kPost | kAwaitPosts);
  step.is_join = true;
  run(Kernel::sum, step);
  control(step, kPostSums | then);
}

void Engine::finish() {
  processor_->end();
  if (processor_->is_host()) check();
}

void Engine::check() {
  const std::uint64_t word = exchange(context_.status->fault, std::uint64_t{0});
  const auto where = static_cast<std::uint32_t>(word >> 32) & 0xfffffff;
  if (static_cast<Fault>(word >> 60) == Fault::bad_index) {
    throw bad_index(context_, where, static_cast<std::int32_t>(word),
                    "; that was in an earlier dispatch, which took it for -1");
  }
  if (static_cast<Fault>(word >> 60) == Fault::mismatch) {
    throw Error(
        NVSHMEMX_ERROR_SYMMETRY,
        "rank " + std::to_string(where) +
            " has made a different call, so the two have left out each other's tokens; all "
            "ranks must dispatch in the same format, and combine the same dispatch with the "
            "same kinds of arrays");
  }
}

std::vector<int> Engine::masked_ranks() const {
  std::vector<int> ranks;
  for (int rank = 0; rank < context_.ranks; ++rank) {
    if (load_relaxed(context_.status->is_masked[rank]) != 0) ranks.push_back(rank);
  }
  return ranks;
}

std::size_t Engine::most_rows(Layout layout) const {
  const int each = layout == Layout::padded   ? context_.local_experts
                   : layout == Layout::packed ? smaller(context_.local_experts, context_.top_k)
                                              : 1;
  return std::size_t{1} * context_.ranks * context_.max_tokens * each;
}

void Engine::admit(bool is_split) {
  check();
  if (in_flight_.size() >= (is_split ? context_.slots / 2 : 1)) {
    throw refusal(in_flight_.size(), in_flight_.size() == 1 ? " call has" : " calls have",
                  " been sent and not received; receive the oldest first");
  }
}

Engine::Sent& Engine::oldest(bool is_combine) {
  if (in_flight_.empty()) throw refusal("nothing has been sent that has not been received");
  if (in_flight_.front().step.is_combine != is_combine) {
    throw refusal("the oldest call in flight is a ", is_combine ? "dispatch" : "combine",
                  "; receive that first");
  }
  return in_flight_.front();
}

void Engine::check_handle(const Handle& handle) const {
  if (handle.tokens < 0 || handle.tokens > context_.max_tokens) {
    throw refusal("the batch has ", handle.tokens, " tokens, but the exchange was made for 0 to ",
                  context_.max_tokens, "; raise max_tokens, or dispatch the batch in parts");
  }
  require_array("the handle's memory", handle.memory, true, alignof(HandleHeader));
}

Step Engine::checked(const Dispatch& batch) const {
  check_handle(batch.handle);
  const bool has_tokens = batch.handle.tokens != 0;
  if (batch.index_bytes != 4 && batch.index_bytes != 8) {
    throw refusal("index_bytes is ", batch.index_bytes, ", but must be 4 or 8");
  }
  const bool is_fp8 = batch.format == Format::fp8;
  require_array("x", batch.x, has_tokens, context_.row_bytes(is_fp8) % 16 == 0 ? 16 : 8);
  require_array("topk_idx", batch.topk_idx, has_tokens, batch.index_bytes);
  require_array("scales", batch.scales, has_tokens && is_fp8, sizeof(float));
  require_array("topk_weights", batch.topk_weights, false, sizeof(float));
  const int choices = processor_->is_host() ? batch.handle.tokens * context_.top_k : 0;
  for (int i = 0; i < choices; ++i) {
    const std::int64_t index = batch.index_bytes == 4
                                   ? static_cast<const std::int32_t*>(batch.topk_idx)[i]
                                   : static_cast<const std::int64_t*>(batch.topk_idx)[i];
    if (index < kNone || index >= context_.experts) throw bad_index(context_, i, index, "");
  }
  Step step = {};
  step.dispatch = batch;
  return step;
}

Step Engine::checked(const Combine& batch) const {
  check_handle(batch.handle);
  for (const Sent& sent : in_flight_) {
    if (sent.step.is_combine || sent.step.dispatch.handle.memory != batch.handle.memory) continue;
    throw refusal("the handle's dispatch has not been received");
  }
  const bool has_tokens = batch.handle.tokens != 0;
  // The host does not know whether any rows have arrived.
  require_array("y", batch.y, batch.has_rows, sizeof(Vector));
  require_array("extras", batch.extras, batch.has_extras, sizeof(float));
  require_array("out", batch.out, has_tokens && batch.has_rows, sizeof(Vector));
  require_array("topk_weights", batch.topk_weights, has_tokens && batch.is_weighted, sizeof(float));
  require_array("extras_out", batch.extras_out, has_tokens && batch.has_extras, sizeof(float));
  Step step = {};
  step.is_combine = true;
  step.combine = batch;
  return step;
}

void Engine::check_arrivals(const Sent& sent, const Arrivals& arrivals) const {
  const Dispatch& batch = sent.step.dispatch;
  const std::size_t rows = sent.counts ? sent.counts->rows : most_rows(batch.layout);
  if (arrivals.capacity < rows) {
    throw refusal("there is room for ", arrivals.capacity, " rows, but ", rows,
                  sent.counts ? " have arrived" : " may arrive");
  }
  require_array("the array of rows", arrivals.rows, rows != 0, sizeof(Vector));
  require_array("the array of scales", arrivals.scales, rows != 0 && sent.step.is_fp8(),
                sizeof(float));
  if (arrivals.scale_layout != ScaleLayout::rows && batch.layout != Layout::padded) {
    throw refusal("scales can be stored by columns only in the padded layout");
  }
  if (arrivals.scale_layout == ScaleLayout::exponents && batch.format == Format::to_fp8) {
    throw refusal("scales can be stored as exponents only if they are rounded to powers of two");
  }
}

}  // namespace warpshmem::moe
