#include "transports/proxy/shm_file.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <mutex>

#include "runtime/base/error.h"
#include "runtime/base/token.h"
#include "runtime/base/undo.h"

namespace warpshmem::proxy {
namespace {

struct ShmSpace {
  std::size_t total;  ///< 0 if there is no limit
  std::size_t free;
};

ShmSpace shm_space() {
  struct statvfs status{};
  if (statvfs("/dev/shm", &status) != 0) throw system_failure("/dev/shm");
  return {status.f_blocks * status.f_frsize, status.f_bavail * status.f_frsize};
}

Error lack_of_shm(std::string_view need) {
  const auto [total, free] = shm_space();
  return Error(Status::out_of_memory, "/dev/shm has ", format_bytes(free), " free of ",
               format_bytes(total), ", ", need,
               "; enlarge it (Docker: --shm-size), or set NVSHMEM_LIBFABRIC_PROVIDER=tcp");
}

std::atomic<pid_t> guarded_thread = 0;
std::atomic<std::uintptr_t> guarded_page_bytes = 0;
std::atomic<bool> has_lost_page = false;
struct sigaction unguarded_action;

/// Puts private memory in place of a page that /dev/shm could not give.
void replace_lost_page(int signal, siginfo_t* fault, void* /*context*/) {
  const std::uintptr_t bytes = guarded_page_bytes;
  char* const address = static_cast<char*>(fault->si_addr);
  char* const page = address - reinterpret_cast<std::uintptr_t>(address) % bytes;
  if (gettid() == guarded_thread && fault->si_code == BUS_ADRERR &&
      mmap(page, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
          MAP_FAILED) {
    has_lost_page = true;
    return;
  }
  // It is the program's. A fault comes again by itself.
  sigaction(signal, &unguarded_action, nullptr);
  if (fault->si_code <= 0) static_cast<void>(raise(signal));
}

/// The provider writes to the file as it makes it, before we can allocate it. No earlier look at
/// the free space could rule out that another process takes it meanwhile.
bool gets_all_its_pages(const std::function<void()>& make) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  guarded_thread = gettid();
  guarded_page_bytes = static_cast<std::uintptr_t>(getpagesize());
  has_lost_page = false;
  struct sigaction guard{};
  guard.sa_sigaction = replace_lost_page;
  guard.sa_flags = SA_SIGINFO;
  sigaction(SIGBUS, &guard, &unguarded_action);
  const Undo unguard([] { sigaction(SIGBUS, &unguarded_action, nullptr); });
  make();
  return !has_lost_page;
}

/// The shell is no child of ours, has a session of its own, and does not name us in its command
/// line. So it outlives a kill of our process tree or group, and a `pkill -f warpshmem`.
void start_remover(const std::string& name, const FileDescriptor& lifeline) {
  std::array<std::string, 5> words = {
      "sh", "-c",
      R"(trap '' HUP INT QUIT TERM USR1 USR2; exec 3<&0; { read -r _ <&3; exec rm -f "$FILE"; } &)",
      "PATH=/usr/bin:/bin", "FILE=/dev/shm/" + name};
  const std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data()};
  const std::array<char*, 3> variables = {words[3].data(), words[4].data()};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, lifeline.get(), STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t shell = 0;
  const int error =
      posix_spawn(&shell, "/bin/sh", &files, &attributes, arguments.data(), variables.data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) throw system_failure("starting /bin/sh to clear up /dev/shm", error);
  while (waitpid(shell, nullptr, 0) < 0 && errno == EINTR) continue;
}

}  // namespace

void require_room_for_shm_provider() {
  constexpr std::size_t kLeastForEachCpu = std::size_t{16} << 20;
  const std::size_t least =
      kLeastForEachCpu * static_cast<std::size_t>(sysconf(_SC_NPROCESSORS_ONLN));
  if (shm_space().free >= least) return;
  throw lack_of_shm(
      concat("and libfabric wants ", format_bytes(least), " for this machine's CPUs"));
}

ShmFile::ShmFile() : name_(concat("warpshmem-", std::hex, random_word())) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw system_failure("socketpair");
  lifeline_.reset(ends[1]);
  start_remover(name_, FileDescriptor(ends[0]));
}

ShmFile::~ShmFile() {
  shm_unlink(name_.c_str());
  shutdown(lifeline_.get(), SHUT_WR);  // a forked child may hold a copy
}

void ShmFile::allocate(const std::function<void()>& make, int pes, ShmShare share) const {
  const bool is_whole = gets_all_its_pages(make);
  const FileDescriptor file(shm_open(name_.c_str(), O_RDWR, 0));
  struct stat status{};
  if (!file || fstat(file.get(), &status) != 0) throw system_failure("/dev/shm/" + name_);
  const auto bytes = static_cast<std::size_t>(status.st_size);
  const std::string need = concat("and each of ", pes, " PEs needs ", format_bytes(bytes));
  const std::size_t total = shm_space().total;
  if (share == ShmShare::half && total != 0 && bytes * static_cast<std::size_t>(pes) > total / 2) {
    throw lack_of_shm(need + ", which would leave less than half of it to others");
  }
  int error = is_whole ? EINTR : ENOSPC;
  while (error == EINTR) error = posix_fallocate(file.get(), 0, status.st_size);
  if (error == ENOSPC) throw lack_of_shm(need);
  if (error != 0) throw system_failure("allocating /dev/shm/" + name_, error);
}

}  // namespace warpshmem::proxy
