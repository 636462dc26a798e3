#include "tests/conformance/harness/suite.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

namespace conformance {
namespace {

enum class Scopes : uint8_t { up_to_thread, up_to_stream, up_to_group };

struct Row {
  Scopes scopes;
  Name name;
  const char* prefix;
  const char* stem;

  bool has_scope(Scope scope) const {
    if (scope == Scope::host || scope == Scope::thread) return true;
    return scopes >= (scope == Scope::stream ? Scopes::up_to_stream : Scopes::up_to_group);
  }
};

#define GROUP_ROW(op, element, T, prefix, stem, arguments) \
  {Scopes::up_to_group, {Op::op, Element::element}, #prefix, #stem},
#define STREAM_ROW(op, element, T, prefix, stem, arguments) \
  {Scopes::up_to_stream, {Op::op, Element::element}, #prefix, #stem},
#define THREAD_ROW(op, element, T, prefix, stem, arguments) \
  {Scopes::up_to_thread, {Op::op, Element::element}, #prefix, #stem},

constexpr Row kRows[] = {NAMES_UP_TO_GROUP(GROUP_ROW) NAMES_UP_TO_STREAM(STREAM_ROW)
                             NAMES_UP_TO_THREAD(THREAD_ROW)};

constexpr const char* kScopeNames[] = {"thread", "warp", "block", "host", "stream"};
constexpr const char* kSuffixes[] = {"", "_warp", "_block", "", "_on_stream"};

}  // namespace

ExpectedErrors::ExpectedErrors() : saved_stderr_(dup(STDERR_FILENO)) {
  const int nowhere = open("/dev/null", O_WRONLY);
  dup2(nowhere, STDERR_FILENO);
  close(nowhere);
}

ExpectedErrors::~ExpectedErrors() {
  dup2(saved_stderr_, STDERR_FILENO);
  close(saved_stderr_);
}

std::vector<Name> names(Scope scope, Op first, Op last) {
  std::vector<Name> found;
  for (const Row& row : kRows) {
    const auto [op, element] = row.name;
    if (within(op, first, last) && row.has_scope(scope) &&
        (!on_device(scope) || in_device_matrix(scope, op, element))) {
      found.push_back(row.name);
    }
  }
  return found;
}

std::string spelling(Scope scope, Op op, Element element) {
  const Row* row = std::ranges::find_if(
      kRows, [&](const Row& each) { return each.name.op == op && each.name.element == element; });
  if (row == std::end(kRows)) return "operation " + std::to_string(static_cast<int>(op));
  const std::string suffix = row->has_scope(scope) ? kSuffixes[static_cast<int>(scope)] : "";
  return std::string(suffix.empty() ? row->prefix : "nvshmemx") + "_" + row->stem + suffix;
}

std::vector<Program> run_together(Scope scope, std::vector<Program> programs, Shape shape) {
  if (std::ranges::all_of(programs, &Program::empty)) abandon("there is no call to test");
  for (Program& program : programs) program.push_back({.op = Op::quiet});
  platform::execute(scope, programs, shape);
  for (Program& program : programs) {
    for (const Call& call : program) {
      if (call.result == kNoSuchName) abandon(spelling(scope, call.op, call.element) + " not run");
    }
    program.pop_back();
  }
  nvshmem_barrier_all();
  return programs;
}

Program run(Scope scope, Program program, Shape shape) {
  return run_together(scope, {std::move(program)}, shape).front();
}

std::vector<Program> deal(const Program& program, size_t callers) {
  std::vector<Program> hands(callers);
  for (size_t i = 0; i < program.size(); ++i) hands[i % callers].push_back(program[i]);
  return hands;
}

size_t large_size(Scope scope) {
  if (scope == Scope::thread) return 40 << 10;
  return scope == Scope::warp ? 300 << 10 : 3 << 20;
}

std::vector<Scope> scopes_with(Op op) {
  std::vector<Scope> scopes = platform::scopes();
  std::erase_if(scopes, [&](Scope scope) { return names(scope, op, op).empty(); });
  return scopes;
}

std::string scope_name(const testing::TestParamInfo<Scope>& info) {
  return kScopeNames[static_cast<int>(info.param)];
}

}  // namespace conformance
