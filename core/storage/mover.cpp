#include "core/storage/mover.h"

#include <algorithm>
#include <vector>

#include "core/storage/stage_pool.h"
#include "runtime/base/thread.h"

namespace warpshmem::storage {
namespace {

class Mover {
 public:
  Mover(const Move& move, std::size_t chunk_bytes, Progress& progress)
      : move_(move), chunk_bytes_(chunk_bytes), progress_(progress) {}

  void run_on(std::size_t threads) {
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    try {
      while (workers.size() < threads) {
        workers.push_back(start_thread("warpshmem-file", [this] { work_and_report(); }));
      }
    } catch (const Error&) {
      if (workers.empty()) throw;  // with fewer threads it is only slower
    }
    std::unique_lock lock(mutex_);
    while (!ended_.wait_for(lock, Progress::kPeriod / 4, [&] { return idle_ == workers.size(); })) {
      lock.unlock();
      progress_.notify();
      lock.lock();
    }
    if (failure_) std::rethrow_exception(failure_);
  }

  void work() {
    const Undo entered = move_.buffer.enter();
    if (!needs_stage()) return move_unstaged();
    // A stage is given up whenever another thread waits for one, so that transfers share the pool.
    while (is_running() && taken_ < move_.range.bytes) {
      StagePool::Lease stage(chunk_bytes_);
      stage->prepare_for(move_.buffer);
      const std::unique_ptr<Copier> copier = move_.buffer.make_copier();
      if (move_.file.direction() == Direction::read) {
        read_by(stage, *copier);
      } else {
        write_by(stage, *copier);
      }
    }
  }

 private:
  struct Chunk {
    char* memory;
    Range range;
  };

  [[nodiscard]] bool is_running() const { return !has_failed_ && !progress_.is_cancelled(); }

  [[nodiscard]] bool needs_stage() const {
    if (move_.cufile != nullptr) return false;
    const bool is_aligned = reinterpret_cast<std::uintptr_t>(move_.memory) % page_bytes() == 0;
    return move_.buffer.is_on_gpu() || (move_.needs_aligned_memory && !is_aligned);
  }

  std::optional<Chunk> take() {
    const std::uint64_t start = taken_.fetch_add(chunk_bytes_);
    if (start >= move_.range.bytes || !is_running()) return std::nullopt;
    const std::uint64_t bytes = std::min<std::uint64_t>(chunk_bytes_, move_.range.bytes - start);
    return Chunk{move_.memory + start, {move_.range.offset + start, bytes}};
  }

  void move_unstaged() {
    while (const std::optional<Chunk> chunk = take()) {
      if (move_.cufile != nullptr) {
        move_.cufile->move(chunk->memory, chunk->range);
      } else {
        move_.file.move(chunk->memory, chunk->range);
      }
      progress_.add(chunk->range.bytes);
    }
  }

  /// One half is filled from the file while the other is copied to the buffer.
  void read_by(StagePool::Lease& stage, Copier& copier) {
    for (int half = 0; const std::optional<Chunk> chunk = take(); half ^= 1) {
      copier.await(half);
      move_.file.move(stage->half(half), chunk->range);
      copier.begin(half, chunk->memory, stage->half(half), chunk->range.bytes);
      progress_.add(chunk->range.bytes);
      if (stage.is_wanted()) break;
    }
    copier.await(0);
    copier.await(1);
  }

  void write_by(StagePool::Lease& stage, Copier& copier) {
    const auto fetch = [&](int half) {
      const std::optional<Chunk> chunk = take();
      if (chunk) copier.begin(half, stage->half(half), chunk->memory, chunk->range.bytes);
      return chunk;
    };
    std::optional<Chunk> chunk = fetch(0);
    for (int half = 0; chunk; half ^= 1) {
      const std::optional<Chunk> next = stage.is_wanted() ? std::nullopt : fetch(half ^ 1);
      copier.await(half);
      move_.file.move(stage->half(half), chunk->range);
      progress_.add(chunk->range.bytes);
      chunk = next;
    }
  }

  void work_and_report() {
    try {
      work();
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
    const std::lock_guard lock(mutex_);
    ++idle_;
    ended_.notify_one();
  }

  const Move& move_;
  std::size_t chunk_bytes_;
  Progress& progress_;
  std::atomic<std::uint64_t> taken_ = 0;
  std::atomic<bool> has_failed_ = false;
  std::exception_ptr failure_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::size_t idle_ = 0;
};

}  // namespace

void move_in_chunks(const Move& move, const Tuning& tuning, Progress& progress) {
  const std::uint64_t chunks = (move.range.bytes + tuning.chunk_bytes - 1) / tuning.chunk_bytes;
  Mover mover(move, tuning.chunk_bytes, progress);
  if (chunks == 1) mover.work();
  if (chunks > 1) mover.run_on(std::min<std::uint64_t>(chunks, tuning.threads));
}

}  // namespace warpshmem::storage
