// Ranks from a communicator of the MPI library that the program has loaded.
//
// We build against no MPI. The two ABIs in use differ, for our purpose, in the type of a handle and
// in four constants.

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"
#include "runtime/base/shared_library.h"
#include "runtime/bootstrap/rank_source.h"
#include "runtime/control/slow_start.h"
#include "runtime/net/retry_backoff.h"

namespace warpshmem {
namespace {

/// Used on the caller's communicator, but only once the job has failed. Every MPI allows 32767.
constexpr int kPresenceTag = 32749;

/// A scope of dlsym that holds MPI.
class MpiLibrary {
 public:
  /// The one that is initialised and not yet finalised.
  static std::optional<MpiLibrary> find_active() {
    // The global scope comes first: a program holds its own copies of Open MPI's constants.
    if (const MpiLibrary global(RTLD_DEFAULT); global.is_active()) return global;
    for (const std::string& path : loaded_libraries("libmpi")) {
      void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      if (handle == nullptr) continue;
      if (const MpiLibrary local(handle); local.is_active()) return local;
      dlclose(handle);
    }
    return std::nullopt;
  }

  [[nodiscard]] void* find(const char* symbol) const { return dlsym(scope_, symbol); }

  /// The arguments' types must be those of the function's parameters.
  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    auto* function = reinterpret_cast<int (*)(Arguments...)>(find(name));
    if (function == nullptr) throw Error(Status::not_supported, "the MPI library lacks ", name);
    if (const int code = function(arguments...); code != 0) {
      throw Error(Status::internal, name, " failed with code ", code);
    }
  }

  [[nodiscard]] std::string version() const {
    std::string text(8192, '\0');  // the largest MPI_MAX_LIBRARY_VERSION_STRING
    int length = 0;
    call("MPI_Get_library_version", text.data(), &length);
    return text.substr(0, text.find('\0'));
  }

 private:
  explicit MpiLibrary(void* scope) : scope_(scope) {}

  [[nodiscard]] bool is_active() const {
    if (find("MPI_Initialized") == nullptr) return false;
    int initialized = 0;
    int finalized = 0;
    call("MPI_Initialized", &initialized);
    call("MPI_Finalized", &finalized);
    return initialized != 0 && finalized == 0;
  }

  void* scope_;
};

template <class Handle>
struct Abi {
  Handle comm_world;
  Handle comm_null;
  Handle byte;
  int any_source;
};

template <class Handle>
class MpiSource final : public RankSource {
 public:
  MpiSource(MpiLibrary mpi, const Abi<Handle>& abi, const void* communicator)
      : mpi_(mpi), abi_(abi), comm_(abi.comm_world) {
    if (communicator != nullptr) std::memcpy(&comm_, communicator, sizeof comm_);
    if (comm_ == abi.comm_null || comm_ == Handle{}) {
      throw Error(Status::invalid_value, "the MPI communicator is null");
    }
    int is_inter = 0;
    mpi_.call("MPI_Comm_test_inter", comm_, &is_inter);
    if (is_inter != 0) throw Error(Status::invalid_value, "an MPI intercommunicator is no job");
    mpi_.call("MPI_Comm_rank", comm_, &rank_);
    mpi_.call("MPI_Comm_size", comm_, &size_);
    presence_.emplace(job_name(), rank_, size_);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  RootMessage broadcast(const RootMessage& own, Deadline deadline) override {
    auto buffer = std::make_unique<RootMessage>(own);
    Handle delivered{};
    Handle all_here{};
    mpi_.call("MPI_Ibcast", static_cast<void*>(buffer.get()), int{sizeof own}, abi_.byte, 0, comm_,
              &delivered);
    // A broadcast alone would pass on some ranks and stall on others that did arrive.
    mpi_.call("MPI_Ibarrier", comm_, &all_here);
    if (await(delivered, deadline) && await(all_here, deadline)) return *buffer;
    std::ignore = buffer.release();  // a collective cannot be cancelled, and may yet write there
    const std::vector<int> missing = find_missing_ranks();
    throw absence(missing.empty() ? "" : name_pes(missing), deadline);
  }

  /// Not find_missing_ranks(): the job may yet start, and the program would get its messages.
  std::optional<std::string> awaited() override {
    return presence_->claim_reporter() ? std::optional(presence_->name_unseen()) : std::nullopt;
  }

 private:
  /// The launcher's name for the job, or else its process here, and the communicator's first rank.
  [[nodiscard]] std::string job_name() const {
    Handle own{};
    Handle world{};
    const int first = 0;
    int first_in_world = 0;
    mpi_.call("MPI_Comm_group", comm_, &own);
    mpi_.call("MPI_Comm_group", abi_.comm_world, &world);
    mpi_.call("MPI_Group_translate_ranks", own, 1, &first, world, &first_in_world);
    mpi_.call("MPI_Group_free", &own);
    mpi_.call("MPI_Group_free", &world);
    return concat(environment("PMIX_NAMESPACE").value_or(concat(getppid())), "/", first_in_world);
  }

  /// Room for an MPI_Status of either ABI.
  using StatusSpace = std::array<long, 8>;

  /// False at the deadline, or when a rank whose deadline came sooner looks for the missing ranks.
  bool await(Handle& request, Deadline deadline) const {
    for (const RetryBackoff backoff; !deadline.passed() && !has_message_from(abi_.any_source);) {
      int done = 0;
      StatusSpace status{};
      mpi_.call("MPI_Test", &request, &done, static_cast<void*>(&status));
      if (done != 0) return true;
      backoff.pause();
    }
    return false;
  }

  [[nodiscard]] bool has_message_from(int source) const {
    int found = 0;
    StatusSpace status{};
    mpi_.call("MPI_Iprobe", source, kPresenceTag, comm_, &found, static_cast<void*>(&status));
    return found != 0;
  }

  /// The ranks that stay silent while all that arrived send each other a message.
  [[nodiscard]] std::vector<int> find_missing_ranks() const {
    std::vector<int> missing;
    for (int peer = 0; peer < size_; ++peer) {
      if (peer == rank_) continue;
      Handle request{};
      const void* nothing = nullptr;
      mpi_.call("MPI_Isend", nothing, 0, abi_.byte, peer, kPresenceTag, comm_, &request);
      mpi_.call("MPI_Request_free", &request);
      missing.push_back(peer);
    }
    const Deadline deadline = Deadline::after(kMissingRanksWait);
    for (const RetryBackoff backoff; !missing.empty() && !deadline.passed(); backoff.pause()) {
      std::erase_if(missing, [&](int peer) { return has_message_from(peer); });
    }
    return missing;
  }

  MpiLibrary mpi_;
  Abi<Handle> abi_;
  Handle comm_;
  int rank_ = 0;
  int size_ = 0;
  std::optional<LocalPresence> presence_;
};

}  // namespace

std::unique_ptr<RankSource> open_mpi(const void* communicator) {
  const std::optional<MpiLibrary> mpi = MpiLibrary::find_active();
  if (!mpi) return nullptr;
  if (void* world = mpi->find("ompi_mpi_comm_world")) {
    const Abi<void*> abi{world, mpi->find("ompi_mpi_comm_null"), mpi->find("ompi_mpi_byte"), -1};
    return std::make_unique<MpiSource<void*>>(*mpi, abi, communicator);
  }
  const std::string version = mpi->version();
  for (const char* family_member : {"MPICH", "MVAPICH", "Intel(R) MPI"}) {
    if (version.find(family_member) == std::string::npos) continue;
    constexpr Abi<int> kMpich{0x44000000, 0x04000000, 0x4c00010d, -2};
    return std::make_unique<MpiSource<int>>(*mpi, kMpich, communicator);
  }
  throw Error(Status::not_supported, "the MPI library (", version.substr(0, version.find('\n')),
              ") has the ABI of neither Open MPI nor MPICH; start with a unique id instead");
}

}  // namespace warpshmem
