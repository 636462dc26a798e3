// warpshmem-doctor, also installed as nvshmem-info, says whether a job can run here, and why not.
//
// Each process first examines its host, one section at a time, and then takes part in a trial job.
// All of that happens in children, so the first process is always there to print what is known.
#include <fcntl.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <thread>

#include "runtime/base/error.h"
#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/base/typed_settings.h"
#include "tools/command_line.h"
#include "tools/doctor/report.h"
#include "tools/doctor/section.h"
#include "warpshmem/types/types.h"

namespace warpshmem::doctor {
namespace {

constexpr int kCannotRun = 1;
constexpr int kUsageMistake = 2;
/// Shorter than a program's, since no PE has other work to do first.
constexpr Seconds kDefaultTimeout{120};
/// --validate spends this on load, and may take some timeouts more: 116 s in all by default.
constexpr Seconds kDefaultLoad{20};
constexpr Seconds kLongestLoad{86400};
constexpr Seconds kValidationTimeout{40};
constexpr double kTimeoutsToValidate = 2.4;
/// A launcher ends the job when a process fails, and the one that prints needs a moment.
constexpr Seconds kTimeToPrint{0.5};

constexpr const char* kUsage =
    R"(Usage: warpshmem-doctor [--validate [--seconds TIME]] [--json | -a] [--output PATH]
                        [--id-file PATH] [--file PATH]...
       warpshmem-doctor [-n] [-b] [-e]

Reports on this host, and tries a job. Under a launcher it reports on every host, and moves data
over every route:  mpirun -n 16 warpshmem-doctor

  --validate     also check every kind of call and the ordering rules under load, measure pairs
                 of PEs, and give a verdict; it ends within two minutes
  --seconds TIME keep up that load for this long [20], which moves the end as well
  --json         print the report as one line of JSON
  --output PATH  also write that JSON to a file
  --id-file PATH find the other PEs by this new file, which all hosts see; for torchrun and srun
  --file PATH    say which engine would read this file, or those of this folder, and why
  -a             print the build and the settings' manual before the report
  -n, --version  print the version, and run no job
  -b             print how the library was built, and run no job
  -e             print every setting with its value and meaning, and run no job
  -d             changes nothing, since no setting is hidden
  -h, --help     print this

The exit status is 0 if a job can run, 1 if not, and 2 for a wrong argument.
)";

/// Whether any of the flags with these letters was given.
bool has(const CommandLine& line, std::string_view letters) {
  return std::ranges::any_of(letters, [&](char one) { return line.given.contains({'-', one}); });
}

/// The last one, if the option was given.
std::optional<std::string> value_of(const CommandLine& line, const char* option) {
  const auto found = line.given.find(option);
  return found == line.given.end() ? std::nullopt : std::optional(found->second.back());
}

CommandLine parse_options(const std::vector<std::string>& words) {
  CommandLine line(
      words,
      {{"--json"}, {"--validate"}, {"-h,--help"}, {"-n,--version"}, {"-a"}, {"-b"}, {"-d"}, {"-e"}},
      {"--file", "--id-file", "--output", "--seconds"});
  if (!line.rest.empty()) {
    const std::string& word = line.rest[0];
    const auto hint = concat("; for several PEs, run warpshmem-run -n ", word, " warpshmem-doctor");
    throw Error(Status::invalid_value, "unknown argument ", word,
                has(line, "n") && parse_integer(word) ? hint : "");
  }
  if (!line.lacks_value.empty()) {
    throw Error(Status::invalid_value, line.lacks_value,
                line.lacks_value == "--seconds" ? " needs a time" : " needs a path");
  }
  for (const char* option : {"--json", "--validate", "--output", "--id-file"}) {
    if (!line.given.contains(option) || !has(line, "nbe")) continue;
    throw Error(Status::invalid_value, option,
                " is for the report, and does not go with -n, -b or -e");
  }
  for (const char* option : {"--output", "--id-file"}) {
    if (value_of(line, option) == "") throw Error(Status::invalid_value, option, " needs a path");
  }
  if (line.given.contains("--seconds") && !line.given.contains("--validate")) {
    throw Error(Status::invalid_value, "--seconds goes with --validate");
  }
  return line;
}

Seconds load_time(const CommandLine& line) {
  const std::optional<std::string> text = value_of(line, "--seconds");
  if (!text) return kDefaultLoad;
  const Seconds time{parse_seconds(*text).value_or(-1)};
  if (time >= Seconds(0) && time <= kLongestLoad) return time;
  throw Error(Status::invalid_value, "--seconds takes a time from 0 to 24h, not \"", *text, "\"");
}

/// A step that begins last and then sticks is still reported by name before the limit.
ValidationTimes limit_validation(ChildRunner& runner, Seconds load, Seconds timeout) {
  const Seconds limit = load + kTimeoutsToValidate * timeout;
  runner.limit_to(Deadline::after(limit));
  const Seconds longest_step = timeout / 2;
  const auto until_last_step =
      std::chrono::duration_cast<Deadline::Clock::duration>(limit - 1.25 * longest_step);
  return {load, longest_step, Deadline::Clock::now() + until_last_step};
}

void save(const std::string& path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) throw system_failure("writing " + path);
}

std::string format_build() {
  const std::string_view architectures = WARPSHMEM_GPU_ARCHITECTURES;
  return concat("Build\n  compiler           ", __VERSION__, "\n  GPU architectures  ",
                architectures.empty() ? "none: it was built without nvcc" : architectures,
                "\n  transports         p2p, ibgda, proxy\n\n");
}

std::string format_manual(const Settings& settings) {
  std::string text;
  for (const SettingSpec& spec : setting_table()) {
    text += concat(spec.name, "=", plain(spec.value_in(settings)), "\n  ", spec.help,
                   "\n  It takes ", spec.accepted(),
                   ". Default: ", *spec.default_text == '\0' ? "unset" : spec.default_text, "\n");
  }
  return text + "\n";
}

void print(const std::string& text) {
  if (!(std::cout << text << std::flush)) throw system_failure("writing the report");
}

int run(CommandLine line) {
  std::vector<std::string> problems;
  Settings settings = read_settings(problems);
  const std::string preface =
      (has(line, "ab") ? format_build() : "") + (has(line, "ae") ? format_manual(settings) : "");
  if (has(line, "h") || (has(line, "nbe") && !has(line, "a"))) {
    print(has(line, "h") ? kUsage : (has(line, "n") ? NVSHMEM_VENDOR_STRING "\n" : "") + preface);
    return 0;
  }
  const bool validates = line.given.contains("--validate");
  if (read_typed_settings().find("WARPSHMEM_TIMEOUT") == nullptr)
    settings.timeout = validates ? kValidationTimeout : kDefaultTimeout;

  ChildRunner runner;
  TrialPlan plan = {settings.timeout, value_of(line, "--id-file").value_or(""), {}};
  if (validates) plan.validation = limit_validation(runner, load_time(line), settings.timeout);
  const Trial trial = run_trial(runner, examine_host(runner, settings, line.given["--file"]), plan);
  // Where no job formed, each host speaks for itself.
  if (trial.pe < 0 ? is_first_on_host() : trial.pe == 0) {
    const Json report = make_report(trial);
    print(line.given.contains("--json") ? encode(report) + "\n" : preface + format_report(report));
    if (const auto path = value_of(line, "--output")) save(*path, encode(report) + "\n");
  } else if (!trial.errors.empty()) {
    set_log_pe(trial.pe);
    log(LogLevel::error, plain(trial.errors.front()));
    std::this_thread::sleep_for(kTimeToPrint);
  }
  return trial.errors.empty() ? 0 : kCannotRun;
}

}  // namespace
}  // namespace warpshmem::doctor

int main(int argc, char** argv) {
  using namespace warpshmem;
  // A closed standard stream would lend its number to one of our pipes.
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0) return doctor::kCannotRun;
  }
  try {
    return doctor::run(doctor::parse_options({argv + 1, argv + argc}));
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    const bool mistake = error != nullptr && error->status() == Status::invalid_value;
    std::cerr << concat("warpshmem-doctor: ", doctor::plain(failure.what()),
                        mistake ? " (see --help)\n" : "\n");
    return mistake ? doctor::kUsageMistake : doctor::kCannotRun;
  }
}
