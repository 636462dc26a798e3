#include "runtime/topology/host.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <limits>

#include "runtime/base/log.h"

namespace warpshmem {

std::string node_identity() {
  std::string boot;
  // Without /proc the name is the best guess; mapping a peer's heap then tests it.
  if (!std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot)) boot = host_name();
  struct stat network{};
  if (stat("/proc/self/ns/net", &network) != 0) return boot;
  return concat(boot, "/", network.st_ino);
}

std::size_t host_memory_total() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

std::size_t host_memory_available() {
  std::ifstream table("/proc/meminfo");
  std::string label;
  std::size_t kibibytes = 0;
  while (table >> label >> kibibytes) {
    if (label == "MemAvailable:") return kibibytes << 10;
    table.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  return host_memory_total();
}

}  // namespace warpshmem
