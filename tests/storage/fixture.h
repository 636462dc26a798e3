// What the tests of files share. STORAGE_MEMORY says where their buffers are: unset for the host,
// "gpu", or "fake" for the stand-ins of the driver and cuFile.
#pragma once

#include <gmock/gmock.h>
#include <warpshmem.h>

#include <filesystem>
#include <functional>
#include <string>

#include "runtime/base/undo.h"
#include "tests/storage/system_calls.h"

namespace warpshmem::testing {

using ::testing::HasSubstr;

inline constexpr std::size_t kMiB = 1 << 20;
inline constexpr long kLustre = 0x0bd00bd0, kFuse = 0x65735546, kTmpfs = 0x01021994;

[[nodiscard]] bool is_on_gpu();
[[nodiscard]] bool is_on_fake_gpu();

/// A function of the driver, real or not.
[[nodiscard]] void* driver_function(const char* name);
template <class... Arguments>
void call_driver(const char* name, Arguments... arguments) {
  ASSERT_EQ(reinterpret_cast<int (*)(Arguments...)>(driver_function(name))(arguments...), 0)
      << name;
}

[[nodiscard]] std::string random_bytes(std::size_t count, unsigned seed = 1);

/// False if `is_true` has not come true after a long time.
[[nodiscard]] bool eventually(const std::function<bool()>& is_true);

class Memory {
 public:
  explicit Memory(std::size_t bytes);
  explicit Memory(const std::string& content);

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] std::string content(std::size_t from = 0) const;

 private:
  char* data_ = nullptr;
  std::size_t bytes_;
  Undo release_;
};

class Files : public ::testing::Test {
 protected:
  Files();
  ~Files() override;

  void put_file(const std::string& content) const;
  [[nodiscard]] std::string file() const;
  [[nodiscard]] int files_in_folder() const;
  [[nodiscard]] bool has_o_direct() const;
  /// False if the kernel keeps the file in memory all the same.
  [[nodiscard]] bool evict() const;

  int read(const Memory& to, std::size_t bytes, std::uint64_t offset = 0);
  int write(const Memory& from, std::size_t bytes, std::uint64_t offset = 0);
  int save(const Memory& from, std::size_t bytes);
  int append(const Memory& from, std::size_t bytes);
  void expect_failure(int code, int os_error, const std::string& cause) const;

  /// Runs `test` in a new process, for state that a process sets up only once.
  static void in_child(const std::function<void()>& test);

  std::filesystem::path folder_;
  std::string path_;
  SystemCalls planted_;
  warpshmem_file_report report_{};
  warpshmem_file_options options_{};

 private:
  SystemCalls* const calm_ = system_calls;
};

}  // namespace warpshmem::testing
