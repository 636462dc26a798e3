// It runs the late job, or the disagreement that the arguments name.
#include <cstring>
#include <thread>

#include "disagreements.h"
#include "late.h"

namespace {

/// PE 0 stays away, so whichever of PE 1's calls comes first is still waiting for it.
void call_from_two_threads(long* words) {
  if (nvshmem_my_pe() == 0) return;
  const auto sum = [&] { nvshmem_long_sum_reduce(NVSHMEM_TEAM_WORLD, words + 1, words + 2, 1); };
  const std::jthread other(sum);
  sum();
}

/// It returns only if the test has failed.
int run_disagreement(const std::string& name, size_t count) {
  auto* const words = static_cast<long*>(nvshmem_calloc(4, sizeof(long)));
  const auto write = [](void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); };
  if (name == "two_threads") {
    call_from_two_threads(words);
  } else if (disagree(name, count, write) != 0) {
    return 3;
  }
  await_the_end(words);
  return 3;
}

}  // namespace

int main(int argc, char** argv) {
  nvshmem_init();
  if (argc == 3) return run_disagreement(argv[1], std::stoul(argv[2]));
  run_with_a_late_pe([](long* words, bool any) {
    if (any) {
      nvshmem_long_wait_until_any(words, 4, nullptr, NVSHMEM_CMP_EQ, 7);
    } else {
      nvshmem_long_wait_until(words + 2, NVSHMEM_CMP_LT, -5);
    }
  });
  nvshmem_finalize();
}
