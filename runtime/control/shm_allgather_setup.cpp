#include "runtime/control/shm_allgather_setup.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/net/descriptor_exchange.h"

namespace warpshmem {
namespace {

constexpr const char* kShmPhase = "init (shared-memory allgather)";
constexpr std::uint64_t kShmKey = 0;

/// A file beyond `ulimit -f` would cost the process its life.
bool may_make_file(std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

std::unique_ptr<ShmAllgather> map_shm(const FileDescriptor& file, std::size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw system_failure("mapping the shared memory for allgathers");
  return std::make_unique<ShmAllgather>(memory, Undo([memory, bytes] { munmap(memory, bytes); }));
}

}  // namespace

std::unique_ptr<ShmAllgather> make_shm_allgather(OobGroup& members, bool is_possible,
                                                 Seconds timeout) {
  const auto group_size = static_cast<int>(members.pes().size());
  if (group_size == 1) return nullptr;
  const std::size_t bytes = ShmAllgather::bytes_for(group_size);
  std::unique_ptr<ShmAllgather> shm;
  std::optional<DescriptorServer> server;
  Undo offer;
  const std::vector<Bytes> export_handles = members.allgather(kShmPhase, [&] {
    if (members.rank() != 0 || !is_possible || !may_make_file(bytes)) return Bytes{};
    FileDescriptor file(memfd_create("warpshmem-allgather", MFD_CLOEXEC));
    if (!file || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
      throw system_failure("making the shared memory for allgathers");
    }
    shm = map_shm(file, bytes);
    offer = server.emplace().offer(kShmKey, std::move(file));
    return to_wire(server->export_handle());
  });
  if (export_handles.front().empty()) return nullptr;
  members.agree_on_status(kShmPhase, [&] {
    if (shm) return;
    const auto export_handle = from_wire<DescriptorExportHandle>(export_handles.front());
    shm = map_shm(fetch_descriptor(export_handle, kShmKey, Deadline::after(timeout)), bytes);
  });
  return shm;
}

}  // namespace warpshmem
