// GPU memory by CUDA's virtual memory management, and the two ways to name it to another process.
#pragma once

#include <array>
#include <map>

#include "runtime/cuda/gpu.h"
#include "runtime/heap/peer_va_range.h"

namespace warpshmem {

using VmmHandle = CUmemGenericAllocationHandle;

/// A CUmemFabricHandle. It is plain data, and valid on every node of an IMEX domain.
using FabricHandle = std::array<std::byte, 64>;

inline constexpr auto kByDescriptor = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
/// CU_MEM_HANDLE_TYPE_FABRIC, from CUDA 12.3 on.
inline constexpr auto kByFabric = static_cast<CUmemAllocationHandleType>(8);

// For memory and for multicast objects. The caller holds a ContextScope, and releases an import.
[[nodiscard]] FileDescriptor export_descriptor(VmmHandle handle);
[[nodiscard]] FabricHandle export_to_fabric(VmmHandle handle);
[[nodiscard]] VmmHandle import_handle(const FileDescriptor& descriptor);
[[nodiscard]] VmmHandle import_handle(FabricHandle exported);

class VmmMapper final : public Mapper {
 public:
  /// Its memory can be shared only in the way that `sharing` names.
  VmmMapper(const Gpu& gpu, CUmemAllocationHandleType sharing);

  Reservation reserve(std::size_t bytes) override;
  Undo commit(char* address, Segment segment) override;
  Undo register_buffer(char* address, Segment segment, void* buffer) override;
  FileDescriptor share(char* address) override;
  Undo map(char* address, Segment segment, const FileDescriptor& memory) override;

  /// The same two by fabric handles.
  [[nodiscard]] FabricHandle share_with_fabric(char* address) const;
  [[nodiscard]] Undo map(char* address, Segment segment, const FabricHandle& memory) const;

  /// For our GPU. The caller holds a ContextScope.
  [[nodiscard]] Undo map_handle(char* address, std::size_t bytes, VmmHandle handle) const;

 private:
  Undo map_own(char* address, std::size_t bytes, VmmHandle handle);
  [[nodiscard]] Undo map_import(char* address, std::size_t bytes, VmmHandle handle) const;

  const Driver& cuda_ = driver();
  Gpu gpu_;
  CUmemAllocationProp properties_{};
  std::map<char*, VmmHandle> handles_;  // of our own mappings
};

}  // namespace warpshmem
