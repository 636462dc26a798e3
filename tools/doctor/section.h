// One topic of the report on a host. A new topic is a Section, and an entry in kSections.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/base/settings.h"
#include "runtime/topology/pci_address.h"
#include "tools/doctor/child_runner.h"

namespace warpshmem::doctor {

struct Subject {
  const Settings& settings;
  /// The facts of the earlier sections. One that could not be examined has only "error".
  const Json& host;
  /// The files and folders that the user asked about.
  std::vector<std::string> paths = {};
};

/// A label and its text.
using Rows = std::vector<std::pair<std::string, std::string>>;

struct Section {
  const char* key;
  const char* title;
  /// Runs in a process of its own, so it may load any driver, throw, crash or hang. Sentences in
  /// the member "warnings" become findings.
  Json (*examine)(const Subject& subject);
  Rows (*describe)(const Json& facts);
};

extern const Section kLibrary, kSystem, kLauncher, kSettings, kGpus, kNics, kP2p, kIbgda, kProxy,
    kStorage;

/// In the order of their examination and of the report.
inline constexpr std::array kSections = {&kLibrary, &kSystem, &kLauncher, &kSettings, &kGpus,
                                         &kNics,    &kP2p,    &kIbgda,    &kProxy,    &kStorage};

/// This host's name, and the facts of every section.
[[nodiscard]] Json examine_host(ChildRunner& runner, const Settings& settings,
                                const std::vector<std::string>& paths);

/// Whether the launcher's variables, if there are any, make this process the first of its host.
[[nodiscard]] bool is_first_on_host();

/// The GPUs that a job would use: none on the CPU backend.
[[nodiscard]] Json gpus_in_use(const Subject& subject);

/// "0000:3b:00.0", or "" for none.
[[nodiscard]] std::string format_pci(std::optional<PciAddress> address);

/// The elements of an array with commas between, or "none".
[[nodiscard]] std::string list_of(const Json& values);

/// "GPU 1", "GPUs 0-3, 6" or "no GPU".
[[nodiscard]] std::string name_gpus(const Json& ordinals);

}  // namespace warpshmem::doctor
