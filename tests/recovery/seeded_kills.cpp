// seeded_kills TRIALS [PES [FIRST_SEED [KILLS]]]
//
// Each trial forks the PEs of a job, and kills one at a random moment. Unless KILLS is 1, every
// other trial kills a second while the rest shrink. The survivors must name a dead PE, agree on the
// new job, get only right results, and hold no more resources at the end than before.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>

#include "tests/recovery/workload.h"

namespace warpshmem::testing {
namespace {

constexpr int kMostPes = 16;
constexpr double kSecondsAllowed = 120;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void sleep_for(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

void require(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error(what + " (last error: " + warpshmem_last_error() + ")");
}

void await(const std::function<bool()>& condition, const std::string& what) {
  for (const double end = now() + kSecondsAllowed; !condition(); sleep_for(500e-6)) {
    require(now() < end, "waited in vain for " + what);
  }
}

/// In memory that the driver and the PEs share.
struct Trial {
  int pes = 0;
  std::vector<int> victims;
  std::array<nvshmemx_uniqueid_t, 2> ids{};
  std::atomic<int> ids_made = 0;
  std::atomic<int> working = 0;
  std::atomic<double> seconds_to_create = 0;
  std::array<double, kMostPes> time_of_error{};
  std::array<double, kMostPes> time_of_sum{};

  [[nodiscard]] bool is_victim(int pe) const { return std::ranges::count(victims, pe) != 0; }
};

struct Held {
  static std::ptrdiff_t count(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }
  static int count_mappings() {
    int found = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      found += line.find("memfd:warpshmem") != std::string::npos ? 1 : 0;
    }
    return found;
  }

  [[nodiscard]] bool exceeds(const Held& other) const {
    return descriptors > other.descriptors || threads > other.threads || mappings > other.mappings;
  }
  [[nodiscard]] std::string text() const {
    return std::to_string(descriptors) + " descriptors, " + std::to_string(threads) +
           " threads and " + std::to_string(mappings) + " mappings of heaps";
  }

  std::ptrdiff_t descriptors = count("/proc/self/fd");
  std::ptrdiff_t threads = count("/proc/self/task");
  int mappings = count_mappings();
};

warpshmem_job_t create(Trial& trial, int pe, int number) {
  nvshmemx_uniqueid_t& id = trial.ids.at(static_cast<std::size_t>(number));
  if (pe == 0) {
    require(nvshmemx_get_uniqueid(&id) == 0, "making an id");
    ++trial.ids_made;
  }
  await([&] { return trial.ids_made > number; }, "the id");
  warpshmem_job_t job = WARPSHMEM_JOB_INVALID;
  require(warpshmem_job_create(&id, pe, trial.pes, nullptr, &job) == 0, "creating a job");
  return job;
}

/// Gives the job that follows `job`, and the first numbers of its PEs in place of `names`.
warpshmem_job_t recover(const Trial& trial, warpshmem_job_t job, std::vector<int>& names) {
  require(warpshmem_job_status(job) == WARPSHMEM_ERROR_JOB_FAILED,
          "a call failed, but not its job");
  if (std::ssize(names) == trial.pes) {
    int failed = -1;
    require(warpshmem_last_failed_pes(&failed, 1) == 1 && trial.is_victim(failed),
            "the error names PE " + std::to_string(failed));
  }
  warpshmem_job_t shrunk = WARPSHMEM_JOB_INVALID;
  require(warpshmem_job_shrink(job, kSecondsAllowed, &shrunk) == 0, "shrinking");
  require(warpshmem_job_close(job) == 0 && warpshmem_job_select(shrunk) == 0, "changing jobs");
  std::vector<int> left(static_cast<std::size_t>(nvshmem_n_pes()));
  for (int pe = 0; int& name : left) {
    name = names.at(static_cast<std::size_t>(warpshmem_job_parent_pe(shrunk, pe++)));
  }
  names = left;
  return shrunk;
}

void run_pe(Trial& trial, int pe) {
  // The first job of a process loads libraries and starts the thread that answers for it.
  require(warpshmem_job_close(create(trial, pe, 0)) == 0, "closing a job");
  const Held before;
  const double start = now();
  warpshmem_job_t job = create(trial, pe, 1);
  if (pe == 0) trial.seconds_to_create = now() - start;
  require(warpshmem_job_select(job) == 0, "selecting a job");
  ++trial.working;

  std::vector<int> names(static_cast<std::size_t>(trial.pes));
  std::iota(names.begin(), names.end(), 0);
  std::vector<int> survivors = names;
  std::erase_if(survivors, [&](int name) { return trial.is_victim(name); });
  const auto own = static_cast<std::size_t>(pe);
  while (names.size() > survivors.size()) {
    for (Workload workload(job, names); workload.round();) {
    }
    if (trial.time_of_error[own] == 0) trial.time_of_error[own] = now();
    job = recover(trial, job, names);
  }
  require(names == survivors, "the new job has other members than the survivors");
  Workload workload(job, names);
  require(workload.sum(1), "the first sum on the shrunk job");
  trial.time_of_sum[own] = now();
  for (int i = 0; i < 4; ++i) require(workload.round(), "a round on the shrunk job");
  require(warpshmem_job_close(job) == 0, "closing the shrunk job");
  warpshmem_job_select(WARPSHMEM_JOB_DEFAULT);
  // A thread is listed for a moment after it has been joined.
  for (const double end = now() + 10; Held().exceeds(before); sleep_for(1e-3)) {
    require(now() < end, "it holds " + Held().text() + ", but held " + before.text());
  }
}

pid_t start_pe(Trial& trial, int pe) {
  const pid_t process = fork();
  require(process >= 0, "fork");
  if (process != 0) return process;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    run_pe(trial, pe);
  } catch (const std::exception& error) {
    std::cerr << "PE " + std::to_string(pe) + ": " + error.what() + "\n";
    _exit(1);
  }
  _exit(0);
}

struct Times {
  std::vector<double> create, error, sum;
};

void run_trial(int pes, unsigned seed, std::size_t kills, Times& times) {
  void* const memory =
      mmap(nullptr, sizeof(Trial), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "mmap");
  Trial& trial = *new (memory) Trial;
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> share;
  trial.pes = pes;
  trial.victims.resize(static_cast<std::size_t>(pes));
  std::iota(trial.victims.begin(), trial.victims.end(), 0);
  // PE 0 is the root of the job's tree, and the first to lead a shrink.
  std::shuffle(trial.victims.begin() + (seed % 4 == 1 ? 1 : 0), trial.victims.end(), random);
  if (seed % 8 == 3) std::iter_swap(trial.victims.begin() + 1, std::ranges::find(trial.victims, 0));
  trial.victims.resize(kills);

  std::vector<pid_t> processes(static_cast<std::size_t>(pes));
  for (int pe = 0; pid_t& process : processes) process = start_pe(trial, pe++);
  await([&] { return trial.working == pes; }, "the job to start");
  sleep_for(0.03 * share(random));
  const double time_of_kill = now();
  for (const int victim : trial.victims) {
    kill(processes[static_cast<std::size_t>(victim)], SIGKILL);
    // Squared, since the agreement takes a small part of a shrink.
    const double moment = share(random);
    sleep_for(1.5 * trial.seconds_to_create * moment * moment);
  }
  std::string failures;
  for (int pe = 0; const pid_t process : processes) {
    int status = 0;
    await([&] { return waitpid(process, &status, WNOHANG) == process; },
          "PE " + std::to_string(pe));
    if (status != (trial.is_victim(pe) ? SIGKILL : 0)) {
      failures += "PE " + std::to_string(pe) + " ended with the wait status " +
                  std::to_string(status) + "; ";
    }
    ++pe;
  }
  require(failures.empty(), failures);
  times.create.push_back(trial.seconds_to_create);
  times.error.push_back(std::ranges::max(trial.time_of_error) - time_of_kill);
  times.sum.push_back(std::ranges::max(trial.time_of_sum) - time_of_kill);
  trial.~Trial();
  munmap(memory, sizeof(Trial));
}

void print(const char* what, std::vector<double> seconds) {
  std::ranges::sort(seconds);
  std::cout << what << ": median " << 1e3 * seconds[seconds.size() / 2] << " ms, longest "
            << 1e3 * seconds.back() << " ms\n";
}

}  // namespace
}  // namespace warpshmem::testing

int main(int argc, char** argv) {
  using namespace warpshmem::testing;
  int seed = 0;
  try {
    const auto argument = [&](int index, int otherwise) {
      return index < argc ? std::stoi(argv[index]) : otherwise;
    };
    const int trials = argument(1, 0);
    const int pes = argument(2, 4);
    require(trials > 0 && pes >= 3 && pes <= kMostPes, "give the trials, and 3 to 16 PEs");
    Times times;
    for (seed = argument(3, 0); std::ssize(times.sum) < trials; ++seed) {
      run_trial(pes, static_cast<unsigned>(seed), seed % 2 == 1 && argument(4, 2) > 1 ? 2 : 1,
                times);
    }
    std::cout << trials << " trials of " << pes << " PEs have passed\n";
    print("to create a job", times.create);
    print("from the first kill until all survivors have the error", times.error);
    print("until all have the first sum on the job of the survivors", times.sum);
  } catch (const std::exception& error) {
    std::cerr << "seed " << seed << ": " << error.what() << "\n";
    return 1;
  }
}
