#include "runtime/base/parse.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>

namespace warpshmem {
namespace {

struct Quantity {
  double number;
  std::string unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || !std::isfinite(number) || number < 0) return std::nullopt;
  return Quantity{number, lower_case(strip({end, text.data() + text.size()}))};
}

}  // namespace

std::string_view strip(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    text = text.substr(0, text.find_last_not_of(blanks) + 1);
    const bool quoted =
        text.size() >= 2 && text.front() == text.back() && (text[0] == '"' || text[0] == '\'');
    if (!quoted) return text;
    text = text.substr(1, text.size() - 2);
  }
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::optional<std::string> environment(const char* name) {
  const char* raw = std::getenv(name);
  const std::string_view value = strip(raw == nullptr ? "" : raw);
  if (value.empty()) return std::nullopt;
  return std::string(value);
}

std::optional<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(text);
  for (const char* yes : {"1", "true", "t", "yes", "y", "on"}) {
    if (word == yes) return true;
  }
  for (const char* no : {"0", "false", "f", "no", "n", "off"}) {
    if (word == no) return false;
  }
  return std::nullopt;
}

std::optional<long> parse_integer(std::string_view text) {
  long number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<std::size_t> parse_size(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity) return std::nullopt;
  std::string_view unit = quantity->unit;
  double bytes = quantity->number;
  const std::size_t power = unit.empty() ? unit.npos : std::string_view("kmgt").find(unit[0]);
  if (power != unit.npos) {
    bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
    unit.remove_prefix(unit.substr(1) == "i" || unit.substr(1) == "ib" ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || bytes > 0x1p53) return std::nullopt;
  return static_cast<std::size_t>(std::ceil(bytes));
}

std::optional<double> parse_seconds(std::string_view text) {
  const auto quantity = parse_quantity(text);
  if (!quantity) return std::nullopt;
  const auto& [number, unit] = *quantity;
  if (unit.empty() || unit == "s") return number;
  if (unit == "ms") return number / 1000;
  if (unit == "m" || unit == "min") return number * 60;
  if (unit == "h") return number * 3600;
  return std::nullopt;
}

}  // namespace warpshmem
