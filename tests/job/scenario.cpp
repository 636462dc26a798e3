// Runs the scenarios named on the command line in turn, and prints "NAME done" after each.

#include "tests/job/scenario.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <thread>

namespace scenario {

void require(bool holds, std::source_location where) {
  if (holds) return;
  std::printf("%s:%u: not as required\n", where.file_name(), where.line());
  std::exit(3);
}

void say(const std::string& line) { std::puts(line.c_str()); }

void sleep_for(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

void start() {
  platform::select_device();
  nvshmem_init();
}

long* new_word() { return static_cast<long*>(nvshmem_calloc(1, sizeof(long))); }

long read(const long* word) {
  long value = 0;
  platform::copy(&value, word, sizeof value);
  return value;
}

void write(long* word, long value) { platform::copy(word, &value, sizeof value); }

void exercise(void* block, std::size_t bytes, std::source_location where) {
  require(block != nullptr, where);
  long* const first = static_cast<long*>(block);
  const std::size_t words = bytes / sizeof(long);
  long* const last = first + words - 1;
  // What an earlier call left behind must not pass for this one's.
  static long calls = 0;
  const long stamp = 1000 * ++calls;
  nvshmem_long_p(first, stamp + me(), next());
  platform::put(last, stamp + me(), next());
  nvshmem_barrier_all();
  require(read(first) == stamp + previous() && read(last) == stamp + previous(), where);
  nvshmem_barrier_all();
}

void exercise_heap(std::size_t bytes, std::source_location where) {
  void* block = nvshmem_malloc(bytes);
  exercise(block, bytes, where);
  nvshmem_free(block);
}

}  // namespace scenario

int main(int argc, char** argv) {
  scenario::Table table = scenario::life_cycle_scenarios();
  table.merge(scenario::heap_scenarios());
  table.merge(scenario::proxy_scenarios());
  table["probe"] = [] { scenario::require(platform::is_usable()); };
  for (const std::string name : std::span(argv, argc).subspan(1)) {
    table.at(name)();
    scenario::say(name + " done");
  }
}
