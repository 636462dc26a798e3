// One real PE's init among made-up peers, under the NIC model. Each peer answers as the real PE
// does, so requests to any of them come back through the model to the real PE's own heap.
#include <gmock/gmock.h>

#include <cstring>
#include <iostream>

#include "core/backend/selection.h"
#include "core/job/job.h"
#include "runtime/control/messages.h"
#include "runtime/topology/host.h"
#include "tests/ibgda/report.h"
#include "transports/host_pages.h"
#include "transports/ibgda/ibgda_transport.h"
#include "transports/ibgda/queue_counts.h"
#include "transports/kernel_access.h"
#include "warpshmem/transport/ibgda.h"

namespace warpshmem::testing {
namespace {

constexpr int kManyPes = 16384;
constexpr int kPesPerNode = 8;
constexpr long kMostCommands = 2000;

/// Counts what would cross this PE's control connection.
class EchoControl final : public Control {
 public:
  struct Traffic {
    int allgathers = 0;
    int votes = 0;
    std::size_t bytes_sent = 0;
    std::size_t bytes_received = 0;
  };

  explicit EchoControl(Traffic& traffic) : traffic_(traffic) {}

  [[nodiscard]] int rank() const override { return kManyPes / 2 + 3; }
  [[nodiscard]] int size() const override { return kManyPes; }

  std::vector<Bytes> allgather(const Allgather& call, ByteView own,
                               Deadline /*deadline*/) override {
    const Bytes contribution(own.begin(), own.end());
    std::vector<Bytes> all(static_cast<std::size_t>(call.group_size), contribution);
    AllgatherReply reply = {{}, {}, all};
    const bool is_vote = contribution == WireWriter().put(Status::success).put_bytes({}).take();
    // Real peers' contributions may all differ, and then none is spared in the reply.
    for (std::size_t pe = 0; !is_vote && pe < all.size(); pe += 2)
      reply.contributions[pe][0] = ~own[0];
    ++traffic_.allgathers;
    traffic_.votes += is_vote ? 1 : 0;
    traffic_.bytes_sent += encode(AllgatherRequest{{}, 0, 1, 0, call.purpose, contribution}).size();
    traffic_.bytes_received += encode(reply).size();
    spread_over_nodes(all);
    return all;
  }

  void broadcast_abort(const Abort& abort) override { ADD_FAILURE() << abort.cause; }
  bool has_ended() override { return false; }
  std::optional<Abort> first_abort() override { return std::nullopt; }
  std::uint64_t ping_all() override { return 0; }
  void on_abort(std::function<void(const Abort&)> /*handler*/) override {}
  void leave() override {}

 private:
  static void spread_over_nodes(std::vector<Bytes>& all) {
    const std::string node = node_identity();
    const auto found = std::ranges::search(all.front(), std::as_bytes(std::span(node)));
    if (found.empty()) return;
    const std::ptrdiff_t place = found.begin() - all.front().begin();
    for (std::size_t pe = 0; pe < all.size(); ++pe) {
      const std::size_t number = pe / kPesPerNode;
      std::memcpy(all[pe].data() + place, &number, sizeof number);
    }
  }

  Traffic& traffic_;
};

/// Its memory is the host's, and the calling thread stands for its kernels.
class CountingGpu final : public GpuAccess, public KernelAccess {
 public:
  [[nodiscard]] std::size_t bytes_allocated() const { return bytes_; }

  [[nodiscard]] int ordinal() const override { return 0; }
  [[nodiscard]] PciAddress pci_address() const override { return {}; }
  Undo pin(void* /*memory*/, std::size_t /*bytes*/) override { return {}; }
  Allocation allocate(ByteView contents) override {
    Allocation allocation = allocate(contents.size());
    write(allocation.address, contents);
    return allocation;
  }
  FileDescriptor dma_buf(void* /*memory*/, std::size_t /*bytes*/) override { return {}; }
  std::unique_ptr<CopyQueue> make_queue() override { return std::make_unique<Copier>(); }
  void enter_thread() override {}
  [[nodiscard]] bool can_flush_nic_writes() const override { return true; }
  void flush_nic_writes() override {}

  [[nodiscard]] bool orders_nic_writes() const override { return true; }
  Allocation allocate(std::size_t bytes) override {
    bytes_ += bytes;
    const auto pages = std::make_shared<HostPages>(bytes, nullptr);
    return {pages->data(), Undo([pages] {})};
  }
  void write(void* to, ByteView bytes) override { std::memcpy(to, bytes.data(), bytes.size()); }
  void read(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void launch_copy(void* to, const void* from, std::size_t bytes) override {
    read(to, from, bytes);
  }
  void launch_multicast_store(void* /*to*/, std::uint64_t /*bits*/) override { ADD_FAILURE(); }
  bool is_idle() override { return true; }
  Allocation map_registers(void* page, std::size_t /*bytes*/) override { return {page, {}}; }
  void post(const IbgdaQueues& queues, std::uint32_t endpoint, const ibgda::Wqe& wqe) override {
    ibgda::SendQueue(queues, endpoint).post(wqe, false);
  }

 private:
  struct Copier final : CopyQueue {
    void copy(std::span<const Rows> batch) override {
      for (const Rows& rows : batch) {
        for (std::size_t row = 0; row < rows.count; ++row) {
          std::memcpy(static_cast<char*>(rows.to) + row * rows.to_pitch,
                      static_cast<const char*>(rows.from) + row * rows.from_pitch, rows.bytes);
        }
      }
    }
    void store(void* to, std::uint64_t bits, unsigned width) override {
      std::memcpy(to, &bits, width);
    }
    std::uint64_t mark() override { return 0; }
    bool reached(std::uint64_t /*mark*/) override { return true; }
  };

  std::size_t bytes_ = 0;
};

class Scale : public ::testing::Test {
 protected:
  Scale() {
    setenv("NIC_MODEL_REPORT", report_.path().c_str(), 1);
    settings_.backend = "cpu";
    settings_.disable_p2p = settings_.require_ibgda = true;
    settings_.timeout = Seconds(500);
  }

  /// Takes IBGDA through init on a GPU, puts to the last PE from a kernel and from the host, and
  /// gives its description.
  std::string run_on_gpu(int pes) {
    constexpr std::size_t kSpan = std::size_t{192} << 30;
    constexpr Segment kFirst = {0, kHeapPage};
    const auto device = make_device(Backend::cpu, settings_, false);
    HeapMappings heap(device->make_heap_memory({0, 1, kHeapPage}), kHeapPage);
    heap.commit(kFirst, PageUse::library);
    const std::vector<Place> places(static_cast<std::size_t>(pes));
    const auto fail = [](const Error& error) { ADD_FAILURE() << error.what(); };
    const auto ibgda = make_ibgda_transport({settings_,
                                             0,
                                             places,
                                             heap,
                                             kSpan,
                                             false,
                                             &gpu_,
                                             &gpu_,
                                             {},
                                             fail,
                                             [] { return false; },
                                             {}},
                                            true);
    const Bytes key = ibgda->expose(kFirst);
    for (int pe = 0; pe < pes; ++pe) EXPECT_TRUE(ibgda->probe(pe, kFirst, key).data);
    ibgda->connect(ibgda->connection_pieces());
    ibgda->verify();
    Publication publication;
    ibgda->publish(publication);

    DeviceState& state = publication.state;
    state.heap = heap.base();
    auto* const word = reinterpret_cast<std::uint64_t*>(state.heap);
    for (const IbgdaQueues& queues : {state.ibgda, publication.host_ibgda}) {
      state.ibgda = queues;
      const std::uint64_t value = *word + 1;
      Ibgda(state, {pes - 1}, false).store(word, value, sizeof value);
      ibgda::SendQueue::drain_all(queues);
      EXPECT_EQ(load_acquire(word, sizeof value), value);
    }
    return ibgda->description();
  }

  Report report_;
  Settings settings_ = default_settings();
  CountingGpu gpu_;
};

TEST_F(Scale, KernelsAndTheHostStayWithinTheTarget) {
  settings_.pairs_per_pe = 24;
  const std::string description = run_on_gpu(kManyPes);
  std::cout << description << "\n"
            << format_bytes(gpu_.bytes_allocated()) << " of GPU memory, " << report_.most("calls")
            << " commands\n";
  EXPECT_LE(gpu_.bytes_allocated(),
            std::size_t{48} << 20);  // the streams' bounce buffer comes on top
  EXPECT_THAT(report_.most("calls"),
              ::testing::AllOf(::testing::Gt(1000), ::testing::Le(kMostCommands)));
}

TEST_F(Scale, TheHostTakesDcBesideTheKernelsRcPairs) {
  EXPECT_THAT(run_on_gpu(40),
              ::testing::ContainsRegex("kernels have 2 x 1024 requests for each PE.*"
                                       "host threads have 16 x 128 WQEBBs in DC initiators"));
  EXPECT_EQ(report_.most("qps"), 2 * 40 + 16 + 2);
}

TEST_F(Scale, AWholeInitCostsFewMessages) {
  EchoControl::Traffic traffic;
  {
    warpshmem::Job job(
        settings_, std::make_unique<EchoControl>(traffic),
        {[](warpshmem::Job& /*job*/, const Abort& abort) { ADD_FAILURE() << abort.cause; }});
    job.bootstrap({});
    job.start_if_ready(-1);
    ASSERT_NE(job.resources(), nullptr);
  }
  std::cout << traffic.allgathers << " allgathers, of which " << traffic.votes << " are votes; "
            << traffic.bytes_sent << " bytes sent, " << traffic.bytes_received << " received; "
            << report_.most("calls") << " commands\n";
  EXPECT_LE(traffic.allgathers, 20);
  EXPECT_LE(traffic.bytes_sent, 2048U);
  EXPECT_LE(traffic.bytes_received, 1024U * kManyPes);
  EXPECT_THAT(report_.most("calls"),
              ::testing::AllOf(::testing::Gt(1000), ::testing::Le(kMostCommands)));
}

/// The DC initiators of the kernels and of the host.
std::string initiators(
    std::size_t pes, const std::function<void(Settings&)>& change = [](Settings&) {}) {
  Settings settings = default_settings();
  change(settings);
  const auto counts = ibgda::count_queues(settings, pes, true, true);
  return concat(counts.at(0).dc_initiators, " ", counts.at(1).dc_initiators);
}

TEST(QueueCounts, LargeJobsTakeDcAndSoDoThoseThatAskForNoRcPair) {
  EXPECT_EQ(initiators(16), "0 0");
  EXPECT_EQ(initiators(1024), "0 16");
  EXPECT_EQ(initiators(1025), "256 16");
  EXPECT_EQ(initiators(86, [](Settings& all) { all.pairs_per_pe = 24; }), "256 16");
  EXPECT_EQ(initiators(3, [](Settings& all) { all.pairs_per_pe = 0; }), "4 4");
  EXPECT_EQ(initiators(4096, [](Settings& all) { all.dc_initiators = 100; }), "128 16");
  EXPECT_EQ(initiators(4096, [](Settings& all) { all.most_rc_pairs = 8192; }), "0 16");
}

}  // namespace
}  // namespace warpshmem::testing
