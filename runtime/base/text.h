// Pieces of messages.
#pragma once

#include <cstddef>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace warpshmem {

template <class... Parts>
[[nodiscard]] std::string concat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

/// Adds an item to a list, behind `separator` unless it is the first.
template <class... Parts>
void add_item(std::string& list, std::string_view separator, const Parts&... parts) {
  list += concat(list.empty() ? "" : separator, parts...);
}

/// "PE 3" or "PEs 0-2, 8".
[[nodiscard]] std::string name_pes(std::vector<int> pes);

/// Who holds which value, given one value for each of `pes`: "4096 on PEs 0-2; 8192 on PE 3".
[[nodiscard]] std::string name_holders(const std::vector<std::string>& values,
                                       const std::vector<int>& pes);

/// "a, b and 5 more": the distinct `names`, in their order.
[[nodiscard]] std::string name_some(const std::vector<std::string>& names);

/// "512 B", "1.5 GiB".
[[nodiscard]] std::string format_bytes(std::size_t bytes);

/// Escapes control characters, invisible ones and bytes that are not UTF-8, so that text from a
/// user or a peer can neither drive the terminal nor hide in it.
[[nodiscard]] std::string printable(std::string_view text);

}  // namespace warpshmem
