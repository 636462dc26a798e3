// The sections that need no device: the library, the system, the launcher and the settings.
#include <dlfcn.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/typed_settings.h"
#include "runtime/net/interfaces.h"
#include "runtime/topology/host.h"
#include "tools/doctor/section.h"
#include "warpshmem/types/types.h"

namespace warpshmem::doctor {
namespace {

Json examine_library(const Subject& /*subject*/) {
  void (*get_name)(char*) = nullptr;
  SharedLibrary({WARPSHMEM_SONAME}).bind(get_name, "nvshmem_info_get_name");
  std::array<char, NVSHMEM_MAX_NAME_LEN> name{};
  get_name(name.data());
  Dl_info file{};
  dladdr(reinterpret_cast<void*>(get_name), &file);
  const std::string path = std::filesystem::canonical(file.dli_fname);
  Json facts = {{"version", name.data()}, {"path", path}};
  if (std::string_view(name.data()) != NVSHMEM_VENDOR_STRING) {
    facts["warnings"].push_back(concat("programs load ", name.data(), " from ", path,
                                       ", but this report is on " NVSHMEM_VENDOR_STRING
                                       "; check LD_LIBRARY_PATH"));
  }
  return facts;
}

Rows describe_library(const Json& facts) {
  return {{"version", facts.at("version")}, {"path", facts.at("path")}};
}

/// Null stands for no limit.
Json soft_limit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) throw system_failure("getrlimit");
  return limit.rlim_cur == RLIM_INFINITY ? Json() : Json(limit.rlim_cur);
}

Json examine_system(const Subject& subject) {
  utsname system{};
  uname(&system);
  Json facts = {{"kernel", concat(system.sysname, " ", system.release, " ", system.machine)},
                {"memory_bytes", host_memory_total()},
                {"memlock_bytes", soft_limit(RLIMIT_MEMLOCK)},
                {"open_files", soft_limit(RLIMIT_NOFILE)},
                {"interface", ""},
                {"address", ""}};
  try {
    const std::vector<Interface> all = list_interfaces();
    const auto address = choose_address(subject.settings, all);
    const auto chosen = std::ranges::find(all, address, &Interface::address);
    if (chosen == all.end()) return facts;
    facts["interface"] = chosen->name;
    facts["address"] = chosen->address.text();
  } catch (const Error& error) {
    facts["warnings"].push_back(error.what());
  }
  return facts;
}

Rows describe_system(const Json& facts) {
  const Json& memlock = facts.at("memlock_bytes");
  const Json& files = facts.at("open_files");
  const std::string interface = facts.at("interface");
  return {{"kernel", facts.at("kernel")},
          {"memory", format_bytes(facts.at("memory_bytes"))},
          {"memlock limit", memlock.is_null() ? "unlimited" : format_bytes(memlock)},
          {"open files", files.is_null() ? "unlimited" : text_of(files)},
          {"interface", interface.empty() ? "none" : interface}};
}

/// How a launcher shows in the environment. Whether it serves is for the trial job to find.
struct LauncherSigns {
  const char* name;
  const char* size;
  const char* rank_on_host;
};

/// The innermost first, since srun may start any of the others.
constexpr std::array<LauncherSigns, 5> kLauncherSigns = {{
    {"warpshmem-run", "WARPSHMEM_SIZE", "WARPSHMEM_RANK"},
    {"Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"torchrun", "WORLD_SIZE", "LOCAL_RANK"},
    {"hydra", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"srun", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
}};

const LauncherSigns* find_launcher() {
  const auto found = std::ranges::find_if(kLauncherSigns, [](const LauncherSigns& signs) {
    return environment(signs.size) && environment(signs.rank_on_host);
  });
  return found == kLauncherSigns.end() ? nullptr : &*found;
}

Json examine_launcher(const Subject& /*subject*/) {
  Json offers = Json::array();
  if (environment("PMIX_NAMESPACE")) offers.push_back("PMIx");
  if (environment("PMI_FD") || environment("PMI_PORT")) offers.push_back("PMI");
  const LauncherSigns* const signs = find_launcher();
  const char* const unnamed = offers.empty() ? "none" : "unknown";
  return {{"name", signs != nullptr ? signs->name : unnamed}, {"offers", offers}};
}

Rows describe_launcher(const Json& facts) {
  Rows rows = {{"name", facts.at("name")}};
  if (!facts.at("offers").empty()) rows.emplace_back("offers", list_of(facts.at("offers")));
  return rows;
}

/// Names only, since a value could be a secret.
std::set<std::string> unread_nvshmem_variables(const Json& values) {
  std::set<std::string> names;
  for (const auto& [name, entry] : read_typed_settings().entries) {
    if (name.starts_with("NVSHMEM_") && !values.contains(name)) names.insert(name);
  }
  for (const char* path : {"NVSHMEM_HOME", "NVSHMEM_DIR", "NVSHMEM_PREFIX", "NVSHMEM_CONF_FILE"}) {
    names.erase(path);
  }
  return names;
}

Json examine_settings(const Subject& /*subject*/) {
  std::vector<std::string> problems;
  const Settings settings = read_settings(problems);
  Json values = Json::object();
  Json typed = Json::object();
  const TypedSettings given = read_typed_settings();
  for (const SettingSpec& spec : setting_table()) {
    values[spec.name] = spec.value_in(settings);
    if (const auto* entry = given.find(spec.name)) typed[spec.name] = entry->text;
  }
  return {{"values", values},
          {"set", typed},
          {"bad", problems},
          {"ignored", unread_nvshmem_variables(values)},
          {"warnings", misspelt_settings()}};
}

Rows describe_settings(const Json& facts) {
  Rows rows;
  for (const auto& [name, typed] : facts.at("set").items()) {
    const Json& value = facts.at("values").at(name);
    rows.emplace_back(name,
                      text_of(value) + (value == typed ? "" : " (set to " + text_of(typed) + ")"));
  }
  rows.emplace_back(rows.empty() ? "all" : "the others", "have their defaults, which -e lists");
  for (const Json& problem : facts.at("bad")) rows.emplace_back("bad", problem);
  if (!facts.at("ignored").empty()) rows.emplace_back("ignored", list_of(facts.at("ignored")));
  return rows;
}

}  // namespace

const Section kLibrary = {"library", "Library", examine_library, describe_library};
const Section kSystem = {"system", "System", examine_system, describe_system};
const Section kLauncher = {"launcher", "Launcher", examine_launcher, describe_launcher};
const Section kSettings = {"settings", "Settings", examine_settings, describe_settings};

bool is_first_on_host() {
  const LauncherSigns* const signs = find_launcher();
  return signs == nullptr ||
         parse_integer(environment(signs->rank_on_host).value_or("")).value_or(0) == 0;
}

}  // namespace warpshmem::doctor
