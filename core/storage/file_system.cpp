#include "core/storage/file_system.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>

#include "runtime/base/token.h"
#include "runtime/base/undo.h"

namespace warpshmem::storage {
namespace {

// Bits of CUfileDrvProps_t::nvfs::dstatusflags.
constexpr unsigned kLustre = 1 << 0, kWeka = 1 << 1, kNfs = 1 << 2, kGpfs = 1 << 3;
constexpr unsigned kP2pDma = 1 << 11;
constexpr unsigned kNvme = 1 << 4 | 1 << 5 | kP2pDma;  // the first two are local and over a fabric
constexpr unsigned kScsi = 1 << 6, kNvmesh = 1 << 8, kBeegfs = 1 << 9;

struct KnownType {
  enum class Place { other, disk, memory };

  std::uint32_t magic;
  const char* name;
  Place place = Place::other;
  unsigned cufile_paths = 0;
};

constexpr std::array<KnownType, 14> kKnownTypes = {{
    {0xef53, "ext4", KnownType::Place::disk},
    {0x58465342, "XFS", KnownType::Place::disk},
    {0x01021994, "tmpfs", KnownType::Place::memory},
    {0x858458f6, "ramfs", KnownType::Place::memory},
    {0x0bd00bd0, "Lustre", KnownType::Place::other, kLustre},
    {0x18031977, "WekaFS", KnownType::Place::other, kWeka},
    {0x6969, "NFS", KnownType::Place::other, kNfs},
    {0x47504653, "GPFS", KnownType::Place::other, kGpfs},
    {0x19830326, "BeeGFS", KnownType::Place::other, kBeegfs},
    {0x65735546, "FUSE"},
    {0x794c7630, "overlayfs"},
    {0x9123683e, "Btrfs"},
    {0x2fc12fc1, "ZFS"},
    {0x00c36400, "CephFS"},
}};

constexpr int kSamples = 64;

/// `is_cached` takes the offset of a page, and gives 1, 0, or -1 if it cannot tell. The sample
/// shifts at random, since asking about a page may load it.
template <class Probe>
std::optional<int> sample(Range range, Probe is_cached) {
  const std::uint64_t step = std::max<std::uint64_t>(range.bytes / kSamples, 1);
  int asked = 0;
  int cached = 0;
  for (std::uint64_t at = random_word() % step; at < range.bytes; at += step, ++asked) {
    const int answer = is_cached((range.offset + at) / page_bytes() * page_bytes());
    if (answer < 0) return std::nullopt;
    cached += answer;
  }
  return 100 * cached / std::max(asked, 1);
}

std::optional<int> sample_by_mapping(const File& file, Range range) {
  void* const mapped = mmap(nullptr, range.end(), PROT_NONE, MAP_SHARED, file.descriptor(), 0);
  if (mapped == MAP_FAILED) return std::nullopt;
  const Undo unmap([&] { munmap(mapped, range.end()); });
  return sample(range, [&](std::uint64_t offset) {
    unsigned char state = 0;
    return mincore(static_cast<char*>(mapped) + offset, 1, &state) == 0 ? state & 1 : -1;
  });
}

std::optional<int> sample_by_reading(const File& file, Range range) {
  posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
  const Undo read_ahead([&] { posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_NORMAL); });
  return sample(range, [&](std::uint64_t offset) {
    char byte = 0;
    const iovec place = {&byte, 1};
    if (preadv2(file.descriptor(), &place, 1, static_cast<off_t>(offset), RWF_NOWAIT) > 0) return 1;
    return errno == EAGAIN ? 0 : -1;
  });
}

}  // namespace

// A RAID has the paths that all its members have. P2PDMA serves neither it nor multipath NVMe.
unsigned cufile_paths_to(const std::filesystem::path& disk) {
  const std::string name = disk.filename();
  const bool is_multipath = disk.string().find("/nvme-subsystem/") != std::string::npos;
  if (name.starts_with("nvmesh")) return kNvmesh;
  if (name.starts_with("nvme")) return is_multipath ? kNvme & ~kP2pDma : kNvme;
  if (name.starts_with("sd")) return kScsi;
  if (!name.starts_with("md")) return 0;
  std::optional<unsigned> shared;
  std::error_code ignored;
  for (const auto& member : std::filesystem::directory_iterator(disk / "slaves", ignored)) {
    shared = shared.value_or(~kP2pDma) & cufile_paths_to(member);
  }
  return shared.value_or(0);
}

FileSystem file_system_of(int descriptor) {
  struct statfs facts{};
  struct stat status{};
  if (fstatfs(descriptor, &facts) != 0 || fstat(descriptor, &status) != 0) {
    return {"an unknown file system"};
  }
  const auto magic = static_cast<std::uint32_t>(facts.f_type);
  const auto* const type = std::ranges::find(kKnownTypes, magic, &KnownType::magic);
  if (type == kKnownTypes.end()) return {concat("a file system of type 0x", std::hex, magic)};
  if (type->place != KnownType::Place::disk) {
    return {type->name, type->place == KnownType::Place::memory, type->cufile_paths};
  }
  std::error_code unknown;
  const std::filesystem::path disk = std::filesystem::canonical(
      concat("/sys/dev/block/", major(status.st_dev), ":", minor(status.st_dev)), unknown);
  // Where a container hides the disk, cuFile is left to judge.
  if (unknown) return {type->name, false, kNvme};
  return {concat(type->name, " on ", disk.filename().string()), false, cufile_paths_to(disk)};
}

std::optional<int> cached_percent(const File& file, Range range) {
  // Of another user's file, mincore calls every page cached.
  const bool is_own = file.status().st_uid == geteuid();
  return is_own ? sample_by_mapping(file, range) : sample_by_reading(file, range);
}

}  // namespace warpshmem::storage
