// Which PEs share a machine.
#pragma once

#include <cstddef>
#include <string>

namespace warpshmem {

/// Equal for two processes exactly if they share a kernel.
[[nodiscard]] std::string machine_identity();

/// Equal for two processes exactly if they share a kernel and a network namespace, which is what
/// passing a heap's descriptor needs. Host names prove neither.
[[nodiscard]] std::string node_identity();

[[nodiscard]] std::size_t host_memory_total();

}  // namespace warpshmem
