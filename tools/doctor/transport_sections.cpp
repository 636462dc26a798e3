// Whether each transport can be used on this host. Each section has a "state", which is "usable",
// "off" (by a setting) or "unusable", and a "reason".
#include <algorithm>
#include <set>

#include "core/job/job.h"
#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/control/join.h"
#include "tools/doctor/section.h"
#include "transports/ibgda/nic.h"
#include "transports/proxy/device_choice.h"

namespace warpshmem::doctor {
namespace {

void judge(Json& facts, const char* state, const std::string& reason) {
  facts["state"] = state;
  facts["reason"] = reason;
}

Rows describe_state(const Json& facts) { return {{facts.at("state"), facts.at("reason")}}; }

Json examine_p2p(const Subject& subject) {
  Json facts = {{"links", Json::array()}};
  const Json gpus = gpus_in_use(subject);
  std::set<std::string> limits;
  bool joins_gpus = gpus.size() < 2;
  for (const Json& gpu : gpus) {
    const Json& peers = gpu.at("p2p");
    if (gpus.size() > 1) facts["links"].push_back(peers);
    joins_gpus = joins_gpus || !peers.at("data").empty();
    for (const Json& limit : peers.at("limits")) limits.insert(text_of(limit));
  }
  if (subject.settings.disable_p2p) {
    judge(facts, "off", "NVSHMEM_DISABLE_P2P is set");
  } else if (!limits.empty()) {
    judge(facts, joins_gpus ? "usable" : "unusable", list_of(limits));
  } else if (gpus.empty()) {
    judge(facts, "usable", "the PEs of a node share host memory");
  } else {
    judge(facts, "usable", "the PEs of a node map each other's heaps");
  }
  return facts;
}

Rows describe_p2p(const Json& facts) {
  Rows rows = describe_state(facts);
  for (int ordinal = 0; const Json& peers : facts.at("links")) {
    rows.emplace_back(concat("GPU ", ordinal++),
                      concat("data to ", name_gpus(peers.at("data")), "; atomics to ",
                             name_gpus(peers.at("atomics"))));
  }
  return rows;
}

/// Opens the ports that the PE of each GPU would take.
void open_ports(const Subject& subject, Json& choices) {
  const Json gpus = gpus_in_use(subject);
  const std::vector<Port> ports = ibgda::list_ports();
  const Machine machine;
  for (std::size_t slot = 0; slot < std::max<std::size_t>(gpus.size(), 1); ++slot) {
    const auto gpu = gpus.empty() ? std::nullopt : parse_pci(gpus[slot].at("pci"));
    Json opened = Json::array();
    for (const Port& port :
         ibgda::ports_for(ports, subject.settings, machine, gpu, static_cast<int>(slot))) {
      opened.push_back(ibgda::Nic(port, subject.settings).description());
    }
    choices.push_back(
        {{"for", gpus.empty() ? "the first PE" : concat("GPU ", slot)}, {"ports", opened}});
  }
}

/// A job of one PE that requires IBGDA, and so runs its self-test through the NIC.
void test_in_loopback(Settings settings, const Json& gpus) {
  settings.require_ibgda = true;
  settings.backend = gpus.empty() ? "cpu" : "cuda";
  Job job(settings, join(settings, {}, Deadline::after(settings.timeout)),
          ErrorHandler::exit_process());
  job.bootstrap({});
  try {
    job.start_if_ready(0);
  } catch (const CollectiveError& error) {
    // Its message speaks of a PE and a setting that the user did not choose.
    throw Error(error.status(), error.first_cause());
  }
  job.finalize();
}

Json examine_ibgda(const Subject& subject) {
  const bool is_wanted = subject.settings.enable_ibgda || subject.settings.require_ibgda;
  // Under a launcher every PE would open GPU 0 for this, and the trial job tests what is enabled.
  const bool is_alone = subject.host.at(kLauncher.key).value("name", "") == "none";
  Json facts = {{"choices", Json::array()}};
  try {
    open_ports(subject, facts["choices"]);
    if (is_alone) test_in_loopback(subject.settings, gpus_in_use(subject));
  } catch (const Error& error) {
    judge(facts, "unusable", error.what());
    if (is_wanted) {
      facts["warnings"].push_back(concat("IBGDA is enabled, but cannot be used: ", error.what()));
    }
    return facts;
  }
  judge(facts, is_wanted ? "usable" : "off",
        concat(is_alone ? "it passes its self-test" : "the NICs open",
               is_wanted ? "" : "; NVSHMEM_IB_ENABLE_IBGDA=1 turns it on"));
  return facts;
}

Rows describe_ibgda(const Json& facts) {
  Rows rows = describe_state(facts);
  for (const Json& choice : facts.at("choices")) {
    rows.emplace_back(choice.at("for"), "takes " + list_of(choice.at("ports")));
  }
  return rows;
}

/// The first provider that has a device for such a job, or "" and why each was passed over.
Json find_provider(const Subject& subject, bool one_node) {
  const Settings& settings = subject.settings;
  const Json gpus = gpus_in_use(subject);
  proxy::DeviceHints hints;
  hints.interface = subject.host.at(kSystem.key).value("interface", "");
  if (hints.interface.empty() || (one_node && settings.socket_interface.empty())) {
    hints.interface = "lo";
  }
  hints.ipv6 = settings.socket_family == "af_inet6";
  hints.user = {settings.hca_list, settings.hca_pe_mapping, {}};
  if (!gpus.empty()) {
    hints.prefers_gpu_memory = settings.heap_kind != "sysmem" && settings.proxy_path != "staged";
    hints.user.gpu = parse_pci(gpus[0].at("pci"));
  }
  const Machine machine;
  Json choice = {{"provider", ""}, {"device", ""}, {"passed_over", Json::array()}};
  for (const std::string& name : proxy::providers_to_try(lower_case(settings.provider), one_node)) {
    hints.provider = name;
    try {
      if (const proxy::DeviceInfo device = proxy::find_device(hints, machine)) {
        choice["provider"] = device->fabric_attr->prov_name;
        choice["device"] = device->domain_attr->name;
        break;
      }
      choice["passed_over"].push_back(name + " (no device)");
    } catch (const Error& error) {
      choice["passed_over"].push_back(concat(name, " (", error.what(), ")"));
    }
  }
  return choice;
}

Json examine_proxy(const Subject& subject) {
  Json facts = Json::object();
  try {
    const std::uint32_t version = proxy::libfabric().version();
    facts = {{"libfabric", concat(FI_MAJOR(version), ".", FI_MINOR(version))},
             {"providers", proxy::usable_providers()},
             {"one_node", find_provider(subject, true)},
             {"between_nodes", find_provider(subject, false)}};
    if (text_of(facts.at("one_node").at("provider")).empty()) {
      throw Error(Status::not_supported,
                  "no provider will do; NVSHMEM_LIBFABRIC_PROVIDER can name ",
                  text_of(facts.at("providers")));
    }
    judge(facts, "usable", "it serves the PEs that P2P and IBGDA do not");
  } catch (const Error& error) {
    judge(facts, "unusable", error.what());
  }
  if (subject.settings.remote_transport == "none") {
    judge(facts, "off", "NVSHMEM_REMOTE_TRANSPORT is none");
  }
  if (facts.at("state") != "usable" && subject.host.at(kIbgda.key).value("state", "") != "usable") {
    facts["warnings"].push_back("only P2P is left, so a job cannot span nodes; the proxy: " +
                                text_of(facts.at("reason")));
  }
  return facts;
}

std::string describe_provider(const Json& choice) {
  const std::string provider = choice.at("provider");
  const Json& passed_over = choice.at("passed_over");
  return concat(provider.empty() ? "none" : concat(provider, " on ", text_of(choice.at("device"))),
                passed_over.empty() ? "" : ", after " + list_of(passed_over));
}

Rows describe_proxy(const Json& facts) {
  Rows rows = describe_state(facts);
  if (!facts.contains("libfabric")) return rows;
  rows.emplace_back("libfabric", facts.at("libfabric"));
  rows.emplace_back("providers", facts.at("providers"));
  rows.emplace_back("on one node", describe_provider(facts.at("one_node")));
  rows.emplace_back("between nodes", describe_provider(facts.at("between_nodes")));
  return rows;
}

}  // namespace

const Section kP2p = {"p2p", "Transport p2p", examine_p2p, describe_p2p};
const Section kIbgda = {"ibgda", "Transport ibgda", examine_ibgda, describe_ibgda};
const Section kProxy = {"proxy", "Transport proxy", examine_proxy, describe_proxy};

}  // namespace warpshmem::doctor
