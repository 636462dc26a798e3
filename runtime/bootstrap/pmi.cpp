// Ranks from a PMI-1 server: MPICH's mpiexec (hydra), srun --mpi=pmi2.

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "runtime/base/parse.h"
#include "runtime/bootstrap/pmi_wire.h"
#include "runtime/bootstrap/rank_source.h"
#include "runtime/control/slow_start.h"

namespace warpshmem {
namespace {

/// Slurm takes lines of about 1024 bytes, and the store's name is part of them.
static_assert(2 * sizeof(RootMessage) <= 800);
constexpr std::size_t kLongestStoreName = 256;
constexpr std::string_view kPmiKey = "warpshmem-1";

constexpr Seconds kPmiFarewell{2};

/// A session that is open and between requests, and the process that it belongs to.
const PmiConnection* idle_session = nullptr;
std::atomic<pid_t> idle_session_owner = 0;

/// A copy, since MPI_Finalize closes the original and its number may then name another file.
FileDescriptor copy_launcher_socket(long number) {
  const int fd = std::in_range<int>(number) ? static_cast<int>(number) : -1;
  int type = 0;
  socklen_t length = sizeof type;
  // An inherited descriptor is not close-on-exec. One that is belongs to the program.
  if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &length) != 0 || type != SOCK_STREAM ||
      fcntl(fd, F_GETFD) != 0) {
    throw Error(Status::invalid_value, "PMI_FD=", number,
                " is no socket from a launcher: MPI_Finalize or a wrapper such as Python's ",
                "subprocess has closed it; keep it open, or start with a unique id; if it is left ",
                "from an earlier job, unset every PMI_* variable");
  }
  FileDescriptor copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) throw system_failure("copying PMI_FD");
  return copy;
}

class PmiSource final : public RankSource {
 public:
  PmiSource(int rank, int size, FileDescriptor socket, Deadline deadline)
      : rank_(rank), size_(size), server_(std::make_unique<PmiConnection>(std::move(socket))) {
    ask("cmd=init pmi_version=1 pmi_subversion=1", "response_to_init", deadline);
    store_ = ask("cmd=get_my_kvsname", "my_kvsname", deadline).field("kvsname");
    if (store_.size() > kLongestStoreName) {
      throw Error(Status::internal, "the launcher's PMI store has a name of more than ",
                  kLongestStoreName, " characters");
    }
    presence_ = std::make_unique<LocalPresence>(store_, rank, size);
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  RootMessage broadcast(const RootMessage& own, Deadline deadline) override {
    const std::string entry = concat("kvsname=", store_, " key=", kPmiKey);
    const std::string value = to_hex(to_wire(own));
    const PmiAnswer limits = ask("cmd=get_maxes", "maxes", deadline);
    limits.require_room("keylen_max", kPmiKey);
    limits.require_room("vallen_max", value);
    if (rank_ == 0) ask(concat("cmd=put ", entry, " value=", value), "put_result", deadline);
    // The store shows nothing before the barrier is over, so it cannot tell who is missing.
    if (!server_->ask("cmd=barrier_in", "barrier_out", deadline)) {
      const std::string missing = presence_->name_unseen();
      // The others look a moment later, and must find that this PE did come.
      std::this_thread::sleep_for(kMissingRanksWait);
      throw absence(missing, deadline);
    }
    const PmiAnswer answer = ask("cmd=get " + entry, "get_result", deadline);
    const auto heard = from_wire<RootMessage>(from_hex(answer.field("value"), sizeof own));
    idle_session = server_.release();
    idle_session_owner = getpid();
    std::atexit(close_pmi);
    return heard;
  }

  std::optional<std::string> awaited() override {
    return presence_->claim_reporter() ? std::optional(presence_->name_unseen()) : std::nullopt;
  }

 private:
  /// For requests that wait for no other rank.
  PmiAnswer ask(const std::string& request, std::string_view command, Deadline deadline) {
    if (auto answer = server_->ask(request, command, deadline)) return std::move(*answer);
    throw Error(Status::internal, "the launcher's PMI server (PMI_FD) sent no ", command,
                " within ", deadline.span().count(), " s of the start of init; ",
                "WARPSHMEM_TIMEOUT sets the wait");
  }

  int rank_;
  int size_;
  std::unique_ptr<PmiConnection> server_;
  std::string store_;
  std::unique_ptr<LocalPresence> presence_;
};

}  // namespace

std::unique_ptr<RankSource> open_pmi(Deadline deadline) {
  if (!environment("PMI_FD")) return nullptr;
  const auto number = [](const char* variable) {
    return launcher_number(variable, "PMI_FD", "the launcher sets both");
  };
  const long rank = number("PMI_RANK");
  const long size = number("PMI_SIZE");
  check_rank(rank, size);
  if (size == 1) return nullptr;
  return std::make_unique<PmiSource>(static_cast<int>(rank), static_cast<int>(size),
                                     copy_launcher_socket(number("PMI_FD")), deadline);
}

void close_pmi() noexcept {
  pid_t self = getpid();
  if (!idle_session_owner.compare_exchange_strong(self, 0)) return;
  try {
    std::ignore = idle_session->ask("cmd=finalize", "finalize_ack", Deadline::after(kPmiFarewell));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): MPI_Finalize has ended the session
  }
}

}  // namespace warpshmem
