// Appends, alone and beside other writers.
#include <fcntl.h>

#include <fstream>
#include <thread>

#include "runtime/base/file_descriptor.h"
#include "runtime/base/text.h"
#include "tests/storage/fixture.h"

namespace warpshmem::testing {
namespace {

TEST_F(Files, AnAppendKeepsWhatIsThere) {
  ASSERT_EQ(append(Memory("made"), 4), 0);
  options_.header = "head";
  options_.header_bytes = 4;
  options_.engine = WARPSHMEM_FILE_UNCACHED;
  // On a GPU the last takes two pieces.
  std::string expected = "made";
  for (const std::size_t bytes : {std::size_t{0}, std::size_t{5}, 64 * kMiB + 3}) {
    const std::string data(bytes + 1, static_cast<char>('a' + bytes % 7));
    const std::string tail = random_bytes(std::min<std::size_t>(bytes, 5000));
    const std::string content = data.substr(0, bytes - tail.size()) + tail;
    ASSERT_EQ(append(Memory(content + '!'), bytes), 0);
    expected += "head" + content;
    ASSERT_TRUE(file() == expected);
  }
  EXPECT_EQ(report_.engine, WARPSHMEM_FILE_CACHED);
}

TEST_F(Files, AppendsOfManyWritesFollowEachOtherWhole) {
  constexpr std::size_t kRecord = 20'000, kRounds = 10;
  planted_.stutter = true;
  planted_.after_writev = [] { usleep(50); };
  const std::array<Memory, 3> records = {Memory(std::string(kRecord, 'a')),
                                         Memory(std::string(kRecord, 'b')),
                                         Memory(std::string(kRecord, 'c'))};
  static_cast<void>(records.back().content());  // waits until the GPU has them
  std::vector<std::thread> writers;
  writers.reserve(records.size());
  for (const Memory& record : records) {
    writers.emplace_back([&] {
      for (std::size_t round = 0; round < kRounds; ++round) {
        EXPECT_EQ(warpshmem_file_append(path_.c_str(), record.data(), kRecord, nullptr, nullptr),
                  0);
      }
    });
  }
  for (std::thread& writer : writers) writer.join();
  const std::string all = file();
  ASSERT_EQ(all.size(), records.size() * kRounds * kRecord);
  for (std::size_t start = 0; start < all.size(); start += kRecord) {
    ASSERT_TRUE(all.substr(start, kRecord) == std::string(kRecord, all[start])) << start;
  }
}

TEST_F(Files, AWriterThatTakesNoLockLosesNothing) {
  const std::string data = random_bytes(5 * kMiB);
  const Memory memory(data);
  options_.header = "head";
  options_.header_bytes = 4;
  planted_.after_writev = [&] { std::ofstream(path_, std::ios::app) << "line"; };
  ASSERT_EQ(append(memory, data.size()), 0);
  EXPECT_TRUE(file() == "head" + data + "line");

  put_file("");
  planted_.stutter = true;
  expect_failure(append(memory, 5), EBUSY, "ends at offset 4, but the next landed at 8");
  EXPECT_EQ(file(), "headline" + data.substr(0, 5) + "line");
}

TEST_F(Files, AnAppendDoesNotWaitForTheProgramsOwnLock) {
  put_file("old");
  const FileDescriptor own(open(path_.c_str(), O_WRONLY));
  struct flock whole{};
  whole.l_type = F_WRLCK;
  ASSERT_EQ(fcntl(own.get(), F_OFD_SETLK, &whole), 0);
  int calls = 0;
  options_.context = &calls;
  options_.progress = [](void* count, std::uint64_t, std::uint64_t) {
    return ++*static_cast<int*>(count) > 100 ? 1 : 0;
  };
  EXPECT_EQ(append(Memory("new"), 3), 0);
  EXPECT_EQ(file(), "oldnew");
}

TEST_F(Files, ASaveRefusesADescriptorThatItWouldCutLoose) {
  put_file("old");
  const Memory memory("new");
  const FileDescriptor appending(open(path_.c_str(), O_WRONLY | O_APPEND));
  const std::string name = std::exchange(path_, concat("/dev/fd/", appending.get()));
  expect_failure(save(memory, 3), EINVAL, "open for appending");
  unlink(name.c_str());
  expect_failure(save(memory, 3), EINVAL, "has no name");
  EXPECT_EQ(append(memory, 3), 0);
  EXPECT_EQ(file(), "oldnew");
  EXPECT_EQ(files_in_folder(), 0);
}

}  // namespace
}  // namespace warpshmem::testing
