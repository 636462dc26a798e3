#include "transports/ibgda/ibgda_transport.h"

#include <list>

#include "runtime/heap/offset_allocator.h"
#include "transports/ibgda/dc_targets.h"
#include "transports/ibgda/error_monitor.h"
#include "transports/ibgda/self_test.h"

namespace warpshmem {
namespace {

using ibgda::Keys;
using ibgda::Nic;
using ibgda::QueueSet;

/// Of WARPSHMEM_TIMEOUT. The other PEs wait that long, and must hear of a failure to fall back.
constexpr double kSelfTestShare = 0.75;

std::vector<ibgda::QueueCounts> counts_for(const TransportContext& context, bool may_use_dc) {
  return ibgda::count_queues(context.settings, context.places.size(), context.kernels != nullptr,
                             may_use_dc);
}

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
  IbgdaTransport(const TransportContext& context, bool may_use_dc)
      : context_(context), nics_(open_nics(context)) {
    if (context.kernels != nullptr && !context.kernels->orders_nic_writes()) {
      throw Error(Status::not_supported,
                  "this GPU does not show a running kernel a NIC's writes in their order");
    }
    const Settings& settings = context.settings;
    if (may_use_dc && ibgda_prefers_dc(context)) {
      for (const Nic& nic : nics_) {
        targets_.emplace_back(nic, static_cast<std::size_t>(settings.dc_targets));
      }
    }
    for (const ibgda::QueueCounts& counts : counts_for(context, may_use_dc)) {
      const bool is_first = sets_.empty();
      sets_.emplace_back(
          QueueSet::Plan{.initiator = is_first ? ibgda::Initiator{context.gpu, context.kernels}
                                               : ibgda::Initiator{},
                         .nics = std::span(nics_).first(counts.rails),
                         .pes = context.places.size(),
                         .counts = counts,
                         .handler = is_first ? settings.nic_handler : "auto",
                         .heap_span = context.heap_span,
                         .heap_in_host_memory = context.heap_in_host_memory,
                         .fail = context.fail});
    }
    const Segment window = ibgda::buffer_window(context.heap_span);
    window_.add(window.offset, window.bytes);
    const Segment for_windows = ibgda::window_offsets(context.heap_span);
    window_offsets_.add(for_windows.offset, for_windows.bytes);
  }

  [[nodiscard]] TransportId id() const override { return TransportId::ibgda; }
  [[nodiscard]] const char* name() const override { return "ibgda"; }

  [[nodiscard]] std::vector<std::string> nics() const override {
    std::vector<std::string> names;
    names.reserve(nics_.size());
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
    for (const ibgda::DcTargets& targets : targets_) writer.put_bytes(targets.connect_info());
    return writer.take();
  }

  Reach probe(int pe, Segment first, ByteView key) override {
    WireReader reader(key);
    first_ = first;
    Peer& peer = peers_[pe] = {read_keys(reader), {}};
    attach(pe, first, key);
    connecting_to(pe, [&] {
      for (const Nic& nic : nics_)
        peer.paths.push_back(nic.path_to(reader.get<ibgda::PortAddress>()));
      std::vector<std::vector<mlx5_wqe_av>> by_rail(targets_.size());
      for (std::size_t rail = 0; rail < targets_.size(); ++rail) {
        by_rail[rail] = targets_[rail].address_vectors(peer.paths[rail], reader.get_bytes());
      }
      for (QueueSet& set : sets_) {
        if (set.is_dc()) set.connect_dc(pe, by_rail, peer.first_keys);
      }
    });
    return {true, true, {}};
  }

  [[nodiscard]] Bytes connection_pieces() const override {
    WireWriter numbers;
    for (int pe = 0; pe < std::ssize(context_.places); ++pe) {
      for (const QueueSet& set : sets_) {
        if (!set.is_dc()) set.write_numbers(pe, numbers);
      }
    }
    return numbers.take();
  }

  void connect(ByteView pieces) override {
    WireReader numbers(pieces);
    for (int pe = 0; pe < std::ssize(context_.places); ++pe) {
      const Peer& peer = peers_.at(pe);
      connecting_to(pe, [&] {
        for (QueueSet& set : sets_) {
          if (!set.is_dc()) set.connect_rc(pe, peer.paths, peer.first_keys, numbers);
        }
      });
    }
  }

  /// The host reads from every PE, and each queue set tests every verb on the next PE.
  void verify() override {
    const Deadline deadline = Deadline::after(context_.settings.timeout * kSelfTestShare);
    const auto next = static_cast<std::uint32_t>(context_.my_pe + 1) %
                      static_cast<std::uint32_t>(context_.places.size());
    for (const QueueSet& set : sets_) {
      // The first segment is filled in only after this.
      const auto scratch = [&](std::uint32_t endpoint) {
        return ibgda::Region{first_.offset,
                             peers_.at(set.peer_of(endpoint)).first_keys[set.rail_of(endpoint)]};
      };
      ibgda::SelfTest test(set, deadline, context_.has_job_ended,
                           [this](int pe) { return name_of(pe); });
      // Each PE starts with itself, so that they do not all read from one at once.
      test.read_from_all(context_.my_pe, scratch);
      for (std::uint32_t rail = 0; rail < set.queues().rails; ++rail) {
        const std::uint32_t endpoint = next * set.queues().pairs_per_pe + rail;
        ibgda::Region place = scratch(endpoint);
        // Apart from the others' trials, whose results must not pass for this one's.
        place.address += ++trials_ * ibgda::SelfTest::kScratchBytes;
        test.test_verbs(endpoint, place, rail == 0);
      }
      set.forget_activity();  // every trial ends with a read
    }
    peers_.clear();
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
    monitor_.emplace(
        std::move(sets), context_.settings.timeout,
        [this](const QueueSet& set, std::uint32_t pair, std::optional<int> pe,
               const std::string& cause) {
          context_.await_other_cause();
          context_.fail(Error(Status::internal, "ibgda: a request of ",
                              set.initiator().is_gpu() ? "a kernel" : "the host", " through ",
                              set.nic_of(pair).port().name(), " to ",
                              pe ? name_of(*pe) : concat("a PE of DC initiator ", pair),
                              " failed: ", cause));
        });
  }

 private:
  /// What is kept of a PE until the self-test has run.
  struct Peer {
    Keys first_keys;
    std::vector<ibgda::Path> paths;  ///< by rail
  };

  void connecting_to(int pe, const std::function<void()>& step) const {
    try {
      step();
    } catch (const Error& error) {
      throw Error(error.status(), "connecting to ", name_of(pe), ": ", error.what());
    }
  }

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
  std::vector<ibgda::DcTargets> targets_;                            // by rail, if any set takes DC
  std::list<QueueSet> sets_;  // the kernels', if there is a GPU, and then the host's
  OffsetAllocator window_{kHeapPage};
  std::map<const char*, Segment> buffers_;  // the pages of each in the window
  OffsetAllocator window_offsets_{kHeapPage};
  Segment first_;
  std::map<int, Peer> peers_;
  std::size_t trials_ = 0;
  std::optional<ibgda::ErrorMonitor> monitor_;  // once it is in use
};

}  // namespace

bool ibgda_prefers_dc(const TransportContext& context) {
  return std::ranges::any_of(counts_for(context, true), &ibgda::QueueCounts::is_dc);
}

std::unique_ptr<Transport> make_ibgda_transport(const TransportContext& context, bool may_use_dc) {
  return std::make_unique<IbgdaTransport>(context, may_use_dc);
}

}  // namespace warpshmem
