// How much host memory there is, and how much of it the heaps may be granted.
#include <gmock/gmock.h>

#include <cstring>
#include <fstream>

#include "core/memory/host_budget.h"
#include "runtime/base/token.h"
#include "runtime/heap/host_mapper.h"
#include "tests/unit/expect_error.h"

namespace warpshmem::testing {
namespace {

constexpr std::size_t mebibytes(std::size_t count) { return count << 20; }

/// A made-up /proc and /sys, of a machine with 900 MiB available.
class MemoryPools : public ::testing::Test {
 protected:
  using Figures = std::vector<std::pair<std::string, std::size_t>>;

  MemoryPools() {
    write("proc/meminfo", "MemTotal: 1024000 kB\nMemAvailable:   921600 kB\n",
          "CommitLimit: 512000 kB\nCommitted_AS: 102400 kB");
  }
  ~MemoryPools() override { std::filesystem::remove_all(root); }

  template <class... Parts>
  void write(const std::string& file, const Parts&... parts) const {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << concat(parts...) << '\n';
  }

  /// In MiB.
  [[nodiscard]] Figures available() const {
    Figures figures;
    for (const MemoryPool& pool : memory_pools(root))
      figures.emplace_back(pool.name, pool.available >> 20);
    return figures;
  }

  std::filesystem::path root = concat(::testing::TempDir(), "warpshmem-pools-", random_word());
};

TEST_F(MemoryPools, TheMachineHasWhatIsAvailableOrWhatItMayCommit) {
  EXPECT_EQ(available(), (Figures{{"this machine", 900}}));
  write("proc/sys/vm/overcommit_memory", 2);
  EXPECT_EQ(available(), (Figures{{"this machine", 400}}));
}

TEST_F(MemoryPools, EachLimitedAncestorOfVersion2CountsAndCachedFilesAreFree) {
  write("proc/self/cgroup", "0::/job/step/task");
  write("proc/self/mountinfo", "21 1 0:5 / /proc rw - proc proc rw\n",
        "30 21 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  const std::string job = "sys/fs/cgroup/job/";
  write(job + "memory.max", mebibytes(500));
  write(job + "memory.current", mebibytes(300));
  write(job + "memory.stat", "file ", mebibytes(250), "\nshmem ", mebibytes(200),
        "\ninactive_file ", mebibytes(30), "\nactive_file ", mebibytes(20));
  write(job + "step/memory.max", "max");
  write(job + "step/task/memory.max", "max");
  write(job + "step/task/memory.high", mebibytes(100));
  write(job + "step/task/memory.current", mebibytes(110));
  EXPECT_EQ(
      available(),
      (Figures{{"this machine", 900}, {"the cgroup /job/step/task", 0}, {"the cgroup /job", 250}}));

  const std::vector<MemoryPool> ours = memory_pools(root);
  EXPECT_NE(ours[1].id, ours[2].id);
  write("proc/self/cgroup", "0::/job/step");
  EXPECT_EQ(memory_pools(root).at(1).id, ours[2].id);
}

TEST_F(MemoryPools, AContainerOfVersion2SeesItsLimitAtTheRoot) {
  write("proc/self/cgroup", "0::/");
  write("proc/self/mountinfo", "30 21 0:26 / /sys/fs/cgroup ro - cgroup2 cgroup rw");
  write("sys/fs/cgroup/memory.max", mebibytes(64));
  write("sys/fs/cgroup/memory.current", mebibytes(4));
  EXPECT_EQ(available(), (Figures{{"this machine", 900}, {"the cgroup /", 60}}));
}

TEST_F(MemoryPools, AContainerOfVersion1HasTheLimitOfAncestorsThatItCannotSee) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/pods/a\\x2db\n0::/");
  write("proc/self/mountinfo",
        "40 36 0:36 /pods/a\\134x2db /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n",
        "41 36 0:37 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
        "46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw");
  const std::string top = "sys/fs/cgroup/memory/";
  write(top + "memory.limit_in_bytes", "9223372036854771712");
  write(top + "memory.usage_in_bytes", mebibytes(100));
  EXPECT_EQ(available(), (Figures{{"this machine", 900}}));
  write(top + "memory.stat", "inactive_file 0\nhierarchical_memory_limit ", mebibytes(256),
        "\ntotal_inactive_file ", mebibytes(10));
  EXPECT_EQ(available(), (Figures{{"this machine", 900}, {"the cgroup /pods/a\\x2db", 166}}));
  write(top + "memory.limit_in_bytes", mebibytes(128));
  EXPECT_EQ(available().at(1).second, 38);
}

TEST(HostBudget, EachNodeSharesItsMemoryAmongItsOwnPes) {
  const MemoryPool crowded = {1, "this machine", mebibytes(1000)};
  const MemoryPool lonely = {2, "this machine", mebibytes(400)};
  const auto each_wanting = [](std::size_t bytes) {
    return std::vector<HostClaim>{
        {0, bytes, {1}}, {0, bytes, {2}}, {0, bytes, {1}}, {0, bytes, {1}}};
  };
  for (const MemoryPool& pool : {crowded, lonely})
    require_room_in(pool, each_wanting(mebibytes(320)));
  require_room_in(lonely, each_wanting(mebibytes(340)));
  expect_error(Status::out_of_memory, "for 3 PEs in this machine",
               [&] { require_room_in(crowded, each_wanting(mebibytes(340))); });
}

TEST(HostBudget, CountsWhatEachPeHasNotTouchedAndLeavesRoomForPageTables) {
  const MemoryPool job = {7, "the cgroup /job", mebibytes(1000)};
  const auto each_wanting = [](std::size_t bytes) {
    return std::vector<HostClaim>{{mebibytes(800), bytes, {1, 7}}, {0, bytes, {1, 7}}};
  };
  require_room_in(job, each_wanting(mebibytes(87)));
  expect_error(Status::out_of_memory, "in the cgroup /job",
               [&] { require_room_in(job, each_wanting(mebibytes(90))); });
}

TEST(HostMapper, KnowsWhatIsUntouchedAndFreesWhatIsDiscarded) {
  HostMapper mapper;
  const Mapper::Reservation range = mapper.reserve(mebibytes(16));
  const Segment low = {0, mebibytes(4)};
  const Segment high = {mebibytes(8), mebibytes(8)};
  const Undo kept = mapper.commit(range.start, low);
  Undo dropped = mapper.commit(range.start + high.offset, high);
  EXPECT_EQ(mapper.untouched_bytes(), mebibytes(12));
  std::memset(range.start, 1, mebibytes(2));
  std::memset(range.start + high.offset, 1, mebibytes(2));
  EXPECT_EQ(mapper.untouched_bytes(), mebibytes(8));
  dropped = {};
  mapper.discard(high);
  EXPECT_EQ(mapper.untouched_bytes(), mebibytes(2));
  EXPECT_EQ(range.start[0], 1);
}

}  // namespace
}  // namespace warpshmem::testing
