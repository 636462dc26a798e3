// Ranks from the variables that warpshmem-run sets.

#include <charconv>

#include "runtime/base/error.h"
#include "runtime/base/parse.h"
#include "runtime/bootstrap/rank_source.h"

namespace warpshmem {
namespace {

constexpr std::size_t kDigitsPerWord = 16;

long read_number(const char* variable) {
  return launcher_number(variable, "WARPSHMEM_JOB", "warpshmem-run sets both");
}

/// The name of the root's socket, then the token.
RootHandle parse_job(std::string_view job) {
  std::array<std::uint64_t, 3> words{};
  if (job.size() != words.size() * kDigitsPerWord ||
      job.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) {
    throw Error(Status::invalid_value,
                "WARPSHMEM_JOB must be 48 hex digits; warpshmem-run sets it");
  }
  for (const char* digits = job.data(); std::uint64_t& word : words) {
    digits = std::from_chars(digits, digits + kDigitsPerWord, word, 16).ptr;
  }
  return {Address{words[0], {}}, Token{{words[1], words[2]}}};
}

}  // namespace

std::optional<JoinInfo> join_info_from_warpshmem_run() {
  const std::optional<std::string> job = environment("WARPSHMEM_JOB");
  if (!job) return std::nullopt;
  const long rank = read_number("WARPSHMEM_RANK");
  const long size = read_number("WARPSHMEM_SIZE");
  check_rank(rank, size);

  JoinInfo join_info;
  join_info.rank = static_cast<int>(rank);
  join_info.size = static_cast<int>(size);
  join_info.root_handle = parse_job(*job);
  join_info.root_may_be_late = true;
  join_info.one_machine = true;
  if (rank == 0 && size > 1) {
    join_info.listener = std::make_shared<Listener>(join_info.root_handle.root.name);
  }
  return join_info;
}

}  // namespace warpshmem
