#include "runtime/control/oob_group.h"

#include <algorithm>
#include <map>

#include "runtime/base/log.h"

namespace warpshmem {
namespace {

/// What one PE contributes to an allgather: the result of a step, or why it failed.
Bytes attempt(const std::function<Bytes()>& step, int pe) {
  constexpr std::size_t kLongestCause = 4096;
  try {
    return WireWriter().put(Status::success).put_bytes(step()).take();
  } catch (const std::exception&) {
    const Error error = current_error();
    const std::string_view cause = std::string_view(error.what()).substr(0, kLongestCause);
    return WireWriter().put(error.status()).put(pe).put_text(host_name()).put_text(cause).take();
  }
}

std::function<Bytes()> with_no_result(const std::function<void()>& step) {
  return [&step] {
    if (step) step();
    return Bytes{};
  };
}

/// The PEs on which a step failed for one cause.
struct Failure {
  std::string cause;
  Status status;
  std::vector<int> pes;
  std::vector<std::string> hosts;
};

/// The message gives the first PE's cause, and the details those of the others.
CollectiveError collective_error_of(const std::vector<Failure>& failures,
                                    std::string_view purpose) {
  constexpr std::size_t kMostCauses = 8;
  const Failure& first = failures.front();
  std::vector<int> others;
  std::string details;
  for (std::size_t index = 0; const auto& [cause, status, pes, hosts] : failures) {
    others.insert(others.end(), pes.begin() + (index == 0 ? 1 : 0), pes.end());
    if (index++ < kMostCauses) {
      details += concat(name_pes(pes), " on ", printable(name_some(hosts)), ": ",
                        index == 1 ? "the cause above" : printable(cause), "\n");
    }
  }
  if (failures.size() > kMostCauses) {
    details += concat("and ", failures.size() - kMostCauses, " more causes");
  }
  CollectiveError error(first.status, "PE ", first.pes.front(), " on ", first.hosts.front(),
                        " failed in ", purpose, ": ", first.cause,
                        others.empty() ? "" : concat(" (", name_pes(others), " failed too)"));
  error.set_origin(FailureKind::error, first.pes.front());
  error.set_first_cause(first.cause);
  return reported_by(first.pes.front(), std::move(error), others.empty() ? "" : details);
}

std::vector<Bytes> results_of(const std::vector<Bytes>& attempts, std::string_view purpose) {
  std::vector<Bytes> results;
  std::vector<Failure> failures;
  std::map<std::string, std::size_t> index_of_cause;
  for (const Bytes& outcome : attempts) {
    WireReader reader(outcome);
    const auto status = reader.get<Status>();
    if (status == Status::success) {
      const ByteView result = reader.get_bytes();
      results.emplace_back(result.begin(), result.end());
      continue;
    }
    const int pe = reader.get<int>();
    std::string host = reader.get_text();
    const auto [known, is_new] = index_of_cause.try_emplace(reader.get_text(), failures.size());
    if (is_new) failures.push_back({known->first, status, {}, {}});
    failures[known->second].pes.push_back(pe);
    failures[known->second].hosts.push_back(std::move(host));
  }
  if (failures.empty()) return results;
  throw collective_error_of(failures, purpose);
}

}  // namespace

OobGroup::OobGroup(Control& control, std::uint64_t context_id, std::vector<int> pes)
    : control_(control),
      context_id_(context_id),
      pes_(std::move(pes)),
      rank_(static_cast<int>(std::ranges::find(pes_, control.rank()) - pes_.begin())) {}

std::vector<Bytes> OobGroup::allgather(std::string_view purpose,
                                       const std::function<Bytes()>& step) {
  return exchange(purpose, step, nullptr);
}

std::vector<Bytes> OobGroup::exchange(std::string_view purpose, const std::function<Bytes()>& step,
                                      ShmAllgather* shm) {
  return results_of(transfer(purpose, attempt(step, control_.rank()), shm, false), purpose);
}

std::vector<Bytes> OobGroup::transfer(std::string_view purpose, ByteView contribution,
                                      ShmAllgather* shm, bool is_alltoall) {
  if (timeout_) log_info("waiting for the other PEs in ", purpose);
  try {
    const CallLog::OpenAllgather open(call_log_, purpose);
    const Allgather call = {context_id_, open.number(),        static_cast<int>(pes_.size()),
                            rank_,       std::string(purpose), is_alltoall};
    auto by_shm = shm != nullptr ? shm->allgather(call, contribution) : std::nullopt;
    const Deadline deadline = timeout_ ? Deadline::after(*timeout_) : Deadline::never();
    return by_shm ? std::move(*by_shm) : control_.allgather(call, contribution, deadline);
  } catch (const Error& error) {
    if (error.status() == Status::symmetry) throw reported_by(pes_.front(), error, kSameOrderRule);
    throw explain_abort(error, purpose);
  }
}

// Each round carries the same slice of every piece, as much as a contribution may hold.
Bytes OobGroup::alltoall(std::string_view purpose, ByteView pieces) {
  const std::size_t members = pes_.size();
  const std::size_t piece = pieces.size() / members;
  Bytes received(pieces.size());
  for (std::size_t start = 0, slice = 0; start < piece; start += slice) {
    slice = std::min(piece - start, kMaxContribution / members);
    Bytes slices(members * slice);
    for (std::size_t rank = 0; rank < members; ++rank) {
      std::memcpy(&slices[rank * slice], &pieces[rank * piece + start], slice);
    }
    slices = std::move(transfer(purpose, slices, nullptr, true).at(0));
    if (slices.size() != members * slice)
      throw Error(Status::internal, "an alltoall's reply is cut short");
    for (std::size_t rank = 0; rank < members; ++rank) {
      std::memcpy(&received[rank * piece + start], &slices[rank * slice], slice);
    }
  }
  return received;
}

void OobGroup::agree_on_status(std::string_view purpose, const std::function<void()>& step) {
  exchange(purpose, with_no_result(step), nullptr);
}

void OobGroup::agree_on_status_quickly(std::string_view purpose,
                                       const std::function<void()>& step) {
  exchange(purpose, with_no_result(step), shm_.get());
}

bool OobGroup::agree_on_value(std::string_view purpose, std::string_view what,
                              const std::function<std::string()>& step,
                              const std::function<bool()>& question) {
  const auto contribute = [&] {
    WireWriter own;
    own.put_text(step());
    return own.put(!question || question()).take();
  };
  const std::vector<Bytes> all = exchange(purpose, contribute, shm_.get());
  std::vector<std::string> values;
  values.reserve(all.size());
  bool holds_on_all = true;
  for (const Bytes& bytes : all) {
    WireReader reader(bytes);
    values.push_back(reader.get_text());
    holds_on_all = reader.get<bool>() && holds_on_all;
  }
  if (std::ranges::count(values, values.front()) == std::ssize(values)) return holds_on_all;
  throw reported_by(pes_.front(),
                    Error(Status::symmetry, "the PEs must pass the same ", what, ", but passed ",
                          name_holders(values, pes_)),
                    concat("The call is collective: derive its ", what,
                           " from values that are equal on all PEs."));
}

}  // namespace warpshmem
