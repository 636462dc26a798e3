// After init only death ends a wait for a peer's heap, and no other mishap makes it endless.
#include <array>
#include <csignal>

#include "tests/failures/faults.h"

namespace warpshmem::testing {
namespace {

Job with_mishap(const std::string& scenario, const Variables& variables = {}) {
  return {3, {scenario}, variables, {}, On::cpu_with_saboteur};
}

TEST(Pause, BeyondTheTimeoutFailsNoAllocationAndNoTeam) {
  all_at_once(std::array{"stopped_in_malloc", "stopped_in_split"}, [](const char* scenario) {
    for (const Outcome& pe : with_mishap(scenario, {{"WARPSHMEM_TIMEOUT", "4"}}).expect_success()) {
      EXPECT_EQ(pe.err, "");
    }
  });
}

TEST(Pause, ThatIsADeathEndsThePeersAtOnce) {
  const auto pes = with_mishap("killed_in_malloc").run();
  expect_exit(pes[1], 128 + SIGKILL);
  for (const int pe : {0, 2}) expect_exit(pes[pe], 1, {"PE 1 on ", "is gone"});
}

TEST(Pause, IsNotMistakenForADescriptorThatCannotBeSent) {
  for (const Outcome& pe : with_mishap("unsent_descriptor").expect_success()) {
    expect_exit(pe, 0, {"nvshmem_malloc", "could not send", "ulimit -n"});
  }
}

}  // namespace
}  // namespace warpshmem::testing
