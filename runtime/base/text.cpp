#include "runtime/base/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <iomanip>
#include <map>
#include <set>

namespace warpshmem {
namespace {

bool is_visible(char32_t code) {
  constexpr std::pair<char32_t, char32_t> kHidden[] = {
      {0, 0x1f},        {0x7f, 0xa0},     {0x200b, 0x200f}, {0x2028, 0x202f},
      {0x2060, 0x206f}, {0xd800, 0xdfff}, {0xfeff, 0xfeff}, {0x110000, 0x1fffff}};
  return std::ranges::none_of(kHidden,
                              [&](auto run) { return code >= run.first && code <= run.second; });
}

/// The length of the visible UTF-8 character that `text` begins with, or 0.
std::size_t visible_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) return is_visible(lead) ? 1 : 0;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | static_cast<char32_t>(next & 0x3f);
  }
  constexpr char32_t kLeastOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  return code >= kLeastOfLength[length] && is_visible(code) ? length : 0;
}

}  // namespace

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
      add_item(text, "; ", value, " on ", name_pes(std::move(node.mapped())));
    }
  }
  return text;
}

std::string name_some(const std::vector<std::string>& names) {
  constexpr std::size_t kMostNamed = 4;
  std::set<std::string_view> seen;
  std::string text;
  for (const std::string& name : names) {
    if (seen.insert(name).second && seen.size() <= kMostNamed) {
      add_item(text, ", ", name);
    }
  }
  if (seen.size() > kMostNamed) text += concat(" and ", seen.size() - kMostNamed, " more");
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
  while (!text.empty()) {
    const std::size_t length = visible_length(text);
    const auto code = static_cast<unsigned char>(text[0]);
    if (length == 0) plain += {'\\', 'x', digits[code / 16], digits[code % 16]};
    plain += text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return plain;
}

}  // namespace warpshmem
