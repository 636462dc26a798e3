// Optional libraries, loaded at run time so that a missing one turns off one feature only.
#pragma once

#include <string>
#include <vector>

namespace warpshmem {

/// The library stays loaded for good: drivers and launchers' clients leave threads and exit
/// handlers behind that would outlive their code.
class SharedLibrary {
 public:
  /// Loads the first of `names` that can be loaded. Throws with the reason for each otherwise.
  explicit SharedLibrary(const std::vector<std::string>& names);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Null if the library lacks the symbol.
  [[nodiscard]] void* find(const char* symbol) const;

  /// Throws if the library lacks the symbol.
  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(require(symbol));
  }

 private:
  [[nodiscard]] void* require(const char* symbol) const;

  void* handle_ = nullptr;
  std::string name_;
};

/// The paths of the loaded libraries whose file name starts with `prefix`, in the order of loading,
/// whether or not their symbols are global.
[[nodiscard]] std::vector<std::string> loaded_libraries(std::string_view prefix);

/// The program or library that holds `address`, for a message.
[[nodiscard]] std::string file_that_holds(const void* address);

/// That for this code.
[[nodiscard]] std::string own_file();

}  // namespace warpshmem
