// Ranks from a PMIx server: Open MPI's mpirun, srun --mpi=pmix, prterun.
//
// Structures are filled by hand, because the header's macros call functions that differ between
// PMIx 4 and 5. Only non-blocking calls wait for peers: servers ignore PMIX_TIMEOUT across nodes.

#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <future>

#include "runtime/base/parse.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/thread.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/bootstrap/rank_source.h"

namespace warpshmem {
namespace {

/// Written once in a process's life: some servers give the old value of a rewritten key.
constexpr pmix_key_t kKey = "warpshmem.1";
constexpr pmix_key_t kSizeKey = PMIX_JOB_SIZE;

/// The process whose session is open, or 0.
std::atomic<pid_t> session_owner = 0;
decltype(&PMIx_Finalize) finalize_session = nullptr;
std::atomic<bool> is_server_lost = false;

SharedLibrary load_pmix() {
  // The copy that MPI uses comes first: a process can be only one client of its server.
  std::vector<std::string> names = loaded_libraries("libpmix");
  names.insert(names.end(), {"libpmix.so.2", WARPSHMEM_PMIX_DIRECTORY "/libpmix.so.2"});
  try {
    return SharedLibrary(names);
  } catch (const Error& error) {
    throw Error(Status::not_supported, "the launcher offers PMIx, but libpmix cannot be loaded (",
                error.what(), "); install libpmix2, or add its folder to LD_LIBRARY_PATH");
  }
}

/// The arguments and the answer of a non-blocking call. It belongs to the callback, which may come
/// long after the caller has given up.
struct Request {
  pmix_proc_t process{};
  pmix_info_t option{};
  std::promise<std::optional<Bytes>> answer;

  static void complete(void* request, std::optional<Bytes> value) {
    const std::unique_ptr<Request> owned(static_cast<Request*>(request));
    owned->answer.set_value(std::move(value));
  }
};

/// Holds nothing if the call failed.
using Answer = std::future<std::optional<Bytes>>;

std::optional<Bytes> await(Answer answer, Deadline deadline) {
  return is_ready_by(answer, deadline) ? answer.get() : std::nullopt;
}

void on_fence(pmix_status_t status, void* request) {
  const bool passed = status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
  Request::complete(request, passed ? std::optional(Bytes()) : std::nullopt);
}

void on_value(pmix_status_t status, pmix_value_t* value, void* request) {
  std::optional<Bytes> bytes;
  const pmix_data_type_t type = status == PMIX_SUCCESS && value ? value->type : PMIX_UNDEF;
  if (type == PMIX_UINT32) bytes = to_wire(value->data.uint32);
  if (type == PMIX_BYTE_OBJECT) {
    const ByteView view = std::as_bytes(std::span(value->data.bo.bytes, value->data.bo.size));
    bytes.emplace(view.begin(), view.end());
  }
  Request::complete(request, std::move(bytes));
}

/// The program's MPI may have a handler too, which runs next.
void on_lost_server(std::size_t /*handler*/, pmix_status_t /*event*/, const pmix_proc_t* /*source*/,
                    pmix_info_t* /*details*/, std::size_t /*detail_count*/,
                    pmix_info_t* /*results*/, std::size_t /*result_count*/,
                    pmix_event_notification_cbfunc_fn_t done, void* argument) {
  is_server_lost = true;
  if (done != nullptr) done(PMIX_SUCCESS, nullptr, 0, nullptr, nullptr, argument);
}

void watch_server(const SharedLibrary& library) {
  static pmix_status_t event = PMIX_ERR_LOST_CONNECTION;
  decltype(&PMIx_Register_event_handler) register_handler = nullptr;
  library.bind(register_handler, "PMIx_Register_event_handler");
  // With a callback, it does not wait for the server.
  register_handler(
      &event, 1, nullptr, 0, on_lost_server, [](pmix_status_t, std::size_t, void*) {}, nullptr);
}

class PmixSource final : public RankSource {
 public:
  explicit PmixSource(Deadline deadline) {
    const SharedLibrary library = load_pmix();
    library.bind(finalize_session, "PMIx_Finalize");
    library.bind(put_, "PMIx_Put");
    library.bind(commit_, "PMIx_Commit");
    library.bind(fence_, "PMIx_Fence_nb");
    library.bind(get_, "PMIx_Get_nb");
    library.bind(error_string_, "PMIx_Error_string");

    connect(library, deadline);
    // Only now: after a failed PMIx_Init, PMIx_Finalize crashes.
    session_owner = getpid();
    std::atexit(close_pmix);
    watch_server(library);

    // The server sends the job's size at connection, so this waits for no peer.
    const std::optional<Bytes> size = await(get(PMIX_RANK_WILDCARD, kSizeKey), deadline);
    if (!size) throw Error(Status::internal, "the PMIx server does not tell the size of the job");
    size_ = static_cast<int>(from_wire<std::uint32_t>(*size));
  }

  [[nodiscard]] int rank() const override { return static_cast<int>(self_.rank); }
  [[nodiscard]] int size() const override { return size_; }

  RootMessage broadcast(const RootMessage& own, Deadline deadline) override {
    // The other ranks put one byte, by which the missing ones can be found.
    put(rank() == 0 ? to_wire(own) : Bytes(1));
    // A fence can pass without all ranks. Then the root's first allgather names the missing.
    if (await(fence(), deadline)) {
      if (const auto heard = await(get(0, kKey), deadline)) return from_wire<RootMessage>(*heard);
    }
    const std::vector<int> missing = find_missing_ranks();
    throw absence(missing.empty() ? "" : name_pes(missing), deadline);
  }

  /// The lowest rank that has come reports. Most others need one query to find a lower one.
  std::optional<std::string> awaited() override {
    if (rank() > 0 && await(get(self_.rank - 1, kKey), Deadline::after(kMissingRanksWait))) {
      return std::nullopt;
    }
    const std::vector<int> missing = find_missing_ranks();
    if (std::ranges::lower_bound(missing, rank()) - missing.begin() != rank()) return std::nullopt;
    return missing.empty() ? "the launcher's answer" : name_pes(missing);
  }

 private:
  /// PMIx_Init takes no time limit, so it gets a thread that can be left behind.
  void connect(const SharedLibrary& library, Deadline deadline) {
    decltype(&PMIx_Init) init = nullptr;
    library.bind(init, "PMIx_Init");
    const auto self = std::make_shared<pmix_proc_t>();
    const auto result = std::make_shared<std::promise<pmix_status_t>>();
    std::future<pmix_status_t> outcome = result->get_future();
    std::jthread caller =
        start_thread("warpshmem-pmix", [=] { result->set_value(init(self.get(), nullptr, 0)); });
    const bool returned = is_ready_by(outcome, deadline);
    returned ? caller.join() : caller.detach();
    if (const auto status = returned ? outcome.get() : PMIX_ERR_TIMEOUT; status != PMIX_SUCCESS) {
      throw Error(Status::internal, "PMIX_NAMESPACE and PMIX_RANK are set, but ", library.name(),
                  " cannot reach their server (", error_string_(status),
                  "); if they are left from an earlier job, unset every PMIX_* variable");
    }
    self_ = *self;
  }

  void put(Bytes bytes) {
    pmix_value_t value{};
    value.type = PMIX_BYTE_OBJECT;
    value.data.bo = {reinterpret_cast<char*>(bytes.data()), bytes.size()};
    pmix_status_t status = put_(PMIX_GLOBAL, kKey, &value);
    if (status == PMIX_SUCCESS) status = commit_();
    if (status != PMIX_SUCCESS) throw Error(Status::internal, "PMIx_Put: ", error_string_(status));
  }

  [[nodiscard]] Request* new_request(pmix_rank_t about) const {
    auto* request = new Request{self_, {}, {}};
    request->process.rank = about;
    return request;
  }

  Answer fence() {
    Request* request = new_request(PMIX_RANK_WILDCARD);
    Answer answer = request->answer.get_future();
    std::string_view(PMIX_COLLECT_DATA).copy(request->option.key, PMIX_MAX_KEYLEN);
    request->option.value.type = PMIX_BOOL;
    request->option.value.data.flag = true;
    const auto status = fence_(&request->process, 1, &request->option, 1, on_fence, request);
    if (status != PMIX_SUCCESS) on_fence(status, request);
    return answer;
  }

  Answer get(pmix_rank_t owner, const pmix_key_t key) {
    Request* request = new_request(owner);
    Answer answer = request->answer.get_future();
    const auto status = get_(&request->process, key, nullptr, 0, on_value, request);
    if (status != PMIX_SUCCESS) on_value(status, nullptr, request);
    return answer;
  }

  /// The ranks that have put nothing.
  std::vector<int> find_missing_ranks() {
    std::vector<Answer> answers;
    answers.reserve(static_cast<std::size_t>(size_));
    for (int peer = 0; peer < size_; ++peer) {
      answers.push_back(get(static_cast<pmix_rank_t>(peer), kKey));
    }
    const Deadline deadline = Deadline::after(kMissingRanksWait);
    std::vector<int> missing;
    for (int peer = 0; Answer& answer : answers) {
      if (peer != rank() && !await(std::move(answer), deadline)) missing.push_back(peer);
      ++peer;
    }
    return missing;
  }

  decltype(&PMIx_Put) put_ = nullptr;
  decltype(&PMIx_Commit) commit_ = nullptr;
  decltype(&PMIx_Fence_nb) fence_ = nullptr;
  decltype(&PMIx_Get_nb) get_ = nullptr;
  decltype(&PMIx_Error_string) error_string_ = nullptr;
  pmix_proc_t self_{};
  int size_ = 0;
};

}  // namespace

std::unique_ptr<RankSource> open_pmix(Deadline deadline) {
  if (!environment("PMIX_NAMESPACE") || !environment("PMIX_RANK")) return nullptr;
  return std::make_unique<PmixSource>(deadline);
}

void close_pmix() noexcept {
  pid_t self = getpid();
  if (session_owner.compare_exchange_strong(self, 0)) finalize_session(nullptr, 0);
}

}  // namespace warpshmem

bool warpshmem::has_lost_pmix_server() { return is_server_lost && session_owner == getpid(); }
