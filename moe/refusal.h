// The error for an argument that a call cannot take.
#pragma once

#include <string>
#include <type_traits>

#include "warpshmem_moe.hpp"

namespace warpshmem::moe {

template <class... Parts>
[[nodiscard]] Error refusal(const Parts&... parts) {
  std::string message;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      message += std::to_string(part);
    } else {
      message += part;
    }
  };
  (append(parts), ...);
  return {NVSHMEMX_ERROR_INVALID_VALUE, message};
}

}  // namespace warpshmem::moe
