// A job whose error handler returns. PE 1 stops serving and then vanishes, while PE 0 is in the
// wait that the argument names. On a GPU that wait is in a kernel. A third PE stays out of PE 0's
// call.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fstream>
#include <map>
#include <thread>

#include "core/collectives/requests.h"
#include "core/job/job.h"
#include "runtime/bootstrap/bootstrap.h"

namespace warpshmem {
namespace {

constexpr std::size_t kWords = 1 << 18;
/// On a GPU, a sum of this many words has several blocks, which use the LL protocol.
constexpr std::size_t kLlWords = 1 << 13;

void print(const char* who, FailureKind kind, int origin) {
  std::printf("%s: PE %d %s\n", who, origin, kind == FailureKind::pe_died ? "died" : "failed");
}

void expect_failure(const char* who, Job& job, const std::function<void()>& action) {
  try {
    job.unless_aborted(action);
  } catch (const Error& error) {
    print(who, error.kind(), error.origin());
  }
}

/// A stopped process answers nothing, not even by its proxy.
[[noreturn]] void stop_and_vanish() {
  const pid_t pe = getpid();
  if (fork() == 0) {
    usleep(700'000);
    kill(pe, SIGKILL);
    _exit(0);
  }
  raise(SIGSTOP);
  _exit(1);
}

/// Returns once the process answers no more, or after a minute.
void await_stop(pid_t process) {
  for (const Deadline deadline = Deadline::after(Seconds(60)); !deadline.passed(); usleep(1000)) {
    std::string status;
    std::getline(std::ifstream(concat("/proc/", process, "/stat")), status);
    if (status.empty() || status.find(") T") != std::string::npos ||
        status.find(") Z") != std::string::npos)
      return;
  }
}

/// `ordinary` lies outside the heap.
void wait_for_peer(Job& job, std::uint64_t* words, const std::uint64_t* ordinary,
                   const std::string& name) {
  Operations& operations = job.started().operations();
  const OptionalStream stream = cudaStream_t{};
  const auto work = [&](CallKind kind, std::size_t count, const std::uint64_t* source) {
    const Collective call = {kind,   NVSHMEM_TEAM_WORLD,     words + kWords,
                             source, {count, sizeof *words}, {ReduceOp::sum, ElementType::u64}};
    return work_for(job.started().host_state(), call, job.teams().at(NVSHMEM_TEAM_WORLD).limits);
  };
  const auto sum = [&](std::size_t count, const std::uint64_t* source) {
    operations.collective(stream, work(CallKind::reduce, count, source));
  };
  const auto message = [&](bool is_sent) {
    const ListedMessage only = {reinterpret_cast<char*>(words), kWords, 1, ElementType::u64,
                                is_sent};
    // Sends return while the receiver's scratch memory has room.
    const std::vector<ListedMessage> list(is_sent ? 3 : 1, only);
    operations.messages(stream, work_for_list(work(CallKind::send, 0, words), list));
  };
  const auto wait = [&](WaitCondition::Goal goal, std::size_t count) {
    operations.wait(stream,
                    condition_on(true, goal, words, NVSHMEM_CMP_EQ, std::uint64_t{1}, count));
  };
  const std::map<std::string, std::function<void()>> waits = {
      {"word", [&] { wait(WaitCondition::Goal::value, 1); }},
      {"any_word", [&] { wait(WaitCondition::Goal::any, 4); }},
      {"barrier", [&] { operations.collective(stream, work(CallKind::barrier, 0, words)); }},
      {"small_sum", [&] { sum(4, words); }},
      {"medium_sum", [&] { sum(kLlWords, words); }},
      {"direct_sum", [&] { sum(kWords, words); }},
      {"staged_sum", [&] { sum(kWords, ordinary); }},
      {"send", [&] { message(true); }},
      {"receive", [&] { message(false); }},
      {"get", [&] { operations.get(stream, words + 8, words, 8, {1}, Completion::blocking); }},
      {"full_ring", [&] {
         operations.put_strided(stream, {words, words, 2, 2, {kWords / 8, sizeof *words}}, {1});
       }}};
  waits.at(name)();
  operations.stop();
}

void run(const std::string& name) {
  std::vector<std::string> problems;
  const Settings settings = load_settings(problems);
  const auto on_abort = [](Job& /*job*/, const Abort& abort) {
    print("handler", abort.kind, abort.origin);
  };
  std::vector<std::uint64_t> ordinary(kWords, 2);
  Job job(settings, join_by_launcher(settings), {on_abort});
  job.bootstrap(problems);
  job.start_if_ready(settings.backend == "cpu" ? -1 : 0);
  job.follow_remote_aborts();
  Resources& resources = job.started();
  auto* const words = static_cast<std::uint64_t*>(
      resources.heap().allocate({"nvshmem_calloc", 2 * kWords * sizeof(std::uint64_t),
                                 SymmetricHeap::kDefaultAlignment, true}));
  if (name == "staged_sum") resources.local_buffers().add(ordinary.data(), kWords * sizeof *words);
  const std::vector<Bytes> processes =
      job.teams().at(NVSHMEM_TEAM_WORLD).members->allgather("process ids", [] {
        return to_wire(getpid());
      });
  if (job.control().rank() == 1) stop_and_vanish();

  const bool takes_part = job.control().rank() == 0;
  std::vector<std::uint64_t> copy(kWords, 2);
  resources.device().write(words, copy.data(), kWords * sizeof *words);

  await_stop(from_wire<pid_t>(processes[1]));
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  expect_failure("call", job,
                 [&] { wait_for_peer(job, words, ordinary.data(), takes_part ? name : "word"); });
  expect_failure("later call", job, [&] { resources.operations().fence(); });
  if (!takes_part) std::this_thread::sleep_for(std::chrono::milliseconds(300));
  // This also throws if the GPU's context is broken.
  resources.operations().get({}, copy.data(), words + kWords, kWords * sizeof *words,
                             {job.control().rank()}, Completion::blocking);
  if (!takes_part && std::ranges::count(copy, 0) != kWords) std::puts("PE 0 wrote here");
}

}  // namespace
}  // namespace warpshmem

int main(int /*argc*/, char** argv) {
  try {
    warpshmem::run(argv[1]);
  } catch (const std::exception& error) {
    static_cast<void>(std::fputs(error.what(), stderr));
    return 1;
  }
  std::puts("released");
}
