// Two CUDA calls that the model must see, caught where the program looks them up with dlsym.
#pragma once

#include <cstdint>
#include <optional>

namespace warpshmem::nic_model {

/// The name of the memory files whose pages stand for UARs.
inline constexpr char kUarFileName[] = "nic-model-uar";

struct ExportedRange {
  std::uint64_t address;
  std::uint64_t bytes;
};

/// The GPU memory behind `fd`, if cuMemGetHandleForAddressRange returned that descriptor.
std::optional<ExportedRange> exported_range(int fd);

}  // namespace warpshmem::nic_model
