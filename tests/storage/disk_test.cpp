// Which of cuFile's direct paths lead to made-up disks.
#include <gtest/gtest.h>
#include <unistd.h>

#include "core/storage/file_system.h"
#include "runtime/base/undo.h"

namespace warpshmem::storage {
namespace {

// The bits that cufile.h's CUfileDriverStatusFlags number.
constexpr unsigned kByNvidiaFs = 1 << 4 | 1 << 5;
constexpr unsigned kByP2pDma = 1 << 11;

TEST(Disks, EachKindHasItsOwnPaths) {
  EXPECT_EQ(cufile_paths_to("/sys/devices/pci0000:00/nvme/nvme0/nvme0n1/nvme0n1p2"),
            kByNvidiaFs | kByP2pDma);
  EXPECT_EQ(cufile_paths_to("/sys/devices/virtual/nvme-subsystem/nvme-subsys0/nvme0n1"),
            kByNvidiaFs);
  EXPECT_EQ(cufile_paths_to("/sys/devices/pci0000:00/host0/block/sda"), 1U << 6);
  EXPECT_EQ(cufile_paths_to("/sys/devices/virtual/block/dm-0"), 0U);
}

TEST(Disks, ARaidHasThePathsOfAllItsMembersButNoP2pDma) {
  const std::filesystem::path sysfs = concat(::testing::TempDir(), "disks-", getpid());
  const Undo remove([&] { std::filesystem::remove_all(sysfs); });
  const auto paths_with = [&](const char* member) {
    std::filesystem::create_directories(sysfs / "md0/slaves" / member);
    return cufile_paths_to(sysfs / "md0");
  };
  EXPECT_EQ(paths_with("nvme0n1"), kByNvidiaFs);
  EXPECT_EQ(paths_with("nvme1n1p1"), kByNvidiaFs);
  EXPECT_EQ(paths_with("sda"), 0U);
}

}  // namespace
}  // namespace warpshmem::storage
