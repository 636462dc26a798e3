// The file in /dev/shm that holds the queues of an endpoint of the provider shm.
//
// The provider leaves it sparse, so any access can raise SIGBUS once /dev/shm is full, and it
// leaves the file behind if the process is killed. This class prevents both.
#pragma once

#include <functional>
#include <string>

#include "runtime/base/file_descriptor.h"

namespace warpshmem::proxy {

/// How much of /dev/shm a job may take. Its other users, such as a data loader, crash if it fills.
enum class ShmShare { half, all };

/// Throws if /dev/shm is so full that libfabric would hide the provider without saying why.
void require_room_for_shm_provider();

/// The file's name goes with this object or with the process, however that ends. Those who have
/// mapped the file by then keep it.
class ShmFile {
 public:
  ShmFile();
  ~ShmFile();

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Runs `make`, in which the provider makes the file, and then allocates all its pages. Throws if
  /// it, or the files of all `pes` PEs, do not fit; the endpoint can then only be closed.
  void allocate(const std::function<void()>& make, int pes, ShmShare share) const;

 private:
  std::string name_;
  FileDescriptor lifeline_;  ///< a shell removes the file when this closes
};

}  // namespace warpshmem::proxy
