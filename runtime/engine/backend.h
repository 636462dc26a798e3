// The choice between the CUDA backend and the CPU backend.
#pragma once

#include "runtime/engine/engine.h"

namespace warpshmem {

enum class Backend : std::uint8_t { cpu, cuda };

/// Applies WARPSHMEM_BACKEND. Throws if it takes a GPU and there is none.
[[nodiscard]] Backend choose_backend(const Settings& settings, bool has_device_code);

/// Whether init can finish now. On the CUDA backend that takes a chosen GPU: the current one, or
/// `device` if that is not negative.
[[nodiscard]] bool select_processor(Backend backend, int device);

[[nodiscard]] std::unique_ptr<Engine> make_engine(Backend backend, const Settings& settings);

}  // namespace warpshmem
