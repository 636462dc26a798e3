// One reliable, connectionless libfabric endpoint, with its provider's rules kept in one place.
// One thread at a time may use it.
#pragma once

#include <rdma/fi_endpoint.h>
#include <sys/socket.h>

#include <functional>

#include "runtime/base/error.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/wire.h"
#include "transports/proxy/descriptor_monitor.h"
#include "transports/proxy/provider.h"
#include "transports/proxy/shm_file.h"

namespace warpshmem::proxy {

struct CloseFid {
  template <class Object>
  void operator()(Object* object) const {
    fi_close(&object->fid);
  }
};
template <class Object>
using Fid = std::unique_ptr<Object, CloseFid>;

/// What a peer needs for RMA on a region.
struct RemoteKey {
  std::uint64_t key = 0;
  std::uint64_t start = 0;  ///< the address that the provider knows the first byte by
};

/// Registered memory. It must go before its Endpoint, whose close() may end it sooner.
struct Region {
  std::shared_ptr<Fid<fid_mr>> handle;
  void* descriptor = nullptr;
  RemoteKey remote;
};

/// Memory of a CUDA device.
struct GpuMemory {
  int ordinal;
  FileDescriptor dma_buf;  ///< may be none
};

/// An operation in flight. It must not move until `done` has run.
struct Operation {
  fi_context2 provider_scratch{};
  /// Gets the length of a received message, and 0 or a positive libfabric error.
  std::function<void(std::size_t bytes, int error)> done;
};

class Endpoint {
 public:
  /// Operations that may be in flight at once.
  static constexpr std::size_t kMostOperations = 512;

  Endpoint(DeviceInfo device, int pes, ShmShare shm_share = ShmShare::all);

  /// As in "tcp;ofi_rxm on eth0".
  [[nodiscard]] std::string description() const;
  [[nodiscard]] const fi_info& device() const { return *device_; }
  [[nodiscard]] std::size_t largest_message() const { return largest_message_; }
  [[nodiscard]] std::size_t largest_transfer() const { return largest_transfer_; }
  [[nodiscard]] bool has_rma() const;
  [[nodiscard]] bool has_gpu_rma() const { return has_rma() && (device_->caps & FI_HMEM) != 0; }
  /// Whether such RMA may make CUDA calls.
  [[nodiscard]] bool may_call_cuda() const { return may_call_cuda_; }
  /// Whether even the local side of an operation on host memory must be registered.
  [[nodiscard]] bool needs_local_descriptors() const { return has_mode(FI_MR_LOCAL); }

  [[nodiscard]] Bytes address() const;
  void add_peer(int pe, ByteView address);
  /// Where `pe` takes connections, if the provider runs over TCP.
  [[nodiscard]] std::optional<sockaddr_storage> tcp_address_of(int pe) const;
  /// Whether peers find it by a file, which each opens no later than at its first operation.
  [[nodiscard]] bool has_file() const { return file_.has_value(); }
  void remove_file() { file_.reset(); }

  /// For our own messages and reads: no peer can reach it.
  [[nodiscard]] Region register_buffers(void* memory, std::size_t bytes);
  /// For our own RMA: no peer can reach it.
  [[nodiscard]] Region register_local(void* memory, std::size_t bytes, const GpuMemory* gpu);
  /// For RMA, by us and by whoever has the key.
  [[nodiscard]] Region expose(void* memory, std::size_t bytes, const GpuMemory* gpu = nullptr);

  // Each gives false if the provider has no room now; poll() and try again.
  [[nodiscard]] bool receive(std::span<std::byte> buffer, void* descriptor, Operation& operation);
  [[nodiscard]] bool send(int pe, ByteView message, void* descriptor, Operation& operation);
  /// Done when the data is in the peer's memory, or with a NIC perhaps only in the peer's NIC.
  [[nodiscard]] bool write(int pe, std::span<std::byte> local, void* descriptor, RemoteKey remote,
                           Operation& operation);
  [[nodiscard]] bool read(int pe, std::span<std::byte> local, void* descriptor, RemoteKey remote,
                          Operation& operation);

  /// Lets the provider work, ends the operations that are done, and tells whether any were.
  bool poll();

  /// Call it often. Throws if a connection cannot be made for lack of descriptors.
  void watch_descriptors();

  /// For the `done` of an operation that has failed with `error`.
  [[nodiscard]] Error link_failure(int pe, int error) const;

  /// Stops all operations in flight, so that their memory and regions can go.
  void close();

 private:
  [[nodiscard]] bool has_mode(int mode) const {
    return (device_->domain_attr->mr_mode & mode) != 0;
  }
  [[nodiscard]] Region make_region(void* memory, std::size_t bytes, std::uint64_t access,
                                   const GpuMemory* gpu);
  [[nodiscard]] bool transfer(bool writes, int pe, std::span<std::byte> local, void* descriptor,
                              RemoteKey remote, Operation& operation);
  [[nodiscard]] bool was_taken(ssize_t result, Operation& operation);
  [[nodiscard]] bool finish_failed_operation();

  DeviceInfo device_;
  std::optional<ShmFile> file_;
  Undo leftover_sockets_;
  Fid<fid_fabric> fabric_;
  Fid<fid_domain> domain_;
  Fid<fid_cq> completions_;
  Fid<fid_av> address_table_;
  Fid<fid_ep> endpoint_;
  std::optional<DescriptorMonitor> descriptor_monitor_;
  std::vector<fi_addr_t> peers_;
  std::vector<std::weak_ptr<Fid<fid_mr>>> bound_regions_;
  std::size_t largest_message_ = 0;
  std::size_t largest_transfer_ = 0;
  bool may_call_cuda_ = false;
  std::string failure_detail_;  ///< the provider's own words, while a failed operation ends
};

}  // namespace warpshmem::proxy
