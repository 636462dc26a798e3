#include "transports/ibgda/nic.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "runtime/base/log.h"
#include "runtime/topology/rdma_devices.h"
#include "transports/ibgda/command.h"

namespace warpshmem::ibgda {
namespace {

class DeviceList {
 public:
  // Without the kernel's RDMA modules there is no list.
  DeviceList() : list_(verbs().ibv_get_device_list(&count_)) {}

  [[nodiscard]] std::span<ibv_device*> devices() const {
    return {list_.get(), list_ ? static_cast<std::size_t>(count_) : 0};
  }

 private:
  int count_ = 0;
  Owned<ibv_device*, &Verbs::ibv_free_device_list> list_;
};

/// Where they start in the reply to QUERY_HCA_CAP.
constexpr unsigned kAbilities = 0x80;

ibv_device_attr query_device(ibv_context* context) {
  ibv_device_attr attributes = {};
  succeed(verbs().ibv_query_device(context, &attributes), "querying the device");
  return attributes;
}

ibv_port_attr query_port(ibv_context* context, unsigned number) {
  ibv_port_attr attributes;
  std::memset(&attributes, 0, sizeof attributes);
  // The exported function fills only the older fields, which end with `flags`.
  succeed(verbs().ibv_query_port(context, static_cast<std::uint8_t>(number),
                                 reinterpret_cast<_compat_ibv_port_attr*>(&attributes)),
          "querying the port");
  return attributes;
}

/// In units of 0.5 Gb/s. Both codes have one bit set, whose place the InfiniBand manual lists.
std::uint64_t speed_of(const ibv_port_attr& attributes) {
  constexpr std::array<std::uint64_t, 9> kLanes = {1, 4, 8, 12, 2, 1, 1, 1, 1};
  constexpr std::array<std::uint64_t, 9> kLaneSpeeds = {5, 10, 20, 20, 28, 50, 100, 200, 1};
  return kLanes.at(static_cast<std::size_t>(std::countr_zero(attributes.active_width))) *
         kLaneSpeeds.at(static_cast<std::size_t>(std::countr_zero(attributes.active_speed)));
}

std::vector<Port> ports_of(ibv_device* device) {
  Port port = {device->name, 1, pci_address_in(device->ibdev_path)};
  try {
    if (!verbs().mlx5dv_is_supported(device)) throw Error(Status::not_supported, "not an mlx5 NIC");
    const Context context(made(verbs().ibv_open_device(device), "opening it"));
    std::vector<Port> ports;
    for (const unsigned count = query_device(context.get()).phys_port_cnt; port.number <= count;
         ++port.number) {
      const ibv_port_attr attributes = query_port(context.get(), port.number);
      ports.push_back(port);
      ports.back().is_ethernet = attributes.link_layer == IBV_LINK_LAYER_ETHERNET;
      ports.back().speed = speed_of(attributes);
      if (attributes.state != IBV_PORT_ACTIVE) ports.back().defect = "the port is not active";
    }
    return ports;
  } catch (const Error& error) {
    port.defect = error.what();
    return {port};
  }
}

std::uint8_t log_of(int count) {
  return static_cast<std::uint8_t>(
      std::bit_width(static_cast<unsigned>(std::clamp(count, 1, 128))) - 1);
}

/// Tries `attempt(dma_buf)`, and then `attempt(-1)`, which for GPU memory needs nvidia-peermem.
template <class Attempt>
auto by_dma_buf_or_address(Range range, Attempt attempt) {
  std::string first_reason = "the GPU exports none";
  if (range.gpu != nullptr) {
    if (const FileDescriptor buffer = range.gpu->dma_buf(range.start, range.bytes)) {
      if (auto* const object = attempt(buffer.get())) return object;
      first_reason = std::strerror(errno);
    }
  }
  if (auto* const object = attempt(-1)) return object;
  const std::string reason = std::strerror(errno);
  if (range.gpu == nullptr) {
    throw Error(Status::out_of_memory, "the NIC cannot register ", format_bytes(range.bytes),
                " of host memory: ", reason, "; see `ulimit -l`");
  }
  throw Error(Status::out_of_memory, "the NIC cannot register ", format_bytes(range.bytes),
              " of GPU memory, by dma-buf (", first_reason, ") or by nvidia-peermem (", reason,
              "); load that module, or set NVSHMEM_HEAP_KIND=SYSMEM");
}

}  // namespace

std::vector<Port> ports_for(std::vector<Port> ports, const Settings& settings,
                            const Machine& machine, std::optional<PciAddress> gpu, int slot) {
  return choose_ports(std::move(ports), std::bit_floor(static_cast<unsigned>(settings.nics_per_pe)),
                      {settings.hca_list, settings.hca_pe_mapping, gpu, slot}, machine);
}

std::vector<Port> list_ports() {
  std::vector<Port> ports;
  const DeviceList list;
  for (ibv_device* const device : list.devices()) {
    for (const Port& port : ports_of(device)) ports.push_back(port);
  }
  // PEs share out equally near ports by their place in the list, so all need one order.
  std::ranges::sort(ports, {}, &Port::name);
  return ports;
}

Nic::Nic(const Port& port, const Settings& settings) : port_(port), settings_(settings) {
  try {
    open();
    read_address();
    read_atomic_abilities();
    constexpr unsigned kGeneral = 0;
    const Bits general = abilities(kGeneral);
    read_clock_abilities(general);
    read_dc_abilities(general, read_bond(general));
  } catch (const Error& error) {
    throw Error(error.status(), port.name(), ": ", error.what());
  }
}

void Nic::open() {
  const DeviceList list;
  const auto found = std::ranges::find_if(
      list.devices(), [&](const ibv_device* device) { return device->name == port_.device; });
  if (found == list.devices().end()) throw Error(Status::not_supported, "the device has gone");
  mlx5dv_context_attr attributes = {MLX5DV_CONTEXT_FLAGS_DEVX, 0};
  context_.reset(made(verbs().mlx5dv_open_device(*found, &attributes), "opening it for DevX"));
  domain_.reset(made(verbs().ibv_alloc_pd(context()), "making a protection domain"));

  mlx5dv_pd inside = {};
  mlx5dv_obj request = {};
  request.pd = {domain_.get(), &inside};
  succeed(verbs().mlx5dv_init_obj(&request, MLX5DV_OBJ_PD), "reading the protection domain");
  domain_number_ = inside.pdn;
  succeed(verbs().mlx5dv_devx_query_eqn(context(), 0, &event_queue_), "finding an event queue");
}

void Nic::read_address() {
  const ibv_device_attr device = query_device(context());
  const ibv_port_attr attributes = query_port(context(), port_.number);
  std::vector<Gid> table;
  for (unsigned index = 0; index < static_cast<unsigned>(attributes.gid_tbl_len); ++index) {
    ibv_gid_entry entry = {};
    if (verbs()._ibv_query_gid_ex(context(), port_.number, index, &entry, 0, sizeof entry) != 0) {
      continue;
    }
    table.push_back({std::to_array(entry.gid.raw), index, entry.gid_type == IBV_GID_TYPE_ROCE_V2});
  }
  address_ = {.gid = choose_gid(table, port_, settings_.gid_index),
              .lid = attributes.lid,
              .mtu = static_cast<std::uint8_t>(attributes.active_mtu),
              .log_responses = log_of(device.max_qp_rd_atom),
              .is_ethernet = port_.is_ethernet,
              .needs_grh = (attributes.flags & IBV_QPF_GRH_REQUIRED) != 0};
  log_requests_ = log_of(device.max_qp_init_rd_atom);
}

Bits Nic::abilities(unsigned kind) const {
  constexpr Field kModifier = {0x30, 16};
  constexpr unsigned kCurrent = 1;
  Command query("QUERY_HCA_CAP", 0x100, 16);
  query.set(kModifier, kind << 1 | kCurrent);
  return query.ask(context(), 4112);
}

void Nic::read_clock_abilities(const Bits& general) {
  constexpr unsigned kRoce = 4;
  constexpr Field kHasRoce = {kAbilities + 0x21d, 1};
  constexpr Field kSendQueueFormats = {kAbilities + 0x440, 2};
  constexpr Field kRoceFormats = {kAbilities + 0x1e, 2};
  has_real_time_clock_ = (general.get(kHasRoce) != 0 ? abilities(kRoce).get(kRoceFormats)
                                                     : general.get(kSendQueueFormats)) != 0;
}

// A bond that chooses its port by a hash of each packet spreads the traffic by itself.
bool Nic::read_bond(const Bits& general) {
  constexpr Field kTakesAffinity = {kAbilities + 0x1f8, 1};
  constexpr Field kPorts = {kAbilities + 0x27c, 4};
  constexpr Field kPortSelection = {0x55, 3};
  constexpr Field kState = {0x5d, 3};
  constexpr unsigned kByQueuePair = 0;
  if (!port_.is_ethernet || general.get(kPorts) < 2) return false;
  try {
    const Bits bond = Command("QUERY_LAG", 0x842, 16).ask(context(), 16);
    if (bond.get(kState) == 0) return false;
    if (bond.get(kPortSelection) == kByQueuePair && general.get(kTakesAffinity) != 0) {
      bond_ports_ = static_cast<unsigned>(general.get(kPorts));
    }
    return true;
  } catch (const Error& error) {
    log_info(port_.name(), " is taken to be no bond: ", error.what());  // as on a virtual function
    return false;
  }
}

void Nic::read_dc_abilities(const Bits& general, bool is_bond) {
  constexpr Field kLogRequests = {kAbilities + 0x12a, 6};
  constexpr Field kLogResponses = {kAbilities + 0x13a, 6};
  constexpr Field kHasTargets = {kAbilities + 0x21a, 1};
  constexpr Field kHasTargetsOnBonds = {kAbilities + 0x276, 2};
  constexpr std::uint64_t kLogMost = 7;
  if (is_bond && general.get(kHasTargetsOnBonds) == 0) dc_.defect = "the NIC has no DC on a bond";
  if (general.get(kHasTargets) == 0) dc_.defect = "the NIC has no DC";
  dc_.log_responses = static_cast<std::uint8_t>(std::min(general.get(kLogResponses), kLogMost));
  dc_.log_requests =
      std::min(static_cast<std::uint8_t>(general.get(kLogRequests)), dc_.log_responses);
}

void Nic::read_atomic_abilities() {
  constexpr unsigned kAtomics = 3;
  constexpr Field kReplyOrder = {kAbilities + 0x40, 2};
  constexpr Field kOperations = {kAbilities + 0x90, 16};
  constexpr Field kSizes = {kAbilities + 0xb0, 16};
  constexpr Field kDcSizes = {kAbilities + 0xd0, 16};
  constexpr unsigned kPlainAndMasked = 0xf;
  constexpr unsigned kFourAndEightBytes = 4 | 8;

  const Bits reply = abilities(kAtomics);
  if ((reply.get(kOperations) & kPlainAndMasked) != kPlainAndMasked ||
      (reply.get(kSizes) & kFourAndEightBytes) != kFourAndEightBytes) {
    throw Error(Status::not_supported, "the NIC lacks masked atomics of 4 and 8 bytes");
  }
  if ((reply.get(kDcSizes) & kFourAndEightBytes) != kFourAndEightBytes) {
    dc_.defect = "the NIC's DC lacks atomics of 4 and 8 bytes";
  }
  has_big_endian_replies_ = reply.get(kReplyOrder) != 1;
}

std::string Nic::description() const {
  const char* const family = address_.gid.is_ipv4() ? "RoCE v2, IPv4" : "RoCE v2, IPv6";
  return concat(port_.name(), " (", port_.is_ethernet ? family : "InfiniBand", ", GID ",
                address_.gid.index,
                bond_ports_ == 0 ? "" : concat(", a bond of ", bond_ports_, " ports"), ")");
}

ibv_ah_attr Nic::route() const {
  ibv_ah_attr attributes = {};
  attributes.grh.sgid_index = static_cast<std::uint8_t>(address_.gid.index);
  attributes.grh.hop_limit = kHopLimit;
  attributes.grh.traffic_class = static_cast<std::uint8_t>(settings_.traffic_class);
  attributes.sl = static_cast<std::uint8_t>(settings_.service_level);
  attributes.is_global = 1;
  attributes.port_num = static_cast<std::uint8_t>(port_.number);
  return attributes;
}

Path Nic::path_to(const PortAddress& remote) const {
  if (remote.is_ethernet != address_.is_ethernet) {
    throw Error(Status::not_supported,
                "one port is InfiniBand and the other Ethernet; choose with NVSHMEM_HCA_LIST");
  }
  Path path = {.remote = remote,
               .mtu = std::min(address_.mtu, remote.mtu),
               .log_requests = std::min(log_requests_, remote.log_responses)};
  const auto& own = address_.gid.bytes;
  if (!remote.is_ethernet) {
    const bool shares_subnet = std::equal(own.begin(), own.begin() + 8, remote.gid.bytes.begin());
    path.has_grh = address_.needs_grh || remote.needs_grh || !shares_subnet;
  } else if (remote.gid.is_ipv4() != address_.gid.is_ipv4()) {
    throw Error(Status::not_supported,
                "one port has an IPv4 address and the other IPv6; set NVSHMEM_IB_GID_INDEX");
  }
  // On Ethernet the kernel finds the next hop's MAC when it makes an address handle.
  ibv_ah_attr attributes = route();
  std::ranges::copy(remote.gid.bytes, attributes.grh.dgid.raw);
  attributes.dlid = remote.lid;
  attributes.is_global = remote.is_ethernet || path.has_grh ? 1 : 0;
  const Owned<ibv_ah, &Verbs::ibv_destroy_ah> handle(
      made(verbs().ibv_create_ah(domain_.get(), &attributes), "finding a route"));
  mlx5dv_ah inside = {};
  mlx5dv_obj request = {};
  request.ah = {handle.get(), &inside};
  succeed(verbs().mlx5dv_init_obj(&request, MLX5DV_OBJ_AH), "reading a route");
  path.address_vector = *inside.av;
  return path;
}

// Relaxed ordering stays off: a signal must not pass its payload.
MemoryRegion Nic::register_payload(Range range, std::uint64_t first_address, bool for_peers) const {
  constexpr int kRemote =
      IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  const int rights = IBV_ACCESS_LOCAL_WRITE | (for_peers ? kRemote : 0);
  return MemoryRegion(by_dma_buf_or_address(range, [&](int dma_buf) {
    if (dma_buf >= 0) {
      return verbs().ibv_reg_dmabuf_mr(domain_.get(), dma_buf_offset(range.start), range.bytes,
                                       first_address, dma_buf, rights);
    }
    return verbs().ibv_reg_mr_iova2(domain_.get(), range.start, range.bytes, first_address,
                                    static_cast<unsigned>(rights));
  }));
}

Umem Nic::register_queues(Range range) const {
  // A queue must start at a multiple of 1/64 of the page, so small pages leave the layout free.
  constexpr std::uint64_t kPageBytes = 4096;
  return Umem(by_dma_buf_or_address(range, [&](int dma_buf) {
    mlx5dv_devx_umem_in attributes = {range.start, range.bytes, IBV_ACCESS_LOCAL_WRITE,
                                      kPageBytes,  0,           0};
    if (dma_buf >= 0) {
      attributes.addr = nullptr;  // now an offset
      attributes.comp_mask = MLX5DV_UMEM_MASK_DMABUF;
      attributes.dmabuf_fd = dma_buf;
    }
    mlx5dv_devx_umem* const umem = verbs().mlx5dv_devx_umem_reg_ex(context(), &attributes);
    // Before Linux 6.7 a NIC's page cannot be smaller than the kernel's.
    attributes.pgsz_bitmap = static_cast<std::uint64_t>(getpagesize());
    if (umem != nullptr || attributes.pgsz_bitmap == kPageBytes) return umem;
    return verbs().mlx5dv_devx_umem_reg_ex(context(), &attributes);
  }));
}

Uar Nic::allocate_register() const {
  constexpr std::uint32_t kUncachedAndDedicated = 1U << 31;  // from rdma-core 45 on
  for (const std::uint32_t kind : {kUncachedAndDedicated, std::uint32_t{MLX5DV_UAR_ALLOC_TYPE_BF},
                                   std::uint32_t{MLX5DV_UAR_ALLOC_TYPE_NC}}) {
    if (Uar uar{verbs().mlx5dv_devx_alloc_uar(context(), kind)}) return uar;
  }
  return nullptr;
}

}  // namespace warpshmem::ibgda
