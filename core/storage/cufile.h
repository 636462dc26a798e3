// NVIDIA's cuFile, loaded at run time. No header of it is needed to build.
#pragma once

#include <string>

#include "core/storage/file_system.h"
#include "runtime/base/undo.h"

namespace warpshmem::storage {

/// cuFile will not, or cannot, do what threads may still do.
class CuFileError : public Error {
 public:
  template <class... Parts>
  explicit CuFileError(const Parts&... parts) : Error(Status::not_supported, parts...) {}
};

struct CuFileState {
  std::string library;
  std::string version;
  unsigned paths = 0;  ///< as FileSystem::cufile_paths
  bool allows_compatibility = false;
  bool forces_compatibility = false;

  [[nodiscard]] bool has_direct_path(const FileSystem& system) const {
    return !forces_compatibility && (paths & system.cufile_paths) != 0;
  }
  /// A sentence on the way that cuFile takes to files on `system`.
  [[nodiscard]] std::string describe_path(const FileSystem& system) const;
};

/// Opens cuFile's driver on first use, for good. Throws a CuFileError if that failed.
[[nodiscard]] const CuFileState& cufile_state();

/// A file that cuFile has accepted. Its users have the memory's context current.
class CuFileHandle {
 public:
  /// `file` has O_DIRECT, and outlives the object.
  explicit CuFileHandle(const File& file);

  /// As File::move, for GPU memory.
  void move(char* memory, Range range) const;

 private:
  const File& file_;
  void* handle_ = nullptr;
  Undo registration_;
};

}  // namespace warpshmem::storage
