#include "core/storage/choice.h"

#include <sched.h>

#include <algorithm>
#include <array>

#include "core/storage/stage_pool.h"

namespace warpshmem::storage {
namespace {

constexpr std::array kEngineNames = {"auto", "cached", "uncached", "cufile"};

/// Below this the page cache costs little, and serves the next read of the same bytes.
constexpr std::size_t kLeastUncachedBytes = std::size_t{8} << 20;

/// A PE that is bound to one core still needs several requests in flight to keep a disk busy.
std::size_t default_threads() {
  constexpr int kLeast = 4;
  constexpr int kMost = 16;
  cpu_set_t allowed;
  const int cpus =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : kMost;
  return static_cast<std::size_t>(std::clamp(cpus, kLeast, kMost));
}

}  // namespace

const char* name_of(FileEngine engine) { return kEngineNames.at(static_cast<std::size_t>(engine)); }

Tuning tuning_of(const Settings& settings, FileEngine engine) {
  constexpr std::size_t kLargestChunk = std::size_t{32} << 20;
  if (settings.file_chunk == 0 || settings.file_chunk > kLargestChunk) {
    throw Error(Status::invalid_value, "WARPSHMEM_FILE_CHUNK is ", settings.file_chunk,
                " bytes; it takes 1 to 32M");
  }
  Tuning tuning = {engine, "the call"};
  if (engine == FileEngine::automatic) {
    const auto* const named = std::ranges::find(kEngineNames, settings.file_engine);
    tuning.engine = static_cast<FileEngine>(named - kEngineNames.begin());
    tuning.forced_by = tuning.engine == FileEngine::automatic ? "" : "WARPSHMEM_FILE_ENGINE";
  }
  tuning.chunk_bytes = (settings.file_chunk + page_bytes() - 1) / page_bytes() * page_bytes();
  tuning.threads = std::min(settings.file_threads == 0 ? default_threads() : settings.file_threads,
                            StagePool::kMostBytes / (2 * tuning.chunk_bytes));
  return tuning;
}

Tuning read_tuning(FileEngine engine) {
  std::vector<std::string> problems;
  const Settings settings = read_settings(problems, "WARPSHMEM_FILE_");
  if (!problems.empty()) throw Error(Status::invalid_value, problems.front());
  return tuning_of(settings, engine);
}

std::string why_not_cufile(const FileSystem& system, std::string memory_obstacle) {
  if (!memory_obstacle.empty()) return memory_obstacle;
  if (system.cufile_paths == 0) return concat("GPUDirect Storage does not serve ", system.name);
  try {
    return cufile_state().has_direct_path(system) ? "" : cufile_state().describe_path(system);
  } catch (const CuFileError& error) {
    return error.what();
  }
}

Choice::Choice(const File& file, const Demand& demand, const Tuning& tuning)
    : file_(file),
      forced_by_(tuning.forced_by),
      writes_in_place_(file.direction() == Direction::write && !demand.will_be_synced) {
  try {
    if (demand.range.bytes == 0) {
      use_cache("there is nothing to move");
    } else if (tuning.engine == FileEngine::automatic) {
      choose(demand);
    } else {
      force(demand, tuning.engine);
    }
  } catch (const Error&) {
    step_down();
  }
}

void Choice::force(const Demand& demand, FileEngine engine) {
  decision_ = {engine, concat(forced_by_, " asks for it")};
  if (engine == FileEngine::cufile && !demand.is_on_gpu) throw CuFileError(demand.cufile_obstacle);
  if (engine != FileEngine::cached) uncached_ = file_.uncached();
  if (engine != FileEngine::cufile) return;
  FileSystem system = file_system_of(file_.descriptor());
  if (!demand.cufile_obstacle.empty()) system = {concat("this memory: ", demand.cufile_obstacle)};
  use_cufile(system);
  decision_.reason = concat(forced_by_, " asks for it; ", decision_.reason);
}

void Choice::choose(const Demand& demand) {
  if (demand.range.bytes < kLeastUncachedBytes) {
    return use_cache(concat("the range is under ", format_bytes(kLeastUncachedBytes)));
  }
  const FileSystem system = file_system_of(file_.descriptor());
  if (system.is_memory) return use_cache(concat(system.name, " keeps its files in memory"));
  std::string situation = writes_in_place_ ? "a write in place is not synced" : "a save is synced";
  if (file_.direction() == Direction::read) {
    const std::optional<int> percent = cached_percent(file_, demand.range);
    situation = percent ? concat(*percent, "% of the range is in the page cache")
                        : "the kernel does not say what it has cached";
    if (percent >= 50) return use_cache(situation);
  }
  const std::string obstacle = why_not_cufile(system, demand.cufile_obstacle);
  if (!obstacle.empty()) situation += concat("; no cuFile, since ", obstacle);
  if (!obstacle.empty() && writes_in_place_) return use_cache(situation);
  decision_ = {FileEngine::uncached, situation};
  uncached_ = file_.uncached();
  if (obstacle.empty()) use_cufile(system);
}

void Choice::use_cufile(const FileSystem& system) {
  decision_.engine = FileEngine::cufile;
  cufile_.emplace(*uncached_);
  decision_.reason = cufile_state().describe_path(system);
}

void Choice::use_cache(std::string reason) {
  uncached_.reset();
  decision_ = {FileEngine::cached, std::move(reason)};
}

void Choice::step_down() {
  std::string cause;
  bool has_o_direct = true;
  try {
    throw;
  } catch (const CuFileError& error) {
    cause = error.what();
  } catch (const FileError& error) {
    const bool is_unsupported = error.os_error() == EINVAL || error.os_error() == EOPNOTSUPP;
    // O_DIRECT also cannot reach some pinned memory, and needs the file's name to be still there.
    const bool is_beyond_it = error.os_error() == EFAULT || !uncached_;
    if (decision_.engine == FileEngine::cached || !(is_unsupported || is_beyond_it)) throw;
    cause = concat("O_DIRECT fails here (", std::generic_category().message(error.os_error()), ")");
    has_o_direct = false;
  }
  if (!forced_by_.empty()) {
    throw file_.failure(EOPNOTSUPP, concat(forced_by_, " asks for the engine ",
                                           name_of(decision_.engine), ", but ", cause));
  }
  cufile_.reset();
  if (!has_o_direct || writes_in_place_) return use_cache(cause);
  decision_ = {FileEngine::uncached, cause};
}

}  // namespace warpshmem::storage
