// The GPU and the context that a PE runs on.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/context.h"
#include "runtime/topology/gpu_link.h"
#include "runtime/topology/pci_address.h"

namespace warpshmem {

/// A plain handle. The context belongs to the program, or is a primary one that stays for good.
class Gpu {
 public:
  /// Whether the calling thread has chosen a GPU, as cudaSetDevice does.
  [[nodiscard]] static bool is_selected();

  /// Makes GPU `ordinal` the calling thread's, as cudaSetDevice does.
  static void select(int ordinal);

  /// The calling thread's GPU. Like the CUDA runtime, it takes GPU 0 if none was chosen. For a
  /// green context it gives the primary one, of which that is a part.
  [[nodiscard]] static Gpu current();

  /// The GPUs that this process sees, by ordinal. They have no context and no free_memory().
  [[nodiscard]] static std::vector<Gpu> visible();

  [[nodiscard]] const Context& context() const { return context_; }
  [[nodiscard]] bool has_primary_context() const { return is_primary_; }
  [[nodiscard]] CUdevice device() const { return device_; }
  [[nodiscard]] GpuId id() const;
  [[nodiscard]] std::string name() const;
  [[nodiscard]] PciAddress pci_address() const;
  [[nodiscard]] std::size_t total_memory() const;
  [[nodiscard]] std::size_t free_memory() const;
  /// Whether `address` is in this GPU's own memory.
  [[nodiscard]] bool holds(const void* address) const;
  /// The ordinal of the GPU whose memory has `address`, if that is another.
  [[nodiscard]] std::optional<int> other_holder(const void* address) const;
  /// Throws if `address` is in memory of another GPU that neither our kernels nor the host can use.
  /// The caller holds a ContextScope.
  void require_reach(const void* address) const;
  [[nodiscard]] bool runs_under_mps() const;
  /// Neither says that the machine is set up for it.
  [[nodiscard]] bool has_fabric_handles() const;
  [[nodiscard]] bool has_multicast() const;

  /// Lets kernels and copies of any context use host memory at its own address.
  [[nodiscard]] Undo pin(void* memory, std::size_t bytes) const;

  /// Makes the context's cudaMemset and cudaMemcpy return only when they are done, as NVSHMEM does.
  /// Otherwise a host call or a peer could pass them.
  void make_memory_operations_synchronous() const;

  /// 0 for an attribute that this driver does not know.
  [[nodiscard]] int attribute(CUdevice_attribute which) const;

  /// For a GPU of this machine. What neither the driver nor NVML will confirm counts as absent.
  [[nodiscard]] GpuLink link_to(const GpuId& other) const;

 private:
  Context context_;
  bool is_primary_ = false;
  CUdevice device_ = 0;
};

/// Plain or pinned.
[[nodiscard]] bool is_host_memory(const void* address);

[[nodiscard]] bool is_managed(const void* address);

/// Whether kernels can use `address` as it is, which they cannot for plain host memory.
[[nodiscard]] bool is_gpu_accessible(const void* address);

}  // namespace warpshmem
