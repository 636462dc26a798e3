#include "transports/port_choice.h"

#include <gmock/gmock.h>

#include "runtime/base/error.h"
#include "transports/ibgda/connection.h"
#include "transports/ibgda/nic.h"

namespace warpshmem::ibgda {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

std::string sets(int cpus) {
  return concat(" cpuset=\"0x", cpus, "\" complete_cpuset=\"0x", cpus, "\" nodeset=\"0x", cpus,
                "\" complete_nodeset=\"0x", cpus, "\"");
}

constexpr unsigned gpu_bus(unsigned gpu) { return 0x10 * (gpu + 1); }

std::string device(unsigned bus, const char* type) {
  return concat(std::hex, R"(<object type="PCIDev" pci_busid="0000:)", bus, R"(:00.0" pci_type=")",
                type, R"( [0000:0000] 00"/>)");
}

/// Two packages with four GPUs each. `gpus_per_switch` GPUs share a PCIe switch, which also holds
/// the devices on the two buses after each GPU's.
Machine eight_gpus(unsigned gpus_per_switch) {
  std::string xml = concat(R"(<topology version="2.0"><object type="Machine" os_index="0")",
                           sets(3), R"( allowed_cpuset="0x3" allowed_nodeset="0x3">)");
  for (unsigned package = 0; package < 2; ++package) {
    const std::string rest = concat(" os_index=\"", package, '"', sets(1 << package));
    xml += concat(R"(<object type="Package")", rest, R"(><object type="NUMANode")", rest,
                  R"(/><object type="PU")", rest, R"(/><object type="Bridge" bridge_type="0-1")",
                  std::hex, R"( depth="0" bridge_pci="0000:[)", gpu_bus(4 * package) - 1, "-",
                  gpu_bus(4 * package + 3) + 2, R"(]">)");
    for (unsigned first = 4 * package; first < 4 * package + 4; first += gpus_per_switch) {
      xml += concat(
          std::hex, R"(<object type="Bridge" bridge_type="1-1" depth="1" pci_busid="0000:)",
          std::string(gpu_bus(4 * package) == 0x10 ? "0" : ""), gpu_bus(4 * package) - 1, ":0",
          first, R"(.0" pci_type="0604 [1000:c030] [0000:0000] 00")", R"( bridge_pci="0000:[)",
          gpu_bus(first), "-", gpu_bus(first + gpus_per_switch - 1) + 2, R"(]">)");
      for (unsigned gpu = first; gpu < first + gpus_per_switch; ++gpu) {
        xml += device(gpu_bus(gpu), "0302 [10de:2330]");
        for (const unsigned next : {1, 2}) xml += device(gpu_bus(gpu) + next, "0207 [15b3:1021]");
      }
      xml += "</object>";
    }
    xml += "</object></object>";
  }
  return Machine(xml + "</object></topology>");
}

Port beside(unsigned gpu, int number, unsigned buses_after = 1) {
  return {concat("mlx5_", number), 1, PciAddress{0, gpu_bus(gpu) + buses_after, 0, 0}};
}

/// Their names run against the GPUs' order.
std::vector<Port> one_for_each_gpu() {
  std::vector<Port> ports;
  for (unsigned gpu = 8; gpu-- > 0;) ports.push_back(beside(gpu, 7 - static_cast<int>(gpu)));
  return ports;
}

class PortChoice : public ::testing::Test {
 protected:
  /// The NICs' numbers for each of the 8 PEs, or the error.
  std::string choices(const std::vector<Port>& ports, unsigned gpus_per_switch = 1) const {
    const Machine machine = eight_gpus(gpus_per_switch);
    std::string text;
    try {
      for (unsigned pe = 0; pe < 8; ++pe) {
        text += pe == 0 ? "" : " ";
        for (const Port& port : ports_for(ports, settings_, machine,
                                          PciAddress{0, gpu_bus(pe), 0, 0}, static_cast<int>(pe))) {
          text += port.device.substr(5);
        }
      }
    } catch (const Error& error) {
      return error.what();
    }
    return text;
  }

  /// The same for the proxy, with a "!" after a PE that has passed a nearer port over.
  static std::string shares(const std::vector<Port>& ports, const std::string& list = "") {
    const Machine machine = eight_gpus(2);
    std::string text;
    for (int pe = 0; pe < 8; ++pe) {
      const PortUser user = {list, "", PciAddress{0, gpu_bus(pe), 0, 0}, pe, 8};
      const PortShare share = share_of_ports(ports, 4, user, machine);
      text += pe == 0 ? "" : " ";
      for (const Port& port : share.ports)
        text += concat(std::hex, std::stoi(port.device.substr(5)));
      if (share.nearer) text += "!";
    }
    return text;
  }

  Settings settings_ = default_settings();
};

TEST_F(PortChoice, EachGpuTakesTheNicOfItsSwitch) {
  EXPECT_EQ(choices(one_for_each_gpu()), "7 6 5 4 3 2 1 0");
}

TEST_F(PortChoice, GpusThatShareASwitchShareOutItsNics) {
  EXPECT_EQ(choices(one_for_each_gpu(), 2), "6 7 4 5 2 3 0 1");
  EXPECT_EQ(choices({beside(0, 0), beside(2, 1), beside(4, 2), beside(6, 3)}, 2),
            "0 0 1 1 2 2 3 3");
}

TEST_F(PortChoice, AGpuWhoseNicIsDownStaysInItsPackage) {
  std::vector<Port> ports = {beside(0, 0), beside(3, 1), beside(4, 2)};
  ports[0].defect = "down";
  EXPECT_EQ(choices(ports), "1 1 1 1 2 2 2 2");
}

TEST_F(PortChoice, InfinibandOutranksANearerEthernetPortUnlessTheListSaysOtherwise) {
  std::vector<Port> ports = {beside(0, 0), beside(7, 1)};
  ports[0].is_ethernet = true;
  EXPECT_EQ(choices(ports), "1 1 1 1 1 1 1 1");
  settings_.hca_list = "mlx5_0";
  EXPECT_EQ(choices(ports), "0 0 0 0 0 0 0 0");
}

TEST_F(PortChoice, ManagementPortsDoNotOutrankEthernetNics) {
  std::vector<Port> ports = one_for_each_gpu();
  for (Port& port : ports) port.is_ethernet = true;
  for (const unsigned gpu : {0, 1, 2, 3})
    ports.push_back(beside(gpu, 10 + static_cast<int>(gpu), 2));
  ports.push_back({"smi0", 1, ports[0].pci, true});
  EXPECT_EQ(choices(ports), "7 6 5 4 3 2 1 0");
}

TEST_F(PortChoice, SlowPortsLoseToFastOnesThoughTheyAreAsManyAndAsNear) {
  std::vector<Port> ports(16);
  for (unsigned i = 0; i < 16; ++i) ports[i] = beside(i / 2, static_cast<int>(i), 1 + i % 2);
  for (unsigned i = 0; i < 16; i += 2) ports[i].speed = 4;
  EXPECT_EQ(choices(ports), "0 2 4 6 8 10 12 14");
  for (unsigned i = 0; i < 16; i += 2) ports[i].is_ethernet = true;
  EXPECT_EQ(choices(ports), "0 2 4 6 8 10 12 14");
}

TEST_F(PortChoice, TheProxyTakesItsShareOfTheNearestAndFastestPorts) {
  EXPECT_EQ(shares(one_for_each_gpu()), "6 7 4 5 2 3 0 1");
  std::vector<Port> ports(16);
  for (unsigned i = 0; i < 16; ++i) ports[i] = beside(i / 2, static_cast<int>(i), 1 + i % 2);
  EXPECT_EQ(shares(ports), "01 23 45 67 89 ab cd ef");
  for (unsigned i = 0; i < 16; i += 2) ports[i].speed = 4;
  EXPECT_EQ(shares(ports), "0 2 4 6 8 a c e");
}

TEST_F(PortChoice, TheProxyTellsOfANearerPortUnlessTheUserHasLeftItOut) {
  std::vector<Port> ports = {beside(0, 0), beside(4, 1)};
  EXPECT_EQ(shares(ports, "^mlx5_0"), "1 1 1 1 1 1 1 1");
  ports[0].defect = "it has no IP address";
  EXPECT_EQ(shares(ports), "1! 1! 1! 1! 1 1 1 1");
}

TEST_F(PortChoice, SeveralNicsAreTheNearestOnes) {
  settings_.nics_per_pe = 2;
  EXPECT_EQ(choices({beside(0, 0), beside(0, 1, 2), beside(4, 2), beside(4, 3, 2)}),
            "01 10 01 10 23 32 23 32");
  EXPECT_THAT(choices({beside(0, 0)}), HasSubstr("needs 2 mlx5 ports (mlx5_0:1: usable)"));
}

TEST_F(PortChoice, TheListIncludesOrExcludesByExactName) {
  for (const char* list : {"mlx5_1, mlx5_6:1", "=mlx5_6,mlx5_1,mlx5_2:2,mlx5,",
                           "^mlx5_0,mlx5_2,mlx5_3,mlx5_4,mlx5_5,mlx5_7:1"}) {
    settings_.hca_list = list;
    EXPECT_EQ(choices(one_for_each_gpu()), "6 6 6 6 1 1 1 1") << list;
  }
}

TEST_F(PortChoice, TheMappingOutranksNearnessAndStartsAgain) {
  settings_.hca_pe_mapping = "mlx5_0:1:2,mlx5_5::1";
  EXPECT_EQ(choices(one_for_each_gpu()), "0 0 5 0 0 5 0 0");
}

TEST_F(PortChoice, AFailureNamesEachPortWithItsReason) {
  EXPECT_THAT(choices({}), HasSubstr("has no RDMA device"));
  std::vector<Port> ports = {beside(0, 0), beside(4, 1)};
  ports[0].defect = "down";
  settings_.hca_list = "^mlx5_1";
  EXPECT_THAT(choices(ports),
              HasSubstr("mlx5_0:1: down; mlx5_1:1: NVSHMEM_HCA_LIST leaves it out"));
  settings_.hca_list = "";
  settings_.hca_pe_mapping = "mlx5_0:1:8";
  EXPECT_THAT(choices(ports), AllOf(HasSubstr("gives this PE mlx5_0"), HasSubstr("down")));
  for (const char* mapping : {"mlx5_1:one", "mlx5_1:1:0", ":1:1", "mlx5_1:1:1:1"}) {
    settings_.hca_pe_mapping = mapping;
    EXPECT_THAT(choices(ports), HasSubstr("it takes NAME:PORT:PES")) << mapping;
  }
}

TEST(GidChoice, OnEthernetTakesVersion2AndPrefersIpv4ThenRoutedIpv6) {
  const Port port = {"mlx5_0", 1, {}, true};
  const Gid ipv4 = {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, 0, 1}, 9, true};
  std::vector<Gid> table = {
      {ipv4.bytes, 0, false}, {{0xfe, 0x80}, 1, true}, {{0x20, 0x01}, 5, true}, ipv4};
  EXPECT_EQ(choose_gid(table, port, 5).index, 5U);
  EXPECT_THROW(static_cast<void>(choose_gid(table, port, 0)), Error);
  for (const unsigned best : {9, 5, 1}) {
    EXPECT_EQ(choose_gid(table, port, -1).index, best);
    table.pop_back();
  }
  EXPECT_THROW(static_cast<void>(choose_gid(table, port, -1)), Error);
}

TEST(DepthChoice, RingsStartWhereTheNicCanAddressThem) {
  EXPECT_EQ(ring_depth(8, 4096), 8U);
  EXPECT_EQ(ring_depth(8, 65536), 16U);
  EXPECT_EQ(ring_depth(100, 65536), 128U);
}

}  // namespace
}  // namespace warpshmem::ibgda
