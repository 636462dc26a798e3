#include "runtime/base/text.h"

#include <algorithm>
#include <array>
#include <iomanip>
#include <map>

namespace warpshmem {

std::string name_pes(std::vector<int> pes) {
  std::ranges::sort(pes);
  std::string text = pes.size() == 1 ? "PE " : "PEs ";
  for (std::size_t first = 0; first < pes.size();) {
    std::size_t last = first;
    while (last + 1 < pes.size() && pes[last + 1] == pes[last] + 1) ++last;
    text += concat(first == 0 ? "" : ", ", pes[first]);
    if (last != first) text += concat("-", pes[last]);
    first = last + 1;
  }
  return text;
}

std::string name_holders(const std::vector<std::string>& values, const std::vector<int>& pes) {
  std::map<std::string, std::vector<int>> holders;
  for (std::size_t i = 0; i < values.size(); ++i) holders[values[i]].push_back(pes[i]);
  std::string text;
  for (const std::string& value : values) {
    if (auto node = holders.extract(value)) {
      text += concat(text.empty() ? "" : "; ", value, " on ", name_pes(std::move(node.mapped())));
    }
  }
  return text;
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto scaled = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; scaled >= 1024; ++unit) scaled /= 1024;
  return concat(std::setprecision(4), scaled, " ", units.at(unit));
}

std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string plain;
  for (const char character : text) {
    const auto code = static_cast<unsigned char>(character);
    if (code < 0x20 || code == 0x7f) {
      plain += {'\\', 'x', digits[code / 16], digits[code % 16]};
    } else {
      plain += character;
    }
  }
  return plain;
}

}  // namespace warpshmem
