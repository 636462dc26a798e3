// Making, describing and destroying teams.
#include <algorithm>
#include <array>

#include "core/api/boundary.h"
#include "nvshmem_host.h"
#include "runtime/base/token.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

namespace {

/// In nested splits, the PEs that the first left out pass NVSHMEM_TEAM_INVALID to the next. That is
/// no mistake, so nothing is printed.
constexpr int kOutsideParent = NVSHMEMX_ERROR_INVALID_VALUE;

/// Only the fields that `mask` names are read.
nvshmem_team_config_t masked(const nvshmem_team_config_t* given, long mask) {
  nvshmem_team_config_t config = kDefaultTeamConfig;
  if (given == nullptr) return config;
  if ((mask & NVSHMEM_TEAM_CONFIG_MASK_NUM_CONTEXTS) != 0)
    config.num_contexts = given->num_contexts;
  if ((mask & NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID) != 0) config.uniqueid = given->uniqueid;
  return config;
}

/// A call that fails gives no team.
void clear(nvshmem_team_t* team) {
  if (team != nullptr) *team = NVSHMEM_TEAM_INVALID;
}

OobGroup& members_of(Job& job, nvshmem_team_t team) {
  job.started();
  return *job.teams().at(team).members;
}

}  // namespace

int nvshmem_team_split_strided(nvshmem_team_t parent, int start, int stride, int size,
                               const nvshmem_team_config_t* config, long config_mask,
                               nvshmem_team_t* team) {
  const ApiCall call = on_selected_job(__func__);
  clear(team);
  if (parent == NVSHMEM_TEAM_INVALID) return kOutsideParent;
  return or_code(call, [&](Job& job) {
    required(team, "team");
    const TeamMaker::Request request = {{start, stride, size}, masked(config, config_mask)};
    *team =
        job.started().team_maker().split(call.name, members_of(job, parent), {&request, 1}).front();
  });
}

int nvshmem_team_split_2d(nvshmem_team_t parent, int xrange, const nvshmem_team_config_t* x_config,
                          long x_mask, nvshmem_team_t* x_team,
                          const nvshmem_team_config_t* y_config, long y_mask,
                          nvshmem_team_t* y_team) {
  const ApiCall call = on_selected_job(__func__);
  clear(x_team);
  clear(y_team);
  if (parent == NVSHMEM_TEAM_INVALID) return kOutsideParent;
  return or_code(call, [&](Job& job) {
    required(x_team, "x_team");
    required(y_team, "y_team");
    OobGroup& members = members_of(job, parent);
    members.agree_on_value(call.name, "xrange", [&] {
      if (xrange < 1)
        throw Error(Status::invalid_value, "xrange is ", xrange, ", but must be at least 1");
      return concat(xrange);
    });
    const auto size = static_cast<int>(members.pes().size());
    const int width = std::min(xrange, size);
    const int column = members.rank() % width;
    const int row_start = members.rank() - column;
    const std::array<TeamMaker::Request, 2> requests = {
        {{{row_start, 1, std::min(width, size - row_start)}, masked(x_config, x_mask)},
         {{column, width, (size - column + width - 1) / width}, masked(y_config, y_mask)}}};
    const std::vector<int> handles = job.started().team_maker().split(call.name, members, requests);
    *x_team = handles[0];
    *y_team = handles[1];
  });
}

int nvshmemx_team_get_uniqueid(nvshmemx_team_uniqueid_t* id) {
  return or_code(on_selected_job(__func__), [&] { required(id, "id") = random_word(); });
}

int nvshmemx_team_init(nvshmem_team_t* team, nvshmem_team_config_t* config, long config_mask,
                       int npes, int my_index) {
  clear(team);
  return or_code(on_selected_job(__func__), [&](Job& job) {
    required(team, "team");
    if ((config_mask & NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID) == 0) {
      throw Error(Status::invalid_value,
                  "the members find each other by config->uniqueid; take one from "
                  "nvshmemx_team_get_uniqueid "
                  "and set NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID");
    }
    *team = job.started().team_maker().join(masked(&required(config, "config"), config_mask), npes,
                                            my_index);
  });
}

void nvshmem_team_get_config(nvshmem_team_t team, nvshmem_team_config_t* config) {
  if (team == NVSHMEM_TEAM_INVALID) return;
  or_abort(on_selected_job(__func__),
           [&](Job& job) { required(config, "config") = job.teams().at(team).config; });
}

void nvshmem_team_destroy(nvshmem_team_t team) {
  if (team == NVSHMEM_TEAM_INVALID) return;
  or_abort(on_selected_job(__func__), [&](Job& job) { job.started().team_maker().destroy(team); });
}
