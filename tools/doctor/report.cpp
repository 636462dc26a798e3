#include "tools/doctor/report.h"

#include <algorithm>
#include <cctype>
#include <iomanip>
#include <map>

#include "runtime/base/text.h"
#include "tools/doctor/section.h"
#include "warpshmem/types/types.h"

namespace warpshmem::doctor {
namespace {

constexpr int kMostPesInMatrix = 32;
constexpr std::size_t kMostHostsListed = 64;

/// None for a host that is outside any job.
std::vector<int> pes_of(const Json& host) { return from_ranges(host.value("pes", Json::array())); }

std::vector<std::string> warnings_of(const Trial& trial) {
  Tally of_hosts;
  for (const Json& host : trial.hosts) {
    const std::vector<int> pes = pes_of(host);
    for (const Section* section : kSections) {
      const Json& facts = host.at(section->key);
      for (const Json& text : facts.value("warnings", Json::array())) of_hosts.add(text, pes);
      if (!facts.contains("error")) continue;
      of_hosts.add(
          concat("the examination for \"", section->title, "\" ", text_of(facts.at("error"))), pes);
    }
  }
  std::vector<std::string> warnings;
  for (const auto& [text, pes] : of_hosts.groups()) {
    const bool is_of_all = pes.empty() || std::ssize(pes) == trial.job.value("pes", 0);
    warnings.push_back((is_of_all ? "" : name_pes(pes) + ": ") + text_of(text));
  }
  for (const std::string& text : trial.warnings) {
    const auto says_it = [&](const Tally::Group& group) { return plain(group.first) == text; };
    if (std::ranges::none_of(of_hosts.groups(), says_it)) warnings.push_back(text);
  }
  for (const Json& route : trial.job.value("routes", Json::array())) {
    if (route.at("atomics") != "none") continue;
    warnings.push_back(concat("an atomic from ", name_pes(from_ranges(route.at("from"))), " to ",
                              name_pes(from_ranges(route.at("to"))),
                              " ends the job: ", text_of(route.at("reason"))));
  }
  return warnings;
}

std::string format_rows(const Rows& rows) {
  std::size_t width = 0;
  for (const auto& [label, text] : rows) width = std::max(width, plain(label).size());
  std::string lines;
  for (const auto& [label, text] : rows) {
    lines += concat("  ", std::left, std::setw(static_cast<int>(width + 2)), plain(label),
                    plain(text), "\n");
  }
  return lines;
}

std::string format_hosts(const Json& hosts) {
  Rows rows;
  for (const Json& host : hosts) {
    if (rows.size() == kMostHostsListed) {
      rows.emplace_back("...", concat(hosts.size() - rows.size(), " more, which --json lists"));
      break;
    }
    const std::string address = host.at(kSystem.key).value("address", "");
    const std::string place = host.contains("pes")
                                  ? concat(name_pes(pes_of(host)), " on node ", host.at("node"))
                                  : "outside any job";
    rows.emplace_back(host.at("name"), concat(place, address.empty() ? "" : ", at ", address));
  }
  return "\nHosts\n" + format_rows(rows);
}

std::string format_section(const Section& section, const Json& hosts) {
  Tally variants;
  for (const Json& host : hosts) {
    const Json& facts = host.at(section.key);
    const Rows rows = facts.contains("error")
                          ? Rows{{"unknown", "the examination " + text_of(facts.at("error"))}}
                          : section.describe(facts);
    variants.add(format_rows(rows), pes_of(host));
  }
  std::string text;
  for (const auto& [rows, pes] : variants.groups()) {
    const std::string holders = variants.groups().size() == 1 ? "" : " (" + name_pes(pes) + ")";
    text += concat("\n", section.title, holders, "\n", text_of(rows));
  }
  return text;
}

Rows describe_job(const Json& job) {
  Rows rows = {{"PEs", text_of(job.at("pes"))}};
  if (job.contains("backend")) rows.emplace_back("backend", job.at("backend"));
  for (const Json& gpu : job.value("gpus", Json::array())) {
    const char* const sharing =
        gpu.at("mps") == true ? ", shared under MPS" : ", shared without MPS";
    rows.emplace_back(
        concat("GPU ", gpu.at("ordinal")),
        name_pes(from_ranges(gpu.at("pes"))) + (gpu.at("shared") == true ? sharing : ""));
  }
  if (job.contains("nvlink")) {
    const Json& nvlink = job.at("nvlink");
    for (const Json& pes : nvlink.at("domains")) {
      rows.emplace_back("NVLink domain", name_pes(from_ranges(pes)));
    }
    const std::string no_domains = nvlink.at("why_no_domains");
    if (!no_domains.empty())
      rows.emplace_back("NVLink domain", "none between nodes: " + no_domains);
    const std::string no_multicast = nvlink.at("why_no_multicast");
    rows.emplace_back("multicast",
                      no_multicast.empty() ? "it passes its self-test" : "off: " + no_multicast);
  }
  if (!job.contains("checked")) return rows;
  const Json& checked = job.at("checked");
  const bool has_all_atomics = checked.at("atomics") == checked.at("puts");
  rows.emplace_back("checked", concat("every pair of PEs, by a put and a get of ",
                                      format_bytes(checked.at("bytes")), " and a fetch-add",
                                      has_all_atomics ? "" : " if it has atomics"));
  return rows;
}

Rows describe_routes(const Json& routes) {
  Rows rows;
  for (const Json& route : routes) {
    const std::string from = name_pes(from_ranges(route.at("from")));
    const std::string to = name_pes(from_ranges(route.at("to")));
    const std::string reason = route.at("reason");
    rows.emplace_back(
        from == to ? "among " + from : concat(from, " to ", to),
        concat("data by ", text_of(route.at("data")), ", atomics by ", text_of(route.at("atomics")),
               reason.empty() ? "" : concat(" (", reason, ")")));
  }
  return rows;
}

std::string format_matrix(const Json& routes, int pes) {
  const auto letter = [](const Json& name) {
    return name == "p2p" ? 'P' : name == "ibgda" ? 'I' : name == "proxy" ? 'X' : '-';
  };
  std::map<std::pair<int, int>, std::string> cells;
  for (const Json& route : routes) {
    std::string cell(1, letter(route.at("data")));
    if (route.at("atomics") != route.at("data")) {
      cell += static_cast<char>(std::tolower(letter(route.at("atomics"))));
    }
    for (const int from : from_ranges(route.at("from"))) {
      for (const int to : from_ranges(route.at("to"))) cells[{from, to}] = cell;
    }
  }
  std::string text =
      "\nRoute map, from row to column (P p2p, I ibgda, X proxy; a second letter is for atomics)\n "
      "   ";
  for (int to = 0; to < pes; ++to) text += concat(std::setw(3), to);
  for (int from = 0; from < pes; ++from) {
    text += concat("\n", std::setw(4), from);
    for (int to = 0; to < pes; ++to) {
      text += concat(std::setw(3), from == to ? "." : cells[{from, to}]);
    }
  }
  return text + "\n";
}

std::string format_spread(const Json& spread, int decimals, const char* unit) {
  const auto figure = [&](const char* key) {
    return concat(std::fixed, std::setprecision(decimals), spread.at(key).get<double>());
  };
  return concat(figure("median"), unit, " (", figure("least"), " to ", figure("most"), ")");
}

Rows describe_validation(const Json& validation, int pes) {
  Rows rows = {{"calls by", list_of(validation.at("callers"))}};
  if (validation.at("calls") != 0) {
    const auto pairs = std::max<long>(long{pes} * (pes - 1), 1);
    rows.emplace_back("checked",
                      concat(validation.at("calls"), " calls in ", std::fixed, std::setprecision(1),
                             validation.at("seconds").get<double>(), " s, on ",
                             validation.at("checked_pairs"), " of ", pairs, " ordered pairs"));
  }
  for (const Json& nic : validation.at("nics")) {
    rows.emplace_back(list_of(nic.at("names")), "serves " + name_pes(from_ranges(nic.at("pes"))));
  }
  for (const Json& route : validation.at("routes")) {
    rows.emplace_back(route.at("route"),
                      concat("round trip ", format_spread(route.at("microseconds"), 3, " us"), ", ",
                             format_spread(route.at("gigabytes_per_second"), 3, " GB/s"), ", over ",
                             route.at("pairs"), " pairs"));
  }
  return rows;
}

std::string format_verdict(const Json& validation) {
  std::string text;
  for (const Json& finding : validation.value("findings", Json::array())) {
    text += "finding: " + plain(finding) + "\n";
  }
  const std::string verdict = validation.at("verdict");
  const char* const meaning =
      verdict == "passed"       ? "Every result was right, and no pair or NIC stands out."
      : verdict == "degraded"   ? "Every result was right, but see the findings."
      : verdict == "incomplete" ? "No result was wrong, but some checks have not run."
                                : "Attach this whole report if you file a bug.";
  return concat(text, "Verdict: ", verdict, ". ", meaning, "\n");
}

}  // namespace

std::string plain(const std::string& text) {
  // By way of JSON, so that this host's bad bytes look like those of the others.
  return printable(Json::parse(encode(text)).get<std::string>());
}

Json make_report(const Trial& trial) {
  Json report = {{"version", NVSHMEM_VENDOR_STRING},
                 {"can_run", trial.errors.empty()},
                 {"errors", trial.errors},
                 {"warnings", warnings_of(trial)},
                 {"job", trial.job},
                 {"hosts", trial.hosts}};
  if (!trial.validation.is_null()) report["validation"] = trial.validation;
  return report;
}

std::string format_report(const Json& report) {
  const Json& hosts = report.at("hosts");
  const Json& job = report.at("job");
  std::string text = text_of(report.at("version")) + "\n" + format_hosts(hosts);
  for (const Section* section : kSections) text += format_section(*section, hosts);

  const int pes = job.value("pes", 0);
  if (pes != 0) text += "\nTrial job\n" + format_rows(describe_job(job));
  if (pes > 1 && job.contains("routes")) {
    text += "\nRoutes\n" + format_rows(describe_routes(job.at("routes")));
    if (pes <= kMostPesInMatrix) text += format_matrix(job.at("routes"), pes);
  }
  const Json validation = report.value("validation", Json::object());
  if (validation.contains("callers")) {
    text += "\nValidation\n" + format_rows(describe_validation(validation, pes));
  }
  text += "\n";
  for (const Json& warning : report.at("warnings")) text += "warning: " + plain(warning) + "\n";
  for (const Json& error : report.at("errors")) text += "error: " + plain(error) + "\n";
  if (!validation.empty()) return text + format_verdict(validation);
  if (report.at("can_run") == false) return text + "A job cannot run.\n";
  if (pes > 1) return concat(text, "A job of ", pes, " PEs can run.\n");
  return text + "A job of one PE can run. Under a launcher, the doctor also tries the routes.\n";
}

}  // namespace warpshmem::doctor
