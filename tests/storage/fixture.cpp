#include "tests/storage/fixture.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>
#include <fstream>
#include <random>

#include "runtime/base/file_descriptor.h"
#include "runtime/base/parse.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/text.h"

namespace warpshmem::testing {

bool is_on_gpu() { return environment("STORAGE_MEMORY").has_value(); }
bool is_on_fake_gpu() { return environment("STORAGE_MEMORY") == "fake"; }

void* driver_function(const char* name) {
  static const SharedLibrary library({"libcuda.so.1"});
  return library.find(name);
}

std::string random_bytes(std::size_t count, unsigned seed) {
  std::string bytes(count + 8, '\0');
  std::uint64_t word = std::mt19937_64(seed)();
  for (char *at = bytes.data(), *end = at + count; at < end; at += 8) {
    word = word * 6364136223846793005U + 1442695040888963407U;
    std::memcpy(at, &word, 8);
  }
  bytes.resize(count);
  return bytes;
}

bool eventually(const std::function<bool()>& is_true) {
  for (int tries = 0; tries < 30'000 && !is_true(); ++tries) usleep(1000);
  return is_true();
}

Memory::Memory(std::size_t bytes) : bytes_(bytes) {
  const std::size_t room = bytes + 1;
  if (!is_on_gpu()) {
    void* const pages =
        mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    data_ = static_cast<char*>(pages);
    release_ = Undo([pages, room] { munmap(pages, room); });
    return;
  }
  void* context = nullptr;
  call_driver("cuInit", 0);
  call_driver("cuDevicePrimaryCtxRetain", &context, 0);
  call_driver("cuCtxSetCurrent", context);
  call_driver("cuMemAlloc_v2", &data_, room);
  release_ = Undo([address = data_] { call_driver("cuMemFree_v2", address); });
}

Memory::Memory(const std::string& content) : Memory(content.size()) {
  if (is_on_gpu()) {
    // It may still be on the default stream when this returns.
    call_driver("cuMemcpyHtoD_v2", data_, content.data(), bytes_);
  } else {
    content.copy(data_, bytes_);
  }
}

std::string Memory::content(std::size_t from) const {
  if (!is_on_gpu()) return {data_ + from, bytes_ - from};
  std::string copy(bytes_ - from, '\0');
  call_driver("cuMemcpyDtoH_v2", copy.data(), data_ + from, copy.size());
  return copy;
}

Files::Files() {
  // A child of a death test works in its parent's folder, which outlives it.
  folder_ =
      environment("STORAGE_FOLDER").value_or(concat(::testing::TempDir(), "storage-", getpid()));
  setenv("STORAGE_FOLDER", folder_.c_str(), 1);
  std::filesystem::create_directory(folder_);
  path_ = folder_ / "a file";
  options_.report = &report_;
  system_calls = &planted_;
  GTEST_FLAG_SET(death_test_style, "threadsafe");
}

Files::~Files() {
  system_calls = calm_;
  for (const char* name :
       {"WARPSHMEM_FILE_ENGINE", "WARPSHMEM_FILE_THREADS", "WARPSHMEM_FILE_CHUNK"}) {
    unsetenv(name);
  }
  std::filesystem::remove_all(folder_);
}

void Files::put_file(const std::string& content) const { std::ofstream(path_) << content; }

std::string Files::file() const { return concat(std::ifstream(path_).rdbuf()); }

int Files::files_in_folder() const {
  return static_cast<int>(std::distance(std::filesystem::directory_iterator(folder_), {}));
}

bool Files::has_o_direct() const {
  return static_cast<bool>(FileDescriptor(open(path_.c_str(), O_RDWR | O_CREAT | O_DIRECT, 0666)));
}

bool Files::evict() const {
  const FileDescriptor opened(open(path_.c_str(), O_RDONLY));
  fdatasync(opened.get());
  posix_fadvise(opened.get(), 0, 0, POSIX_FADV_DONTNEED);
  void* const page = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, opened.get(), 0);
  unsigned char state = 1;
  mincore(page, 1, &state);
  munmap(page, 1);
  return (state & 1) == 0;
}

int Files::read(const Memory& to, std::size_t bytes, std::uint64_t offset) {
  return warpshmem_file_read(path_.c_str(), offset, to.data(), bytes, nullptr, &options_);
}

int Files::write(const Memory& from, std::size_t bytes, std::uint64_t offset) {
  return warpshmem_file_write(path_.c_str(), offset, from.data(), bytes, nullptr, &options_);
}

int Files::save(const Memory& from, std::size_t bytes) {
  return warpshmem_file_save(path_.c_str(), from.data(), bytes, nullptr, &options_);
}

int Files::append(const Memory& from, std::size_t bytes) {
  return warpshmem_file_append(path_.c_str(), from.data(), bytes, nullptr, &options_);
}

void Files::expect_failure(int code, int os_error, const std::string& cause) const {
  EXPECT_NE(code, 0) << cause;
  EXPECT_EQ(report_.os_error, os_error) << cause;
  EXPECT_THAT(warpshmem_last_error(), HasSubstr(cause));
  if (os_error != 0) {
    EXPECT_THAT(warpshmem_last_error(), HasSubstr(concat('"', path_, '"')));
  }
}

void Files::in_child(const std::function<void()>& test) {
  const auto run = [&] {
    test();
    const auto& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

}  // namespace warpshmem::testing
