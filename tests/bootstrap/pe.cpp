// One PE of a test job. It does the steps on its command line in turn, and prints the first error.
//
// A step is [RANK:]NAME[=ARGUMENT]. With RANK, only the process of that launcher rank does it.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <thread>

#include "runtime/base/parse.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/net/retry_backoff.h"

namespace warpshmem::testing {
namespace {

int first_number_in(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const auto text = environment(variable)) return std::stoi(*text);
  }
  return 0;
}

struct Pe {
  int process = first_number_in({"TEST_RANK", "WARPSHMEM_RANK", "PMIX_RANK", "PMI_RANK"});
  Settings settings;
  std::unique_ptr<Control> control;
  std::uint64_t allgathers = 0;
  void* mpi_scope = RTLD_DEFAULT;

  void say(const std::string& text) const {
    std::cout << concat("[", process, "] ", text, "\n") << std::flush;
  }

  const void* mpi(const std::string& step) const {
    void* function = dlsym(mpi_scope, "mpi_step");
    if (function == nullptr) throw Error(Status::internal, "this program has no MPI");
    return reinterpret_cast<const void* (*)(const char*)>(function)(step.c_str());
  }

  void allgather(Deadline deadline) {
    const auto all =
        control->allgather({0, allgathers++, control->size(), control->rank(), "the test"},
                           to_wire(control->rank()), deadline);
    for (int rank = 0; rank < control->size(); ++rank) {
      if (from_wire<int>(all.at(rank)) != rank) throw Error(Status::internal, "wrong rank");
    }
  }

  void leave() {
    allgather(Deadline::after(Seconds(30)));
    say(concat("was PE ", control->rank(), " of ", control->size()));
    control->leave();
    control.reset();
  }

  void publish_id(const std::string& file) const {
    const UniqueId id = make_unique_id(settings);
    std::ofstream(file + ".new").write(reinterpret_cast<const char*>(id.data()), sizeof id);
    std::filesystem::rename(file + ".new", file);
  }

  /// As in PyTorch, every process makes an id, and only the published one counts.
  void join_by_id(const std::string& file) {
    UniqueId id = make_unique_id(settings);
    const Deadline deadline = Deadline::after(Seconds(30));
    for (const RetryBackoff backoff; !std::filesystem::exists(file) && !deadline.passed();) {
      backoff.pause();
    }
    std::ifstream(file).read(reinterpret_cast<char*>(id.data()), sizeof id);
    control = join_by_unique_id(settings, id, process, first_number_in({"TEST_SIZE"}));
  }

  void count_sockets() const {
    int sockets = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed_meanwhile;
      sockets += read_symlink(entry, closed_meanwhile).string().starts_with("socket:") ? 1 : 0;
    }
    say(concat("sockets ", sockets));
  }
};

void sleep_for(const std::string& seconds) {
  std::this_thread::sleep_for(Seconds(std::stod(seconds)));
}

/// The child lives until `file` is gone, and at most a minute.
void fork_survivor(const std::string& file) {
  if (fork() != 0) return;
  alarm(60);
  while (access(file.c_str(), F_OK) == 0) usleep(10'000);
  _exit(0);
}

void run_step(Pe& pe, const std::string& name, const std::string& argument) {
  const std::map<std::string, std::function<void()>> steps = {
      {"join", [&] { pe.control = join_by_launcher(pe.settings); }},
      {"join_mpi", [&] { pe.control = join_by_mpi(pe.settings, pe.mpi(argument)); }},
      {"join_id", [&] { pe.join_by_id(argument); }},
      {"publish_id", [&] { pe.publish_id(argument); }},
      {"allgather", [&] { pe.allgather(Deadline::after(pe.settings.timeout)); }},
      {"leave", [&] { pe.leave(); }},
      {"load_mpi", [&] { pe.mpi_scope = dlopen(argument.c_str(), RTLD_NOW | RTLD_LOCAL); }},
      {"mpi", [&] { pe.mpi(argument); }},
      {"interface", [&] { pe.settings.socket_interface = argument; }},
      {"timeout", [&] { pe.settings.timeout = Seconds(std::stod(argument)); }},
      {"sockets", [&] { pe.count_sockets(); }},
      {"sleep", [&] { sleep_for(argument); }},
      {"die", [] { raise(SIGKILL); }},
      {"freeze", [] { raise(SIGSTOP); }},
      {"fork_survivor", [&] { fork_survivor(argument); }},
      {"fork_and_exit",
       [&] {
         const pid_t child = fork();
         if (child != 0) return void(waitpid(child, nullptr, 0));
         pe.control.reset();
         std::exit(0);
       }},
      {"quick_exit",
       [] {
         release_launcher();
         _exit(0);
       }},
  };
  steps.at(name)();
}

int run_steps(std::span<char*> words) {
  Pe pe;
  std::vector<std::string> problems;
  pe.settings = read_settings(problems);
  try {
    for (std::string word : words) {
      if (std::isdigit(word.front()) != 0) {
        if (std::stoi(word) != pe.process) continue;
        word.erase(0, word.find(':') + 1);
      }
      const std::size_t equals = word.find('=');
      run_step(pe, word.substr(0, equals), word.substr(equals + 1));
    }
    return 0;
  } catch (const Error& error) {
    pe.say(concat("error: ", error.what()));
    // A launcher ends the others at the first failure; they too shall have their say.
    sleep_for(environment("TEST_LINGER").value_or("0"));
    return 1;
  }
}

}  // namespace
}  // namespace warpshmem::testing

int main(int argc, char** argv) {
  return warpshmem::testing::run_steps(std::span(argv, argc).subspan(1));
}
