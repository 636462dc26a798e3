#include "core/storage/stage_pool.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>

#include "runtime/base/error.h"

namespace warpshmem::storage {

Stage::Stage(std::size_t chunk_bytes) : chunk_bytes_(chunk_bytes) {
  // Huge pages are quicker to pin, and reach the disk as fewer and longer requests.
  constexpr std::size_t kHugePage = std::size_t{2} << 20;
  std::size_t room = 2 * chunk_bytes + kHugePage;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw system_failure("allocating host memory for a file's chunks");
  mapping_ = Undo([start, room] { munmap(start, room); });
  madvise(start, room, MADV_DONTFORK);
  madvise(start, room, MADV_NOHUGEPAGE);
  start_ = static_cast<char*>(std::align(kHugePage, 2 * chunk_bytes, start, room));
  madvise(start_, 2 * chunk_bytes, MADV_HUGEPAGE);
}

void Stage::prepare_for(const Buffer& buffer) {
  if (!buffer.is_on_gpu() || std::exchange(is_prepared_, true)) return;
  // The driver would fault the pages in under its lock, one thread after another.
  std::fill_n(start_, 2 * chunk_bytes_, 0);
  pinning_ = buffer.pin(start_, 2 * chunk_bytes_);
}

StagePool& StagePool::instance() {
  // A forked child has none of the stages, and perhaps a locked mutex.
  static StagePool* pool = [] {
    pthread_atfork(nullptr, nullptr, [] { pool = new StagePool; });
    return new StagePool;
  }();
  return *pool;
}

bool StagePool::try_acquire(std::size_t chunk_bytes, std::list<Stage>& to) {
  const auto fitting = std::ranges::find(idle_, chunk_bytes, &Stage::chunk_bytes);
  if (fitting != idle_.end()) {
    to.splice(to.end(), idle_, fitting);
    return true;
  }
  for (; bytes_ + 2 * chunk_bytes > kMostBytes; idle_.pop_back()) {
    if (idle_.empty()) return false;
    bytes_ -= 2 * idle_.back().chunk_bytes();
  }
  to.emplace_back(chunk_bytes);
  bytes_ += 2 * chunk_bytes;
  return true;
}

StagePool::Lease::Lease(std::size_t chunk_bytes) {
  std::unique_lock lock(pool_.mutex_);
  const std::uint64_t turn = pool_.asked_++;
  const Undo call_the_next([this] {
    ++pool_.served_;
    pool_.changed_.notify_all();
  });
  pool_.changed_.wait(
      lock, [&] { return pool_.served_ == turn && pool_.try_acquire(chunk_bytes, held_); });
}

StagePool::Lease::~Lease() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.splice(pool_.idle_.begin(), held_);
  pool_.changed_.notify_all();
}

bool StagePool::Lease::is_wanted() const {
  const std::lock_guard lock(pool_.mutex_);
  return pool_.asked_ != pool_.served_;
}

}  // namespace warpshmem::storage
