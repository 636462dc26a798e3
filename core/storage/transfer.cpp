#include "core/storage/transfer.h"

#include <fcntl.h>

#include <algorithm>
#include <thread>

#include "core/storage/append.h"

namespace warpshmem::storage {

void Transfer::accept(const Request& request) {
  if (request.path == nullptr) throw Error(Status::invalid_value, "the path is null");
  if (request.engine < FileEngine::automatic || request.engine > FileEngine::cufile) {
    throw Error(Status::invalid_value, "the engine ", static_cast<int>(request.engine),
                " is no WARPSHMEM_FILE_* value");
  }
  kind_ = request.kind;
  const bool takes_header = kind_ == Request::Kind::save || kind_ == Request::Kind::append;
  if (!request.header.empty() && (request.header.data() == nullptr || !takes_header)) {
    throw Error(Status::invalid_value,
                takes_header ? "the header is null" : "only a save or an append takes a header");
  }
  tuning_ = read_tuning(request.engine);
  buffer_ = buffer_at(request.memory, request.bytes, request.stream);
}

void Transfer::open(const Request& request) {
  accept(request);
  range_ = {request.offset, request.bytes};
  if (request.kind == Request::Kind::save) {
    range_.offset = request.header.size();
    replacement_.emplace(request.path, std::string(request.header), request.bytes);
    return;
  }
  if (request.kind == Request::Kind::append) {
    header_ = request.header;
    file_.emplace(request.path, request.path, Direction::write, O_CREAT | O_APPEND);
    return;
  }
  const bool reads = request.kind == Request::Kind::read;
  file_.emplace(request.path, request.path, reads ? Direction::read : Direction::write,
                reads ? 0 : O_CREAT);
  file_->require(range_);
}

void Transfer::run() {
  const Undo give_up([this] {
    replacement_.reset();
    file_.reset();
  });
  File& file = replacement_ ? replacement_->file() : *file_;
  progress_.restart(range_.bytes);
  await_stream(file);
  if (kind_ == Request::Kind::append) {
    const Undo lock = lock_for_append(file, progress_);
    append(file, header_, range_.bytes, {});
  } else {
    move(file, range_, 0);
  }
  if (replacement_) return replacement_->commit();
  file.close();
}

void Transfer::await_stream(const File& file) {
  constexpr std::chrono::microseconds kLongestNap{500};
  const Undo entered = buffer_->enter();
  for (std::chrono::microseconds nap{10}; !buffer_->is_ready();
       nap = std::min(2 * nap, kLongestNap)) {
    progress_.notify();
    stop_if_cancelled(file);
    std::this_thread::sleep_for(nap);
  }
}

void Transfer::move(const File& file, Range range, std::size_t start) {
  const Undo entered = buffer_->enter();
  const bool will_be_synced = kind_ == Request::Kind::save;
  Choice choice(file, {range, buffer_->is_on_gpu(), buffer_->cufile_obstacle(), will_be_synced},
                tuning_);
  while (true) {
    decision_ = choice.decision();
    progress_.restart(range.bytes);
    try {
      move_by(choice, file, range, buffer_->address() + start);
      break;
    } catch (const Error&) {
      choice.step_down();
    }
  }
  stop_if_cancelled(file);
}

std::optional<std::uint64_t> Transfer::append(const File& file, std::string_view header,
                                              std::size_t bytes,
                                              std::optional<std::uint64_t> follows) {
  decision_ = {FileEngine::cached, "an append goes through the page cache"};
  file.require({file.present_size(), header.size() + bytes});
  return append_in_pieces({file, header, *buffer_, bytes, follows}, tuning_, progress_);
}

/// Parts of pages go through the cache, where two PEs can write to one page.
void Transfer::move_by(const Choice& choice, const File& file, Range range, char* memory) {
  const auto part = [&](std::uint64_t from, std::uint64_t to, bool bypasses_cache) {
    move_in_chunks({bypasses_cache ? choice.bulk_file() : file,
                    bypasses_cache ? choice.cufile() : nullptr,
                    bypasses_cache,
                    *buffer_,
                    memory + (from - range.offset),
                    {from, to - from}},
                   tuning_, progress_);
  };
  const std::uint64_t first = (range.offset + page_bytes() - 1) / page_bytes() * page_bytes();
  const std::uint64_t last = range.end() / page_bytes() * page_bytes();
  if (choice.decision().engine == FileEngine::cached || first >= last) {
    return part(range.offset, range.end(), false);
  }
  part(first, last, true);
  part(range.offset, first, false);
  part(last, range.end(), false);
}

void Transfer::stop_if_cancelled(const File& file) const {
  if (progress_.is_cancelled()) throw file.failure(ECANCELED);
}

}  // namespace warpshmem::storage
