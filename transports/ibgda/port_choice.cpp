#include "transports/ibgda/port_choice.h"

#include <algorithm>
#include <bit>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"

namespace warpshmem::ibgda {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(strip(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

/// NAME[:PORT[:PES]]
struct Entry {
  std::string_view device;
  long port = 0;  ///< 0 for any
  long pes = 1;

  [[nodiscard]] bool names(const Port& other) const {
    return device == other.device && (port == 0 || port == other.number);
  }
};

std::vector<Entry> parse_entries(std::string_view text, const char* setting, const char* form) {
  constexpr long kLargest = 1 << 16;
  std::vector<Entry> entries;
  for (const std::string_view item : split(text, ',')) {
    if (item.empty()) continue;
    const std::vector<std::string_view> fields = split(item, ':');
    const auto number = [&](std::size_t index, long absent) {
      const bool is_given = index < fields.size() && !fields[index].empty();
      return is_given ? parse_integer(fields[index]).value_or(-1) : absent;
    };
    const Entry entry = {fields[0], number(1, 0), number(2, 1)};
    if (fields.size() > split(form, ':').size() || entry.device.empty() || entry.port < 0 ||
        entry.pes < 1 || entry.pes > kLargest) {
      throw Error(Status::invalid_value, setting, " has \"", printable(item), "\"; it takes ", form,
                  " with commas between");
    }
    entries.push_back(entry);
  }
  return entries;
}

void apply_list(std::vector<Port>& ports, std::string_view list) {
  const bool excludes = list.starts_with('^');
  list.remove_prefix(std::min(list.find_first_not_of("^="), list.size()));
  const std::vector<Entry> entries = parse_entries(list, "NVSHMEM_HCA_LIST", "NAME:PORT");
  for (Port& port : ports) {
    const bool is_named =
        std::ranges::any_of(entries, [&](const Entry& entry) { return entry.names(port); });
    if (!entries.empty() && is_named == excludes) port.defect = "NVSHMEM_HCA_LIST leaves it out";
  }
}

std::string survey(const std::vector<Port>& ports) {
  std::string text;
  for (const Port& port : ports) {
    add_item(text, "; ", port.name(), ": ", port.defect.empty() ? "usable" : port.defect);
  }
  return text.empty() ? "this machine has no RDMA device" : text;
}

/// The entries take the node's PEs in turn, and start again when they run out.
std::optional<Port> mapped_port(const std::vector<Port>& ports, std::string_view mapping,
                                int slot) {
  const std::vector<Entry> entries =
      parse_entries(mapping, "NVSHMEM_HCA_PE_MAPPING", "NAME:PORT:PES");
  if (entries.empty()) return std::nullopt;
  long place = slot;
  auto entry = entries.begin();
  while (place >= entry->pes) {
    place -= entry->pes;
    if (++entry == entries.end()) entry = entries.begin();
  }
  for (const Port& port : ports) {
    if (entry->names(port) && port.defect.empty()) return port;
  }
  throw Error(Status::not_supported, "NVSHMEM_HCA_PE_MAPPING gives this PE ",
              printable(entry->device), ", which has no such usable port (", survey(ports), ")");
}

}  // namespace

std::string Port::name() const { return concat(device, ":", number); }

std::vector<Port> choose_ports(std::vector<Port> ports, const Settings& settings,
                               const Machine& machine, std::optional<PciAddress> gpu, int slot) {
  apply_list(ports, settings.hca_list);
  std::vector<Port> chosen;
  if (auto mapped = mapped_port(ports, settings.hca_pe_mapping, slot)) chosen.push_back(*mapped);

  // Beside InfiniBand, Ethernet ports serve storage or the outside world.
  const auto is_infiniband = [](const Port& port) {
    return port.defect.empty() && !port.is_ethernet;
  };
  const bool wants_ethernet = std::ranges::none_of(chosen.empty() ? ports : chosen, is_infiniband);
  std::vector<Port> left;
  for (Port& port : ports) {
    if (port.defect.empty() && port.is_ethernet != wants_ethernet) {
      port.defect = "its link layer is not that of the first choice";
    }
    if (port.defect.empty() && (chosen.empty() || chosen[0].name() != port.name())) {
      left.push_back(port);
    }
  }
  const std::size_t wanted = std::bit_floor(static_cast<unsigned>(settings.nics_per_pe));
  if (chosen.size() + left.size() < wanted) {
    throw Error(Status::not_supported,
                wanted == 1 ? "no mlx5 NIC can be used"
                            : concat("WARPSHMEM_IBGDA_NICS_PER_PE needs ", wanted, " mlx5 ports"),
                " (", survey(ports), ")");
  }
  while (chosen.size() < wanted) {
    std::vector<std::optional<PciAddress>> places(left.size());
    std::ranges::transform(left, places.begin(), &Port::pci);
    const auto nearest =
        left.begin() + static_cast<std::ptrdiff_t>(machine.nearest(places, gpu, slot));
    chosen.push_back(*nearest);
    left.erase(nearest);
  }
  return chosen;
}

bool Gid::is_ipv4() const {
  constexpr std::array<std::uint8_t, 12> kPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kPrefix.begin(), kPrefix.end(), bytes.begin());
}

Gid choose_gid(std::span<const Gid> table, const Port& port, int wanted) {
  std::vector<Gid> usable;
  std::string indices;
  for (const Gid& gid : table) {
    if (port.is_ethernet && !gid.is_roce_v2) continue;
    add_item(indices, ", ", gid.index);
    if (wanted < 0 || gid.index == static_cast<unsigned>(wanted)) usable.push_back(gid);
  }
  const char* const kind = port.is_ethernet ? "RoCE v2 address" : "GID";
  if (indices.empty()) throw Error(Status::not_supported, "the port has no ", kind);
  if (usable.empty()) {
    throw Error(Status::not_supported, "NVSHMEM_IB_GID_INDEX=", wanted, " is no ", kind,
                " of the port; those are at ", indices);
  }
  // A link-local address does not pass a router.
  return *std::ranges::min_element(usable, {}, [&](const Gid& gid) {
    return !port.is_ethernet || gid.is_ipv4() ? 0 : gid.is_link_local() ? 2 : 1;
  });
}

}  // namespace warpshmem::ibgda
