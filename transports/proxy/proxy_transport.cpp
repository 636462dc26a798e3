#include "transports/proxy/proxy_transport.h"

#include <algorithm>
#include <bit>

#include "runtime/base/descriptor_limit.h"
#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/net/interfaces.h"
#include "transports/progress_thread.h"
#include "transports/proxy/service.h"

namespace warpshmem {
namespace {

/// How long a PE waits for its test before it learns how those of the others have gone.
constexpr Seconds kTestRound{0.25};

constexpr Seconds kLongestLastStep{3};

constexpr int kDescriptorsForProvider = 64;

bool is_one_node(const std::vector<Place>& places) {
  return std::ranges::count(places, places.front().node, &Place::node) == std::ssize(places);
}

/// Traffic within one machine stays off its network, unless the user has named an interface.
std::string socket_interface(const TransportContext& context) {
  if (is_one_node(context.places) && context.settings.socket_interface.empty()) return "lo";
  const std::vector<Interface> interfaces = list_interfaces();
  const auto address = choose_address(context.settings, interfaces);
  const auto found = std::ranges::find(interfaces, address, &Interface::address);
  return found == interfaces.end() ? "lo" : found->name;
}

proxy::ShmShare shm_share(const Settings& settings) {
  return lower_case(settings.provider) == "shm" ? proxy::ShmShare::all : proxy::ShmShare::half;
}

class ProxyTransport final : public Transport {
 public:
  ProxyTransport(const TransportContext& context, std::unique_ptr<Machine> machine,
                 const proxy::DeviceInfo& device, std::string staging_reason)
      : context_(context),
        machine_(std::move(machine)),
        service_(device,
                 {.my_pe = context.my_pe,
                  .pes = static_cast<int>(context.places.size()),
                  .heap = {context.heap.base(), context.heap_in_host_memory},
                  .pages = context.heap.pages().table(),
                  .gpu = context.gpu,
                  .ring_depth = std::bit_ceil(static_cast<unsigned>(context.settings.proxy_depth)),
                  .staging_reason = std::move(staging_reason),
                  .timeout = context.settings.timeout,
                  .nic_writes = proxy::has_dma_engine(device->fabric_attr->prov_name),
                  .ping_all = context.ping_all,
                  .shm_share = shm_share(context.settings)}),
        thread_("warpshmem-proxy",
                {[this] { begin_thread(); }, [this] { return is_serving_ && service_.step(); },
                 [this](const Error& error) { on_failure(error); }}) {}

  ~ProxyTransport() override {
    const auto paused = pause_thread();
    is_serving_ = false;
    if (!std::exchange(is_in_use_, false)) return;
    const auto [direct, staged] = service_.traffic();
    log_info(Topic::proxy, "the proxy moved ", direct, " bytes direct and ", staged, " staged");
  }

  [[nodiscard]] TransportId id() const override { return TransportId::proxy; }
  [[nodiscard]] const char* name() const override { return "proxy"; }

  [[nodiscard]] std::string endpoint() const override {
    const std::string& reason = service_.staging_reason();
    return concat("libfabric ", service_.endpoint().description(), ", ",
                  reason.empty() ? "direct" : concat("staged since ", reason));
  }

  [[nodiscard]] std::vector<std::string> busy_queues(const DeviceState& state,
                                                     const WordReader& read) const override {
    std::vector<std::string> texts;
    for (unsigned ring = 0; ring < proxy::kRings; ++ring) {
      const std::uint64_t posted = value_of(state.proxy.counters[ring].next_ticket, read);
      if (posted == proxy::kFirstTicket) continue;
      const std::uint64_t complete = load_relaxed(&state.proxy.progress[ring].completed, 8);
      texts.push_back(concat("proxy ring ", ring, ": ", posted - proxy::kFirstTicket, " posted, ",
                             complete - proxy::kFirstTicket, " complete"));
    }
    return texts;
  }

  Bytes expose(Segment segment) override {
    const auto paused = pause_thread();
    const std::optional<proxy::RemoteKey> key = service_.expose(segment);
    WireWriter writer;
    writer.put(key.has_value()).put(key.value_or(proxy::RemoteKey{}));
    if (!is_in_use_) writer.put_text(provider()).put_bytes(service_.connect_info());
    return writer.take();
  }

  Reach probe(int pe, Segment /*first*/, ByteView key) override {
    const auto paused = pause_thread();
    WireReader reader(key);
    const auto is_exposed = reader.get<bool>();
    const auto remote = reader.get<proxy::RemoteKey>();
    if (is_exposed && pe == after_us(1) && pe != context_.my_pe) next_pe_key_ = remote;
    if (const std::string theirs = reader.get_text(); theirs != provider()) {
      throw Error(Status::not_supported, "it is ", provider(), " here but ", theirs, " on PE ", pe,
                  "; install one version of libfabric on all hosts");
    }
    service_.add_peer(pe, reader.get_bytes());
    return {true, true, {}};
  }

  bool has_passed(TrafficTest test) override {
    if (std::exchange(test_, test) != test)
      test_deadline_ = Deadline::after(context_.settings.timeout);
    is_serving_ = true;
    const bool is_of_rma = test == TrafficTest::rma;
    const Deadline round = Deadline::after(std::min(kTestRound, context_.settings.timeout / 4));
    for (Backoff backoff; !round.passed(); backoff.pause()) {
      if (has_failed_) throw Error(*failure_);
      if (is_of_rma ? has_read_by_rma() : has_read_by_messages()) return true;
    }
    if (!test_deadline_.passed()) return false;
    const int pe = after_us(is_of_rma ? 1 : 1 + peers_read_);
    throw Error(Status::not_supported, "PE ", pe, " on ", context_.place(pe).host,
                " did not answer over ", service_.endpoint().description(), " within ",
                test_deadline_.span().count(), " s (WARPSHMEM_TIMEOUT); ",
                is_of_rma ? "its NIC may be unable to reach the heap"
                          : "check the firewall and the routes");
  }

  void attach(int pe, Segment segment, ByteView key) override {
    WireReader reader(key);
    if (!reader.get<bool>()) return;
    const auto paused = pause_thread();
    service_.attach(pe, segment, reader.get<proxy::RemoteKey>());
  }

  void withdraw(Segment segment) noexcept override {
    const auto paused = pause_thread();
    service_.withdraw(segment);
  }

  void publish(Publication& to) override {
    const auto paused = pause_thread();
    if (has_failed_) throw Error(*failure_);
    is_in_use_ = true;
    service_.remove_file();
    to.state.proxy = service_.kernel_queues();
    to.host_queues = service_.host_queues();
  }

 private:
  /// A peer that is killed while it holds a lock of the provider shm leaves our thread spinning for
  /// good. A failed init could then never release the proxy, so the process has to end.
  [[nodiscard]] std::unique_lock<std::mutex> pause_thread() {
    const Deadline deadline = Deadline::after(kLongestLastStep);
    return thread_.pause([&] {
      if (!deadline.passed() || !context_.has_job_ended()) return;
      context_.fail(Error(Status::internal, "the job has ended, and libfabric does not return"));
    });
  }

  [[nodiscard]] std::string provider() const {
    return service_.endpoint().device().fabric_attr->prov_name;
  }

  [[nodiscard]] int after_us(int steps) const {
    return (context_.my_pe + steps) % static_cast<int>(context_.places.size());
  }

  /// Reads from the next PE. Where PEs find each other by files it reads from all, after which none
  /// needs our file.
  bool has_read_by_messages() {
    const int peers = service_.endpoint().has_file() ? static_cast<int>(context_.places.size()) : 1;
    const proxy::Ring ring(service_.host_queues(), 0);
    for (; peers_read_ < peers; ++peers_read_) {
      if (!test_read_) {
        test_read_ =
            ring.post({proxy::Request::Kind::read, after_us(1 + peers_read_), 0, 8, {}, true});
      }
      if (!ring.is_answered(*test_read_)) return false;
      ring.give_back(*test_read_);
      test_read_.reset();
    }
    return true;
  }

  /// Registering a heap does not show that a NIC can reach it. So each is read once by RMA.
  bool has_read_by_rma() {
    if (!next_pe_key_ || !service_.endpoint().has_rma()) return true;
    if (!is_rma_started_) {
      const auto paused = pause_thread();
      is_rma_started_ = service_.try_rma(after_us(1), *next_pe_key_, [this] { rma_works_ = true; });
    }
    return rma_works_;
  }

  void begin_thread() {
    std::optional<PciAddress> near = proxy::pci_address_of(service_.endpoint().device());
    if (context_.gpu != nullptr) {
      context_.gpu->enter_thread();
      if (!near) near = context_.gpu->pci_address();
    }
    log_info(Topic::topo, "the proxy thread runs on CPUs ", machine_->bind_thread_near(near));
  }

  /// During the trial a failure only rules out the provider.
  void on_failure(const Error& error) {
    const auto ends_job = [&] {
      const auto paused = pause_thread();
      failure_ = error;
      has_failed_ = true;
      return is_in_use_;
    };
    if (!ends_job()) return;
    if (error.status() == Status::internal) std::this_thread::sleep_for(kGraceForOtherCause);
    context_.fail(Error(error.status(), "proxy (libfabric ", service_.endpoint().description(),
                        "): ", error.what()));
  }

  TransportContext context_;
  std::unique_ptr<Machine> machine_;
  proxy::Service service_;
  std::atomic<bool> is_serving_ = false;
  bool is_in_use_ = false;
  std::optional<proxy::RemoteKey> next_pe_key_;
  std::optional<TrafficTest> test_;
  Deadline test_deadline_ = Deadline::never();
  int peers_read_ = 0;
  std::optional<std::uint64_t> test_read_;  ///< the ticket of the one under way
  bool is_rma_started_ = false;
  std::atomic<bool> rma_works_ = false;
  std::optional<Error> failure_;
  std::atomic<bool> has_failed_ = false;
  ProgressThread thread_;
};

}  // namespace

std::vector<std::string> proxy_providers(const TransportContext& context) {
  return proxy::providers_to_try(lower_case(context.settings.provider),
                                 is_one_node(context.places));
}

void check_proxy_needs(const TransportContext& context) {
  socket_interface(context);
  proxy::libfabric();
}

std::unique_ptr<Transport> make_proxy_transport(const TransportContext& context,
                                                const std::string& provider,
                                                std::string staging_reason) {
  if (context.settings.proxy_path == "staged") staging_reason = "WARPSHMEM_PROXY_PATH is staged";
  // Two PEs that connect to each other at once hold two connections for a moment.
  const int connections =
      proxy::runs_over_tcp(provider) ? 2 * static_cast<int>(context.places.size()) : 0;
  make_room_for_descriptors(kDescriptorsForProvider + connections);
  auto machine = std::make_unique<Machine>();
  const Undo handlers = proxy::keep_signal_handlers();
  proxy::DeviceInfo device = proxy::find_device(
      {.provider = provider,
       .interface = socket_interface(context),
       .ipv6 = context.settings.socket_family == "af_inet6",
       .prefers_gpu_memory = !context.heap_in_host_memory && staging_reason.empty(),
       .gpu = context.gpu == nullptr ? std::nullopt : std::optional(context.gpu->pci_address()),
       .slot = context.place(context.my_pe).slot},
      *machine);
  if (!device) return nullptr;
  return std::make_unique<ProxyTransport>(context, std::move(machine), device,
                                          std::move(staging_reason));
}

std::string proxy_providers_present() { return proxy::usable_providers(); }

}  // namespace warpshmem
