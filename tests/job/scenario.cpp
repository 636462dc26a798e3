// Runs the scenarios named on the command line in turn, and prints "NAME done" after each.

#include "tests/job/scenario.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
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

void exercise(void* memory, std::size_t bytes, std::source_location where) {
  require(memory != nullptr, where);
  long* const first = static_cast<long*>(memory);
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
  void* memory = nvshmem_malloc(bytes);
  exercise(memory, bytes, where);
  nvshmem_free(memory);
}

Holdings holdings() {
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  Holdings held = {entries("/proc/self/fd"), entries("/proc/self/task"), 0, 0};
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line); ++held.mappings) {
    if (line.find("warpshmem-heap") != line.npos) ++held.heap_mappings;
  }
  return held;
}

void require_no_more_than(const Holdings& before, std::source_location where) {
  // A thread that has been joined stays listed for a moment.
  for (int look = 0; look < 200 && holdings().threads > before.threads; ++look) sleep_for(0.01);
  const Holdings now = holdings();
  require(now.descriptors <= before.descriptors && now.threads <= before.threads &&
              now.heap_mappings <= before.heap_mappings,
          where);
}

Table& table() {
  static Table all;
  return all;
}

}  // namespace scenario

int main(int argc, char** argv) {
  scenario::Table& table = scenario::table();
  table.merge(scenario::life_cycle_scenarios());
  table.merge(scenario::failure_scenarios());
  table.merge(scenario::heap_scenarios());
  table.merge(scenario::proxy_scenarios());
  table["probe"] = [] { scenario::require(platform::is_usable()); };
  for (const std::string name : std::span(argv, argc).subspan(1)) {
    table.at(name)();
    scenario::say(name + " done");
  }
}
