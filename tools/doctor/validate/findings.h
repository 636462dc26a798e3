// What the steps of --validate have found so far, and the part of the report that it makes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/job/resources.h"
#include "tools/doctor/section.h"
#include "tools/doctor/validate/diagnosis.h"

namespace warpshmem::doctor {

class Findings {
 public:
  /// Collective. `host` has this host's facts, and `gpu` is the PE's ordinal there, or -1.
  Findings(OobGroup& world, const Network& network, const Json& host, int gpu);

  /// With its host and its NICs.
  [[nodiscard]] std::string name_pe(int pe) const;

  /// Faults with the same `kind` are counted, and only the first is given in full.
  void add_fault(const std::string& kind, int pe, const std::string& details);
  void add_speed(TransportId transport, const PairSpeed& speed);

  [[nodiscard]] bool has_faults() const { return !faults_.empty(); }
  [[nodiscard]] std::vector<std::string> errors() const;
  /// The members "routes", "pairs", "nics" and "findings".
  [[nodiscard]] Json summary() const;

 private:
  struct End {
    std::string host;
    std::string gpu;  ///< its UUID, or empty
    std::vector<std::string> nics;
  };
  struct Faults {
    std::string first;
    std::vector<int> pes;
  };

  [[nodiscard]] const End& end_of(int pe) const { return ends_[static_cast<std::size_t>(pe)]; }
  [[nodiscard]] bool share_a_node(int one, int other) const;
  [[nodiscard]] std::vector<NicOption> nic_options(int me, const Json& host, int gpu) const;

  const Network& network_;
  std::vector<End> ends_;
  std::vector<std::string> wrong_nics_;
  std::map<std::string, Faults> faults_;
  /// By the kind of route, and then by the pair.
  std::map<std::string, std::map<std::pair<int, int>, PairSpeed>> speeds_;
};

}  // namespace warpshmem::doctor
