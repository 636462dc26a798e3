// The sections on GPUs and NICs.
#include <filesystem>
#include <fstream>
#include <set>

#include "core/backend/gpu_device.h"
#include "runtime/base/parse.h"
#include "tools/doctor/section.h"
#include "transports/ibgda/nic.h"
#include "transports/p2p/p2p_transport.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "runtime/cuda/gpu.h"
#endif

namespace warpshmem::doctor {
namespace {

/// A job that P2P serves never asks hwloc, so its failure must not hide the devices.
std::string cpus_of(const Machine& machine, std::optional<PciAddress> device) {
  try {
    return machine.cpus_of(device);
  } catch (const Error&) {
    return {};
  }
}

#ifdef WARPSHMEM_WITH_CUDA

Json examine_peers(const Gpu& gpu, const std::vector<Gpu>& all, const Settings& settings) {
  std::vector<int> data;
  std::vector<int> atomics;
  std::set<std::string> limits;
  for (int ordinal = 0; ordinal < std::ssize(all); ++ordinal) {
    const GpuLink link = gpu.link_to(all[static_cast<std::size_t>(ordinal)].id());
    if (link.same_gpu) continue;
    const Reach reach = judge_link(link, settings.heap_kind == "sysmem");
    if (reach.data) data.push_back(ordinal);
    if (reach.atomics) atomics.push_back(ordinal);
    if (!reach.limit.empty()) limits.insert(reach.limit);
  }
  return {{"data", data}, {"atomics", atomics}, {"limits", limits}};
}

void add_devices(Json& facts, const Settings& settings) {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "reading the driver's version");
  facts["cuda"] = concat(version / 1000, ".", version % 1000 / 10);
  const Machine machine;
  const std::vector<Gpu> all = Gpu::visible();
  for (const Gpu& gpu : all) {
    facts["devices"].push_back(
        {{"name", gpu.name()},
         {"uuid", format_uuid(gpu.id())},
         {"architecture", concat("sm_", gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                                 gpu.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR))},
         {"memory_bytes", gpu.total_memory()},
         {"pci", format_pci(gpu.pci_address())},
         {"cpus", cpus_of(machine, gpu.pci_address())},
         {"mps", gpu.runs_under_mps()},
         {"dma_buf", gpu.attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0},
         {"p2p", examine_peers(gpu, all, settings)}});
  }
}

#else

void add_devices(Json& /*facts*/, const Settings& /*settings*/) { require_gpu(); }

#endif

/// The first word in `file` that starts with a digit and has a dot.
std::string version_in(const char* file) {
  std::ifstream words(file);
  for (std::string word; words >> word;) {
    if (word.find_first_of("0123456789") == 0 && word.find('.') != std::string::npos) return word;
  }
  return {};
}

bool has_peermem() {
  std::error_code ignored;
  return std::filesystem::exists("/sys/module/nvidia_peermem", ignored) ||
         std::filesystem::exists("/sys/module/nv_peer_mem", ignored);
}

Json examine_gpus(const Subject& subject) {
  Json facts = {{"driver", version_in("/proc/driver/nvidia/version")},
                {"cuda", ""},
                {"devices", Json::array()},
                {"why_none", ""},
                {"peermem", has_peermem()},
                {"variables", Json::object()}};
  for (const char* name : {"CUDA_VISIBLE_DEVICES", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE"}) {
    // An empty CUDA_VISIBLE_DEVICES hides every GPU.
    if (const char* value = std::getenv(name)) facts["variables"][name] = value;
  }
  try {
    add_devices(facts, subject.settings);
  } catch (const Error& error) {
    facts["why_none"] = error.what();
    if (subject.settings.backend != "auto") return facts;
    facts["warnings"].push_back(concat("only programs without device code can run, since no GPU ",
                                       "can be used: ", error.what()));
  }
  return facts;
}

std::string describe_place(const Json& device) {
  const std::string pci = device.at("pci");
  const std::string cpus = device.at("cpus");
  return concat(pci.empty() ? "" : ", at ", pci, cpus.empty() ? "" : ", near CPUs ", cpus);
}

Rows describe_gpus(const Json& facts) {
  Rows rows;
  if (!text_of(facts.at("driver")).empty()) rows.emplace_back("driver", facts.at("driver"));
  if (!text_of(facts.at("cuda")).empty()) rows.emplace_back("CUDA", facts.at("cuda"));
  for (const auto& [name, value] : facts.at("variables").items()) {
    rows.emplace_back("set", concat(name, "=", text_of(value)));
  }
  if (!text_of(facts.at("why_none")).empty()) rows.emplace_back("none", facts.at("why_none"));
  const Json& devices = facts.at("devices");
  if (devices.empty()) return rows;
  for (int ordinal = 0; const Json& gpu : devices) {
    rows.emplace_back(concat("GPU ", ordinal++),
                      concat(text_of(gpu.at("name")), ", ", text_of(gpu.at("architecture")), ", ",
                             format_bytes(gpu.at("memory_bytes")), describe_place(gpu)));
  }
  for (const auto& [label, key] : {std::pair{"MPS", "mps"}, {"dma-buf", "dma_buf"}}) {
    Json having = Json::array();
    for (std::size_t ordinal = 0; ordinal < devices.size(); ++ordinal) {
      if (devices[ordinal].at(key) == true) having.push_back(ordinal);
    }
    rows.emplace_back(label, having.empty() ? "no" : "on " + name_gpus(having));
  }
  rows.emplace_back("peermem", facts.at("peermem") == true ? "loaded" : "not loaded");
  return rows;
}

std::string explain_no_ports() {
  // libibverbs reads the same variable.
  const std::string folder = environment("SYSFS_PATH").value_or("/sys") + "/class/infiniband";
  std::error_code error;
  if (std::filesystem::is_empty(folder, error) || error) return "this machine has no RDMA device";
  return "the kernel has RDMA devices, but libibverbs finds none; load ib_uverbs, install "
         "ibverbs-providers, and give a container /dev/infiniband";
}

Json examine_nics(const Subject& subject) {
  Json facts = {{"ports", Json::array()}, {"why_none", ""}};
  std::vector<Port> ports;
  try {
    ports = ibgda::list_ports();
    if (ports.empty()) facts["why_none"] = explain_no_ports();
  } catch (const Error& error) {
    facts["why_none"] = error.what();
  }
  const Machine machine;
  for (const Port& port : ports) {
    // A device that is not opened does not tell its link layer.
    const char* const other = port.defect.empty() ? "InfiniBand" : "";
    facts["ports"].push_back({{"name", port.name()},
                              {"link", port.is_ethernet ? "Ethernet" : other},
                              {"pci", format_pci(port.pci)},
                              {"cpus", cpus_of(machine, port.pci)},
                              {"defect", port.defect}});
  }
  const Json memlock = subject.host.at(kSystem.key).value("memlock_bytes", Json());
  if (!ports.empty() && !memlock.is_null()) {
    facts["warnings"].push_back(concat(
        "a NIC may refuse to register more than the memlock limit of ", format_bytes(memlock),
        "; lift it with `ulimit -l unlimited`, or Docker's `--ulimit memlock=-1`"));
  }
  return facts;
}

Rows describe_nics(const Json& facts) {
  if (facts.at("ports").empty()) return {{"none", facts.at("why_none")}};
  Rows rows;
  for (const Json& port : facts.at("ports")) {
    const std::string link = port.at("link");
    const std::string defect = port.at("defect");
    rows.emplace_back(port.at("name"),
                      concat(defect.empty() ? "active" : defect, link.empty() ? "" : ", ", link,
                             describe_place(port)));
  }
  return rows;
}

}  // namespace

const Section kGpus = {"gpus", "GPUs", examine_gpus, describe_gpus};
const Section kNics = {"nics", "NICs", examine_nics, describe_nics};

}  // namespace warpshmem::doctor
