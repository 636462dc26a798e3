#include "transports/proxy/gpu_atomics.h"

namespace warpshmem::proxy {
namespace {

/// Words of all widths are copied as the aligned eight bytes around them, so overlaps are right.
constexpr std::size_t kCellBytes = 8;
constexpr std::size_t kMostCells = 512;

std::uint64_t cell_of(std::uint64_t offset) { return offset / kCellBytes * kCellBytes; }

bool is_set(const Record& record) {
  return record.op == AtomicOp::swap && record.kind == RecordHeader::Kind::atomic;
}

}  // namespace

GpuAtomics::GpuAtomics(const HeapMap& heap, Mover& mover, GpuAccess* gpu, Done done)
    : heap_(heap), mover_(mover), done_(std::move(done)), copies_(kMostCells * kCellBytes, gpu) {}

void GpuAtomics::add(int pe, const Record& record) {
  if (waiting_.empty() && is_set(record)) {
    mover_.store(heap_.at(record.offset), record.word(0), record.width);
    return done_(pe, record, 0);
  }
  waiting_.push_back({pe, record});
  ++atomics_by_cell_[cell_of(record.offset)];
}

bool GpuAtomics::touches(std::uint64_t offset, std::uint64_t bytes) const {
  const auto first = atomics_by_cell_.lower_bound(cell_of(offset));
  return first != atomics_by_cell_.end() && first->first < offset + bytes;
}

bool GpuAtomics::work() {
  if (in_batch_ != 0 ? !copied_.reached() : waiting_.empty()) return false;
  if (in_batch_ != 0) end_batch();
  if (!waiting_.empty()) start_batch();
  return true;
}

void GpuAtomics::start_batch() {
  for (; in_batch_ < waiting_.size() && copy_of_cell_.size() < kMostCells; ++in_batch_) {
    copy_of_cell_.try_emplace(cell_of(waiting_[in_batch_].record.offset));
  }
  // In the order of their addresses, evenly spaced words become rows of one copy.
  mover_.order();
  for (std::byte* next = copies_.data(); auto& [cell, copy] : copy_of_cell_) {
    copy = std::exchange(next, next + kCellBytes);
    mover_.read(copy, heap_.at(cell), kCellBytes);
  }
  copied_ = mover_.mark();
}

void GpuAtomics::end_batch() {
  // A run of atomics on one word needs one store, and none if the word stays as it is. Nobody is
  // told of a run before that store.
  std::vector<std::uint64_t> values_before;
  while (in_batch_ != 0) {
    const Record first = waiting_.front().record;
    std::byte* const word = copy_of_cell_.at(cell_of(first.offset)) + first.offset % kCellBytes;
    bool must_store = false;
    values_before.clear();
    for (const auto& [pe, record] : waiting_) {
      if (values_before.size() == in_batch_ || record.offset != first.offset ||
          record.width != first.width) {
        break;
      }
      values_before.push_back(read_modify_write(record.as_atomic(), word));
      must_store |= is_set(record) || PlainAccess::load(word, first.width) != values_before.back();
    }
    if (must_store) {
      mover_.store(heap_.at(first.offset), PlainAccess::load(word, first.width), first.width);
    }
    const auto counted = atomics_by_cell_.find(cell_of(first.offset));
    counted->second -= values_before.size();
    if (counted->second == 0) atomics_by_cell_.erase(counted);
    for (const std::uint64_t before : values_before) {
      done_(waiting_.front().pe, waiting_.front().record, before);
      waiting_.pop_front();
      --in_batch_;
    }
  }
  copy_of_cell_.clear();
}

}  // namespace warpshmem::proxy
