// Reading a program's options. CLI11 is slow to compile, so all programs share one source for it.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace warpshmem {

/// An option that takes no value, such as "-h,--help". It counts as if `option` were given `value`.
struct Flag {
  std::string names;
  std::string option = names.substr(0, names.find(','));
  const char* value = "";
};

struct CommandLine {
  /// Options end at the first word that is neither an option nor a value, or at "--".
  CommandLine(const std::vector<std::string>& words, const std::vector<Flag>& flags,
              const std::vector<std::string>& options_with_value);

  std::map<std::string, std::vector<std::string>> given;  ///< each option's values, in order
  std::vector<std::string>
      rest;                 ///< unknown options, then the words from the end of the options on
  std::string lacks_value;  ///< the last word, if it is an option that needs a value
};

}  // namespace warpshmem
