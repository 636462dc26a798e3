#include "runtime/topology/host.h"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "runtime/base/log.h"

namespace warpshmem {

std::string machine_identity() {
  std::string boot;
  // Without /proc the name is the best guess; mapping a peer's heap then tests it.
  if (!std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), boot)) boot = host_name();
  return boot;
}

std::string node_identity() {
  struct stat network{};
  if (stat("/proc/self/ns/net", &network) != 0) return machine_identity();
  return concat(machine_identity(), "/", network.st_ino);
}

std::size_t host_memory_total() {
  return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

}  // namespace warpshmem
