// Transfers that fail, and what they leave behind.
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "tests/storage/fixture.h"

namespace warpshmem::testing {
namespace {

TEST_F(Files, AMissingOrShortFileLeavesTheBuffer) {
  const Memory memory("untouched");
  expect_failure(read(memory, 9), ENOENT, "No such file");
  put_file("12345678");
  expect_failure(read(memory, 9), ENODATA, "the file has 8 bytes, too few for 9 at offset 0");
  expect_failure(read(memory, 0, 9), ENODATA, "too few for 0 at offset 9");
  expect_failure(read(memory, 9, UINT64_MAX - 3), EINVAL, "past the end of any file");
  warpshmem_file_transfer* transfer = nullptr;
  expect_failure(
      warpshmem_file_read_async(path_.c_str(), 1, memory.data(), 8, nullptr, &options_, &transfer),
      ENODATA, "too few");
  EXPECT_EQ(transfer, nullptr);
  EXPECT_EQ(memory.content(), "untouched");
}

TEST_F(Files, AFileThatShrinksOrBreaksInTheMiddleIsAFailure) {
  put_file(random_bytes(5 * kMiB));
  const Memory memory(5 * kMiB);
  planted_.fail_from = 4 * kMiB;
  expect_failure(read(memory, 5 * kMiB), ENODATA, "was cut short");
  planted_.error = EIO;
  expect_failure(read(memory, 5 * kMiB), EIO, "Input/output error");
}

TEST_F(Files, OnlyRegularFilesAreTouched) {
  const Memory memory("x");
  mkfifo(path_.c_str(), 0600);
  expect_failure(read(memory, 1), ESPIPE, "it is a pipe");
  expect_failure(write(memory, 1), ESPIPE, "it is a pipe");
  expect_failure(save(memory, 1), ESPIPE, "it is a pipe");
  EXPECT_TRUE(std::filesystem::is_fifo(path_));
  path_ = folder_;
  expect_failure(read(memory, 1), EISDIR, "Is a directory");
  expect_failure(save(memory, 1), EISDIR, "Is a directory");
  for (const std::string& missing :
       {std::string(), (folder_ / "no/").string(), (folder_ / "no/file").string()}) {
    path_ = missing;
    expect_failure(save(memory, 1), ENOENT, "No such file");
  }
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(Files, AFullDiskLeavesTheOldFileWheneverItShows) {
  put_file("old");
  const Memory memory(9 * kMiB);
  const auto expect_full = [&] {
    expect_failure(save(memory, 9 * kMiB), ENOSPC, "No space left");
    EXPECT_EQ(file(), "old");
    EXPECT_EQ(files_in_folder(), 1);
  };
  planted_.fallocate_error = ENOSPC;
  expect_full();
  planted_.fallocate_error = EOPNOTSUPP;
  planted_.fsync_error = ENOSPC;
  expect_full();
  planted_.fsync_error = 0;
  planted_.error = ENOSPC;
  planted_.fail_from = 5 * kMiB;
  expect_full();
  expect_failure(write(memory, 9 * kMiB, 3), ENOSPC, "No space left");
  EXPECT_EQ(file().substr(0, 3), "old");
}

TEST_F(Files, LimitsAndRightsAreKept) {
  put_file("old");
  chmod(path_.c_str(), 0444);
  chmod(folder_.c_str(), 0777);
  in_child([&] {
    const Memory memory(kMiB);
    ASSERT_TRUE(geteuid() != 0 || seteuid(65534) == 0);
    expect_failure(save(memory, 9), EACCES, "Permission denied");
    expect_failure(write(memory, 9), EACCES, "Permission denied");
    ASSERT_EQ(seteuid(getuid()), 0);
    const rlimit limit = {kMiB - 1, kMiB - 1};
    setrlimit(RLIMIT_FSIZE, &limit);
    path_ += " too large";
    expect_failure(save(memory, kMiB), EFBIG, "`ulimit -f` allows 1048575");
  });
  EXPECT_EQ(file(), "old");
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(Files, AKilledSaveLeavesTheOldFile) {
  put_file("old");
  planted_.die_in_fsync = true;
  EXPECT_EXIT(save(Memory("new"), 3), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(file(), "old");
}

TEST_F(Files, ACancelledSaveLeavesTheOldFile) {
  put_file("old");
  const Memory memory(5 * kMiB);
  planted_.hold = true;
  warpshmem_file_transfer* transfer = nullptr;
  ASSERT_EQ(warpshmem_file_save_async(path_.c_str(), memory.data(), 5 * kMiB, nullptr, &options_,
                                      &transfer),
            0);
  warpshmem_file_cancel(transfer);
  planted_.hold = false;
  expect_failure(warpshmem_file_wait(transfer), ECANCELED, "canceled");

  planted_.hold = true;
  options_.progress = [](void*, std::uint64_t done, std::uint64_t total) {
    EXPECT_EQ(done, 0U);
    EXPECT_EQ(total, 5 * kMiB);
    system_calls->hold = false;
    return 1;
  };
  expect_failure(save(memory, 5 * kMiB), ECANCELED, "canceled");
  EXPECT_EQ(file(), "old");
  EXPECT_EQ(files_in_folder(), 1);
}

TEST_F(Files, BadArgumentsMakeNoFile) {
  const Memory memory("x");
  const char* const path = path_.c_str();
  expect_failure(warpshmem_file_save(nullptr, "", 0, nullptr, &options_), 0, "the path is null");
  expect_failure(warpshmem_file_write(path, 0, nullptr, 1, nullptr, &options_), 0,
                 "buffer is null");
  expect_failure(warpshmem_file_write_async(path, 0, "", 0, nullptr, &options_, nullptr), 0,
                 "`transfer` is null");
  expect_failure(warpshmem_file_wait(nullptr), 0, "`transfer` is null");
  expect_failure(warpshmem_file_team_save(NVSHMEM_TEAM_WORLD, path, "", 0, nullptr, &options_), 0,
                 "call nvshmem_init first");
  expect_failure(write(memory, SIZE_MAX), 0, "more than any memory holds");
  if (is_on_gpu()) expect_failure(write(memory, 1UL << 46), 0, "past the end of their GPU memory");
  options_.header_bytes = 1;
  expect_failure(save(memory, 1), 0, "the header is null");
  expect_failure(write(memory, 1), 0, "only a save or an append takes a header");
  options_ = {4, &report_, nullptr, nullptr, nullptr, 0};
  expect_failure(write(memory, 1), 0, "the engine 4 is no WARPSHMEM_FILE_* value");
  options_.engine = 0;
  setenv("WARPSHMEM_FILE_CHUNK", "33M", 1);
  expect_failure(write(memory, 1), 0, "it takes 1 to 32M");
  setenv("WARPSHMEM_FILE_ENGINE", "gds", 1);
  expect_failure(write(memory, 1), 0, "it takes auto, cached, uncached, cufile");
  EXPECT_EQ(files_in_folder(), 0);
}

}  // namespace
}  // namespace warpshmem::testing
