// Scenarios: small programs that use only the public API, and that a test runs as a job.
#pragma once

#include <warpshmem.h>

#include <cstddef>
#include <map>
#include <source_location>
#include <string>

#include "tests/job/platform.h"

namespace scenario {

using Table = std::map<std::string, void (*)()>;

Table life_cycle_scenarios();
Table heap_scenarios();
Table proxy_scenarios();
Table failure_scenarios();

/// Those that main() can run. A program may add its own before that.
Table& table();

inline constexpr std::size_t kMiB = std::size_t{1} << 20;

/// Ends the process with status 3 unless `holds`.
void require(bool holds, std::source_location where = std::source_location::current());

/// Prints a line, and leaves it to the end of the process to flush it.
void say(const std::string& line);

void sleep_for(double seconds);

/// Selects the device and initialises, so that init has finished.
void start();

inline int me() { return nvshmem_my_pe(); }
inline int next() { return (me() + 1) % nvshmem_n_pes(); }
inline int previous() { return (me() + nvshmem_n_pes() - 1) % nvshmem_n_pes(); }

long* new_word();
long read(const long* word);
void write(long* word, long value);

/// Collective. Each PE writes the first and last word of `memory` on the next, and checks its own.
void exercise(void* memory, std::size_t bytes,
              std::source_location where = std::source_location::current());

/// Collective. Allocates memory, exercises it and frees it.
void exercise_heap(std::size_t bytes = 4096,
                   std::source_location where = std::source_location::current());

struct Holdings {
  long descriptors;
  long threads;
  long mappings;
  long heap_mappings;
};

Holdings holdings();

/// Of the other mappings the C library and the sanitizers keep some, so those are not compared.
void require_no_more_than(const Holdings& before,
                          std::source_location where = std::source_location::current());

}  // namespace scenario
