#include "transports/proxy/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <array>

#include "runtime/base/token.h"
#include "transports/gpu_access.h"
#include "transports/proxy/endpoint_options.h"

namespace warpshmem::proxy {
namespace {

template <class Object, class Open>
Fid<Object> open_fid(const char* action, Open open) {
  Object* object = nullptr;
  check_fabric(open(&object), action);
  return Fid<Object>(object);
}

bool was_accepted(ssize_t result, const char* action) {
  if (result == -FI_EAGAIN) return false;
  check_fabric(result, action);
  return true;
}

/// A first operation towards a peer connects to it, which fails at once while a link is down.
bool is_outage(ssize_t result) {
  return result == -FI_ENETDOWN || result == -FI_ENETUNREACH || result == -FI_EHOSTUNREACH;
}

// The provider's scratch space comes first, so its address is the operation's.
void* context_of(Operation& operation) { return &operation.provider_scratch; }
Operation& operation_of(void* context) { return *static_cast<Operation*>(context); }

/// The key is all that keeps other processes from the heap.
std::uint64_t random_key(std::size_t key_bytes) {
  const std::size_t bits = key_bytes == 0 || key_bytes >= 8 ? 63 : 8 * key_bytes;
  return random_word() >> (64 - bits);
}

int register_dma_buf([[maybe_unused]] fid_domain* domain, [[maybe_unused]] fi_mr_attr attributes,
                     [[maybe_unused]] const GpuMemory& gpu, [[maybe_unused]] fid_mr** region) {
#ifdef FI_MR_DMABUF
  if (gpu.dma_buf && libfabric().api_version() >= FI_VERSION(1, 20)) {
    char* const start = static_cast<char*>(attributes.mr_iov->iov_base);
    const std::size_t inset = dma_buf_offset(start);
    const fi_mr_dmabuf buffer = {gpu.dma_buf.get(), inset, attributes.mr_iov->iov_len,
                                 start - inset};
    attributes.dmabuf = &buffer;
    return fi_mr_regattr(domain, &attributes, FI_MR_DMABUF, region);
  }
#endif
  return -FI_ENOSYS;
}

}  // namespace

Endpoint::Endpoint(DeviceInfo device, int pes, ShmShare shm_share)
    : device_(std::move(device)), peers_(static_cast<std::size_t>(pes), FI_ADDR_NOTAVAIL) {
  const Undo handlers = keep_signal_handlers();
  if (std::string_view(device_->fabric_attr->prov_name) == "shm") {
    name_file(*device_, file_.emplace().name());
  }
  // Only RMA writes need delivery completion. Messages have our own acknowledgements.
  device_->tx_attr->op_flags = FI_COMPLETION;
  fabric_ = open_fid<fid_fabric>("opening the fabric", [&](auto** out) {
    return libfabric().fabric(device_->fabric_attr, out, nullptr);
  });
  domain_ = open_fid<fid_domain>("opening the device", [&](auto** out) {
    return fi_domain(fabric_.get(), device_.get(), out, nullptr);
  });
  completions_ = open_fid<fid_cq>("making a completion queue", [&](auto** out) {
    fi_cq_attr attributes{};
    attributes.size = 2 * kMostOperations;
    attributes.format = FI_CQ_FORMAT_MSG;
    attributes.wait_obj = FI_WAIT_NONE;
    return fi_cq_open(domain_.get(), &attributes, out, nullptr);
  });
  address_table_ = open_fid<fid_av>("making an address table", [&](auto** out) {
    fi_av_attr attributes{};
    attributes.type = FI_AV_TABLE;
    attributes.count = peers_.size();
    return fi_av_open(domain_.get(), &attributes, out, nullptr);
  });
  endpoint_ = open_fid<fid_ep>("making an endpoint", [&](auto** out) {
    return fi_endpoint(domain_.get(), device_.get(), out, nullptr);
  });
  check_fabric(fi_ep_bind(endpoint_.get(), &completions_->fid, FI_TRANSMIT | FI_RECV),
               "binding the completion queue");
  check_fabric(fi_ep_bind(endpoint_.get(), &address_table_->fid, 0), "binding the address table");
  may_call_cuda_ = has_gpu_rma() && !forbid_cuda_calls(*endpoint_, device_->fabric_attr->prov_name);
  const auto enable = [&](const char* action) { check_fabric(fi_enable(endpoint_.get()), action); };
  if (file_) {
    file_->allocate([&] { enable("making a file in /dev/shm"); }, pes, shm_share);
  } else {
    enable("enabling the endpoint");
  }
  const std::size_t largest = device_->ep_attr->max_msg_size;
  largest_message_ = size_limit(*endpoint_, EndpointOption::max_message_size, largest);
  largest_transfer_ = size_limit(*endpoint_, EndpointOption::max_rma_size, largest);
  if (runs_over_tcp(device_->fabric_attr->prov_name)) descriptor_monitor_.emplace(address());
}

/// A region that is bound to the endpoint has to close before it, and any other after it.
void Endpoint::close() {
  for (const auto& bound : bound_regions_) {
    if (const auto region = bound.lock()) region->reset();
  }
  if (descriptor_monitor_) leftover_sockets_ = descriptor_monitor_->close_leftovers_later();
  descriptor_monitor_.reset();
  endpoint_.reset();
}

std::string Endpoint::description() const {
  const std::string provider = device_->fabric_attr->prov_name;
  const std::string name = device_->domain_attr->name;
  return name == provider ? provider : concat(provider, " on ", name);
}

bool Endpoint::has_rma() const {
  return (device_->caps & FI_RMA) != 0 &&
         device_->domain_attr->mr_key_size <= sizeof(std::uint64_t);
}

Bytes Endpoint::address() const {
  Bytes name(256);
  std::size_t length = name.size();
  check_fabric(fi_getname(&endpoint_->fid, name.data(), &length), "reading the endpoint's address");
  name.resize(length);
  return name;
}

void Endpoint::add_peer(int pe, ByteView address) {
  // Some providers read a whole name's worth, and some up to a terminating zero.
  Bytes padded(address.begin(), address.end());
  padded.resize(padded.size() + 256);
  const int added = fi_av_insert(address_table_.get(), padded.data(), 1,
                                 &peers_[static_cast<std::size_t>(pe)], 0, nullptr);
  check_fabric(added == 0 ? -FI_EADDRNOTAVAIL : added, "taking in its address");
}

std::optional<sockaddr_storage> Endpoint::tcp_address_of(int pe) const {
  const fi_addr_t peer = peers_[static_cast<std::size_t>(pe)];
  if (!runs_over_tcp(device_->fabric_attr->prov_name) || peer == FI_ADDR_NOTAVAIL) return {};
  sockaddr_storage address{};
  std::size_t length = sizeof address;
  check_fabric(fi_av_lookup(address_table_.get(), peer, &address, &length), "reading its address");
  return address;
}

Region Endpoint::register_buffers(void* memory, std::size_t bytes) {
  if (!needs_local_descriptors()) return {};
  return make_region(memory, bytes, FI_SEND | FI_RECV | FI_READ, nullptr);
}

Region Endpoint::register_local(void* memory, std::size_t bytes, const GpuMemory* gpu) {
  if (gpu == nullptr && !needs_local_descriptors()) return {};
  return make_region(memory, bytes, FI_READ | FI_WRITE, gpu);
}

Region Endpoint::expose(void* memory, std::size_t bytes, const GpuMemory* gpu) {
  return make_region(memory, bytes, FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, gpu);
}

Region Endpoint::make_region(void* memory, std::size_t bytes, std::uint64_t access,
                             const GpuMemory* gpu) {
  const iovec range = {memory, bytes};
  fi_mr_attr attributes{};
  attributes.mr_iov = &range;
  attributes.iov_count = 1;
  attributes.access = access;
  attributes.requested_key = random_key(device_->domain_attr->mr_key_size);
  if (gpu != nullptr) {
    attributes.iface = FI_HMEM_CUDA;
    attributes.device.cuda = gpu->ordinal;
  }
  Fid<fid_mr> opened = open_fid<fid_mr>("registering memory", [&](auto** out) {
    if (gpu != nullptr && register_dma_buf(domain_.get(), attributes, *gpu, out) == 0) return 0;
    return fi_mr_regattr(domain_.get(), &attributes, 0, out);
  });
  fid_mr* const region = opened.get();
  const auto handle = std::make_shared<Fid<fid_mr>>(std::move(opened));
  if (has_mode(FI_MR_ENDPOINT)) {
    check_fabric(fi_mr_bind(region, &endpoint_->fid, 0), "binding registered memory");
    check_fabric(fi_mr_enable(region), "enabling registered memory");
    std::erase_if(bound_regions_, [](const auto& bound) { return bound.expired(); });
    bound_regions_.push_back(handle);
  }
  const std::uint64_t start =
      has_mode(FI_MR_VIRT_ADDR) ? reinterpret_cast<std::uint64_t>(memory) : 0;
  return {handle, fi_mr_desc(region), {fi_mr_key(region), start}};
}

bool Endpoint::receive(std::span<std::byte> buffer, void* descriptor, Operation& operation) {
  return was_accepted(fi_recv(endpoint_.get(), buffer.data(), buffer.size(), descriptor,
                              FI_ADDR_UNSPEC, context_of(operation)),
                      "posting a receive buffer");
}

/// A failure to start is told like a failure to finish.
bool Endpoint::was_taken(ssize_t result, Operation& operation) {
  if (result == -FI_EAGAIN || is_outage(result)) return false;
  if (descriptor_monitor_ && (result == -FI_EMFILE || result == -ENFILE)) {
    descriptor_monitor_->note_failed_connect();
    return false;
  }
  if (result < 0) operation.done(0, static_cast<int>(-result));
  return true;
}

void Endpoint::watch_descriptors() {
  if (descriptor_monitor_) descriptor_monitor_->look();
}

bool Endpoint::send(int pe, ByteView message, void* descriptor, Operation& operation) {
  const ssize_t result = fi_send(endpoint_.get(), message.data(), message.size(), descriptor,
                                 peers_[static_cast<std::size_t>(pe)], context_of(operation));
  return was_taken(result, operation);
}

bool Endpoint::write(int pe, std::span<std::byte> local, void* descriptor, RemoteKey remote,
                     Operation& operation) {
  return transfer(true, pe, local, descriptor, remote, operation);
}

bool Endpoint::read(int pe, std::span<std::byte> local, void* descriptor, RemoteKey remote,
                    Operation& operation) {
  return transfer(false, pe, local, descriptor, remote, operation);
}

bool Endpoint::transfer(bool writes, int pe, std::span<std::byte> local, void* descriptor,
                        RemoteKey remote, Operation& operation) {
  const iovec here = {local.data(), local.size()};
  const fi_rma_iov there = {remote.start, local.size(), remote.key};
  const fi_msg_rma message = {
      &here, &descriptor,           1, peers_[static_cast<std::size_t>(pe)], &there,
      1,     context_of(operation), 0};
  const ssize_t result =
      writes ? fi_writemsg(endpoint_.get(), &message, FI_COMPLETION | FI_DELIVERY_COMPLETE)
             : fi_readmsg(endpoint_.get(), &message, FI_COMPLETION);
  return was_taken(result, operation);
}

Error Endpoint::link_failure(int pe, int error) const {
  return Error(Status::internal, "the link to PE ", pe, " failed: ", libfabric().strerror(error),
               failure_detail_.empty() ? "" : concat(" (", failure_detail_, ")"));
}

bool Endpoint::finish_failed_operation() {
  fi_cq_err_entry failure{};
  const ssize_t read = fi_cq_readerr(completions_.get(), &failure, 0);
  if (!was_accepted(read, "reading a failed completion")) return false;
  // With no context, it is a peer's or an unknown sender's operation that failed.
  if (failure.op_context == nullptr) return true;
  const int error = failure.err == 0 ? FI_EIO : std::abs(failure.err);
  // A NIC's faults all share a few general codes.
  if (failure.prov_errno != 0 && std::abs(failure.prov_errno) != error) {
    std::array<char, 512> text{};
    const char* const detail = fi_cq_strerror(completions_.get(), failure.prov_errno,
                                              failure.err_data, text.data(), text.size() - 1);
    if (detail != nullptr) failure_detail_ = detail;
  }
  operation_of(failure.op_context).done(0, error);
  failure_detail_.clear();
  return true;
}

bool Endpoint::poll() {
  std::array<fi_cq_msg_entry, 32> entries;
  const ssize_t count = fi_cq_read(completions_.get(), entries.data(), entries.size());
  if (count == -FI_EAVAIL) return finish_failed_operation();
  if (!was_accepted(count, "reading completions")) return false;
  for (const fi_cq_msg_entry& entry : std::span(entries).first(static_cast<std::size_t>(count))) {
    if (entry.op_context != nullptr) operation_of(entry.op_context).done(entry.len, 0);
  }
  return count != 0;
}

}  // namespace warpshmem::proxy
