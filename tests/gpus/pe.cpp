// A PE for the fake driver. It runs the scenario that it is named, on the GPU with ordinal USE_GPU.
#include <dlfcn.h>
#include <fcntl.h>
#include <warpshmem.h>

#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <source_location>
#include <string>
#include <vector>

#include "runtime/cuda/gpu.h"
#include "tests/gpus/fake_machine.h"

namespace warpshmem {
namespace {

constexpr std::size_t kPage = std::size_t{2} << 20;
/// More than the heap first grows by.
constexpr std::size_t kBufferBytes = 5 * kPage;
constexpr std::size_t kBufferWords = kBufferBytes / sizeof(std::uint64_t);

void require(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "line %u: not as required; %s\n", where.line(), warpshmem_last_error());
  std::exit(3);
}

int next_pe() { return (nvshmem_my_pe() + 1) % nvshmem_n_pes(); }

/// The fake driver has no kernel for the barrier, but an allocation is one too.
void barrier() { nvshmem_free(nvshmem_malloc(1)); }

std::uint64_t* new_words(std::size_t count) {
  return static_cast<std::uint64_t*>(nvshmem_calloc(count, sizeof(std::uint64_t)));
}

std::uint64_t own(const std::uint64_t* word) { return nvshmem_uint64_g(word, nvshmem_my_pe()); }

void change_gpu() {
  Gpu::select((Gpu::current().device() + 1) % static_cast<int>(Gpu::visible().size()));
}

CUstream new_stream() {
  CUstream stream = nullptr;
  check(driver().cuStreamCreateWithPriority(&stream, 0, 0), "making a stream");
  return stream;
}

/// On the current GPU.
std::uint64_t* new_buffer() {
  CUdeviceptr buffer = 0;
  check(driver().cuMemAlloc(&buffer, kPage), "allocating");
  return reinterpret_cast<std::uint64_t*>(from_device(buffer));
}

/// Every PE puts to, adds to and gets from every PE, in a part of the heap that has grown since
/// init, while another GPU is current.
void traffic() {
  change_gpu();
  CUcontext chosen = Gpu::current().context().handle();
  const auto me = static_cast<std::uint64_t>(nvshmem_my_pe());
  const int pes = nvshmem_n_pes();
  std::uint64_t* const sum = new_words(1);
  auto* const buffer = static_cast<std::uint64_t*>(nvshmem_align(kPage, kBufferBytes));
  require(buffer != nullptr && to_device(buffer) % kPage == 0);
  std::uint64_t* const words = buffer + kBufferWords - pes;
  for (int pe = 0; pe < pes; ++pe) {
    const std::uint64_t value = 100 * me + pe;
    nvshmem_uint64_put(words + me, &value, 1, pe);
    nvshmem_uint64_atomic_add(sum, me + 1, pe);
  }
  barrier();
  for (int pe = 0; pe < pes; ++pe) {
    require(own(words + pe) == 100 * static_cast<std::uint64_t>(pe) + me);
    require(nvshmem_uint64_g(sum, pe) == static_cast<std::uint64_t>(pes * (pes + 1) / 2));
  }
  barrier();
  require(Gpu::current().context().handle() == chosen);
}

/// Each call that others may take for a signal comes straight after a kernel.
void signals() {
  std::uint64_t* const words = new_words(8);
  CUstream stream = new_stream();
  CUfunction program = nullptr;
  driver().cuModuleGetFunction(&program, nullptr, "program");
  const CUlaunchConfig config = {1, 1, 1, 1, 1, 1, 0, stream, nullptr, 0};
  for (const int op : {NVSHMEM_SIGNAL_SET, NVSHMEM_SIGNAL_ADD}) {
    check(driver().cuLaunchKernelEx(&config, program, nullptr, nullptr), "launching");
    nvshmemx_signal_op_on_stream(&words[0], 2, op, next_pe(), stream);
    nvshmemx_putmem_signal_on_stream(&words[1], &words[2], 8, &words[3], 3, op, next_pe(), stream);
  }
  nvshmem_uint64_atomic_add(&words[4], 5, next_pe());
  nvshmem_fence();
  nvshmem_uint64_atomic_add(&words[4], 5, next_pe());
  nvshmem_fence();
  nvshmem_uint64_iput(&words[5], &words[6], 1, 1, 1, next_pe());
  barrier();
  require(own(&words[0]) == 4 && own(&words[3]) == 6 && own(&words[4]) == 10);
}

/// Calls one of the fake driver's own functions.
template <class Result = void, class... Arguments>
Result call_fake(const char* name, Arguments... arguments) {
  void* const function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

/// Whether this thread has queued work and not waited for it.
bool is_wait_due() { return call_fake<bool>("fake_is_wait_due"); }

void require_quiet_to_wait(std::source_location where = std::source_location::current()) {
  nvshmem_quiet();
  require(!is_wait_due(), where);
}

/// A quiet skips the driver unless the library has noted a queued call. So each kind of call is the
/// only one since the last quiet.
void completion() {
  std::uint64_t* const words = new_words(8);
  auto* const buffer = static_cast<std::uint64_t*>(nvshmem_malloc(kBufferBytes));
  const int peer = next_pe();
  require_quiet_to_wait();
  for (const std::size_t count : {std::size_t{1}, kBufferWords / 2}) {
    nvshmem_uint64_put_nbi(buffer, buffer + count, count, peer);
    require(is_wait_due());
    require_quiet_to_wait();
    nvshmem_uint64_get_nbi(buffer + count, buffer, count, peer);
    require_quiet_to_wait();
  }
  nvshmem_uint64_p(&words[0], 1, peer);
  require_quiet_to_wait();
  nvshmem_uint32_p(reinterpret_cast<std::uint32_t*>(&words[1]), 1, peer);
  require_quiet_to_wait();
  nvshmem_uint8_p(reinterpret_cast<std::uint8_t*>(&words[1]), 1, peer);
  require_quiet_to_wait();
  nvshmem_uint64_atomic_add(&words[2], 1, peer);
  require_quiet_to_wait();
  nvshmem_uint64_atomic_set(&words[2], 1, peer);
  require_quiet_to_wait();
  for (const int op : {NVSHMEM_SIGNAL_SET, NVSHMEM_SIGNAL_ADD}) {
    nvshmemx_signal_op(&words[3], 1, op, peer);
    require_quiet_to_wait();
    nvshmem_putmem_signal_nbi(&words[4], &words[5], 8, &words[3], 1, op, peer);
    require_quiet_to_wait();
    nvshmem_putmem_signal(&words[4], &words[5], 8, &words[3], 1, op, peer);
    require(!is_wait_due());
  }
  nvshmem_uint64_put(&words[4], &words[5], 1, peer);
  require(!is_wait_due());
  nvshmem_uint64_get(&words[6], &words[5], 1, peer);
  require(!is_wait_due());
  nvshmem_uint64_iput(&words[4], &words[5], 1, 1, 1, peer);
  require(!is_wait_due());
  nvshmem_uint64_atomic_fetch_add(&words[2], 1, peer);
  require(!is_wait_due());
  barrier();
}

void barriers_on_several_streams() {
  CUstream streams[] = {new_stream(), new_stream()};
  nvshmem_barrier_all();
  for (int call = 0; call < 3; ++call) nvshmemx_barrier_all_on_stream(streams[0]);
  require(call_fake<int>("fake_event_waits") == 0);
  for (const int next : {1, 1, 0}) nvshmemx_barrier_all_on_stream(streams[next]);
  nvshmem_barrier_all();
  nvshmemx_barrier_all_on_stream(streams[1]);
  require(call_fake<int>("fake_event_waits") == 3);
}

/// Only PE 0 has work queued when the buffer is freed.
void freed_under_work() {
  const auto toggle_work = [] {
    if (nvshmem_my_pe() == 0) call_fake("fake_toggle_program");
  };
  void* const buffer = nvshmem_malloc(kPage);
  toggle_work();
  nvshmem_free(buffer);
  require(nvshmem_malloc(kPage) != buffer);
  require(nvshmem_malloc(3 * kPage) == nullptr);
  toggle_work();
  require(nvshmem_malloc(kPage) == buffer);
  nvshmem_free(buffer);
  require(nvshmem_malloc(kPage) == buffer);
}

void reset() {
  std::uint64_t* const words = new_words(1);
  call_fake("fake_reset");
  nvshmem_free(words);
}

void call_after_reset() {
  std::uint64_t* const words = new_words(1);
  call_fake("fake_reset");
  nvshmem_uint64_p(words, 1, next_pe());
}

/// Copies take another GPU's memory, and the calls that return a code refuse it.
void foreign_buffer() {
  std::uint64_t* const words = new_words(2);
  change_gpu();
  std::uint64_t* const buffer = new_buffer();
  nvshmem_uint64_p(words, 7, nvshmem_my_pe());
  barrier();
  nvshmem_uint64_get(buffer, words, 1, next_pe());
  nvshmem_uint64_put(words + 1, buffer, 1, next_pe());
  barrier();
  require(own(words + 1) == 7);
  require(nvshmem_uint64_fcollect(NVSHMEM_TEAM_WORLD, words, buffer, 1) != 0);
  std::puts(warpshmem_last_error());
  require(nvshmemx_buffer_register(buffer, kPage) != 0);
  std::puts(warpshmem_last_error());
}

/// Registers memory of the current GPU.
void* register_symmetric(void* preferred = nullptr) {
  CUmemAllocationProp properties{};
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, Gpu::current().device()};
  properties.allocFlags.gpuDirectRDMACapable = 1;
  properties.requestedHandleTypes =
      static_cast<CUmemAllocationHandleType>(fake::number("HANDLE_TYPES", 1));
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr buffer = 0;
  check(driver().cuMemCreate(&handle, kPage, &properties, 0), "allocating");
  check(driver().cuMemAddressReserve(&buffer, kPage, kPage, 0, 0), "reserving");
  check(driver().cuMemMap(buffer, kPage, 0, handle, 0), "mapping");
  void* const memory = from_device(buffer);
  if (preferred == nullptr) return nvshmemx_buffer_register_symmetric(memory, kPage, 0);
  return nvshmemx_buffer_register_symmetric_at_preferred_address(memory, kPage, preferred, 0);
}

/// A wish is granted if the place is free and aligned, and all PEs have it.
void preferred_address() {
  char* const first = static_cast<char*>(register_symmetric());
  auto* const word = static_cast<std::uint64_t*>(register_symmetric(first + 20 * kPage));
  require(static_cast<void*>(word) == first + 20 * kPage);
  nvshmem_uint64_p(word, 7, next_pe());
  barrier();
  require(own(word) == 7);
  require(register_symmetric(word) == first + kPage);
  require(register_symmetric(first + 30 * kPage + 8) == first + 2 * kPage);
  require(register_symmetric(first + (30 + nvshmem_my_pe()) * kPage) == first + 3 * kPage);
  require(register_symmetric(new_words(1)) == first + 4 * kPage);
  require(nvshmemx_buffer_unregister_symmetric(word, kPage) == 0);
  require(register_symmetric(word) == word);
}

void foreign_symmetric_buffer() {
  require(register_symmetric() != nullptr);
  change_gpu();
  require(register_symmetric() == nullptr);
  std::puts(warpshmem_last_error());
}

bool is_for_nics(const void* address) {
  int is_capable = 0;
  check(driver().cuPointerGetAttribute(&is_capable, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE,
                                       to_device(address)),
        "asking about memory");
  return is_capable != 0;
}

void original_handles() {
  void* const buffer = nvshmem_malloc(kBufferBytes);
  require(is_for_nics(buffer) && is_for_nics(register_symmetric()));
  require(!is_for_nics(nvshmem_ptr(buffer, next_pe())));
}

void many_segments() {
  for (int round = 0; round < 12; ++round) {
    nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
    require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &team) == 0);
    require(nvshmem_malloc(kBufferBytes) != nullptr);
    auto* const word = static_cast<std::uint64_t*>(register_symmetric());
    nvshmem_uint64_p(word, 7, next_pe());
    barrier();
    require(own(word) == 7);
  }
  for (int fd = fake::kFirstExport; fd < fake::kFirstExport + 64; ++fd)
    require(fcntl(fd, F_GETFD) < 0);
}

void registered_or_refused() {
  auto* const word = static_cast<std::uint64_t*>(register_symmetric());
  std::puts(warpshmem_last_error());
  if (word == nullptr) return traffic();
  nvshmem_uint64_p(word, 7, next_pe());
  barrier();
  require(own(word) == 7 && nvshmemx_mc_ptr(NVSHMEM_TEAM_MC_SHARED, word) == nullptr);
}

/// The host's answer, which a kernel's must equal.
void* mc_ptr(nvshmem_team_t team, const void* address) {
  void* const answer = nvshmemx_mc_ptr(team, address);
  require(answer == call_fake<void*>("fake_kernels_mc_ptr", team, address));
  return answer;
}

/// Each member stores to its own word near both ends of the buffer, and all must see them all.
bool multicasts(nvshmem_team_t team, std::uint64_t* buffer, std::size_t words) {
  auto* const everywhere = static_cast<std::uint64_t*>(mc_ptr(team, buffer));
  const int members = nvshmem_team_n_pes(team);
  const int rank = nvshmem_team_my_pe(team);
  static std::uint64_t stamp = 0;
  stamp += 100;
  for (const std::size_t start : {std::size_t{0}, words - members}) {
    if (everywhere != nullptr) {
      require(mc_ptr(team, buffer + start) == everywhere + start);
      call_fake("fake_multicast_store", everywhere + start + rank, stamp + rank);
    }
    barrier();
    for (int member = 0; everywhere != nullptr && member < members; ++member) {
      require(own(buffer + start + member) == stamp + member);
    }
  }
  return everywhere != nullptr;
}

/// Prints, for allocations that each make the heap grow, which teams have their multicast address.
void multicast() {
  std::uint64_t* const first = new_words(8);
  nvshmem_uint64_iput(first, first + 1, 1, 1, 1,
                      nvshmem_my_pe());  // so that a kernel has had the state
  const int pes = nvshmem_n_pes();
  nvshmem_team_t reversed = NVSHMEM_TEAM_INVALID;
  nvshmem_team_t pair = NVSHMEM_TEAM_INVALID;
  require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, pes - 1, -1, pes, nullptr, 0, &reversed) ==
          0);
  require(nvshmem_team_split_strided(NVSHMEM_TEAM_WORLD, 0, 1, 2, nullptr, 0, &pair) == 0);
  if (pair != NVSHMEM_TEAM_INVALID && nvshmem_team_n_pes(NVSHMEM_TEAM_SHARED) > 2) {
    require(mc_ptr(pair, first) == nullptr);
  }
  require(nvshmemx_mc_ptr(NVSHMEM_TEAM_INVALID, first) == nullptr &&
          mc_ptr(NVSHMEM_TEAM_SHARED, &pes) == nullptr);
  std::string answers;
  for (const std::size_t words : {std::size_t{8}, kBufferWords, 2 * kBufferWords}) {
    std::uint64_t* const buffer = new_words(words);
    answers += multicasts(NVSHMEM_TEAM_MC_SHARED, buffer, words) ? " S" : " -";
    answers += multicasts(reversed, buffer, words) ? "W" : "-";
  }
  std::printf("%d share;%s\n", nvshmem_team_n_pes(NVSHMEM_TEAM_MC_SHARED), answers.c_str());
}

/// Makes a call that ends the job, with a stream of the PE's GPU and a buffer of another.
template <void (*Call)(std::uint64_t* words, std::uint64_t* buffer, CUstream stream)>
void with_foreign_buffer() {
  std::uint64_t* const words = new_words(1);
  CUstream stream = new_stream();
  change_gpu();
  Call(words, new_buffer(), stream);
}

void strided_put(std::uint64_t* words, std::uint64_t* buffer, CUstream /*stream*/) {
  nvshmem_uint64_iput(words, buffer, 1, 1, 1, next_pe());
}
void stream_put(std::uint64_t* words, std::uint64_t* buffer, CUstream stream) {
  nvshmemx_uint64_put_on_stream(words, buffer, 1, next_pe(), stream);
}

/// GPU memory that CUDA IPC cannot share, as that of PyTorch's expandable segments.
char* new_vmm_buffer() {
  CUmemAllocationProp properties{};
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, Gpu::current().device()};
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr buffer = 0;
  const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  check(driver().cuMemCreate(&handle, kPage, &properties, 0), "allocating");
  check(driver().cuMemAddressReserve(&buffer, kPage, kPage, 0, 0), "reserving");
  check(driver().cuMemMap(buffer, kPage, 0, handle, 0), "mapping");
  check(driver().cuMemSetAccess(buffer, kPage, &access, 1), "giving access");
  return from_device(buffer);
}

void copy(void* to, const void* from, std::size_t bytes) {
  check(driver().cuMemcpyAsync(to_device(to), to_device(from), bytes, nullptr), "copying");
}

/// Each PE sends pages to the next, by every kind of list and buffer.
void pages_through(char* memory) {
  constexpr std::size_t kPageWords = 128;
  constexpr std::size_t kSignal = kPage / 2;
  warpshmem_window_t window = WARPSHMEM_WINDOW_INVALID;
  const std::uint64_t zero = 0;
  copy(memory + kSignal, &zero, sizeof zero);
  require(warpshmem_window_register(memory, kSignal + 8, &window) == 0);
  const std::string route = warpshmem_window_route(window, next_pe());
  std::printf("%s ", route.c_str());
  // More than one launch carries, unless each page takes a round trip of the fake's one thread.
  const std::size_t count = route == "p2p" ? 300 : 10;
  const std::size_t bytes = count * kPageWords * 8;
  std::vector<std::int64_t> reversed(count);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  std::uint64_t* const on_gpu = new_buffer();
  void* const list_on_gpu = on_gpu + bytes / 8;
  copy(list_on_gpu, reversed.data(), count * 8);
  std::vector<std::uint64_t> sent(bytes / 8);
  std::uint64_t round = 0;
  for (void* const list : {static_cast<void*>(reversed.data()), list_on_gpu}) {
    for (std::uint64_t* const source : {sent.data(), on_gpu}) {
      std::iota(sent.begin(), sent.end(), ++round << 32);
      copy(on_gpu, sent.data(), bytes);
      const warpshmem_pages_t pages = {kPageWords * 8, count, list, nullptr, 8};
      require(warpshmem_window_put_pages(window, 0, source, bytes, &pages, next_pe()) == 0);
      require(warpshmem_window_signal(window, kSignal, 1, NVSHMEM_SIGNAL_ADD, next_pe()) == 0);
      require(!is_wait_due());
      require(warpshmem_window_wait_until(window, kSignal, NVSHMEM_CMP_EQ, round) == 0);
      std::vector<std::uint64_t> seen(sent.size());
      copy(seen.data(), memory, bytes);
      for (std::size_t i = 0; i < seen.size(); ++i) {
        require(seen[i] == sent[(count - 1 - i / kPageWords) * kPageWords + i % kPageWords]);
      }
      std::vector<std::uint64_t> back(sent.size());
      require(warpshmem_window_get(window, 0, back.data(), bytes, next_pe()) == 0 && back == seen);
      require(warpshmem_window_get_pages(window, 0, back.data(), bytes, &pages, next_pe()) == 0);
      require(back == sent);
      barrier();
    }
  }
  require(warpshmem_window_deregister(window) == 0);
}

/// Prints the route of each kind of memory.
void windows() {
  std::printf("window routes: ");
  auto* const allocation = reinterpret_cast<char*>(new_buffer());
  pages_through(allocation + 512);
  check(driver().cuMemFree(to_device(allocation)), "freeing");  // no peer may have it open
  pages_through(static_cast<char*>(nvshmem_malloc(kPage)));
  pages_through(new_vmm_buffer());
  pages_through(std::vector<char>(kPage).data());
  change_gpu();
  warpshmem_window_t window = WARPSHMEM_WINDOW_INVALID;
  require(warpshmem_window_register(new_buffer(), kPage, &window) != 0);
}

void foreign_stream() {
  change_gpu();
  nvshmemx_signal_op_on_stream(new_words(1), 1, NVSHMEM_SIGNAL_ADD, next_pe(), new_stream());
}

}  // namespace
}  // namespace warpshmem

int main(int /*argc*/, char** argv) {
  using namespace warpshmem;  // NOLINT(google-build-using-namespace): main is global
  const std::map<std::string, void (*)()> scenarios = {
      {"traffic", traffic},
      {"signals", signals},
      {"completion", completion},
      {"barriers", barriers_on_several_streams},
      {"freed-under-work", freed_under_work},
      {"windows", windows},
      {"reset", reset},
      {"call-after-reset", call_after_reset},
      {"original-handles", original_handles},
      {"preferred-address", preferred_address},
      {"many-segments", many_segments},
      {"registered-or-refused", registered_or_refused},
      {"multicast", multicast},
      {"foreign-buffer", foreign_buffer},
      {"foreign-symmetric-buffer", foreign_symmetric_buffer},
      {"foreign-strided-put", with_foreign_buffer<strided_put>},
      {"foreign-stream-put", with_foreign_buffer<stream_put>},
      {"foreign-stream", foreign_stream}};
  const char* const ordinal = std::getenv("USE_GPU");
  Gpu::select(ordinal == nullptr ? 0 : std::stoi(ordinal));
  nvshmem_init();
  scenarios.at(argv[1])();
  nvshmem_finalize();
}
