#include "tests/conformance/harness/trials.h"

#include <algorithm>

namespace conformance {
namespace {

/// Collective the first time.
const std::vector<uint64_t>& node_of_each_pe() {
  static const std::vector<uint64_t> nodes = gather({static_cast<uint64_t>(
      nvshmem_team_translate_pe(NVSHMEMX_TEAM_NODE, 0, NVSHMEM_TEAM_WORLD))});
  return nodes;
}

}  // namespace

Trials::Trials(Team team, Memory outside) : team_(std::move(team)), outside_memory_(outside) {
  const std::vector<uint64_t>& nodes = node_of_each_pe();
  for (const int pe : team_.members) nodes_.push_back(static_cast<int>(nodes[pe]));
}

Slot Trials::take(const std::string& name, size_t bytes, size_t width, Buffers buffers) {
  constexpr size_t kMostShift = 256;
  constexpr const char* kNames[] = {"symmetric ", "shifted ", "ordinary ", "mixed "};
  const std::string text = kNames[static_cast<int>(buffers)] + name;
  const uint64_t common = random_bits();
  if (buffers == Buffers::symmetric) return {true, heap_layout_.add(text, bytes)};
  if (buffers == Buffers::ordinary) return {false, outside_layout_.add(text, bytes)};
  const size_t in_heap = heap_layout_.add(text + " and its shift", bytes + kMostShift);
  // Neighbours always differ in their shifts.
  const size_t steps = common % kMostShift + size_t{3} * me();
  if (buffers == Buffers::shifted) return {true, in_heap + steps * width % kMostShift};
  if (hash(common + me()) % 2 == 0) return {true, in_heap + steps % kMostShift};
  return {false, outside_layout_.add(text, bytes, steps % 16)};
}

void Trials::prepare() {
  if (trials_.empty()) abandon("there is no call to test");
  if (!heap_) {
    outside_.emplace(outside_layout_, outside_memory_);
    heap_.emplace(heap_layout_);
  }
  const auto guard = static_cast<uint8_t>(random_bits() + me());
  image_.heap.assign(heap_->size(), guard);
  image_.outside.assign(outside_->size(), guard);
  for (const auto& trial : trials_) {
    const uint64_t seed = random_bits();
    if (team_.rank() >= 0) trial->write_inputs(image_, seed + team_.members.front());
  }
  image_.outside = outside_->reset(std::move(image_.outside));
  image_.heap = heap_->reset(std::move(image_.heap));
}

void Trials::issue(OptionalStream stream) const {
  if (team_.rank() < 0) return;
  for (const auto& trial : trials_) {
    if (trial->call(stream) != 0) abandon(std::string("FAILED: ") + warpshmem_last_error());
  }
}

testing::AssertionResult Trials::verify() {
  const Image actual = {heap_->read(), outside_->read()};
  if (team_.rank() >= 0) {
    for (const auto& trial : trials_) trial->write_results(image_, actual);
  }
  const testing::AssertionResult in_heap = heap_->compare(actual.heap, image_.heap);
  return in_heap ? outside_->compare(actual.outside, image_.outside) : in_heap;
}

testing::AssertionResult Trials::check(Scope scope) {
  prepare();
  issue(stream_of(scope));
  if (scope == Scope::stream) platform::finish_stream(platform::usual_stream());
  return verify();
}

testing::AssertionResult Trials::check_by_names(Scope scope) {
  prepare();
  Program program = {pause(0)};
  if (team_.rank() >= 0) {
    for (const auto& trial : trials_) program.push_back(trial->named_call());
  }
  for (const Call& call : run(scope, program)) {
    if (call.op == Op::pause || call.result == 0) continue;
    return testing::AssertionFailure()
           << spelling(scope, call.op, call.element) << " returned " << call.result;
  }
  return verify();
}

bool is_on_gpu() { return std::string_view(platform::backend()) == "cuda"; }
bool are_all_mapped() { return nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) == pes(); }

// The limits between the algorithms are tuned, so these lie far from them. On a GPU they give one
// block, several with the LL protocol in one shot and in two, and direct or staged calls.
std::vector<size_t> sizes_of_each_algorithm() {
  if (is_on_gpu() && are_all_mapped()) return {200, 7'000, 40'000, 400'000, 1'300'000};
  return {200, 7'000, are_all_mapped() ? size_t{100'000} : 280'000};
}

size_t size_of_several_pieces() {
  if (!are_all_mapped()) return 1'200'000;
  return is_on_gpu() ? 9'000'000 : 2'500'000;
}

}  // namespace conformance
