// The doctor keeps all that it learns as JSON, and makes its text from that.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace warpshmem::doctor {

using Json = nlohmann::ordered_json;

/// One line of ASCII. Bytes that are not UTF-8 become U+FFFD.
[[nodiscard]] inline std::string encode(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

[[nodiscard]] inline std::string text_of(const Json& value) {
  return value.is_string() ? value.get<std::string>() : encode(value);
}

/// Ascending numbers as pairs of a first and a last: [[0, 7], [9, 9]].
[[nodiscard]] inline Json to_ranges(const std::vector<int>& numbers) {
  Json ranges = Json::array();
  for (std::size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    ranges.push_back(Json::array({numbers[first], numbers[last]}));
  }
  return ranges;
}

[[nodiscard]] inline std::vector<int> from_ranges(const Json& ranges) {
  std::vector<int> numbers;
  for (const Json& range : ranges) {
    for (int number = range.at(0), last = range.at(1); number <= last; ++number) {
      numbers.push_back(number);
    }
  }
  return numbers;
}

/// Equal values in the order of their coming, each with the PEs that it is true of.
class Tally {
 public:
  using Group = std::pair<Json, std::vector<int>>;

  void add(const Json& value, const std::vector<int>& pes) {
    const auto [place, is_new] = places_.try_emplace(encode(value), groups_.size());
    if (is_new) groups_.emplace_back(value, std::vector<int>());
    std::vector<int>& holders = groups_[place->second].second;
    holders.insert(holders.end(), pes.begin(), pes.end());
  }

  [[nodiscard]] const std::vector<Group>& groups() const { return groups_; }

  [[nodiscard]] std::size_t count(const Json& value) const {
    return groups_[places_.at(encode(value))].second.size();
  }

  /// The values, which must be objects, each with one more member for its PEs.
  [[nodiscard]] Json list(const char* key_of_pes) const {
    Json entries = Json::array();
    for (const auto& [value, pes] : groups_) {
      entries.push_back({{key_of_pes, to_ranges(pes)}});
      entries.back().update(value);
    }
    return entries;
  }

 private:
  std::map<std::string, std::size_t> places_;
  std::vector<Group> groups_;
};

}  // namespace warpshmem::doctor
