// Memory that the program made itself becomes part of the symmetric heap.
#include "tests/conformance/gpu/support.h"

namespace conformance {
namespace {

using gpu::check;

/// Two granules of GPU memory that can be shared by a file descriptor.
class UserMemory {
 public:
  UserMemory() {
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.requestedHandleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    check(cudaGetDevice(&properties.location.id));
    check(DRIVER(cuMemGetAllocationGranularity)(&size_, &properties,
                                                CU_MEM_ALLOC_GRANULARITY_RECOMMENDED));
    size_ *= 2;
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    check(DRIVER(cuMemCreate)(&handle_, size_, &properties, 0));
    check(DRIVER(cuMemAddressReserve)(&address_, size_, 0, 0, 0));
    check(DRIVER(cuMemMap)(address_, size_, 0, handle_, 0));
    check(DRIVER(cuMemSetAccess)(address_, size_, &access, 1));
  }
  UserMemory(const UserMemory&) = delete;
  UserMemory& operator=(const UserMemory&) = delete;
  ~UserMemory() {
    check(DRIVER(cuMemUnmap)(address_, size_));
    check(DRIVER(cuMemAddressFree)(address_, size_));
    check(DRIVER(cuMemRelease)(handle_));
  }

  void* get() const { return reinterpret_cast<void*>(address_); }
  size_t size() const { return size_; }

  Bytes read() const {
    Bytes contents(size_);
    platform::copy(contents.data(), get(), size_);
    return contents;
  }

 private:
  size_t size_ = 0;
  CUmemGenericAllocationHandle handle_ = 0;
  CUdeviceptr address_ = 0;
};

TEST(RegisterSymmetric, GivesUserMemoryASymmetricAddress) {
  for (const Scope scope : {Scope::host, Scope::block}) {
    const UserMemory memory;
    const size_t half = memory.size() / 2;
    const Noise noise;
    Bytes expected = noise.bytes(me(), 0, memory.size());
    platform::copy(memory.get(), expected.data(), memory.size());

    auto* const symmetric =
        static_cast<uint8_t*>(nvshmemx_buffer_register_symmetric(memory.get(), memory.size(), 0));
    ASSERT_TRUE(same_on_all_pes(symmetric == nullptr));
    if (symmetric == nullptr && !gpu::heap_has_default_kind()) GTEST_SKIP() << "needs a VMM heap";
    ASSERT_NE(symmetric, nullptr);

    run(scope, {{.op = Op::put,
                 .element = Element::mem,
                 .dst = symmetric + half,
                 .src = symmetric,
                 .count = half,
                 .pe = neighbour(1)}});
    paste(expected, half, noise.bytes(neighbour(-1), 0, half));
    EXPECT_TRUE(memory.read() == expected);

    EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(symmetric, memory.size()), 0);
    Buffer(memory.size()).reset_to_zero();
    EXPECT_TRUE(memory.read() == expected) << "the memory is not the user's alone again";
  }
}

TEST(RegisterSymmetric, StaysMappedForTheWorkThatWasQueuedBeforeItsEnd) {
  if (!gpu::heap_has_default_kind()) GTEST_SKIP() << "needs a VMM heap";
  const UserMemory memory;
  const size_t count = memory.size() / sizeof(int);
  void* const symmetric = nvshmemx_buffer_register_symmetric(memory.get(), memory.size(), 0);
  ASSERT_NE(symmetric, nullptr);
  gpu::linger(gpu::stream());
  gpu::fill(static_cast<int*>(symmetric), count, 7, gpu::stream());
  EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(symmetric, memory.size()), 0);
  EXPECT_TRUE(gpu::are_all(static_cast<int*>(memory.get()), count, 7));
}

TEST(RegisterSymmetric, GrantsAPreferredAddressThatIsFree) {
  if (!gpu::heap_has_default_kind()) GTEST_SKIP() << "needs a VMM heap";
  const UserMemory memory;
  auto* const usual =
      static_cast<char*>(nvshmemx_buffer_register_symmetric(memory.get(), memory.size(), 0));
  ASSERT_EQ(nvshmemx_buffer_unregister_symmetric(usual, memory.size()), 0);
  char* const preferred = usual + 8 * memory.size();
  ASSERT_EQ(nvshmemx_buffer_register_symmetric_at_preferred_address(memory.get(), memory.size(),
                                                                    preferred, 0),
            preferred);
  nvshmem_int_p(reinterpret_cast<int*>(preferred), me(), neighbour(1));
  nvshmem_barrier_all();
  EXPECT_EQ(nvshmemx_buffer_unregister_symmetric(preferred, memory.size()), 0);
  EXPECT_TRUE(gpu::are_all(static_cast<int*>(memory.get()), 1, neighbour(-1)));
}

TEST(RegisterSymmetric, RefusesOtherMemoryOnAllPesAlike) {
  const UserMemory good;
  const Buffer bad(good.size(), Memory::device);
  void* const mine = me() == pes() - 1 ? bad.at() : good.get();
  const ExpectedErrors quiet;
  EXPECT_EQ(nvshmemx_buffer_register_symmetric(mine, good.size(), 0), nullptr);
}

}  // namespace
}  // namespace conformance
