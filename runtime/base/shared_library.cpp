#include "runtime/base/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "runtime/base/error.h"

namespace warpshmem {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names) {
  std::string reasons;
  for (const std::string& name : names) {
    handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) {
      name_ = name;
      return;
    }
    add_item(reasons, "; ", dlerror());
  }
  throw Error(Status::not_supported, reasons);
}

void* SharedLibrary::find(const char* symbol) const { return dlsym(handle_, symbol); }

void* SharedLibrary::require(const char* symbol) const {
  void* address = find(symbol);
  if (address == nullptr) {
    throw Error(Status::not_supported, name_, " lacks ", symbol, "; install a newer version");
  }
  return address;
}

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

std::string file_that_holds(const void* address) {
  Dl_info info{};
  const bool found = dladdr(address, &info) != 0 && info.dli_fname != nullptr;
  return found ? info.dli_fname : "an unknown file";
}

std::string own_file() {
  static const char marker = 0;
  return file_that_holds(&marker);
}

}  // namespace warpshmem
