#include "rules.h"

#include <unistd.h>

#include <cstdarg>
#include <cstdio>

namespace warpshmem::nic_model {
namespace {

void print_line(const char* topic, const char* format, va_list arguments) {
  char details[400];
  std::vsnprintf(details, sizeof details, format, arguments);
  dprintf(STDERR_FILENO, "nic-model: %s: %s (process %d)\n", topic, details, getpid());
}

}  // namespace

void broken(const char* rule, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_line(rule, format, arguments);
  va_end(arguments);
  _exit(kBrokenRuleStatus);
}

void note(const char* topic, const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  print_line(topic, format, arguments);
  va_end(arguments);
}

}  // namespace warpshmem::nic_model
