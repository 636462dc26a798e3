#include "core/storage/team_files.h"

#include <fcntl.h>

#include <algorithm>
#include <utility>

#include "core/storage/append.h"

namespace warpshmem::storage {
namespace {

class TeamTransfer {
 public:
  TeamTransfer(Resources& resources, OobGroup& team, const Request& request, Transfer& transfer)
      : resources_(resources), team_(team), request_(request), transfer_(transfer) {}

  void read() {
    const Range whole = {request_.offset, request_.bytes};
    step("a team's read (opening)", [&] {
      transfer_.accept(request_);
      if (whole.bytes != 0 && !resources_.host_state().heap_holds(request_.memory, whole.bytes)) {
        throw Error(Status::invalid_value, "the ", whole.bytes, " bytes at ", request_.memory,
                    " are not in the symmetric heap; they must come from nvshmem_malloc");
      }
      file_.emplace(request_.path, request_.path, Direction::read);
      file_->require(whole);
      transfer_.progress().restart(slice_of(team_.rank()).bytes);
      transfer_.await_stream(*file_);
    });
    team_.agree_on_value("a team's read (arguments)", "range and destination", [&] {
      const auto place = whole.bytes == 0 ? 0 : memory() - resources_.state().heap;
      return concat(whole.bytes, " bytes at offset ", whole.offset, " of a file of ", file_->size(),
                    " for heap offset ", place);
    });
    step("a team's read", [&] {
      const Range own = slice_of(team_.rank());
      transfer_.move(*file_, own, own.offset - whole.offset);
    });
    // Agreeing on this step keeps each slice unchanged until all have fetched it.
    step("a team's read (sharing)", [&] { fetch_slices(); });
  }

  void write() {
    const bool saves = request_.kind == Request::Kind::save;
    const auto [whole, own] = plan_shards(saves ? "as a whole" : concat("at ", request_.offset));

    std::optional<Replacement> replacement;
    const std::vector<Bytes> names = gather("a team's write (making the file)", [&] {
      if (team_.rank() != 0) return Bytes{};
      if (saves) {
        replacement.emplace(request_.path, std::string(request_.header), whole.bytes);
        return WireWriter().put_text(replacement->temporary().filename().string()).take();
      }
      File(request_.path, target_, Direction::write, O_CREAT).require(whole);
      return WireWriter().put_text(target_.filename().string()).take();
    });
    // When a member learns of a failure, the temporary file is gone.
    const auto clean_up = [&] {
      file_.reset();
      replacement.reset();
    };
    step(
        "a team's write (opening)",
        [&] { open_shard(target_.parent_path() / WireReader(names.front()).get_text(), own); },
        clean_up);
    step("a team's write", [&] { write_shard(own, saves); }, clean_up);
    if (!saves) return;
    step(
        "a team's write (renaming)",
        [&] {
          if (replacement) replacement->commit();
        },
        clean_up);
  }

  /// The members take turns, while rank 0 holds the lock for all of them.
  void append() {
    const Range own = plan_shards("at its end").second;
    const bool leads = team_.rank() == 0;
    std::optional<File> locked;
    step("a team's append (making the file)", [&] {
      if (leads) locked.emplace(request_.path, target_, Direction::write, O_CREAT | O_APPEND);
    });
    step("a team's append (opening)", [&] {
      open_shard(target_, {}, O_APPEND);
      file_->require({file_->size() + own.offset, own.bytes});
      transfer_.progress().restart(own.bytes);
      transfer_.await_stream(*file_);
    });
    Undo lock;
    std::optional<std::uint64_t> end;
    for (std::size_t rank = 0; rank < team_.pes().size(); ++rank) {
      const std::vector<Bytes> ends = gather("a team's append", [&] {
        if (std::cmp_not_equal(rank, team_.rank())) return Bytes{};
        if (leads) lock = lock_for_append(*locked, transfer_.progress());
        // A network file system shows one machine's writes to another from a close to an open.
        open_shard(target_, {}, O_APPEND);
        end = transfer_.append(*file_, leads ? request_.header : "", own.bytes, end);
        file_->close();
        return end ? to_wire(*end) : Bytes{};
      });
      if (!ends[rank].empty()) end = WireReader(ends[rank]).get<std::uint64_t>();
    }
  }

 private:
  using Action = std::function<void()>;

  /// As OobGroup::allgather, but the failure keeps its errno. `clean_up` runs on all before it.
  std::vector<Bytes> gather(std::string_view purpose, const std::function<Bytes()>& action,
                            const Action& clean_up = {}) {
    constexpr int kNoFailure = -1;
    std::exception_ptr failure;
    const std::vector<Bytes> outcomes = team_.allgather(purpose, [&] {
      try {
        return WireWriter().put(kNoFailure).put_bytes(action()).take();
      } catch (const std::exception&) {
        failure = std::current_exception();
        return to_wire(current_os_error());
      }
    });
    std::vector<Bytes> results;
    for (const Bytes& outcome : outcomes) {
      WireReader reader(outcome);
      if (const int os_error = reader.get<int>(); os_error != kNoFailure) {
        if (clean_up) clean_up();
        fail_together(purpose, failure, os_error);
      }
      const ByteView result = reader.get_bytes();
      results.emplace_back(result.begin(), result.end());
    }
    return results;
  }

  void fail_together(std::string_view purpose, const std::exception_ptr& own, int os_error) {
    try {
      team_.agree_on_status(purpose, [&] {
        if (own) std::rethrow_exception(own);
      });
    } catch (const CollectiveError& error) {
      throw FileError(os_error, error);
    }
  }

  void step(std::string_view purpose, const Action& action, const Action& clean_up = {}) {
    const auto without_result = [&] {
      action();
      return Bytes{};
    };
    gather(purpose, without_result, clean_up);
  }

  [[nodiscard]] char* memory() const {
    return static_cast<char*>(const_cast<void*>(request_.memory));
  }

  /// Slices end at whole MiB of the file, so no disk block is read twice. A small file is one.
  [[nodiscard]] Range slice_of(int rank) const {
    constexpr std::uint64_t kGrain = 1 << 20;
    const std::uint64_t end = request_.offset + request_.bytes;
    const std::uint64_t base = request_.offset / kGrain * kGrain;
    const std::uint64_t step = round_up(divide_up(end - base, team_.pes().size()), kGrain);
    const auto border = [&](int index) {
      return std::clamp(base + step * static_cast<std::uint64_t>(index), request_.offset, end);
    };
    return {border(rank), border(rank + 1) - border(rank)};
  }

  /// Each member starts with its neighbour, so that no member serves all at once.
  void fetch_slices() {
    const int members = static_cast<int>(team_.pes().size());
    for (int distance = 1; distance < members; ++distance) {
      const int rank = (team_.rank() + distance) % members;
      const Range slice = slice_of(rank);
      if (slice.bytes == 0) continue;
      char* const place = memory() + (slice.offset - request_.offset);
      resources_.operations().get({}, place, place, slice.bytes,
                                  {team_.pes()[static_cast<std::size_t>(rank)]},
                                  Completion::at_quiet);
    }
    resources_.operations().quiet({});
  }

  /// Agrees on the file and on `place` in it. Gives the range of all shards, and that of ours.
  std::pair<Range, Range> plan_shards(const std::string& place) {
    const std::vector<Bytes> sizes = gather("a team's write (sizes)", [&] {
      transfer_.accept(request_);
      target_ = final_path(request_.path);
      return WireWriter().put(request_.bytes).put(request_.header.size()).take();
    });
    team_.agree_on_value("a team's write (arguments)", "file name and offset", [&] {
      return concat('"', printable(target_.filename().string()), "\" ", place);
    });
    Range whole = {request_.offset, 0};
    Range own;
    for (int rank = 0; const Bytes& member : sizes) {
      WireReader reader(member);
      const auto bytes = reader.get<std::size_t>();
      if (rank == 0 && request_.kind != Request::Kind::write)
        whole.offset = reader.get<std::size_t>();
      if (rank++ == team_.rank()) own = {whole.end(), bytes};
      if (__builtin_add_overflow(whole.bytes, bytes, &whole.bytes)) whole.bytes = UINT64_MAX;
    }
    return {whole, own};
  }

  void open_shard(const std::filesystem::path& path, Range own, int flags = 0) {
    try {
      file_.emplace(request_.path, path, Direction::write, flags);
    } catch (const FileError& error) {
      if (error.os_error() != ENOENT) throw;
      throw file_failure(Direction::write, request_.path, ENOENT,
                         "this PE does not see the file that rank 0 made; the folder must be one "
                         "that the whole team shares");
    }
    file_->require(own);
  }

  void write_shard(Range own, bool syncs) {
    transfer_.progress().restart(own.bytes);
    transfer_.await_stream(*file_);
    transfer_.move(*file_, own, 0);
    if (syncs) file_->sync();
    file_->close();
  }

  Resources& resources_;
  OobGroup& team_;
  const Request& request_;
  Transfer& transfer_;
  std::filesystem::path target_;
  std::optional<File> file_;
};

}  // namespace

void transfer_as_team(Resources& resources, OobGroup& team, const Request& request,
                      Transfer& transfer) {
  TeamTransfer together(resources, team, request, transfer);
  if (request.kind == Request::Kind::read) return together.read();
  if (request.kind == Request::Kind::append) return together.append();
  together.write();
}

void share_notes(OobGroup& team, const void* note, std::size_t bytes, void* all) {
  constexpr std::size_t kLongestNote = 4096;
  const std::vector<Bytes> notes = team.allgather("a team's notes on a file", [&] {
    if (bytes > kLongestNote) {
      throw Error(Status::invalid_value, "a note has at most 4096 bytes, not ", bytes);
    }
    if (bytes != 0 && (note == nullptr || all == nullptr)) {
      throw Error(Status::invalid_value, "a buffer is null");
    }
    const auto* const first = static_cast<const std::byte*>(note);
    return Bytes(first, first + bytes);
  });
  if (std::ranges::count(notes, bytes, &Bytes::size) != std::ssize(notes)) {
    throw Error(Status::symmetry, "the PEs must pass notes of the same size");
  }
  auto* next = static_cast<std::byte*>(all);
  for (const Bytes& one : notes) next = std::ranges::copy(one, next).out;
}

}  // namespace warpshmem::storage
