#include "transports/proxy/proxy_transport.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <numeric>

#include "runtime/base/descriptor_limit.h"
#include "runtime/base/log.h"
#include "runtime/base/parse.h"
#include "runtime/net/interfaces.h"
#include "transports/buffer_table_writer.h"
#include "transports/kernel_access.h"
#include "transports/progress_thread.h"
#include "transports/proxy/service.h"

namespace warpshmem {
namespace {

/// How long a PE waits for its test before it learns how those of the others have gone.
constexpr Seconds kTestRound{0.25};

constexpr Seconds kLongestLastStep{3};

constexpr int kDescriptorsForProvider = 64;
constexpr int kMostUnaskedWorkers = 4;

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

int pes_on_own_node(const TransportContext& context) {
  return static_cast<int>(
      std::ranges::count(context.places, context.place(context.my_pe).node, &Place::node));
}

/// Each PE is the target of one other, which is on another node unless one node has most PEs.
int rma_trial_target(const TransportContext& context) {
  std::vector<int> by_node(context.places.size());
  std::iota(by_node.begin(), by_node.end(), 0);
  std::ranges::stable_sort(by_node, {}, [&](int pe) { return context.place(pe).node; });
  const auto widest =
      static_cast<std::size_t>(std::ranges::max(context.places, {}, &Place::slot).slot) + 1;
  const auto own =
      static_cast<std::size_t>(std::ranges::find(by_node, context.my_pe) - by_node.begin());
  return by_node[(own + (widest == by_node.size() ? 1 : widest)) % by_node.size()];
}

std::optional<PciAddress> place_of_threads(const TransportContext& context, const fi_info& device) {
  const std::optional<PciAddress> nic = proxy::pci_address_of(device);
  return nic || context.gpu == nullptr ? nic : context.gpu->pci_address();
}

/// The program and the proxy keep a core each. A range of ports that the user has set may have no
/// room for more endpoints.
std::size_t count_workers(const TransportContext& context, const fi_info& device,
                          const Machine& machine) {
  const std::string_view provider = device.fabric_attr->prov_name;
  if (!proxy::runs_over_tcp(provider)) return 0;
  if (context.settings.proxy_workers >= 0) {
    return static_cast<std::size_t>(context.settings.proxy_workers);
  }
  if (proxy::has_large_buffer_pools(device) || std::getenv("FI_TCP_PORT_LOW_RANGE") != nullptr) {
    return 0;
  }
  const int spare =
      machine.cores_for_each(pes_on_own_node(context), place_of_threads(context, device)) - 2;
  return spare < 2 ? 0 : static_cast<std::size_t>(std::min(spare, kMostUnaskedWorkers));
}

class ProxyTransport final : public Transport {
 public:
  ProxyTransport(const TransportContext& context, std::shared_ptr<Machine> machine,
                 const proxy::Rails::Plan& rails, ProxyAccess access)
      : context_(context),
        machine_(std::move(machine)),
        rma_target_(rma_trial_target(context)),
        service_(rails,
                 {.my_pe = context.my_pe,
                  .pes = static_cast<int>(context.places.size()),
                  .heap = {context.heap.base(), context.heap_in_host_memory},
                  .pages = context.heap.pages().table(),
                  .gpu = context.gpu,
                  .ring_depth = std::bit_ceil(static_cast<unsigned>(context.settings.proxy_depth)),
                  .staging_reason = std::move(access.staging_reason),
                  .timeout = context.settings.timeout,
                  .nic_writes = proxy::has_dma_engine(rails.devices[0]->fabric_attr->prov_name),
                  .ping_all = context.ping_all,
                  .shm_share = shm_share(context.settings),
                  .uses_dma_buf = access.uses_dma_buf}),
        thread_("warpshmem-proxy",
                {[this] { begin_thread(); }, [this] { return is_serving_ && service_.step(); },
                 [this](const Error& error) { on_failure(error); }}) {}

  ~ProxyTransport() override {
    const auto paused = pause_thread();
    is_serving_ = false;
    if (!std::exchange(is_in_use_, false)) return;
    const auto [direct, staged, atomics] = service_.traffic();
    log_info(Topic::proxy, "the proxy moved ", direct, " bytes direct and ", staged,
             " staged, and sent ", atomics, " atomics");
  }

  [[nodiscard]] TransportId id() const override { return TransportId::proxy; }
  [[nodiscard]] const char* name() const override { return "proxy"; }

  [[nodiscard]] std::vector<std::string> nics() const override { return service_.nics(); }
  [[nodiscard]] std::string endpoint() const override {
    const std::string& reason = service_.staging_reason();
    return concat("libfabric ", service_.description(), ", ",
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
    require_unhalted();
    WireWriter writer;
    writer.put_bytes(service_.expose(segment));
    if (!is_in_use_) writer.put_text(provider()).put_bytes(service_.connect_info());
    return writer.take();
  }

  Reach probe(int pe, Segment first, ByteView key) override {
    const auto paused = pause_thread();
    WireReader reader(key);
    const ByteView keys = reader.get_bytes();
    if (const std::string theirs = reader.get_text(); theirs != provider()) {
      throw Error(Status::not_supported, "it is ", provider(), " here but ", theirs, " on PE ", pe,
                  "; install one version of libfabric on all hosts");
    }
    service_.add_peer(pe, reader.get_bytes());
    if (pe == rma_target_ && pe != context_.my_pe) service_.attach(pe, first, keys);
    first_ = first;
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
      if (is_of_rma ? has_passed_rma_trial() : has_read_by_messages()) return true;
    }
    if (!test_deadline_.passed()) return false;
    const int pe = is_of_rma ? rma_target_ : after_us(1 + peers_read_);
    throw Error(Status::not_supported, "PE ", pe, " on ", context_.place(pe).host,
                " did not answer over ", service_.endpoint().description(), " within ",
                test_deadline_.span().count(), " s (WARPSHMEM_TIMEOUT); ",
                is_of_rma ? "its NIC may be unable to reach the heap"
                          : "check the firewall and the routes");
  }

  void attach(int pe, Segment segment, ByteView key) override {
    const auto paused = pause_thread();
    service_.attach(pe, segment, WireReader(key).get_bytes());
  }

  void withdraw(Segment segment) noexcept override {
    const auto paused = pause_thread();
    service_.withdraw(segment);
  }

  void halt() noexcept override {
    const auto paused = thread_.pause();
    is_serving_ = false;
    is_halted_ = true;
    service_.halt();
  }

  // The thread goes on while a table is written, since that may wait for a kernel that needs it.
  void register_buffer(const LocalBuffer& buffer) override {
    for (const BufferTableWriter& table : tables_) table.require_room();
    {
      const auto paused = pause_thread();
      require_unhalted();
      service_.register_buffer(buffer);
    }
    for (BufferTableWriter& table : tables_) table.add(buffer, 0);
  }

  void unregister_buffer(const LocalBuffer& buffer) override {
    for (BufferTableWriter& table : tables_) table.remove(buffer);
    const auto paused = pause_thread();
    service_.unregister_buffer(buffer);
  }

  std::optional<Segment> reserve_window(std::size_t bytes) override {
    const auto paused = pause_thread();
    return service_.reserve_window(bytes);
  }

  WindowKeys expose_window(WindowPlace place, const LocalBuffer& memory) override {
    const auto paused = pause_thread();
    require_unhalted();
    return service_.expose_window(place, memory);
  }

  void attach_window(int pe, WindowPlace place, ByteView keys) override {
    const auto paused = pause_thread();
    service_.attach_window(pe, place, keys);
  }

  void withdraw_window(Segment window) noexcept override {
    const auto paused = pause_thread();
    service_.withdraw_window(window);
  }

  void publish(Publication& to) override {
    const auto paused = pause_thread();
    if (has_failed_) throw Error(*failure_);
    tables_.emplace_back(proxy::buffer_table(service_.host_queues()));
    if (context_.kernels != nullptr) {
      tables_.emplace_back(proxy::buffer_table(service_.kernel_queues()),
                           std::bind_front(&KernelAccess::write, context_.kernels));
    }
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

  void require_unhalted() const {
    if (is_halted_) throw Error(Status::internal, "the job has been aborted");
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

  bool has_passed_rma_trial() {
    if (!rma_trial_) {
      const auto paused = pause_thread();
      rma_trial_ = service_.try_rma(rma_target_, first_);
    }
    return *rma_trial_ == nullptr || (*rma_trial_)->has_passed();
  }

  void begin_thread() {
    if (context_.gpu != nullptr) context_.gpu->enter_thread();
    log_info(Topic::topo, "the proxy thread runs on CPUs ",
             machine_->bind_thread_near(place_of_threads(context_, service_.endpoint().device())));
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
    if (error.status() == Status::internal) context_.await_other_cause();
    context_.fail(Error(error.status(), "proxy (libfabric ", service_.endpoint().description(),
                        "): ", error.what()));
  }

  TransportContext context_;
  std::shared_ptr<Machine> machine_;
  int rma_target_;
  proxy::Service service_;
  std::vector<BufferTableWriter> tables_;  ///< the host's, and the kernels'
  std::atomic<bool> is_serving_ = false;
  bool is_in_use_ = false;
  bool is_halted_ = false;
  Segment first_;
  std::optional<TrafficTest> test_;
  Deadline test_deadline_ = Deadline::never();
  int peers_read_ = 0;
  std::optional<std::uint64_t> test_read_;           ///< the ticket of the one under way
  std::optional<const proxy::RmaTrial*> rma_trial_;  ///< null if none is needed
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

ProxyOffer::ProxyOffer(const TransportContext& context, std::string provider)
    : context_(context), provider_(std::move(provider)) {
  const Settings& settings = context.settings;
  make_room_for_descriptors(kDescriptorsForProvider);
  const Undo handlers = proxy::keep_signal_handlers();
  const auto gpu =
      context.gpu == nullptr ? std::nullopt : std::optional(context.gpu->pci_address());
  choice_ = proxy::choose_devices(
      {.provider = provider_,
       .interface = socket_interface(context),
       .ipv6 = settings.socket_family == "af_inet6",
       .prefers_gpu_memory = !context.heap_in_host_memory && settings.proxy_path != "staged",
       .user = {settings.hca_list, settings.hca_pe_mapping, gpu, context.place(context.my_pe).slot,
                pes_on_own_node(context)},
       .most_nics = static_cast<std::size_t>(settings.proxy_nics)},
      *machine_);
}

std::string ProxyOffer::warning() const {
  if (!choice_) return {};
  const Settings& settings = context_.settings;
  std::string text = choice_->warning();
  if (proxy::core_of(provider_) == "verbs" && settings.traffic_class != 0) {
    add_item(text, "; ",
             "the proxy cannot apply NVSHMEM_IB_TRAFFIC_CLASS, so set the host's default for RDMA "
             "connections with cma_roce_tos");
  }
  const bool is_named = lower_case(settings.provider) == provider_;
  if (proxy::runs_over_tcp(provider_) && !is_named && !is_one_node(context_.places)) {
    std::string names;
    for (const RdmaDevice& device : active_rdma_devices()) add_item(names, ", ", device.name);
    if (!names.empty()) {
      add_item(text, "; ", "the proxy runs over tcp, although the host has active RDMA ports (",
               names, "); warpshmem-doctor says why libfabric cannot use them");
    }
  }
  return text;
}

std::unique_ptr<Transport> ProxyOffer::open(proxy::AddressFamilies common,
                                            ProxyAccess access) const {
  if (context_.settings.proxy_path == "staged") {
    access.staging_reason = "WARPSHMEM_PROXY_PATH is staged";
  }
  const Undo handlers = proxy::keep_signal_handlers();
  proxy::Rails::Plan rails;
  for (const fi_info* entry : choice_.value().entries(common))
    rails.devices.push_back(proxy::copy_of(*entry));
  // Further NICs serve only RMA.
  if (!access.staging_reason.empty()) rails.devices.resize(1);
  const fi_info& device = *rails.devices.front();
  rails.workers = count_workers(context_, device, *machine_);
  // A Machine is not for several threads at once.
  rails.begin_worker = [near = place_of_threads(context_, device)] {
    Machine().bind_thread_near(near);
  };
  // Two PEs that connect to each other at once hold two connections for a moment.
  const std::size_t connections = proxy::runs_over_tcp(provider_) ? 2 * context_.places.size() : 0;
  make_room_for_descriptors(static_cast<int>((kDescriptorsForProvider + connections) *
                                             (rails.devices.size() + rails.workers)));
  return std::make_unique<ProxyTransport>(context_, machine_, rails, std::move(access));
}

std::string proxy_providers_present() { return proxy::usable_providers(); }

}  // namespace warpshmem
