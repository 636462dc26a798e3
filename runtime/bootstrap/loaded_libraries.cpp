#include "runtime/bootstrap/loaded_libraries.h"

#include <link.h>

namespace warpshmem {

std::vector<std::string> loaded_libraries(std::string_view prefix) {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t, void* found) {
        static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  std::erase_if(paths, [&](std::string_view path) {
    return !path.substr(path.rfind('/') + 1).starts_with(prefix);
  });
  return paths;
}

}  // namespace warpshmem
