#include "team_set.h"

#include <c10/util/hash.h>

#include <algorithm>

#include "store_round.h"

namespace warpshmem::pytorch {
namespace {

/// The library makes one team at a time, and several threads may want one. The members take this
/// lock once all have come, and in the order of their global ranks, so no cycle of waits can form.
std::mutex making_teams;

}  // namespace

nvshmem_team_t TeamSet::get(std::size_t index, Timeout timeout) {
  if (is_made_) return teams_[index];
  const std::lock_guard lock(mutex_);
  if (!is_made_ && !failure_) {
    try {
      make(timeout);
      is_made_ = true;
    } catch (const c10::DistBackendError& refusal) {
      require_no_failure();
      fail(
          "cannot make its teams. A group takes one, and two more for each peer of a send or "
          "receive, until it is destroyed: ",
          refusal);
    } catch (const c10::Error& absence) {
      require_no_failure();  // the store may have gone with a rank
      fail("cannot connect to the other ranks, all of which must make this call: ", absence);
    }
  }
  if (failure_) std::rethrow_exception(failure_);
  return teams_[index];
}

void TeamSet::fail(const char* what, const c10::Error& cause) {
  failure_ = std::make_exception_ptr(
      c10::DistBackendError({__func__, __FILE__, __LINE__},
                            c10::str(*label(), ": ", what, cause.what_without_backtrace())));
}

void TeamSet::make(Timeout timeout) {
  const std::vector<std::uint64_t>& ranks = members_.global_ranks;
  const auto size = static_cast<int>(ranks.size());
  const auto turn =
      std::ranges::count_if(ranks, [&](auto rank) { return rank < ranks[members_.rank]; });
  // A client of the store serves one thread at a time, and the CPU backend waits in several.
  StoreRound round(job_device().is_cpu() ? members_.store->clone() : members_.store,
                   c10::str("teams/", teams_.size(), "/", c10::get_hash(ranks)), size, timeout);

  nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
  if (turn == 0) {
    call([&] { nvshmemx_team_get_uniqueid(&config.uniqueid); });
  } else {
    config.uniqueid = round.get<nvshmemx_team_uniqueid_t>(c10::str(turn));
  }
  const std::lock_guard lock(making_teams);
  round.set(c10::str(turn + 1), config.uniqueid);
  for (std::size_t made = 0; made < teams_.size(); ++made, ++config.uniqueid) {
    try {
      call([&] {
        nvshmemx_team_init(&teams_[made], &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, size,
                           members_.rank);
      });
    } catch (const c10::Error&) {
      // It has failed on all members alike.
      while (made != 0) call([&] { nvshmem_team_destroy(teams_[--made]); });
      throw;
    }
  }
}

void TeamSet::destroy() {
  if (!is_made_.exchange(false)) return;
  for (const nvshmem_team_t team : teams_) {
    if (has_job_failed()) return;
    warpshmem_try_begin();
    nvshmem_team_destroy(team);
    if (warpshmem_try_end() != NVSHMEMX_SUCCESS) warpshmem_fail_job(warpshmem_last_error());
  }
}

}  // namespace warpshmem::pytorch
