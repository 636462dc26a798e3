#include "runtime/base/settings.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/base/text.h"
#include "runtime/base/typed_settings.h"

namespace warpshmem {
namespace {

using Choice = SettingSpec::Choice;
using Count = SettingSpec::Count;
using Selection = SettingSpec::Selection;
constexpr auto kFree = SettingSpec::Agreement::free;
constexpr auto kSame = SettingSpec::Agreement::same_on_all_pes;

// A week keeps every deadline far inside the clock's range.
constexpr double kLongestTimeout = 7 * 24 * 3600;

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

template <class Field, class Value>
bool assign_if(Field& field, const std::optional<Value>& value, bool acceptable = true) {
  if (!value || !acceptable) return false;
  field = static_cast<Field>(*value);
  return true;
}

/// Such a time takes the words of a switch too, which mean what 0 and 1 do.
bool can_be_off(const SettingSpec& spec) { return std::string_view(spec.default_text) == "off"; }

bool assign(const SettingSpec& spec, const std::string& text, Settings& to) {
  return std::visit(
      Overloaded{
          [&](bool Settings::* field) { return assign_if(to.*field, parse_switch(text)); },
          [&](std::size_t Settings::* field) { return assign_if(to.*field, parse_size(text)); },
          [&](Seconds Settings::* field) {
            const auto is_on = can_be_off(spec) ? parse_switch(text) : std::nullopt;
            const auto span = is_on ? std::optional(*is_on ? 1.0 : 0.0) : parse_seconds(text);
            return assign_if(to.*field, span,
                             (span > 0.0 || can_be_off(spec)) && span <= kLongestTimeout);
          },
          [&](std::string Settings::* field) { return assign_if(to.*field, std::optional(text)); },
          [&](const Count& count) {
            const auto number = parse_integer(text);
            return assign_if(to.*count.field, number,
                             number >= count.least && number <= count.most);
          },
          [&](const Choice& choice) {
            const std::string word = lower_case(text);
            const bool known = std::ranges::find(choice.words, word) != choice.words.end();
            return assign_if(to.*choice.field, std::optional(word), known);
          },
          [&](const Selection& selection) {
            return assign_if(to.*selection.field, parse_selection(text, selection.words));
          }},
      spec.field);
}

/// NVSHMEM makes something of almost any text for a switch, a size, a limit and the log. For such a
/// value that assign() has refused, this gives one that it takes and that means the same.
std::optional<std::string> as_nvshmem_reads(const SettingSpec& spec, const std::string& text) {
  using Reading = std::optional<std::string>;
  if (!std::string_view(spec.name).starts_with("NVSHMEM_")) return std::nullopt;
  return std::visit(
      Overloaded{
          [&](bool Settings::*) -> Reading { return text.find_first_of("0nNfF") == 0 ? "0" : "1"; },
          [&](std::size_t Settings::*) -> Reading {
            const std::size_t unit = text.find_first_of("kKmMgGtT");
            if (unit == text.npos || !parse_size(text.substr(0, unit + 1))) return std::nullopt;
            return text.substr(0, unit + 1);
          },
          [&](const Count& count) -> Reading {
            const auto number = parse_integer(text);
            if (!count.is_capacity || !number) return std::nullopt;
            if (*number <= 0) return spec.default_text;
            return concat(std::clamp<long>(*number, count.least, count.most));
          },
          [&](const Choice& choice) -> Reading {
            return choice.field == &Settings::debug ? Reading(spec.default_text) : std::nullopt;
          },
          [&](const Selection& selection) -> Reading {
            const bool excludes = text.starts_with('^');
            std::string known;
            std::istringstream items(text.substr(excludes ? 1 : 0));
            for (std::string item; std::getline(items, item, ',');) {
              if (parse_selection(item, selection.words)) add_item(known, ",", item);
            }
            if (known.empty()) return excludes ? "all" : "^all";
            return excludes ? "^" + known : known;
          },
          [](const auto&) -> Reading { return std::nullopt; }},
      spec.field);
}

/// The words whose bit is set in `chosen`.
std::string list_words(const std::vector<std::string_view>& words, unsigned chosen = ~0U) {
  std::string text;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if ((chosen >> i & 1) != 0) add_item(text, ", ", words[i]);
  }
  return text;
}

/// Container images and build scripts keep the number of NVSHMEM's release under this name.
bool is_release_number(std::string_view name, std::string_view value) {
  const std::size_t dot = value.find('.');
  return name == "NVSHMEM_VERSION" && dot != value.npos && parse_integer(value.substr(0, dot));
}

/// What follows NVSHMEM_ or WARPSHMEM_ in a name in lower case; empty for any other.
std::string_view stem_of(std::string_view name) {
  const bool is_ours = name.starts_with("nvshmem_") || name.starts_with("warpshmem_");
  return is_ours ? name.substr(name.find('_') + 1) : std::string_view();
}

/// Swapping two neighbouring letters counts as one edit.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::vector<std::size_t>> cost(from.size() + 1,
                                             std::vector<std::size_t>(to.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), std::size_t{0});
  for (std::size_t i = 1; i <= from.size(); ++i) {
    cost[i][0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = cost[i - 1][j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      cost[i][j] = std::min({replaced, cost[i - 1][j] + 1, cost[i][j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost.back().back();
}

/// Reads the settings whose names begin with `prefix`, and adds to the warnings and the problems.
Settings interpret(TypedSettings& typed, std::string_view prefix) {
  Settings settings = default_settings();
  for (const SettingSpec& spec : setting_table()) {
    const TypedSettings::Entry* const entry = typed.find(spec.name);
    if (entry == nullptr || !std::string_view(spec.name).starts_with(prefix) ||
        is_release_number(spec.name, entry->text) || assign(spec, entry->text, settings)) {
      continue;
    }
    const std::string assignment = concat(entry->origin, spec.name, "=", entry->text);
    const auto reading = as_nvshmem_reads(spec, entry->text);
    if (reading && assign(spec, *reading, settings)) {
      typed.warnings.push_back(
          concat(assignment, " is read as ", *reading, "; it takes ", spec.accepted()));
    } else {
      typed.problems.push_back(
          concat(assignment, " is not understood; it takes ", spec.accepted()));
    }
  }
  if (settings.remote_transport == "staged") settings.proxy_path = "staged";
  return settings;
}

}  // namespace

// NOLINTNEXTLINE(readability-function-size): it is one table
std::span<const SettingSpec> setting_table() {
  static const auto* const table = new std::vector<SettingSpec>{
      {"WARPSHMEM_BACKEND", Choice{&Settings::backend, {"auto", "cuda", "cpu"}}, "auto", kFree,
       "Where the heap lives and who moves data. `auto` takes `cpu` only for a program without "
       "device code on a machine without a GPU."},
      {"WARPSHMEM_TIMEOUT", &Settings::timeout, "300", kFree,
       "How long each phase of init waits for the other PEs, and how long an outage of the "
       "network may last."},
      {"WARPSHMEM_WATCHDOG", &Settings::watchdog, "off", kFree,
       "Report every wait that has lasted this long. The job goes on."},
      {"WARPSHMEM_ORDER_GRAPHS", &Settings::order_graphs, "1", kFree,
       "Give a graph that holds collectives two event nodes for each team, which order its "
       "launches "
       "with the team's other calls. A graph that a kernel launches cannot have them."},
      {"WARPSHMEM_MAX_HEAP_SIZE", &Settings::max_heap_size, "", kFree,
       "The most that a growing heap may hold on each PE. Unset: the memory of the GPU or host, up "
       "to 4 TiB."},
      {"NVSHMEM_SYMMETRIC_SIZE", &Settings::symmetric_size, "1G", kSame,
       "The size of the heap with `NVSHMEM_DISABLE_CUDA_VMM`. Every other heap grows on demand."},
      {"NVSHMEM_CUMEM_GRANULARITY", &Settings::growth_step, "", kSame,
       "The step by which the heap grows. Unset: it doubles, by at least 8 MiB and at most 512 MiB "
       "unless one allocation needs more."},
      {"NVSHMEM_DISABLE_CUDA_VMM", &Settings::disable_cuda_vmm, "0", kSame,
       "Share one fixed allocation through CUDA IPC, in place of a growing heap."},
      {"NVSHMEM_HEAP_KIND", Choice{&Settings::heap_kind, {"vidmem", "device", "sysmem"}}, "vidmem",
       kFree, "`sysmem` keeps the heap in pinned host memory; the other two mean GPU memory."},
      {"NVSHMEM_TMA_POLICY", Choice{&Settings::tma_policy, {"disable", "enable", "force"}},
       "enable", kFree,
       "Whether files compiled with `WARPSHMEM_TMA` use the TMA. `force` also refuses a GPU that "
       "has none."},
      {"NVSHMEM_DISABLE_P2P", &Settings::disable_p2p, "0", kSame,
       "Map no other PE's heap, so that all traffic goes through IBGDA or the proxy."},
      {"NVSHMEM_DISABLE_MNNVL", &Settings::disable_mnnvl, "0", kSame,
       "Map no heap of another node, even if NVLink joins the two."},
      {"NVSHMEM_DISABLE_NVLS", &Settings::disable_nvls, "0", kSame,
       "Make no multicast object, so that `nvshmemx_mc_ptr` returns NULL."},
      {"NVSHMEM_REMOTE_TRANSPORT",
       Choice{&Settings::remote_transport,
              {"libfabric", "ibrc", "ibdevx", "ucx", "gpunetio", "staged", "none"}},
       "libfabric", kFree,
       "`none` turns the proxy off. Every other value means the proxy, and `staged` also implies "
       "`WARPSHMEM_PROXY_PATH=staged`."},
      {"NVSHMEM_LIBFABRIC_PROVIDER", &Settings::provider, "", kSame,
       "The proxy's provider. Unset: the first of `efa`, `cxi`, `verbs`, `shm` (on one node) and "
       "`tcp` that works on all PEs."},
      {"WARPSHMEM_PROXY_PATH", Choice{&Settings::proxy_path, {"auto", "staged"}}, "auto", kFree,
       "`staged` sends all data through pinned buffers, and registers no heap with the provider."},
      {"WARPSHMEM_PROXY_CONTEXT", Choice{&Settings::proxy_context, {"own", "shared"}}, "own", kFree,
       "The CUDA context of the proxy's copies. `shared` saves GPU memory, but some CUDA calls of "
       "the program then hold the proxy up."},
      {"WARPSHMEM_PROXY_WORKERS", Count{&Settings::proxy_workers, -1, 16}, "-1", kFree,
       "The threads that move the proxy's large transfers over `tcp`. -1 takes up to 4, as spare "
       "cores allow."},
      {"NVSHMEM_LIBFABRIC_MAX_NIC_PER_PE", Count{&Settings::proxy_nics, 1, 64}, "4", kFree,
       "The most NICs that the proxy takes, where a node has several for each PE."},
      {"WARPSHMEM_PROXY_DEPTH", Count{&Settings::proxy_depth, 8, 65536}, "8192", kSame,
       "The requests that each of the proxy's rings holds, rounded up to a power of two."},
      {"NVSHMEM_IB_ENABLE_IBGDA", &Settings::enable_ibgda, "0", kSame,
       "Where P2P does not reach, let kernels drive mlx5 NICs themselves. If they cannot, all PEs "
       "take the proxy, with one warning."},
      {"WARPSHMEM_REQUIRE_IBGDA", &Settings::require_ibgda, "0", kSame,
       "Set IBGDA up and test it even if P2P reaches every PE, and fail init if it does not work."},
      {"NVSHMEM_IBGDA_NUM_RC_PER_PE", Count{&Settings::pairs_per_pe, 0, 1024, true}, "2", kSame,
       "IBGDA's queue pairs towards each PE, and at least one for each NIC."},
      {"WARPSHMEM_IBGDA_NICS_PER_PE", Count{&Settings::nics_per_pe, 1, 8}, "1", kSame,
       "The NICs over which each PE spreads those, rounded down to a power of two."},
      {"NVSHMEM_QP_DEPTH", Count{&Settings::queue_depth, 8, 32768, true}, "1024", kFree,
       "The 64-byte WQEBBs in each queue pair's send queue, rounded up to a power of two."},
      {"NVSHMEM_IBGDA_NIC_HANDLER",
       Choice{&Settings::nic_handler, {"auto", "gpu", "cpu", "cpu_cuda_memory", "cpu_host_memory"}},
       "auto", kFree,
       "Who rings the NIC's doorbell. `auto` takes a CPU thread only if the driver will not let "
       "the GPU; the last three are alike."},
      {"NVSHMEM_HCA_LIST", &Settings::hca_list, "", kFree,
       "The ports that IBGDA may use, as in `mlx5_0,mlx5_1:1`. A leading `^` excludes."},
      {"NVSHMEM_HCA_PE_MAPPING", &Settings::hca_pe_mapping, "", kFree,
       "IBGDA's port for each PE of a node: `mlx5_0:1:2,mlx5_1:1:2` gives port 1 of each NIC to "
       "two PEs. Unset: the nearest to the GPU."},
      {"NVSHMEM_IB_GID_INDEX", Count{&Settings::gid_index, -1, 255}, "-1", kFree,
       "The port's address for IBGDA. -1 takes the first on InfiniBand, and on Ethernet a RoCE v2 "
       "one, IPv4 before IPv6."},
      {"NVSHMEM_IB_SL", Count{&Settings::service_level, 0, 15}, "0", kFree,
       "IBGDA's service level, or on Ethernet its priority."},
      {"NVSHMEM_IB_TRAFFIC_CLASS", Count{&Settings::traffic_class, 0, 255}, "0", kFree,
       "IBGDA's traffic class. On Ethernet its upper six bits are the DSCP."},
      {"NVSHMEM_IB_TIMEOUT", Count{&Settings::ack_timeout, 0, 31}, "20", kFree,
       "IBGDA's NICs resend after 4.096 us times 2 to this power without an answer. 0 waits for "
       "ever."},
      {"NVSHMEM_IB_RETRY_CNT", Count{&Settings::retries, 0, 7}, "7", kFree,
       "How often they resend before the job is aborted."},
      {"NVSHMEM_IB_PKEY_INDEX", Count{&Settings::partition_index, 0, 65535}, "0", kFree,
       "The entry in the port's table of partition keys that IBGDA uses."},
      {"NVSHMEM_MAX_TEAMS", Count{&Settings::max_teams, 6, 4096, true}, "128", kSame,
       "How many teams a PE can be in at once. The predefined ones count as six, so 7 leaves room "
       "for one split."},
      {"WARPSHMEM_TEAM_MEMORY", &Settings::team_memory, "", kSame,
       "What each team takes on each member, for its flags and scratch memory: at most 128 MiB, "
       "rounded up to 2 MiB. Unset: 16 MiB in a job of one node, 32 MiB in a larger one, and 2 MiB "
       "with `NVSHMEM_DISABLE_CUDA_VMM`."},
      {"NVSHMEM_MAX_CTAS", Count{&Settings::max_blocks, 1, 65536, true}, "64", kSame,
       "The most blocks that a host or stream collective may use. It never uses more than 64, or "
       "more than the PE has SMs."},
      {"WARPSHMEM_FILE_ENGINE",
       Choice{&Settings::file_engine, {"auto", "cached", "uncached", "cufile"}}, "auto", kFree,
       "What moves files: threads through the page cache, threads with `O_DIRECT`, or cuFile. "
       "`auto` chooses for each transfer."},
      {"WARPSHMEM_FILE_THREADS", Count{&Settings::file_threads, 0, 256}, "0", kFree,
       "The threads of one file transfer. 0 takes one for each CPU that the PE may use, from 4 to "
       "16."},
      // The best size in perftest/file_benchmark.py on an H100.
      {"WARPSHMEM_FILE_CHUNK", &Settings::file_chunk, "2M", kFree,
       "What each of them moves at a time: at most 32 MiB, rounded up to whole pages."},
      {"NVSHMEM_BOOTSTRAP",
       Choice{&Settings::bootstrap,
              {"auto", "pmi", "pmi2", "pmi-2", "pmix", "mpi", "shmem", "uid", "plugin"}},
       "auto", kFree,
       "How plain `nvshmem_init` finds its peers. `mpi` takes `MPI_COMM_WORLD` if the program has "
       "initialised MPI; otherwise the launcher is detected, and no plugin is loaded."},
      {"NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME", &Settings::socket_interface, "", kFree,
       "The network interfaces for TCP connections between hosts: name prefixes with commas "
       "between. A leading `=` asks for exact names, and `^` excludes."},
      {"NVSHMEM_BOOTSTRAP_UID_SOCK_FAMILY",
       Choice{&Settings::socket_family, {"af_inet", "af_inet6"}}, "af_inet", kFree,
       "The address family of those connections."},
      {"NVSHMEM_DEBUG",
       Choice{&Settings::debug,
              {"none", "error", "version", "warn", "warning", "info", "debug", "abort", "trace"}},
       "warn", kFree,
       "`none` and `error` print errors only. `version` adds the version to the warnings. `info` "
       "and "
       "those after it also print the phases of init, the routes, heap growth and new teams."},
      {"NVSHMEM_DEBUG_SUBSYS",
       Selection{&Settings::debug_topics,
                 {"init", "bootstrap", "transport", "p2p", "proxy", "mem", "coll", "topo", "util"}},
       "all", kFree,
       "The topics that `info` prints, with commas between. A leading `^` excludes. Errors and "
       "warnings are not affected."},
      {"NVSHMEM_DEBUG_FILE", &Settings::debug_file, "", kFree,
       "A file for the log; `%h` is the host and `%p` the process id. Errors and warnings reach "
       "stderr too."},
      {"NVSHMEM_VERSION", &Settings::print_version, "0", kFree,
       "PE 0 prints the version and the library's path at init. A release number, as container "
       "images set it, counts as unset."},
      {"NVSHMEM_INFO", &Settings::print_settings, "0", kFree, "PE 0 prints every setting at init."},
  };
  return *table;
}

std::string SettingSpec::accepted() const {
  return std::visit(
      Overloaded{
          [](bool Settings::*) { return concat("1, true, yes, on; 0, false, no, off"); },
          [](std::size_t Settings::*) { return concat("a size such as 4096, 64M, 1.5G or 2GiB"); },
          [this](Seconds Settings::*) {
            return concat("a time such as 30, 0.5 or 2min, up to a week",
                          can_be_off(*this) ? "; on, which is 1 s; off" : "");
          },
          [](std::string Settings::*) { return concat("any text"); },
          [](const Count& count) { return concat(count.least, " to ", count.most); },
          [](const Choice& choice) { return list_words(choice.words); },
          [](const Selection& some) { return concat("all, or any of ", list_words(some.words)); }},
      field);
}

std::string SettingSpec::value_in(const Settings& settings) const {
  return std::visit(
      Overloaded{
          [&](Seconds Settings::* member) { return concat((settings.*member).count()); },
          [&](const Count& count) { return concat(settings.*count.field); },
          [&](const Choice& choice) { return settings.*choice.field; },
          [&](const Selection& some) { return list_words(some.words, settings.*some.field); },
          [&](auto Settings::* member) { return concat(settings.*member); }},
      field);
}

Settings default_settings() {
  Settings settings;
  for (const SettingSpec& spec : setting_table()) assign(spec, spec.default_text, settings);
  return settings;
}

Settings read_settings(std::vector<std::string>& problems, std::string_view prefix) {
  TypedSettings typed = read_typed_settings();
  Settings settings = interpret(typed, prefix);
  problems.insert(problems.end(), typed.problems.begin(), typed.problems.end());
  return settings;
}

Settings load_settings(std::vector<std::string>& problems) {
  Settings settings = read_settings(problems);
  const std::string& level = settings.debug;
  const bool verbose = level == "info" || level == "debug" || level == "abort" || level == "trace";
  try {
    const LogLevel otherwise =
        level == "none" || level == "error" ? LogLevel::error : LogLevel::notice;
    configure_log(verbose ? LogLevel::info : otherwise, settings.debug_file, settings.debug_topics);
  } catch (const Error& error) {
    problems.emplace_back(error.what());
  }
  return settings;
}

std::vector<std::string> misspelt_settings() {
  // NVSHMEM has many settings that we have no use for, so only a near miss counts as a mistake.
  // Two edits turn a short name into another word, such as NVSHMEM_INC.
  constexpr std::size_t kShortName = 13;
  constexpr std::size_t kLongestName = 64;
  TypedSettings typed = read_typed_settings();
  static_cast<void>(interpret(typed, {}));
  std::vector<std::string> warnings = std::move(typed.warnings);
  for (const auto& [name, entry] : typed.entries) {
    if (name.size() > kLongestName) continue;
    const std::string lower = lower_case(name);
    // The wrong one of our two prefixes is one mistake. A release number is none.
    const auto distance = [&](const SettingSpec& spec) -> std::size_t {
      const std::string real = lower_case(spec.name);
      const bool is_swapped = stem_of(lower) == stem_of(real) && stem_of(real) != "version";
      return is_swapped && lower != real ? 1 : edit_distance(lower, real);
    };
    const SettingSpec& nearest = *std::ranges::min_element(setting_table(), {}, distance);
    const std::size_t near_miss = std::string_view(nearest.name).size() <= kShortName ? 1 : 2;
    if (name != nearest.name && distance(nearest) <= near_miss) {
      warnings.push_back(
          concat(entry.origin, name, " is not a setting; did you mean ", nearest.name, "?"));
    }
  }
  return warnings;
}

}  // namespace warpshmem
