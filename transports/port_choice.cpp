#include "transports/port_choice.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"

namespace warpshmem {
namespace {

constexpr const char* kLeftOut = "NVSHMEM_HCA_LIST leaves it out";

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
    return device == other.device && (port == 0 || other.number == 0 || port == other.number);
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
    if (!entries.empty() && is_named == excludes) port.defect = kLeftOut;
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

/// Gives each port that is ruled out a defect, and gives the one that the mapping names.
std::optional<Port> screen(std::vector<Port>& ports, const PortUser& user) {
  for (Port& port : ports) {
    if (port.device.starts_with("smi")) port.defect = "it only manages a subnet";
  }
  apply_list(ports, user.hca_list);
  std::optional<Port> mapped = mapped_port(ports, user.hca_pe_mapping, user.slot);
  std::array<std::uint64_t, 2> capacity = {};
  for (const Port& port : ports) {
    if (port.defect.empty()) capacity.at(port.is_ethernet ? 1 : 0) += port.speed;
  }
  const bool wants_ethernet = mapped ? mapped->is_ethernet : capacity[1] > capacity[0];
  for (Port& port : ports) {
    if (port.defect.empty() && port.is_ethernet != wants_ethernet) {
      port.defect = "its link layer is not the one that the node uses";
    }
  }
  return mapped;
}

std::vector<Port> usable(const std::vector<Port>& ports) {
  std::vector<Port> found;
  std::ranges::copy_if(ports, std::back_inserter(found),
                       [](const Port& port) { return port.defect.empty(); });
  return found;
}

/// The fastest of the nearest.
std::vector<Port> best_of(std::vector<Port> ports, const PortUser& user, const Machine& machine) {
  const auto merit = [&](const Port& port) {
    return std::pair(-machine.distance(port.pci, user.gpu), port.speed);
  };
  const auto top = merit(std::ranges::max(ports, {}, merit));
  std::erase_if(ports, [&](const Port& port) { return merit(port) != top; });
  return ports;
}

}  // namespace

std::string Port::name() const { return number == 0 ? device : concat(device, ":", number); }

std::vector<Port> choose_ports(std::vector<Port> ports, std::size_t wanted, const PortUser& user,
                               const Machine& machine) {
  std::vector<Port> chosen;
  if (const std::optional<Port> mapped = screen(ports, user)) chosen.push_back(*mapped);
  std::vector<Port> left = usable(ports);
  if (left.size() < wanted) {
    throw Error(Status::not_supported,
                wanted == 1 ? "no mlx5 NIC can be used"
                            : concat("WARPSHMEM_IBGDA_NICS_PER_PE needs ", wanted, " mlx5 ports"),
                " (", survey(ports), ")");
  }
  std::erase_if(
      left, [&](const Port& port) { return !chosen.empty() && chosen[0].name() == port.name(); });
  while (chosen.size() < wanted) {
    const std::vector<Port> best = best_of(left, user, machine);
    std::vector<std::optional<PciAddress>> places(best.size());
    std::ranges::transform(best, places.begin(), &Port::pci);
    chosen.push_back(best[machine.nearest(places, user.gpu, user.slot)]);
    std::erase_if(left, [&](const Port& port) { return port.name() == chosen.back().name(); });
  }
  return chosen;
}

PortShare share_of_ports(std::vector<Port> ports, std::size_t most, const PortUser& user,
                         const Machine& machine) {
  if (const std::optional<Port> mapped = screen(ports, user)) return {{*mapped}, {}};
  const std::vector<Port> all = usable(ports);
  if (all.empty()) throw Error(Status::not_supported, "no NIC can be used (", survey(ports), ")");
  const std::vector<Port> best = best_of(all, user, machine);
  const auto as_fast = std::ranges::count(all, best.front().speed, &Port::speed);
  const auto count = std::clamp(static_cast<std::size_t>(as_fast / user.pes_on_node),
                                std::size_t{1}, std::min(best.size(), most));
  PortShare share;
  for (std::size_t i = 0; i < count; ++i) {
    share.ports.push_back(best[(static_cast<std::size_t>(user.slot) * count + i) % best.size()]);
  }
  for (const Port& port : ports) {
    const bool is_nearer =
        machine.distance(port.pci, user.gpu) < machine.distance(best.front().pci, user.gpu);
    if (port.defect != kLeftOut && is_nearer) share.nearer = port;
  }
  return share;
}

}  // namespace warpshmem
