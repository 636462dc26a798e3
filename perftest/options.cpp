#include "perftest/options.h"

#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <sstream>
#include <stdexcept>

#include "perftest/suites.h"
#include "runtime/base/parse.h"
#include "runtime/base/text.h"
#include "tools/command_line.h"

namespace warpshmem::perf {
namespace {

constexpr std::size_t kMostBytes = std::size_t{4} << 30;
constexpr int kMostBlocks = 1 << 20;
constexpr int kMostWindow = 1 << 20;
constexpr int kMostMisalignment = 255;
constexpr int kMostRepetitions = 10'000;
constexpr double kMostBatchSeconds = 60;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw std::invalid_argument(concat(parts...));
}

template <class Names>
std::string joined(const Names& names) {
  std::string text;
  for (const auto& name : names) text += concat(text.empty() ? "" : ", ", name);
  return text;
}

constexpr auto kOperationNames = kOperations | std::views::transform(&OperationInfo::name);

/// The value of one option, or one item of its list.
struct Value {
  std::string option;
  std::string text;

  template <class... Parts>
  [[noreturn]] void is_not(const Parts&... expected) const {
    refuse(option, ": \"", text, "\" is not ", expected...);
  }

  [[nodiscard]] int integer(int least, int most) const {
    const long number = parse_integer(text).value_or(-1);
    if (number < least || number > most) is_not("a number from ", least, " to ", most);
    return static_cast<int>(number);
  }

  [[nodiscard]] std::size_t size() const {
    const std::size_t bytes = parse_size(text).value_or(0);
    if (bytes == 0 || bytes > kMostBytes) is_not("a size from 1 to 4G, such as 512, 64K or 1.5MiB");
    return bytes;
  }

  template <class Enum, class Names>
  [[nodiscard]] Enum one_of(const Names& names) const {
    std::string word = lower_case(strip(text));
    std::ranges::replace(word, '_', '-');
    const auto found = std::ranges::find(names, word);
    if (found == names.end()) is_not("one of ", joined(names));
    return static_cast<Enum>(found - names.begin());
  }

  [[nodiscard]] std::vector<Value> split(char separator) const {
    std::vector<Value> items;
    std::istringstream in(text + separator);
    for (std::string item; std::getline(in, item, separator);) {
      items.push_back({option, std::string(strip(item))});
    }
    return items;
  }
};

Operation parse_operation(const Value& value) { return value.one_of<Operation>(kOperationNames); }

Grid parse_grid(const Value& value) {
  const std::vector<Value> sides = Value{value.option, lower_case(value.text)}.split('x');
  if (sides.size() != 2) value.is_not("BLOCKSxTHREADS, such as 16x512");
  return {sides[0].integer(1, kMostBlocks), sides[1].integer(1, kMostBlockThreads)};
}

void add_sizes(const Value& value, std::vector<std::size_t>& sizes) {
  const std::vector<Value> ends = value.split(':');
  const std::size_t last = ends.back().size();
  std::size_t bytes = ends.front().size();
  if (ends.size() > 2 || bytes > last) value.is_not("a rising range, such as 8:1M");
  for (; bytes < last; bytes *= 2) sizes.push_back(bytes);
  sizes.push_back(last);
}

using Given = decltype(CommandLine::given);

std::optional<Value> last_of(const Given& given, const std::string& option) {
  if (!given.contains(option)) return std::nullopt;
  return Value{option, given.at(option).back()};
}

/// A list may come in several parts.
std::vector<Value> list_of(const Given& given, const std::string& option) {
  if (!given.contains(option)) return {};
  return Value{option, joined(given.at(option))}.split(',');
}

Sweep read_sweep(const Given& given) {
  const auto read = [&](const char* option, auto& list, auto parse) {
    if (given.contains(option)) list.clear();
    std::ranges::transform(list_of(given, option), std::back_inserter(list), parse);
  };
  Sweep sweep;
  read("--op", sweep.operations, parse_operation);
  read("--scope", sweep.scopes, [](const Value& v) { return v.one_of<Scope>(kScopeNames); });
  if (given.contains("--size")) sweep.sizes.clear();
  for (const Value& value : list_of(given, "--size")) add_sizes(value, sweep.sizes);
  read("--grid", sweep.grids, parse_grid);
  read("--window", sweep.windows, [](const Value& v) { return v.integer(1, kMostWindow); });
  read("--misalign", sweep.misalignments, [](auto& v) { return v.integer(0, kMostMisalignment); });
  return sweep;
}

/// The inverse of Case::name().
Case parse_case(const Value& name) {
  const std::vector<Value> parts = Value{name.option, lower_case(name.text)}.split('/');
  Sweep sweep;
  sweep.operations = {parse_operation(parts[0])};
  sweep.scopes = {parts.size() > 1 ? parts[1].one_of<Scope>(kScopeNames) : Scope::host};
  const std::size_t size_part = runs_in_kernel(sweep.scopes[0]) ? 3 : 2;
  if (size_part == 3 && parts.size() > 2) sweep.grids = {parse_grid(parts[2])};
  if (parts.size() > size_part) {
    const std::vector<Value> terms = parts[size_part].split('+');
    const std::vector<Value> factors = terms[0].split('x');
    sweep.sizes = {factors[0].size()};
    if (factors.size() > 1) sweep.windows = {factors[1].integer(1, kMostWindow)};
    if (terms.size() > 1) sweep.misalignments = {terms[1].integer(0, kMostMisalignment)};
  }
  const std::vector<Case> cases = expand(sweep);
  if (cases.empty()) name.is_not("a case: the operation has no such scope");
  if (lower_case(cases[0].name()) != lower_case(name.text)) {
    name.is_not("the full name of a case, such as ", cases[0].name());
  }
  return cases[0];
}

std::vector<Case> read_cases(const Given& given) {
  const auto exclude = [&](std::initializer_list<const char*> options, const char* other) {
    for (const char* option : options) {
      if (given.contains(option)) refuse(option, " does not go with ", other);
    }
  };
  std::vector<Case> cases;
  if (given.contains("--exact")) {
    exclude({"--op", "--scope", "--size", "--grid", "--window", "--misalign", "--suite"},
            "--exact, which names the cases");
    for (const Value& name : list_of(given, "--exact")) cases.push_back(parse_case(name));
    return cases;
  }
  const Sweep sweep = read_sweep(given);
  const auto suite = last_of(given, "--suite");
  if (!suite) return expand(sweep);
  exclude({"--size", "--grid", "--window", "--misalign"}, "a suite, whose cases are fixed");
  constexpr std::array<std::string_view, 4> kNames = {"quick", "targets", "proxy", "windows"};
  constexpr std::array kSuites = {quick_suite, targets_suite, proxy_suite, windows_suite};
  cases = kSuites[suite->one_of<std::size_t>(kNames)]();
  const auto allows = [](const auto& chosen, auto value) {
    return chosen.empty() || std::ranges::count(chosen, value) != 0;
  };
  std::erase_if(cases, [&](const Case& one) {
    return !allows(sweep.operations, one.operation) || !allows(sweep.scopes, one.scope);
  });
  return cases;
}

void keep_matching(std::vector<Case>& cases, const std::vector<Value>& patterns) {
  const auto matches = [](const Value& pattern, const Case& one) {
    return fnmatch(pattern.text.c_str(), one.name().c_str(), FNM_LEADING_DIR | FNM_CASEFOLD) == 0;
  };
  for (const Value& pattern : patterns) {
    if (std::ranges::none_of(cases, [&](const Case& one) { return matches(pattern, one); })) {
      pattern.is_not("a case of this run; --list names them");
    }
  }
  if (patterns.empty()) return;
  std::erase_if(cases, [&](const Case& one) {
    return std::ranges::none_of(patterns, [&](const Value& each) { return matches(each, one); });
  });
}

void validate(const Case& one) {
  if (one.scope == Scope::warp && one.grid.threads % kWarpThreads != 0) {
    refuse(one.name(), ": the warp scope needs whole warps of ", kWarpThreads, " threads");
  }
  if (one.grid.threads > most_threads(one.operation)) {
    refuse(one.name(), ": this operation takes at most ", most_threads(one.operation), " threads");
  }
  if (one.bytes > kMostBytes / one.calls_per_iteration()) {
    refuse(one.name(), ": groups x window x size is more than ", format_bytes(kMostBytes));
  }
}

constexpr const char* kUsage = R"(Usage: warpshmem-run -n PES warpshmem-perf [OPTION]...
Measures latency, bandwidth and message rate, and checks the data that it moved.

A sweep runs every combination of these lists, which have commas between their items:
  --op LIST         put, get, iput, iget, p, g, atomic-add, fetch-add, compare-swap, ping-pong,
                    barrier, sync, broadcast, fcollect, alltoall, reduce, reducescatter,
                    tma-put, tma-get, plain-put, plain-get, ordinary-put, ordinary-get,
                    random-put, random-p, put-signal, moe, file-read, file-save,
                    file-team-read, malloc-free, init, gpu-memory [all]
  --scope LIST      host, stream, thread, warp, block, or memcpy for the floor [all]
  --size LIST       bytes per call, up to 4G; 8:1M doubles from 8 to 1M [8,1K,64K,1M]
  --grid LIST       BLOCKSxTHREADS [one thread, one warp, or one block of 256 threads]
  --window LIST     calls of each thread, warp or block between two quiets [1]
  --misalign LIST   bytes by which the source is off its alignment, up to 255 [0]

Fixed cases:
  --quick           a tour of a few seconds
  --suite targets   the cases of scripts/compare run
  --suite proxy     the cases of scripts/compare fabric
  --suite windows   scattered pages of a window, beside one put
  --exact LIST      the cases with these full names, in this order

  --case LIST       only the cases whose names start with these parts; * stands for any text
  --list            print the names of the cases and stop
  --repetitions N   timed batches per case [5]
  --time TIME       the length of a batch [5ms]
  --format FORMAT   table, csv or json; also --csv and --json [table]
  --rendezvous DIR  start by a unique id that passes through this folder, on one machine;
                    init and gpu-memory need it

Exit status: 0 on success, 1 for wrong data or a failed run, 2 for bad arguments.
)";

}  // namespace

Options parse_options(const std::vector<std::string>& arguments) {
  std::vector<Flag> flags = {{"--help,-h"}, {"--list"}, {"--quick", "--suite", "quick"}};
  flags.insert(flags.end(), {{"--csv", "--format", "csv"}, {"--json", "--format", "json"}});
  const auto [given, rest, lacks_value] =
      CommandLine(arguments, flags,
                  {"--op", "--scope", "--size", "--grid", "--window", "--misalign", "--suite",
                   "--case", "--format", "--repetitions", "--time", "--rendezvous", "--exact"});
  if (!rest.empty()) refuse("unknown argument \"", rest[0], "\"; --help lists the options");
  if (!lacks_value.empty()) refuse(lacks_value, " needs a value");
  Options options;
  if (given.contains("--help")) options.answer = kUsage;
  if (!options.answer.empty()) return options;
  options.cases = read_cases(given);
  if (options.cases.empty()) refuse("no case has that operation and scope; --list names the cases");
  keep_matching(options.cases, list_of(given, "--case"));
  std::ranges::for_each(options.cases, validate);
  if (given.contains("--list")) {
    for (const Case& listed : options.cases) options.answer += listed.name() + "\n";
  }

  if (const auto value = last_of(given, "--format")) {
    options.format = value->one_of<Format>(kFormatNames);
  }
  if (const auto value = last_of(given, "--repetitions")) {
    options.effort.repetitions = value->integer(1, kMostRepetitions);
  }
  if (const auto value = last_of(given, "--time")) {
    const double seconds = parse_seconds(value->text).value_or(0);
    if (seconds <= 0 || seconds > kMostBatchSeconds)
      value->is_not("a time up to 60s, such as 20ms");
    options.effort.batch_seconds = seconds;
  }
  if (const auto value = last_of(given, "--rendezvous")) {
    if (value->text.empty()) value->is_not("a folder");
    options.rendezvous = value->text;
  }
  return options;
}

}  // namespace warpshmem::perf
