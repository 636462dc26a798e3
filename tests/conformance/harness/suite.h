// What every test uses. All PEs run the same tests in step, so a test may leave early only where
// all PEs do; otherwise it uses EXPECT and goes on.
#pragma once

#include <gtest/gtest.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <string>
#include <string_view>

#include "tests/conformance/harness/buffer.h"
#include "tests/conformance/harness/device_matrix.h"

namespace conformance {

inline int me() { return nvshmem_my_pe(); }
inline int pes() { return nvshmem_n_pes(); }

/// The PE `steps` places on in the ring of all PEs, or back for a negative number.
inline int neighbour(int steps) { return ((me() + steps) % pes() + pes()) % pes(); }

/// Ends this PE, and so the job, naming the running test.
[[noreturn]] void abandon(std::string_view reason);

/// While one exists, the library's messages about bad input are not shown.
class ExpectedErrors {
 public:
  ExpectedErrors();
  ExpectedErrors(const ExpectedErrors&) = delete;
  ExpectedErrors& operator=(const ExpectedErrors&) = delete;
  ~ExpectedErrors();

 private:
  int saved_stderr_;
};

struct Name {
  Op op;
  Element element;
};

/// The names from `first` to `last` that exist in `scope` and have code in this program.
std::vector<Name> names(Scope scope, Op first, Op last);

/// The name as a program spells it, such as "nvshmemx_int_put_block".
std::string spelling(Scope scope, Op op, Element element);

/// Runs the programs at once and returns them with their results. Collective: each program ends
/// with a quiet and the PEs synchronize, so that afterwards every PE's calls are complete.
std::vector<Program> run_together(Scope scope, std::vector<Program> programs, Shape shape = {});
Program run(Scope scope, Program program, Shape shape = {});

/// Deals the calls out to `callers` programs.
std::vector<Program> deal(const Program& program, size_t callers);

/// A size past every threshold that a caller of this scope still moves within milliseconds.
size_t large_size(Scope scope);

inline Call pause(size_t microseconds) { return {.op = Op::pause, .count = microseconds}; }
inline Call local_copy(void* dst, const void* src, size_t bytes) {
  return {.op = Op::local_copy, .dst = dst, .src = src, .count = bytes};
}

class ScopedTest : public testing::TestWithParam<Scope> {
 protected:
  static Scope scope() { return GetParam(); }
};

/// The scopes of this program in which `op` exists.
std::vector<Scope> scopes_with(Op op);
std::string scope_name(const testing::TestParamInfo<Scope>& info);

/// Declares a suite whose TEST_Ps run in each scope of `scopes`, as Suite.Test/scope.
#define SCOPED_SUITE(Suite, scopes)   \
  class Suite : public ScopedTest {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(scopes), scope_name)

}  // namespace conformance
