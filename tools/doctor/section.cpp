#include "tools/doctor/section.h"

#include <iomanip>

#include "runtime/base/log.h"

namespace warpshmem::doctor {

Json examine_host(ChildRunner& runner, const Settings& settings,
                  const std::vector<std::string>& paths) {
  // Half, so that the other PEs still wait for one whose driver hangs.
  const Seconds silence_limit = settings.timeout / 2;
  Json host = {{"name", host_name()}};
  for (const Section* section : kSections) {
    const auto examine = [&](const Emit& emit) { emit(section->examine({settings, host, paths})); };
    const Outcome outcome = runner.run(examine, silence_limit, ChildRunner::Output::kept);
    host[section->key] =
        outcome.failure.empty() ? outcome.fields : Json{{"error", outcome.failure}};
  }
  return host;
}

Json gpus_in_use(const Subject& subject) {
  if (subject.settings.backend == "cpu") return Json::array();
  return subject.host.at(kGpus.key).value("devices", Json::array());
}

std::string format_pci(std::optional<PciAddress> address) {
  if (!address) return {};
  return concat(std::hex, std::setfill('0'), std::setw(4), address->domain, ":", std::setw(2),
                address->bus, ":", std::setw(2), address->device, ".", address->function);
}

std::string list_of(const Json& values) {
  std::string text;
  for (const Json& value : values) text += (text.empty() ? "" : ", ") + text_of(value);
  return values.empty() ? "none" : text;
}

std::string name_gpus(const Json& ordinals) {
  if (ordinals.empty()) return "no GPU";
  return name_pes(ordinals.get<std::vector<int>>()).replace(0, 2, "GPU");
}

}  // namespace warpshmem::doctor
