#include "transports/ibgda/ibgda_transport.h"

#include <unistd.h>

#include <list>

#include "runtime/heap/offset_allocator.h"
#include "transports/ibgda/error_monitor.h"
#include "transports/ibgda/self_test.h"

namespace warpshmem {
namespace {

using ibgda::Keys;
using ibgda::Nic;
using ibgda::QueueSet;

/// Of WARPSHMEM_TIMEOUT. The other PEs wait that long, and must hear of a failure to fall back.
constexpr double kSelfTestShare = 0.75;
/// The host's calls are few beside the kernels'.
constexpr std::uint32_t kMostHostDepth = 128;

std::vector<Nic> open_nics(const TransportContext& context) {
  const auto gpu =
      context.gpu == nullptr ? std::nullopt : std::optional(context.gpu->pci_address());
  const int slot = context.place(context.my_pe).slot;
  std::vector<Nic> nics;
  for (const Port& port :
       ibgda::ports_for(ibgda::list_ports(), context.settings, Machine(), gpu, slot)) {
    nics.emplace_back(port, context.settings);
  }
  return nics;
}

class IbgdaTransport final : public Transport {
 public:
  explicit IbgdaTransport(const TransportContext& context)
      : context_(context), nics_(open_nics(context)) {
    const Settings& settings = context.settings;
    QueueSet::Plan plan = {
        .initiator = {context.gpu, context.kernels},
        .nics = nics_,
        .pes = context.places.size(),
        .pairs_per_pe = static_cast<std::uint32_t>(
            round_up(static_cast<std::size_t>(std::max(settings.pairs_per_pe, 1)), nics_.size())),
        .depth = ibgda::ring_depth(static_cast<std::uint32_t>(settings.queue_depth),
                                   static_cast<std::uint32_t>(getpagesize())),
        .handler = settings.nic_handler,
        .heap_span = context.heap_span,
        .heap_in_host_memory = context.heap_in_host_memory,
        .fail = context.fail};
    if (plan.initiator.is_gpu()) {
      if (!context.kernels->orders_nic_writes()) {
        throw Error(Status::not_supported,
                    "this GPU does not show a running kernel a NIC's writes in their order");
      }
      sets_.emplace_back(plan);
      plan.initiator = {};
      plan.nics = plan.nics.first(1);
      plan.pairs_per_pe = 1;
      plan.depth = std::min(plan.depth, kMostHostDepth);
      plan.handler = "auto";
    }
    sets_.emplace_back(plan);
    const Segment window = ibgda::buffer_window(context.heap_span);
    window_.add(window.offset, window.bytes);
    const Segment for_windows = ibgda::window_offsets(context.heap_span);
    window_offsets_.add(for_windows.offset, for_windows.bytes);
  }

  [[nodiscard]] TransportId id() const override { return TransportId::ibgda; }
  [[nodiscard]] const char* name() const override { return "ibgda"; }

  [[nodiscard]] std::vector<std::string> nics() const override {
    std::vector<std::string> names;
    for (const Nic& nic : nics_) names.push_back(nic.port().name());
    return names;
  }
  [[nodiscard]] std::string endpoint() const override {
    std::string text;
    for (const Nic& nic : nics_) add_item(text, ", ", nic.description());
    return text;
  }
  [[nodiscard]] std::string description() const override {
    std::string text = endpoint();
    for (const QueueSet& set : sets_) text += concat("; ", set.description());
    return text;
  }
  [[nodiscard]] std::vector<std::string> busy_queues(const DeviceState& state,
                                                     const WordReader& read) const override {
    return ibgda::describe_busy_pairs(state, read);
  }

  Bytes expose(Segment segment) override {
    withdraw(segment);
    WireWriter writer;
    for (const Segment part : registrations_of(segment)) {
      register_part(part,
                    {context_.heap.base() + part.offset, part.bytes,
                     context_.heap_in_host_memory ? nullptr : context_.gpu},
                    true);
      for (const auto& region : regions_.at(part.offset)) writer.put(big_endian(region->rkey));
    }
    if (monitor_) return writer.take();
    for (const Nic& nic : nics_) writer.put(nic.address());
    for (const QueueSet& set : sets_) writer.put_bytes(set.connect_info());
    return writer.take();
  }

  Reach probe(int pe, Segment first, ByteView key) override {
    WireReader reader(key);
    first_ = first;
    first_keys_[pe] = read_keys(reader);
    attach(pe, first, key);
    try {
      std::vector<ibgda::Path> paths;
      paths.reserve(nics_.size());
      for (const Nic& nic : nics_) paths.push_back(nic.path_to(reader.get<ibgda::PortAddress>()));
      for (QueueSet& set : sets_) {
        set.connect(context_.my_pe, pe, paths, first_keys_[pe], reader.get_bytes());
      }
    } catch (const Error& error) {
      throw Error(error.status(), "connecting to ", name_of(pe), ": ", error.what());
    }
    return {true, true, {}};
  }

  /// The host reads from every PE, and each queue set tests every verb on the next PE.
  void verify() override {
    const Deadline deadline = Deadline::after(context_.settings.timeout * kSelfTestShare);
    const auto next = static_cast<std::uint32_t>(context_.my_pe + 1) %
                      static_cast<std::uint32_t>(context_.places.size());
    for (const QueueSet& set : sets_) {
      // The first segment is filled in only after this.
      const auto scratch = [&](std::uint32_t pair) {
        return ibgda::Region{first_.offset, first_keys_.at(set.peer_of(pair))[set.rail_of(pair)]};
      };
      ibgda::SelfTest test(set, deadline, context_.has_job_ended,
                           [this](int pe) { return name_of(pe); });
      test.read_from_all(scratch);
      for (std::uint32_t rail = 0; rail < set.queues().rails; ++rail) {
        const std::uint32_t pair = next * set.queues().pairs_per_pe + rail;
        ibgda::Region place = scratch(pair);
        // Apart from the others' trials, whose results must not pass for this one's.
        place.address += ++trials_ * ibgda::SelfTest::kScratchBytes;
        test.test_verbs(pair, place, rail == 0);
      }
    }
    first_keys_.clear();
  }

  void attach(int pe, Segment segment, ByteView key) override {
    WireReader reader(key);
    for (const Segment part : registrations_of(segment)) {
      const Keys keys = read_keys(reader);
      for (QueueSet& set : sets_) set.keys().set_remote(part, pe, of_rails(set, keys));
    }
  }

  void withdraw(Segment segment) noexcept override {
    for (const Segment part : registrations_of(segment)) {
      for (QueueSet& set : sets_) set.keys().remove(part);
      regions_.erase(part.offset);
    }
  }

  void register_buffer(const LocalBuffer& buffer) override {
    for (QueueSet& set : sets_) set.keys().buffers().require_room();
    const std::size_t inset = address_bits(buffer.start) % kHeapPage;
    const std::size_t span = round_up(inset + buffer.bytes, kHeapPage);
    const std::optional<std::size_t> offset = window_.allocate(span, kHeapPage);
    if (!offset) {
      throw Error(Status::out_of_memory, "the keys cover at most ",
                  format_bytes(ibgda::buffer_window(0).bytes), " in all");
    }
    const Segment pages = buffers_[buffer.start] = {*offset, span};
    const std::vector<Segment> parts = registrations_of(pages);
    for (auto part = parts.begin(); const LocalBuffer& memory : registrations_of(buffer)) {
      register_part(*part++,
                    {memory.start, memory.bytes, memory.is_on_host() ? nullptr : context_.gpu},
                    false);
    }
    const std::uint64_t shift =
        address_bits(context_.heap.base()) + pages.offset + inset - address_bits(buffer.start);
    for (QueueSet& set : sets_) set.keys().buffers().add(buffer, shift);
  }

  void unregister_buffer(const LocalBuffer& buffer) override {
    for (QueueSet& set : sets_) set.keys().buffers().remove(buffer);
    if (const auto pages = buffers_.extract(buffer.start)) {
      withdraw(pages.mapped());
      window_.free(pages.mapped().offset);
    }
  }

  std::optional<Segment> reserve_window(std::size_t bytes) override {
    const std::optional<std::size_t> offset = window_offsets_.allocate(bytes, kHeapPage);
    return offset ? std::optional(Segment{*offset, bytes}) : std::nullopt;
  }

  /// A chunk that only peers' memory reaches into has no local key.
  WindowKeys expose_window(WindowPlace place, const LocalBuffer& memory) override {
    const std::vector<LocalBuffer> own =
        memory.bytes == 0 ? std::vector<LocalBuffer>() : registrations_of(memory);
    WireWriter writer;
    for (std::size_t index = 0; const Segment chunk : registrations_of(place.window)) {
      Keys local(nics_.size());
      for (std::size_t rail = 0; index < own.size() && rail < nics_.size(); ++rail) {
        const ibgda::Range range = {own[index].start, own[index].bytes,
                                    memory.is_on_host() ? nullptr : context_.gpu};
        const ibgda::MemoryRegion& region = regions_[chunk.offset].emplace_back(
            nics_[rail].register_payload(range, std::max(chunk.offset, place.part.offset), true));
        local[rail] = big_endian(region->lkey);
        writer.put(big_endian(region->rkey));
      }
      for (QueueSet& set : sets_) set.keys().add(chunk, of_rails(set, local));
      ++index;
    }
    return {writer.take(),
            address_bits(context_.heap.base()) + place.part.offset - address_bits(memory.start)};
  }

  void attach_window(int pe, WindowPlace place, ByteView keys) override {
    attach(pe, {place.window.offset, place.part.end() - place.window.offset}, keys);
  }

  void withdraw_window(Segment window) noexcept override {
    withdraw(window);
    window_offsets_.free(window.offset);
  }

  void publish(Publication& to) override {
    to.state.ibgda = sets_.front().queues();
    to.host_ibgda = sets_.back().queues();
    std::vector<const QueueSet*> sets;
    for (const QueueSet& set : sets_) sets.push_back(&set);
    monitor_.emplace(std::move(sets), context_.settings.timeout,
                     [this](const QueueSet& set, std::uint32_t pair, const std::string& cause) {
                       context_.await_other_cause();
                       context_.fail(Error(Status::internal, "ibgda: a request of ",
                                           set.initiator().is_gpu() ? "a kernel" : "the host",
                                           " through ", set.nic_of(pair).port().name(), " to ",
                                           name_of(set.peer_of(pair)), " failed: ", cause));
                     });
  }

 private:
  [[nodiscard]] std::string name_of(int pe) const {
    return concat("PE ", pe, " on ", context_.place(pe).host);
  }

  /// Requests name `range` by offsets in the pages of `part`. A buffer may start inside the first.
  void register_part(Segment part, ibgda::Range range, bool is_heap) {
    const std::size_t first = part.offset + (is_heap ? 0 : address_bits(range.start) % kHeapPage);
    Keys local;
    for (const Nic& nic : nics_) {
      const ibgda::MemoryRegion& region =
          regions_[part.offset].emplace_back(nic.register_payload(range, first, is_heap));
      local.push_back(big_endian(region->lkey));
    }
    for (QueueSet& set : sets_) set.keys().add(part, of_rails(set, local));
  }

  [[nodiscard]] Keys read_keys(WireReader& reader) const {
    Keys keys(nics_.size());
    for (std::uint32_t& key : keys) key = reader.get<std::uint32_t>();
    return keys;
  }
  static Keys of_rails(const QueueSet& set, Keys keys) {
    keys.resize(set.queues().rails);
    return keys;
  }

  // In the order of their making, since each uses those before it.
  TransportContext context_;
  std::vector<Nic> nics_;
  std::map<std::size_t, std::vector<ibgda::MemoryRegion>> regions_;  // by heap offset
  std::list<QueueSet> sets_;  // the kernels', if there is a GPU, and then the host's
  OffsetAllocator window_{kHeapPage};
  std::map<const char*, Segment> buffers_;  // the pages of each in the window
  OffsetAllocator window_offsets_{kHeapPage};
  Segment first_;
  std::map<int, Keys> first_keys_;  // until the self-test has run
  std::size_t trials_ = 0;
  std::optional<ibgda::ErrorMonitor> monitor_;  // once it is in use
};

}  // namespace

std::unique_ptr<Transport> make_ibgda_transport(const TransportContext& context) {
  return std::make_unique<IbgdaTransport>(context);
}

}  // namespace warpshmem
