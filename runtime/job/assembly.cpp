#include "runtime/job/assembly.h"

#include <algorithm>

#include "runtime/base/log.h"

namespace warpshmem {
namespace {

/// What one PE brings to a meeting: the result of a step, or why it failed.
Bytes attempt(const std::function<Bytes()>& step, int pe) {
  const auto failure = [pe](Status status, std::string_view cause) {
    constexpr std::size_t kLongestCause = 4096;
    return WireWriter()
        .put(status)
        .put(pe)
        .put_text(host_name())
        .put_text(cause.substr(0, kLongestCause))
        .take();
  };
  try {
    return WireWriter().put(Status::success).put_bytes(step()).take();
  } catch (const Error& error) {
    return failure(error.status(), error.what());
  } catch (const std::exception& error) {
    return failure(Status::internal, error.what());
  }
}

std::vector<Bytes> results_of(const std::vector<Bytes>& attempts) {
  std::vector<Bytes> results;
  std::vector<int> failed;
  Status first_status = Status::success;
  std::string first_host;
  std::string first_cause;
  for (const Bytes& outcome : attempts) {
    WireReader reader(outcome);
    const auto status = reader.get<Status>();
    if (status == Status::success) {
      const ByteView result = reader.get_bytes();
      results.emplace_back(result.begin(), result.end());
      continue;
    }
    failed.push_back(reader.get<int>());
    if (failed.size() > 1) continue;
    first_status = status;
    first_host = reader.get_text();
    first_cause = reader.get_text();
  }
  if (failed.empty()) return results;
  const std::string others =
      failed.size() == 1
          ? ""
          : concat(" (", name_pes({failed.begin() + 1, failed.end()}), " failed too)");
  throw Refusal(first_status, "PE ", failed.front(), " on ", first_host, ": ", first_cause, others);
}

}  // namespace

Assembly::Assembly(Control& control, std::uint64_t series, std::vector<int> pes)
    : control_(control),
      series_(series),
      pes_(std::move(pes)),
      seat_(static_cast<int>(std::ranges::find(pes_, control.rank()) - pes_.begin())) {}

std::vector<Bytes> Assembly::gather(std::string_view purpose, const std::function<Bytes()>& step) {
  const Bytes outcome = attempt(step, control_.rank());
  const Meeting meeting = {series_, meetings_++, static_cast<int>(pes_.size()), seat_,
                           std::string(purpose)};
  return results_of(
      control_.meet(meeting, outcome, timeout_ ? Deadline::after(*timeout_) : Deadline::never()));
}

void Assembly::vote(std::string_view purpose, const std::function<void()>& step) {
  gather(purpose, [&] {
    if (step) step();
    return Bytes{};
  });
}

void Assembly::agree(std::string_view purpose, std::string_view what,
                     const std::function<std::string()>& step) {
  const std::vector<Bytes> all =
      gather(purpose, [&] { return WireWriter().put_text(step()).take(); });
  if (std::ranges::count(all, all.front()) == std::ssize(all)) return;
  std::vector<std::string> values;
  values.reserve(all.size());
  for (const Bytes& bytes : all) values.push_back(WireReader(bytes).get_text());
  throw Error(Status::symmetry, "the PEs must pass the same ", what, ", but passed ",
              name_holders(values, pes_));
}

}  // namespace warpshmem
