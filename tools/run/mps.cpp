#include "tools/run/mps.h"

#include <sys/mman.h>

#include <array>
#include <cstdlib>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"
#include "runtime/base/shared_library.h"
#include "tools/run/report.h"

namespace warpshmem::launcher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kControl = "nvidia-cuda-mps-control";
constexpr const char* kPipeFolder = "CUDA_MPS_PIPE_DIRECTORY";
constexpr const char* kShare = "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE";
constexpr const char* kConnections = "CUDA_DEVICE_MAX_CONNECTIONS";
constexpr int kMostGpus = 64;           // below every exit status that means a failure
constexpr int kMostClientsPerGpu = 48;  // from Volta on
constexpr Seconds kDriverTimeout{60};   // a cold driver takes seconds for each GPU
constexpr Seconds kControlTimeout{15};
constexpr Seconds kQuitGrace{2};

// The driver alone knows what CUDA_VISIBLE_DEVICES selects. It does not survive a fork, so a child
// asks it, and answers with its exit status.
int count_visible_gpus() {
  const pid_t child = fork_child([] {
    setenv(kPipeFolder, "/nonexistent", 1);  // or cuInit would make us a client of a daemon
    int (*init)(unsigned) = nullptr;
    int (*get_count)(int*) = nullptr;
    try {
      const SharedLibrary driver({"libcuda.so.1"});
      driver.bind(init, "cuInit");
      driver.bind(get_count, "cuDeviceGetCount");
    } catch (const Error&) {
      return 0;
    }
    int count = 0;
    return init(0) == 0 && get_count(&count) == 0 ? std::min(count, kMostGpus) : 0;
  });
  const auto count = await(child, Deadline::after(kDriverTimeout));
  if (!count || *count > kMostGpus) {
    report("warning: the CUDA driver did not say how many GPUs there are; running without MPS");
    return 0;
  }
  return *count;
}

FileDescriptor memory_file(std::string_view text) {
  FileDescriptor file(memfd_create(kControl, MFD_CLOEXEC));
  if (!file || pwrite(file.get(), text.data(), text.size(), 0) < 0) throw system_failure("memfd");
  return file;
}

// Returns what went wrong, if anything. Throws std::system_error if the program cannot be run.
std::optional<std::string> control(const std::vector<std::string>& command, std::string_view input,
                                   const Environment& changes) {
  const FileDescriptor in = memory_file(input);
  const FileDescriptor out = memory_file("");
  const pid_t child = spawn({command, changes, in.get(), out.get(), out.get()});
  const auto status = await(child, Deadline::after(kControlTimeout));
  if (!status) return concat(kControl, " did not answer");
  if (*status == 0) return std::nullopt;
  std::array<char, 256> said{};
  const bool spoke = pread(out.get(), said.data(), said.size() - 1, 0) > 0;
  return concat(kControl, " failed with status ", *status, spoke ? ": " : "", strip(said.data()));
}

bool daemon_is_running() {
  const fs::path folder = environment(kPipeFolder).value_or("/tmp/nvidia-mps");
  std::error_code ignored;
  if (!fs::exists(folder / "control", ignored)) return false;
  try {
    return !control({kControl}, "get_server_list\n", {});
  } catch (const std::system_error&) {
    return true;  // a container gets the host's socket without the program
  }
}

fs::path make_private_folder() {
  constexpr std::size_t kLongestParent = 48;  // the path of a socket holds 107 bytes
  std::string parent = environment("TMPDIR").value_or("");
  if (!parent.starts_with('/') || parent.size() > kLongestParent) parent = "/tmp";
  std::string folder = parent + "/warpshmem-mps-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw system_failure("cannot make a folder in " + parent);
  return folder;
}

}  // namespace

Mps::Mps(int pes) {
  if (pes == 1 || lower_case(environment("WARPSHMEM_BACKEND").value_or("")) == "cpu") return;
  const int gpus = count_visible_gpus();
  if (gpus == 0 || pes <= gpus) return;
  const int sharers = (pes + gpus - 1) / gpus;
  try {
    if (sharers > kMostClientsPerGpu) {
      throw Error(Status::not_supported, "MPS serves at most ", kMostClientsPerGpu, " PEs a GPU");
    }
    if (!daemon_is_running()) start_private_daemon();
  } catch (const std::exception& error) {
    report("warning: ", sharers, " PEs take turns on a GPU without MPS, so each wait for a peer ",
           "costs milliseconds (", error.what(), ")");
    return;
  }
  if (!environment(kShare)) pe_environment_.emplace(kShare, std::to_string(100 / sharers));
  if (!environment(kConnections)) pe_environment_.emplace(kConnections, "8");
}

Mps::~Mps() {
  if (folder_.empty()) return;
  try {
    if (pe_environment_.contains(kPipeFolder)) {
      const auto problem = control({kControl}, "quit\n", daemon_environment());
      if (problem) report("warning: ending the MPS daemon by signal, since ", *problem);
    }
    end_descendants(kQuitGrace);
  } catch (const std::exception& error) {
    report("warning: ", error.what());
  }
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

void Mps::start_private_daemon() {
  folder_ = make_private_folder();
  fs::create_directory(folder_ / "pipe");
  fs::create_directory(folder_ / "log");
  if (const auto problem = control({kControl, "-d"}, "", daemon_environment())) {
    throw Error(Status::not_supported, *problem);
  }
  pe_environment_[kPipeFolder] = folder_ / "pipe";
  // The daemon has applied the user's selection, and its clients see those GPUs as 0, 1, ...
  pe_environment_["CUDA_VISIBLE_DEVICES"] = std::nullopt;
}

Environment Mps::daemon_environment() const {
  return {{kPipeFolder, folder_ / "pipe"},
          {"CUDA_MPS_LOG_DIRECTORY", folder_ / "log"},
          {kShare, std::nullopt}};  // the user's value is meant for each PE
}

}  // namespace warpshmem::launcher
