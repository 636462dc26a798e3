// Every setting of the runtime. The table in settings.cpp holds names, defaults and help.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "runtime/base/deadline.h"

namespace warpshmem {

/// A choice is held in lower case. An empty string and a size of 0 mean "not set".
struct Settings {
  std::string backend;
  Seconds timeout{};
  Seconds watchdog{};
  std::size_t max_heap_size = 0;
  std::size_t symmetric_size = 0;
  std::size_t growth_step = 0;
  bool disable_cuda_vmm = false;
  std::string heap_kind;
  std::string tma_policy;
  bool disable_p2p = false;
  bool disable_mnnvl = false;
  bool disable_nvls = false;
  std::string remote_transport;
  std::string provider;
  std::string proxy_path;
  std::string proxy_context;
  bool order_graphs = true;
  int proxy_depth = 0;
  int proxy_workers = 0;
  int proxy_nics = 0;
  bool enable_ibgda = false;
  bool require_ibgda = false;
  int pairs_per_pe = 0;
  int nics_per_pe = 0;
  int queue_depth = 0;
  std::string nic_handler;
  std::string hca_list;
  std::string hca_pe_mapping;
  int gid_index = 0;
  int service_level = 0;
  int traffic_class = 0;
  int ack_timeout = 0;
  int retries = 0;
  int partition_index = 0;
  int max_teams = 0;
  std::size_t team_memory = 0;
  int max_blocks = 0;
  std::string file_engine;
  int file_threads = 0;
  std::size_t file_chunk = 0;
  std::string bootstrap;
  std::string socket_interface;
  std::string socket_family;
  std::string debug;
  unsigned debug_topics = 0;  ///< one bit for each Topic of the log
  std::string debug_file;
  bool print_version = false;
  bool print_settings = false;
};

struct SettingSpec {
  struct Count {
    int Settings::* field;
    int least;
    int most;
    /// Whether it only sizes something, so that the nearest number in the range serves as well.
    bool is_capacity = false;
  };
  struct Choice {
    std::string Settings::* field;
    std::vector<std::string_view> words;
  };
  struct Selection {
    unsigned Settings::* field;
    std::vector<std::string_view> words;
  };
  using Field = std::variant<bool Settings::*, std::size_t Settings::*, Seconds Settings::*,
                             std::string Settings::*, Count, Choice, Selection>;
  enum class Agreement { free, same_on_all_pes };

  const char* name;
  Field field;
  const char* default_text;
  Agreement agreement;
  const char* help;

  /// The accepted forms, for messages and the manual.
  [[nodiscard]] std::string accepted() const;
  /// The value in one spelling, whichever was typed.
  [[nodiscard]] std::string value_in(const Settings& settings) const;
};

[[nodiscard]] std::span<const SettingSpec> setting_table();

[[nodiscard]] Settings default_settings();

/// Reads what typed_settings.h lists. A value that cannot be understood keeps its default and adds
/// a sentence to `problems`, so that the caller can still reach its peers to tell them.
/// It reads only those whose names begin with `prefix`.
[[nodiscard]] Settings read_settings(std::vector<std::string>& problems,
                                     std::string_view prefix = {});

/// All of them, with the log set up by them.
[[nodiscard]] Settings load_settings(std::vector<std::string>& problems);

/// One sentence for each mistake that does not fail init: a name that is nearly a setting's, a
/// value that only NVSHMEM's lax rules give a meaning, and a line or a file that was passed over.
[[nodiscard]] std::vector<std::string> misspelt_settings();

}  // namespace warpshmem
