// The choice among libfabric's devices, on made-up machines.
#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <rdma/fi_errno.h>

#include <deque>
#include <fstream>

#include "tests/unit/expect_error.h"
#include "transports/proxy/device_choice.h"
#include "transports/proxy/endpoint_options.h"

namespace warpshmem::proxy {
namespace {

/// What fi_getinfo gives.
class DeviceList {
 public:
  /// `ip` may also be "ib", for an InfiniBand address.
  const fi_info* add(const char* provider, const char* fabric, const char* domain,
                     const char* ip = "", const char* link_layer = "InfiniBand") {
    fi_info* const last = entries_.empty() ? nullptr : &entries_.back().info;
    Entry& entry = entries_.emplace_back();
    entry.fabric.prov_name = const_cast<char*>(provider);
    entry.fabric.name = const_cast<char*>(fabric);
    entry.domain.name = const_cast<char*>(domain);
    entry.info.fabric_attr = &entry.fabric;
    entry.info.domain_attr = &entry.domain;
    entry.link.network_type = const_cast<char*>(link_layer);
    entry.nic.link_attr = &entry.link;
    entry.info.nic = &entry.nic;
    if (std::string_view(ip) == "ib") {
      entry.info.addr_format = FI_SOCKADDR_IB;
    } else if (inet_pton(AF_INET6, ip, &entry.address.sin6_addr) == 1) {
      entry.info.addr_format = FI_SOCKADDR_IN6;
      entry.info.src_addr = &entry.address;
    } else if (*ip != 0) {
      entry.info.addr_format = FI_SOCKADDR_IN;
    }
    if (last != nullptr) last->next = &entry.info;
    return &entry.info;
  }

  [[nodiscard]] DeviceChoice choose(DeviceHints wish = {},
                                    const std::vector<RdmaDevice>& active = {}) {
    wish.most_nics = 4;
    return {DeviceInfo(&entries_.front().info, [](fi_info* /*ours*/) {}), wish, active, Machine()};
  }
  [[nodiscard]] std::vector<const fi_info*> suitable(const DeviceHints& wish = {}) {
    const DeviceChoice choice = choose(wish);
    return choice.entries(choice.families());
  }

 private:
  struct Entry {
    fi_info info;
    fi_fabric_attr fabric;
    fi_domain_attr domain;
    sockaddr_in6 address;
    fid_nic nic;
    fi_link_attr link;
  };

  std::deque<Entry> entries_;
};

TEST(Provider, EfaTakesTheFabricThatCanSendAWholeFrame) {
  DeviceList list;
  list.add("efa", "efa-direct", "rdmap0s6-rdm");
  list.add("efa", "efa-direct", "rdmap1s6-rdm");
  const std::vector expected = {list.add("efa", "efa", "rdmap0s6-rdm"),
                                list.add("efa", "efa", "rdmap1s6-rdm")};
  EXPECT_EQ(list.suitable(), expected);
}

TEST(Provider, EachNicCountsOnceAndOnlyUnderTheFirstLayer) {
  DeviceList list;
  const std::vector expected = {list.add("verbs;ofi_rxm", "IB-1", "mlx5_0"),
                                list.add("verbs;ofi_rxm", "IB-1", "mlx5_1")};
  list.add("verbs;ofi_rxm", "IB-1", "mlx5_0");
  list.add("verbs;ofi_rxd", "IB-1", "mlx5_0-dgram");
  EXPECT_EQ(list.suitable(), expected);
}

TEST(Provider, EfaDirectAloneIsNotBlamedOnTheInterface) {
  DeviceList list;
  list.add("efa", "efa-direct", "rdmap0s6-rdm");
  testing::expect_error(Status::not_supported, "only the fabric efa-direct",
                        [&] { std::ignore = list.suitable(); });
}

TEST(Provider, VerbsKeepsToXrcOrToPlainConnectionsWhicheverComesFirst) {
  for (const auto& names : {std::array{"mlx5_0", "mlx5_0-xrc", "mlx5_1", "mlx5_1-xrc"},
                            std::array{"mlx5_0-xrc", "mlx5_0", "mlx5_1-xrc", "mlx5_1"}}) {
    DeviceList list;
    std::vector<const fi_info*> all;
    all.reserve(names.size());
    for (const char* name : names) all.push_back(list.add("verbs;ofi_rxm", "IB-1", name));
    EXPECT_EQ(list.suitable(), (std::vector{all[0], all[2]})) << names[0];
  }
}

TEST(Provider, VerbsTakesAddressesOfOneFamilyAndNoLinkLocalOnes) {
  DeviceList list;
  const auto add = [&](const char* nic, const char* ip) {
    return list.add("verbs;ofi_rxm", "IB-0xfe80000000000000", nic, ip);
  };
  const fi_info* const link_local = add("mlx5_0", "fe80::1");
  EXPECT_EQ(list.suitable(), std::vector{link_local}) << "there is nothing better";
  add("mlx5_1", "fe80::2");
  const fi_info* const six = add("mlx5_1", "fd00::2");
  const std::vector fours = {add("mlx5_1", "10.0.0.2"), add("mlx5_2", "10.0.0.3")};
  EXPECT_EQ(list.suitable(), fours);
  EXPECT_EQ(list.suitable({.provider = {}, .interface = {}, .ipv6 = true}), std::vector{six});
}

TEST(Provider, VerbsTakesComputeNicsWithNoIpAddressOverAStorageNicWithOne) {
  DeviceList list;
  list.add("verbs;ofi_rxm", "IB-0", "mlx5_9", "10.0.0.9", "Ethernet");
  list.add("verbs;ofi_rxm", "IB-0", "mlx5_9", "ib", "Ethernet");
  const std::vector compute = {list.add("verbs;ofi_rxm", "IB-0", "mlx5_0", "ib"),
                               list.add("verbs;ofi_rxm", "IB-0", "mlx5_1", "ib")};
  EXPECT_EQ(list.suitable(), compute);
  DeviceHints wish;
  wish.user = {.hca_list = "mlx5_1:1", .hca_pe_mapping = {}, .gpu = {}};
  EXPECT_EQ(list.suitable(wish), std::vector{compute[1]});
}

TEST(Provider, APeWithAnIpAddressCanMeetPeersThatHaveNone) {
  DeviceList list;
  const fi_info* const by_ip = list.add("verbs;ofi_rxm", "IB-0", "mlx5_0", "10.0.0.1");
  const fi_info* const native = list.add("verbs;ofi_rxm", "IB-0", "mlx5_0", "ib");
  const DeviceChoice choice = list.choose();
  EXPECT_EQ(name_families(choice.families()), "IPv4, InfiniBand");
  EXPECT_EQ(choice.entries(choice.families()), std::vector{by_ip});
  EXPECT_EQ(choice.entries(kInfiniband), std::vector{native});
}

TEST(Provider, RoceWithNoIpAddressIsRefusedByName) {
  DeviceList list;
  list.add("verbs;ofi_rxm", "IB-0", "mlx5_0", "ib", "Ethernet");
  testing::expect_error(Status::not_supported,
                        "mlx5_0: it has no IP address, which libfabric needs on Ethernet; mlx5_1:",
                        [&] { std::ignore = list.choose({}, {{"mlx5_1", {}}}); });
}

TEST(RdmaDevices, AreThoseOfSysfsWithAnActivePort) {
  const std::filesystem::path root = concat(::testing::TempDir(), "rdma-", getpid());
  const Undo removal([&] { std::filesystem::remove_all(root); });
  for (const auto& [port, state] : {std::pair{"mlx5_1/ports/1", "1: DOWN"},
                                    {"mlx5_1/ports/2", "4: ACTIVE"},
                                    {"mlx5_2/ports/1", "2: INIT"}}) {
    std::filesystem::create_directories(root / "class" / port);
    std::ofstream(root / "class" / port / "state") << state << '\n';
  }
  std::filesystem::create_directory(root / "0000:3b:00.1");
  std::filesystem::create_symlink("../../0000:3b:00.1", root / "class/mlx5_1/device");
  const std::vector<RdmaDevice> devices = active_rdma_devices(root / "class");
  ASSERT_EQ(devices.size(), 1U);
  EXPECT_EQ(devices[0].name, "mlx5_1");
  EXPECT_EQ(devices[0].pci.value_or(PciAddress{}).bus, 0x3bU);
  EXPECT_TRUE(active_rdma_devices(root / "absent").empty());
}

TEST(Provider, TcpTakesOnlyTheWantedInterfaceAndFamily) {
  DeviceList list;
  list.add("tcp", "fe80::/64", "eth0", "fe80::1");
  list.add("tcp", "10.0.0.0/8", "eth1", "10.0.0.2");
  const fi_info* const wanted = list.add("tcp", "10.0.0.0/8", "eth0", "10.0.0.1");
  DeviceHints wish = {.provider = "tcp", .interface = "eth0"};
  EXPECT_EQ(list.suitable(wish), std::vector{wanted});
  wish.ipv6 = true;
  testing::expect_error(Status::not_supported, "does not offer the interface eth0",
                        [&] { std::ignore = list.suitable(wish); });
}

/// An endpoint that gives one answer to every question about an option.
struct OptionEndpoint : fid_ep {
  explicit OptionEndpoint(int answer) : fid_ep{}, result(answer) {
    functions.setopt = [](fid_t self, int level, int name, const void* value, std::size_t bytes) {
      EXPECT_EQ(std::tuple(level, name, bytes), std::tuple(0, 10, sizeof(bool)));
      EXPECT_FALSE(*static_cast<const bool*>(value));
      return result_of(self);
    };
    functions.getopt = [](fid_t self, int /*level*/, int name, void* value, std::size_t*) {
      *static_cast<std::size_t*>(value) = name == 12 ? 8192 : 1 << 30;
      return result_of(self);
    };
    ops = &functions;
  }
  static int result_of(fid_t self) {
    return static_cast<OptionEndpoint*>(reinterpret_cast<fid_ep*>(self))->result;
  }

  fi_ops_ep functions{};
  int result;
};

TEST(EndpointOptions, AProviderMustPromiseToMakeNoCudaCallsUnlessItsRmaNeverCopies) {
  OptionEndpoint willing(0);
  EXPECT_TRUE(forbid_cuda_calls(willing, "efa"));
  for (const int refusal : {-FI_EOPNOTSUPP, -FI_ENOPROTOOPT, -FI_EINVAL}) {
    OptionEndpoint unwilling(refusal);
    EXPECT_FALSE(forbid_cuda_calls(unwilling, "efa"));
    EXPECT_FALSE(forbid_cuda_calls(unwilling, "cxi"));
    EXPECT_TRUE(forbid_cuda_calls(unwilling, "verbs;ofi_rxm"));
  }
}

TEST(EndpointOptions, AnOperationsOwnSizeLimitOnlyLowersTheGeneralOne) {
  OptionEndpoint recent(0);
  EXPECT_EQ(size_limit(recent, EndpointOption::max_message_size, 65536), 8192U);
  EXPECT_EQ(size_limit(recent, EndpointOption::max_rma_size, 65536), 65536U);
  OptionEndpoint old(-FI_ENOPROTOOPT);
  EXPECT_EQ(size_limit(old, EndpointOption::max_message_size, 65536), 65536U);
}

TEST(Provider, OnlyANicIsAskedToReachGpuMemory) {
  for (const char* nic : {"efa", "cxi", "verbs", "verbs;ofi_rxm"}) {
    EXPECT_TRUE(has_dma_engine(nic)) << nic;
  }
  for (const char* software : {"shm", "tcp", "tcp;ofi_rxm", "sockets"}) {
    EXPECT_FALSE(has_dma_engine(software)) << software;
  }
}

}  // namespace
}  // namespace warpshmem::proxy
