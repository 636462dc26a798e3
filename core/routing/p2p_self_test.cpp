#include "core/routing/p2p_self_test.h"

#include <algorithm>
#include <thread>

#include "runtime/base/log.h"
#include "runtime/base/token.h"
#include "runtime/heap/heap_layout.h"
#include "transports/kernel_access.h"

namespace warpshmem {
namespace {

/// The kernel that wrote a word has ended by the time that its peer looks, so on a sound link the
/// word is there at the first look.
constexpr Seconds kLongestFlight{1};

constexpr const char* kBadLinkRemedy =
    "PCIe ACS or an IOMMU is the likely cause: turn ACS off and boot with iommu=pt, or set "
    "NVSHMEM_DISABLE_P2P=1 or NVSHMEM_HEAP_KIND=SYSMEM";

struct WayToWrite {
  const char* name;
  const char* remedy;
};
constexpr WayToWrite kByP2p = {"P2P", kBadLinkRemedy};
constexpr WayToWrite kByMulticast = {"multicast",
                                     "the NVSwitch is the likely cause: see the fabric manager's "
                                     "log, or set NVSHMEM_DISABLE_NVLS=1"};

/// It asks once more after the deadline, so a process that was stopped meanwhile is not misled.
bool comes_true(const std::function<bool()>& condition, Deadline deadline) {
  for (bool is_last = false; !is_last;) {
    is_last = deadline.passed();
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return false;
}

class P2pSelfTest {
 public:
  /// `peers` ascend. Each of them writes to us, as we do to it.
  P2pSelfTest(const TransportContext& context, std::vector<int> peers, WayToWrite way)
      : context_(context), gpu_(*context.kernels), peers_(std::move(peers)), way_(way) {}

  /// Gives the word. It is random, since new GPU memory may hold the words of an earlier job.
  Bytes write_to_peers() {
    Bytes word = to_wire(random_word());
    if (peers_.empty()) return word;
    char* const own = word_of(context_.my_pe);
    gpu_.write(own, word);
    for (const int pe : peers_) {
      const int slot = context_.place(pe).heap_slot();
      gpu_.launch_copy(own + context_.heap.memory().distance_to(slot), own, word.size());
    }
    await_kernels();
    return word;
  }

  Bytes write_by_multicast(std::ptrdiff_t distance) {
    const std::uint64_t word = random_word();
    gpu_.launch_multicast_store(word_of(context_.my_pe) + distance, word);
    await_kernels();
    return to_wire(word);
  }

  /// The peers whose `words`, which are by PE, do not arrive.
  Bytes find_missing(const std::vector<Bytes>& words) {
    if (peers_.empty()) return {};
    std::vector<int> missing = peers_;
    const auto have_all_arrived = [&] {
      const int first = missing.front();
      std::vector<std::uint64_t> seen(static_cast<std::size_t>(missing.back() - first + 1));
      gpu_.read(seen.data(), word_of(first), seen.size() * sizeof seen[0]);
      std::erase_if(missing, [&](int pe) {
        return seen[static_cast<std::size_t>(pe - first)] ==
               from_wire<std::uint64_t>(words[static_cast<std::size_t>(pe)]);
      });
      return missing.empty();
    };
    const Seconds timeout = std::min(kLongestFlight, context_.settings.timeout / 2);
    if (comes_true(have_all_arrived, Deadline::after(timeout))) {
      log_info(Topic::p2p, "test writes arrived from ", name_pes(peers_));
    }
    WireWriter report;
    for (const int pe : missing) report.put(pe);
    return report.take();
  }

 private:
  [[nodiscard]] char* word_of(int pe) const {
    return context_.heap.base() + HeapLayout::kTestWords +
           static_cast<std::size_t>(pe) * sizeof(std::uint64_t);
  }

  /// Behind a kernel that is stuck, even releasing the heap would hang, so that ends the process.
  /// Half of the timeout leaves time to tell the peers before they give up on us.
  void await_kernels() {
    const Deadline deadline = Deadline::after(context_.settings.timeout / 2);
    const std::string action = concat("writing to ", name_pes(peers_), " by ", way_.name);
    try {
      if (comes_true([&] { return gpu_.is_idle(); }, deadline)) return;
    } catch (const Error& error) {
      throw Error(error.status(), action, ": ", error.what(), "; ", way_.remedy);
    }
    const Error stuck(Status::not_supported, "init: ", action, " has not ended within ",
                      deadline.span().count(), " s. Unless other kernels fill the GPU, ",
                      way_.remedy);
    context_.fail(stuck);
    throw Error(stuck);
  }

  const TransportContext& context_;
  KernelAccess& gpu_;
  std::vector<int> peers_;
  WayToWrite way_;
};

}  // namespace

LostWrites test_p2p(OobGroup& world, const TransportContext& context, const ReachMap& map) {
  std::vector<int> peers;
  for (int pe = 0; pe < std::ssize(context.places); ++pe) {
    const bool is_mapped = best_of(map.between(context.my_pe, pe).data) == TransportId::p2p;
    if (is_mapped && pe != context.my_pe) peers.push_back(pe);
  }
  P2pSelfTest test(context, std::move(peers), kByP2p);
  const std::vector<Bytes> words =
      world.allgather("init (testing P2P)", [&] { return test.write_to_peers(); });
  const std::vector<Bytes> reports =
      world.allgather("init (checking P2P)", [&] { return test.find_missing(words); });
  LostWrites lost;
  for (std::size_t pe = 0; pe < reports.size(); ++pe) {
    for (WireReader reader(reports[pe]); !reader.done();) {
      lost[static_cast<int>(pe)].push_back(reader.get<int>());
    }
  }
  return lost;
}

void test_multicast(OobGroup& world, const TransportContext& context,
                    const std::vector<int>& domains, std::ptrdiff_t distance) {
  std::vector<int> members = world.pes();
  std::erase_if(members, [&](int pe) {
    return domains[static_cast<std::size_t>(pe)] !=
           domains[static_cast<std::size_t>(context.my_pe)];
  });
  P2pSelfTest test(context, std::move(members), kByMulticast);
  const std::vector<Bytes> words = world.allgather(
      "init (testing multicast)", [&] { return test.write_by_multicast(distance); });
  world.agree_on_status("init (checking multicast)", [&] {
    const Bytes missing = test.find_missing(words);
    if (missing.empty()) return;
    throw Error(Status::not_supported, "the test store of PE ", from_wire<int>(missing),
                " did not arrive");
  });
}

LostWrites lost_between(const LostWrites& lost, int one, int other) {
  LostWrites between;
  for (const auto& [target, writer] : {std::pair{one, other}, {other, one}}) {
    const auto found = lost.find(target);
    if (found != lost.end() && std::ranges::count(found->second, writer) != 0) {
      between[target] = {writer};
    }
  }
  return between;
}

std::string explain_lost_writes(const LostWrites& lost, const std::vector<Place>& places) {
  constexpr int kMostNamed = 8;
  std::string text = "test writes did not arrive";
  std::vector<int> others;
  for (int count = 0; const auto& [target, writers] : lost) {
    if (count++ >= kMostNamed) {
      others.push_back(target);
      continue;
    }
    text += concat(count == 1 ? " from " : ", nor from ", name_pes(writers), " at PE ", target,
                   " on ", places[static_cast<std::size_t>(target)].host);
  }
  if (!others.empty()) text += concat(", nor at ", name_pes(others));
  return concat(text, "; ", kBadLinkRemedy);
}

}  // namespace warpshmem
