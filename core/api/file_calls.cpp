// The entry points of warpshmem/api/storage.h.
#include "core/api/file_calls.h"

#include <pthread.h>

#include <condition_variable>
#include <mutex>
#include <set>

#include "core/api/boundary.h"
#include "core/storage/team_files.h"
#include "runtime/base/thread.h"
#include "warpshmem/api/storage.h"

struct warpshmem_file_transfer {
  warpshmem::storage::Transfer transfer;
  warpshmem_file_report* report = nullptr;
  std::exception_ptr failure;
  std::atomic<bool> has_ended = false;
  warpshmem::Undo listing;
  std::jthread thread;
};

namespace warpshmem {
namespace {

using storage::FileEngine;
using FileRequest = storage::Request;

static_assert(WARPSHMEM_FILE_AUTO == static_cast<int>(FileEngine::automatic) &&
              WARPSHMEM_FILE_CACHED == static_cast<int>(FileEngine::cached) &&
              WARPSHMEM_FILE_UNCACHED == static_cast<int>(FileEngine::uncached) &&
              WARPSHMEM_FILE_CUFILE == static_cast<int>(FileEngine::cufile));

/// Where the memory of each asynchronous transfer starts.
class RunningTransfers {
 public:
  /// Lists one until the result is dropped.
  [[nodiscard]] Undo add(const void* memory) {
    const std::lock_guard lock(mutex_);
    return Undo([this, entry = starts_.insert(address_bits(memory))] {
      const std::lock_guard removing(mutex_);
      starts_.erase(entry);
      ended_.notify_all();
    });
  }

  void await(const void* start, std::size_t bytes) {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] {
      const auto first = starts_.lower_bound(address_bits(start));
      return first == starts_.end() || *first - address_bits(start) >= bytes;
    });
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  std::multiset<std::size_t> starts_;
};

// Never destroyed, since a program's static destructors may free or finalize.
RunningTransfers* running_transfers = nullptr;

// A forked child has none of their threads, and must not wait for them.
__attribute__((constructor)) void list_transfers_for_each_process() {
  const auto start_anew = [] { running_transfers = new RunningTransfers; };
  start_anew();
  pthread_atfork(nullptr, nullptr, start_anew);
}

/// Runs `action`, and reports on `transfer` whether that throws or not.
int reported(const ApiCall& call, const storage::Transfer& transfer, warpshmem_file_report* report,
             const std::function<void()>& action) {
  int os_error = 0;
  const int code = or_code(call, [&] {
    try {
      action();
    } catch (...) {
      os_error = storage::current_os_error();
      throw;
    }
  });
  if (report != nullptr) {
    *report = {static_cast<int>(transfer.decision().engine), os_error, {}};
    transfer.decision().reason.copy(report->reason, sizeof report->reason - 1);
  }
  return code;
}

class FileCall {
 public:
  FileCall(const ApiCall& call, const FileRequest& request, const warpshmem_file_options* options)
      : call_(call), request_(request) {
    if (options != nullptr) options_ = *options;
    request_.engine = static_cast<FileEngine>(options_.engine);
    request_.header = {static_cast<const char*>(options_.header), options_.header_bytes};
  }

  [[nodiscard]] int run() const {
    storage::Transfer transfer(watcher());
    return reported(call_, transfer, options_.report, [&] {
      transfer.open(request_);
      transfer.run();
    });
  }

  [[nodiscard]] int run_with(nvshmem_team_t team) const {
    storage::Transfer transfer(watcher());
    return reported(call_, transfer, options_.report, [&] {
      const auto as_team = [&](Job& job) {
        Resources& resources = job.started();
        storage::transfer_as_team(resources, *job.teams().at(team).members, request_, transfer);
      };
      call_.run(as_team);
    });
  }

  [[nodiscard]] int start(warpshmem_file_transfer** handle) const {
    std::unique_ptr<warpshmem_file_transfer> started;
    const int code = reported(call_, storage::Transfer(), options_.report, [&] {
      required(handle, "transfer") = nullptr;
      started = std::make_unique<warpshmem_file_transfer>();
      started->report = options_.report;
      started->transfer.open(request_);
      started->listing = running_transfers->add(request_.memory);
      started->thread = start_thread("warpshmem-file", [&own = *started] { run_to_the_end(own); });
    });
    if (code == NVSHMEMX_SUCCESS) *handle = started.release();
    return code;
  }

 private:
  static void run_to_the_end(warpshmem_file_transfer& handle) {
    try {
      handle.transfer.run();
    } catch (...) {
      handle.failure = std::current_exception();
    }
    handle.has_ended = true;
    handle.listing = {};
  }

  [[nodiscard]] storage::Progress::Watcher watcher() const {
    if (options_.progress == nullptr) return {};
    return [this](std::uint64_t done, std::uint64_t total) {
      return options_.progress(options_.context, done, total) != 0;
    };
  }

  ApiCall call_;
  FileRequest request_;
  warpshmem_file_options options_{};
};

constexpr auto kFileRead = FileRequest::Kind::read;
constexpr auto kFileWrite = FileRequest::Kind::write;
constexpr auto kFileSave = FileRequest::Kind::save;
constexpr auto kFileAppend = FileRequest::Kind::append;

}  // namespace

void await_file_transfers(const void* start, std::size_t bytes) {
  running_transfers->await(start, bytes);
}

}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

int warpshmem_file_read(const char* path, uint64_t offset, void* dest, size_t bytes,
                        cudaStream_t stream, const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileRead, path, offset, dest, bytes, stream},
                  options)
      .run();
}

int warpshmem_file_write(const char* path, uint64_t offset, const void* source, size_t bytes,
                         cudaStream_t stream, const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileWrite, path, offset, source, bytes, stream},
                  options)
      .run();
}

int warpshmem_file_save(const char* path, const void* source, size_t bytes, cudaStream_t stream,
                        const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileSave, path, 0, source, bytes, stream}, options)
      .run();
}

int warpshmem_file_append(const char* path, const void* source, size_t bytes, cudaStream_t stream,
                          const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileAppend, path, 0, source, bytes, stream}, options)
      .run();
}

int warpshmem_file_read_async(const char* path, uint64_t offset, void* dest, size_t bytes,
                              cudaStream_t stream, const warpshmem_file_options* options,
                              warpshmem_file_transfer** transfer) {
  return FileCall(on_selected_job(__func__), {kFileRead, path, offset, dest, bytes, stream},
                  options)
      .start(transfer);
}

int warpshmem_file_write_async(const char* path, uint64_t offset, const void* source, size_t bytes,
                               cudaStream_t stream, const warpshmem_file_options* options,
                               warpshmem_file_transfer** transfer) {
  return FileCall(on_selected_job(__func__), {kFileWrite, path, offset, source, bytes, stream},
                  options)
      .start(transfer);
}

int warpshmem_file_save_async(const char* path, const void* source, size_t bytes,
                              cudaStream_t stream, const warpshmem_file_options* options,
                              warpshmem_file_transfer** transfer) {
  return FileCall(on_selected_job(__func__), {kFileSave, path, 0, source, bytes, stream}, options)
      .start(transfer);
}

int warpshmem_file_team_read(nvshmem_team_t team, const char* path, uint64_t offset, void* dest,
                             size_t bytes, cudaStream_t stream,
                             const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileRead, path, offset, dest, bytes, stream},
                  options)
      .run_with(team);
}

int warpshmem_file_team_write(nvshmem_team_t team, const char* path, uint64_t offset,
                              const void* source, size_t bytes, cudaStream_t stream,
                              const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileWrite, path, offset, source, bytes, stream},
                  options)
      .run_with(team);
}

int warpshmem_file_team_save(nvshmem_team_t team, const char* path, const void* source,
                             size_t bytes, cudaStream_t stream,
                             const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileSave, path, 0, source, bytes, stream}, options)
      .run_with(team);
}

int warpshmem_file_team_append(nvshmem_team_t team, const char* path, const void* source,
                               size_t bytes, cudaStream_t stream,
                               const warpshmem_file_options* options) {
  return FileCall(on_selected_job(__func__), {kFileAppend, path, 0, source, bytes, stream}, options)
      .run_with(team);
}

int warpshmem_file_team_notes(nvshmem_team_t team, const void* note, size_t bytes, void* all) {
  return or_code(on_selected_job(__func__), [&](Job& job) {
    storage::share_notes(*job.teams().at(team).members, note, bytes, all);
  });
}

int warpshmem_file_test(const warpshmem_file_transfer* transfer, uint64_t* done) {
  const bool has_ended = transfer == nullptr || transfer->has_ended;
  if (done != nullptr) *done = transfer == nullptr ? 0 : transfer->transfer.progress().done();
  return has_ended ? 1 : 0;
}

void warpshmem_file_cancel(warpshmem_file_transfer* transfer) {
  if (transfer != nullptr) transfer->transfer.progress().cancel();
}

int warpshmem_file_wait(warpshmem_file_transfer* transfer) {
  if (transfer == nullptr)
    return or_code(on_selected_job(__func__), [&] { required(transfer, "transfer"); });
  const std::unique_ptr<warpshmem_file_transfer> owned(transfer);
  return reported(on_selected_job(__func__), owned->transfer, owned->report, [&] {
    owned->thread.join();
    if (owned->failure) std::rethrow_exception(owned->failure);
  });
}
