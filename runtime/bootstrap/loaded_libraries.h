// The shared libraries that the program has loaded, whether or not their symbols are global.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpshmem {

/// The paths of those whose file name starts with `prefix`, in the order of loading.
[[nodiscard]] std::vector<std::string> loaded_libraries(std::string_view prefix);

}  // namespace warpshmem
