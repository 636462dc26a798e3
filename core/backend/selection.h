// The choice between the CUDA backend and the CPU backend.
#pragma once

#include "core/backend/device.h"

namespace warpshmem {

enum class Backend : std::uint8_t { cpu, cuda };

/// Applies WARPSHMEM_BACKEND. Throws if it takes a GPU and there is none.
[[nodiscard]] Backend choose_backend(const Settings& settings, bool has_device_code);

/// Whether init can finish now. On the CUDA backend that takes a chosen GPU: the current one, or
/// `device` if that is not negative.
[[nodiscard]] bool select_processor(Backend backend, int device);

/// The kind of heap on the CUDA backend.
[[nodiscard]] HeapKind gpu_heap_kind(const Settings& settings);

/// Whether the transports' threads copy in a CUDA context of their own. A heap shared by CUDA IPC
/// is mapped in the program's context alone, so a stream of another could not store to it.
[[nodiscard]] bool proxy_owns_context(const Settings& settings);

[[nodiscard]] std::unique_ptr<Device> make_device(Backend backend, const Settings& settings,
                                                  bool has_abort_flag);

}  // namespace warpshmem
