// Which engine moves a range of a file, and why.
#pragma once

#include <optional>
#include <string>

#include "core/storage/cufile.h"
#include "runtime/base/settings.h"

namespace warpshmem::storage {

/// The values are those of warpshmem_file_engine.
enum class FileEngine { automatic, cached, uncached, cufile };

[[nodiscard]] const char* name_of(FileEngine engine);

struct Tuning {
  FileEngine engine = FileEngine::automatic;
  std::string forced_by;
  std::size_t threads = 1;
  std::size_t chunk_bytes = 0;  ///< whole pages
};

/// An `engine` that is not automatic goes before the setting.
[[nodiscard]] Tuning tuning_of(const Settings& settings, FileEngine engine = FileEngine::automatic);

/// The same from the environment as it is now. Throws if a setting of files is not understood.
[[nodiscard]] Tuning read_tuning(FileEngine engine);

struct Demand {
  Range range;
  bool is_on_gpu = false;
  std::string cufile_obstacle;  ///< of the memory
  bool will_be_synced = false;
};

struct Decision {
  FileEngine engine = FileEngine::automatic;
  std::string reason;
};

/// An engine, with what it needs opened.
class Choice {
 public:
  /// Throws if a forced engine cannot be had. `file` outlives the object.
  Choice(const File& file, const Demand& demand, const Tuning& tuning);

  [[nodiscard]] const Decision& decision() const { return decision_; }
  /// The file for whole pages: with O_DIRECT, unless the engine is the cached one.
  [[nodiscard]] const File& bulk_file() const { return uncached_ ? *uncached_ : file_; }
  /// Null for the other engines.
  [[nodiscard]] const CuFileHandle* cufile() const { return cufile_ ? &*cufile_ : nullptr; }

  /// Takes the next engine if the exception in flight is this one's fault, and else throws.
  void step_down();

 private:
  void force(const Demand& demand, FileEngine engine);
  void choose(const Demand& demand);
  void use_cufile(const FileSystem& system);
  void use_cache(std::string reason);

  const File& file_;
  std::string forced_by_;
  bool writes_in_place_;
  Decision decision_;
  std::optional<File> uncached_;
  std::optional<CuFileHandle> cufile_;
};

/// Why the automatic choice passes cuFile over for every file on `system`; empty if it does not.
/// It starts cuFile only where that may be of use.
[[nodiscard]] std::string why_not_cufile(const FileSystem& system, std::string memory_obstacle);

}  // namespace warpshmem::storage
