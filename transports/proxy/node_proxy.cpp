#include "transports/proxy/node_proxy.h"

#include <bit>

#include "transports/buffer_table_writer.h"
#include "transports/kernel_access.h"
#include "transports/progress_thread.h"
#include "transports/proxy/mailboxes.h"
#include "transports/proxy/service.h"

namespace warpshmem {
namespace {

class NodeProxy final : public Transport, private proxy::FrameLink::Listener {
 public:
  explicit NodeProxy(const TransportContext& context)
      : context_(context),
        rings_(depth(), context.gpu),
        mailboxes_(reinterpret_cast<std::byte*>(context.heap.base()), context.my_pe, pes(), *this),
        responder_(memory_, inbound_, context.gpu, pes(), std::size_t{2} * depth()),
        inbound_(context.gpu),
        outbound_(context.gpu),
        requester_(
            {memory_, buffers_, mailboxes_, nullptr, outbound_, inbound_, context.gpu, false},
            pes()),
        thread_("warpshmem-proxy",
                {[this] { begin_thread(); }, [this] { return step(); },
                 [this](const Error& error) { context_.fail(error.after("proxy: ")); }}) {
    for (unsigned ring = 0; ring < proxy::kRings; ++ring)
      readers_.emplace_back(rings_.queues(), ring);
  }

  [[nodiscard]] TransportId id() const override { return TransportId::proxy; }
  [[nodiscard]] const char* name() const override { return "proxy"; }
  [[nodiscard]] std::string endpoint() const override { return "shared memory, for windows"; }

  Bytes expose(Segment segment) override { return context_.heap.memory().export_handle(segment); }

  Reach probe(int pe, Segment first, ByteView key) override {
    const int slot = context_.place(pe).slot;
    if (pe != context_.my_pe) context_.heap.map_peer(slot, key, first, Deadline::never());
    char* const mailbox = context_.heap.base() + context_.heap.memory().distance_to(slot);
    if (context_.gpu != nullptr) pinnings_.push_back(context_.gpu->pin(mailbox, first.bytes));
    mailboxes_.add_peer(pe, reinterpret_cast<std::byte*>(mailbox));
    return {true, true, {}};
  }

  void attach(int /*pe*/, Segment /*segment*/, ByteView /*key*/) override {}  // probe() has

  void halt() noexcept override {
    const auto paused = thread_.pause();
    is_serving_ = false;
  }

  /// Only the bounce buffer of streams comes here.
  void register_buffer(const LocalBuffer& buffer) override {
    BufferTableWriter(proxy::buffer_table(rings_.queues()),
                      std::bind_front(&KernelAccess::write, context_.kernels))
        .add(buffer, 0);
  }

  std::optional<Segment> reserve_window(std::size_t bytes) override {
    const auto paused = thread_.pause();
    return memory_.windows().reserve(bytes);
  }

  WindowKeys expose_window(WindowPlace place, const LocalBuffer& memory) override {
    const auto paused = thread_.pause();
    return {{}, memory_.windows().add(place, memory, {})};
  }

  void attach_window(int pe, WindowPlace place, ByteView /*keys*/) override {
    const auto paused = thread_.pause();
    memory_.windows().add_part(place.window, pe, {place.part, true, {}});
  }

  void withdraw_window(Segment window) noexcept override {
    const auto paused = thread_.pause();
    memory_.windows().remove(window);
  }

  /// On a GPU, kernels make all calls on windows.
  void publish(Publication& to) override {
    const auto paused = thread_.pause();
    is_serving_ = true;
    (context_.gpu == nullptr ? to.host_queues : to.state.proxy) = rings_.queues();
  }

 private:
  [[nodiscard]] int pes() const { return static_cast<int>(context_.places.size()); }
  [[nodiscard]] std::uint32_t depth() const {
    return std::bit_ceil(static_cast<unsigned>(context_.settings.proxy_depth));
  }

  void on_frame(int pe, ByteView frame, proxy::Mark& done) override {
    proxy::deliver(pe, frame, done, requester_, responder_, inbound_);
  }
  void on_landed(int pe, std::uint32_t sequence) override { requester_.on_landed(pe, sequence); }

  void begin_thread() const {
    if (context_.gpu != nullptr) context_.gpu->enter_thread();
  }

  bool step() {
    if (!is_serving_) return false;
    bool progressed = proxy::take_requests(readers_, requester_);
    progressed |= requester_.work();
    progressed |= mailboxes_.work();
    progressed |= responder_.work();
    progressed |= responder_.reply(mailboxes_);
    for (proxy::RingReader& ring : readers_) progressed |= ring.retire();
    return progressed;
  }

  TransportContext context_;
  std::vector<Undo> pinnings_;
  proxy::HeapMap memory_{{}, {}};  ///< with no pages, so that peers reach only windows
  proxy::BufferMap buffers_;
  proxy::RingSet rings_;
  std::vector<proxy::RingReader> readers_;
  proxy::Mailboxes mailboxes_;
  proxy::Responder responder_;
  // After the buffers, so that their copies end before those go.
  proxy::Mover inbound_;
  proxy::Mover outbound_;
  proxy::Requester requester_;
  bool is_serving_ = false;
  ProgressThread thread_;
};

}  // namespace

Segment node_proxy_segment() { return {0, proxy::Mailboxes::kBytes}; }

std::unique_ptr<Transport> make_node_proxy(const TransportContext& context) {
  return std::make_unique<NodeProxy>(context);
}

}  // namespace warpshmem
