#include "perftest/report.h"

#include <iomanip>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <utility>

#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kNameWidth = 32;
constexpr int kNumberWidth = 12;

Json fields_of(const Environment& environment) {
  return {{"library", environment.library},
          {"backend", environment.backend},
          {"route", environment.route},
          {"pes", environment.pes},
          {"pes_on_gpu", environment.pes_on_gpu},
          {"gpu", environment.gpu.name},
          {"multiprocessors", environment.gpu.multiprocessors},
          {"mps", environment.gpu.mps},
          {"cpu", environment.cpu}};
}

/// A figure that a case does not have is null.
Json fields_of(const Result& result) {
  constexpr std::array kCheckNames = {"-", "ok", "WRONG"};
  const Case& measured = result.measured;
  const Timing timing = result.timing.value_or(Timing{});
  const auto calls = static_cast<double>(measured.calls_per_iteration());
  const double bytes = calls * static_cast<double>(measured.bytes);
  const auto figure = [](bool present, double value) { return present ? Json(value) : Json(); };
  const bool timed = result.timing.has_value();
  return {
      {"case", measured.name()},
      {"operation", info(measured.operation).name},
      {"scope", kScopeNames[static_cast<std::size_t>(measured.scope)]},
      {"bytes", measured.bytes},
      {"blocks", measured.grid.blocks},
      {"threads", measured.grid.threads},
      {"window", measured.window},
      {"misalignment", measured.misalignment},
      {"iterations", result.iterations},
      {"median_us", figure(timed, timing.median * 1e6)},
      {"min_us", figure(timed, timing.least * 1e6)},
      {"max_us", figure(timed, timing.most * 1e6)},
      {"gb_per_s", figure(result.check != Check::no_data, bytes / timing.median / 1e9)},
      {"mcalls_per_s", figure(!is_startup(measured.operation), calls / timing.median / 1e6)},
      {"gpu_mib", figure(result.gpu_bytes.has_value(), result.gpu_bytes.value_or(0) / (1 << 20))},
      {"check", kCheckNames[static_cast<std::size_t>(result.check)]}};
}

std::string csv_cell(const Json& value) {
  if (!value.is_string()) return value.is_null() ? "" : value.dump();
  const auto& text = value.get_ref<const std::string&>();
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return concat(std::quoted(text, '"', '"'));
}

std::string csv_line(const Result& result, const Environment& environment, bool heading) {
  Json fields = fields_of(result);
  fields.update(fields_of(environment));
  std::string line;
  for (const auto& field : fields.items()) {
    line += (line.empty() ? "" : ",") + (heading ? field.key() : csv_cell(field.value()));
  }
  return line + "\n";
}

std::string table_line(const std::string& name, const std::vector<std::string>& cells) {
  std::string line = concat(std::left, std::setw(kNameWidth), name);
  for (const std::string& cell : cells) line += concat(" ", std::setw(kNumberWidth - 1), cell);
  return line + "\n";
}

std::string table_heading(const Environment& environment) {
  const Gpu& gpu = environment.gpu;
  const std::string hardware =
      gpu.name.empty() ? environment.cpu
                       : concat(gpu.name, ", ", gpu.multiprocessors,
                                " SMs, PEs on it: ", environment.pes_on_gpu, ", MPS: ", gpu.mps);
  return concat(environment.library, ", backend: ", environment.backend, ", PEs: ", environment.pes,
                ", route: ", environment.route, "\n", printable(hardware), "\n\n",
                table_line("case", {"us", "spread %", "GB/s", "M calls/s", "data"}));
}

std::string table_row(const Result& result) {
  const Json fields = fields_of(result);
  const auto cell = [](const Json& value, int decimals) -> std::string {
    if (value.is_null()) return "-";
    return concat(std::fixed, std::setprecision(decimals), value.get<double>());
  };
  if (!result.timing) return table_line(fields["case"], {cell(fields["gpu_mib"], 1) + " MiB"});
  const Timing& timing = *result.timing;
  return table_line(
      fields["case"],
      {cell(fields["median_us"], 3), cell(100 * (timing.most - timing.least) / timing.median, 1),
       cell(fields["gb_per_s"], 3), cell(fields["mcalls_per_s"], 3), fields["check"]});
}

}  // namespace

Report::Report(Format format, Environment environment, std::ostream& out)
    : format_(format), environment_(std::move(environment)), out_(out) {
  if (format_ == Format::table) out_ << table_heading(environment_) << std::flush;
  if (format_ == Format::csv) out_ << csv_line({}, environment_, true) << std::flush;
}

void Report::add(const Result& result) {
  if (format_ == Format::table) out_ << table_row(result) << std::flush;
  if (format_ == Format::csv) out_ << csv_line(result, environment_, false) << std::flush;
  if (format_ == Format::json) results_.push_back(result);
}

void Report::finish() {
  if (format_ == Format::json) {
    Json document = {{"environment", fields_of(environment_)}, {"results", Json::array()}};
    for (const Result& result : results_) document["results"].push_back(fields_of(result));
    out_ << document.dump(2, ' ', false, Json::error_handler_t::replace) << "\n";
  }
  if (!out_.flush()) throw std::runtime_error("cannot write the results");
}

}  // namespace warpshmem::perf
