#include "runtime/topology/machine.h"

#include <gtest/gtest.h>

#include <vector>

#include "runtime/base/text.h"

namespace warpshmem {
namespace {

std::string sets(int cpus, int nodes) {
  return concat(std::hex, " cpuset=\"0x", cpus, "\" complete_cpuset=\"0x", cpus, "\" nodeset=\"0x",
                nodes, "\" complete_nodeset=\"0x", nodes, "\"");
}

std::string device(int bus) {
  return concat(R"(<object type="PCIDev" pci_busid="0000:)", bus,
                R"(:00.0" pci_type="0207 [15b3:1021] [0000:0000] 00"/>)");
}

std::string bridge(int first_bus, int last_bus, const std::string& below) {
  return concat(R"(<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[)",
                first_bus, "-", last_bus, R"(]">)", below, "</object>");
}

/// Four cores, and the devices on buses n0 and n1 under one bridge and n5 under another.
std::string package(int index) {
  const int node = 1 << index;
  const int bus = 10 * (index + 1);
  std::string xml = concat(R"(<object type="Package" os_index=")", index, '"',
                           sets(15 << 4 * index, node), R"(><object type="NUMANode" os_index=")",
                           index, '"', sets(15 << 4 * index, node), "/>");
  for (int cpu = 4 * index; cpu < 4 * index + 4; ++cpu) {
    const std::string rest = concat(" os_index=\"", cpu, '"', sets(1 << cpu, node));
    xml += concat(R"(<object type="Core")", rest, R"(><object type="PU")", rest, "/></object>");
  }
  return concat(xml, bridge(bus, bus + 1, device(bus) + device(bus + 1)),
                bridge(bus + 5, bus + 5, device(bus + 5)), "</object>");
}

Machine two_packages() {
  return Machine(concat(R"(<topology version="2.0"><object type="Machine" os_index="0")",
                        sets(255, 3), R"( allowed_cpuset="0xff" allowed_nodeset="0x3">)",
                        package(0), package(1), "</object></topology>"));
}

std::optional<PciAddress> on_bus(unsigned bus) { return PciAddress{0, bus, 0, 0}; }

TEST(Machine, PrefersANicUnderTheGpusBridgeThenOneInItsPackage) {
  const Machine machine = two_packages();
  EXPECT_EQ(machine.nearest(std::vector{on_bus(0x11), on_bus(0x25), on_bus(0x21)}, on_bus(0x20), 0),
            2U);
  EXPECT_EQ(machine.nearest(std::vector{on_bus(0x11), on_bus(0x25), on_bus(0x15)}, on_bus(0x20), 0),
            1U);
}

TEST(Machine, SpreadsPesOverNicsThatAreEquallyNear) {
  const Machine machine = two_packages();
  const std::vector nics = {on_bus(0x11), on_bus(0x25), on_bus(0x10)};
  EXPECT_EQ(machine.nearest(nics, on_bus(0x15), 0), 0U);
  EXPECT_EQ(machine.nearest(nics, on_bus(0x15), 1), 2U);
  EXPECT_EQ(machine.nearest(nics, std::nullopt, 4), 1U);
}

TEST(Machine, APollingThreadStaysInItsProcessBindingUnlessThatIsOneCore) {
  const Machine machine = two_packages();
  EXPECT_EQ(machine.cpus_near(on_bus(0x21), "0-7"), "4-7");
  EXPECT_EQ(machine.cpus_near(on_bus(0x21), "0-1"), "0-1");
  EXPECT_EQ(machine.cpus_near(on_bus(0x21), "5"), "4,6-7");
  EXPECT_EQ(machine.cpus_near(std::nullopt, "0"), "1-7");
}

}  // namespace
}  // namespace warpshmem
