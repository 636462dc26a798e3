#include "tools/doctor/validate/diagnosis.h"

#include <algorithm>
#include <iomanip>
#include <map>
#include <set>

#include "runtime/base/text.h"

namespace warpshmem::doctor {
namespace {

/// A link that has trained to half its width or speed must show. The way across a fat tree's spine
/// may take twice as long as that through one switch, and must not.
constexpr double kLeastShareOfBandwidth = 0.6;
constexpr double kMostTimesLatency = 3;
/// Below this, caches decide.
constexpr double kLeastExcessMicroseconds = 2;
constexpr std::size_t kMostSlowNamed = 16;

/// The value that a quarter of the pairs reach. One bad NIC among four PEs slows half of all pairs,
/// so the median would not do.
template <class IsBetter>
double good_value(const std::vector<PairSpeed>& pairs, double PairSpeed::* figure,
                  IsBetter is_better) {
  std::vector<double> values;
  values.reserve(pairs.size());
  for (const PairSpeed& pair : pairs) values.push_back(pair.*figure);
  std::sort(values.begin(), values.end(), is_better);
  return values[values.size() / 4];
}

std::string format_speed(const PairSpeed& speed) {
  return concat(std::fixed, std::setprecision(3), speed.gigabytes_per_second, " GB/s and ",
                std::setprecision(1), speed.microseconds, " us");
}

/// A PE's pairs in one direction.
struct Record {
  std::size_t pairs = 0;
  std::vector<const PairSpeed*> slow;

  [[nodiscard]] bool is_at_fault() const {
    return slow.size() >= 2 && 4 * slow.size() >= 3 * pairs;
  }
};

}  // namespace

std::vector<std::string> find_slow_pairs(const std::string& route,
                                         const std::vector<PairSpeed>& pairs, const PeNamer& name) {
  if (pairs.size() < 2) return {};
  const PairSpeed good = {0, 0, good_value(pairs, &PairSpeed::microseconds, std::less()),
                          good_value(pairs, &PairSpeed::gigabytes_per_second, std::greater())};
  std::vector<const PairSpeed*> slow;
  std::map<std::pair<int, bool>, Record> records;  // by PE, and whether it sends
  for (const PairSpeed& pair : pairs) {
    const bool is_slow =
        pair.gigabytes_per_second < kLeastShareOfBandwidth * good.gigabytes_per_second ||
        pair.microseconds > std::max(kMostTimesLatency * good.microseconds,
                                     good.microseconds + kLeastExcessMicroseconds);
    if (is_slow) slow.push_back(&pair);
    for (Record* record : {&records[{pair.from, true}], &records[{pair.to, false}]}) {
      ++record->pairs;
      if (is_slow) record->slow.push_back(&pair);
    }
  }
  const std::string usual = concat(", where other pairs by ", route, " reach ", format_speed(good));
  std::vector<std::string> findings;
  std::set<const PairSpeed*> explained;
  for (const auto& [end, record] : records) {
    if (!record.is_at_fault()) continue;
    explained.insert(record.slow.begin(), record.slow.end());
    const PairSpeed& sample = *record.slow.front();
    findings.push_back(concat(name(end.first), " is slow ", end.second ? "towards " : "from ",
                              record.slow.size(), " of ", record.pairs, " PEs, such as ",
                              format_speed(sample), " with PE ",
                              end.second ? sample.to : sample.from, usual));
  }
  for (const PairSpeed* pair : slow) {
    if (explained.contains(pair)) continue;
    findings.push_back(concat("the pair from ", name(pair->from), " to ", name(pair->to),
                              " is slow: ", format_speed(*pair), usual));
  }
  if (const std::size_t count = findings.size(); count > kMostSlowNamed) {
    findings.resize(kMostSlowNamed);
    findings.push_back(
        concat(count - kMostSlowNamed, " more PEs or pairs by ", route, " are slow"));
  }
  return findings;
}

// The other link layer is likely to serve storage or management.
std::string find_wrong_nic(const std::vector<NicOption>& options) {
  constexpr const char* kRemedy = "; see NVSHMEM_HCA_LIST and NVSHMEM_HCA_PE_MAPPING";
  for (const NicOption& own : options) {
    for (const NicOption& other : options) {
      if (!own.is_own || other.is_own || other.link_layer != own.link_layer) continue;
      if (other.distance < own.distance) {
        return concat("uses ", own.name, ", but ", other.name, " is nearer to its GPU", kRemedy);
      }
      if (other.distance == own.distance && own.users > 1 && other.users == 0) {
        return concat("shares ", own.name, ", but ", other.name, " is as near, and idle", kRemedy);
      }
    }
  }
  return {};
}

}  // namespace warpshmem::doctor
