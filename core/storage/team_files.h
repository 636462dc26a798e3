// Transfers that the members of a team make together. They agree on the status of every step, so
// that a failure on one member is the same failure on all.
#pragma once

#include "core/job/resources.h"
#include "core/storage/transfer.h"

namespace warpshmem::storage {

void transfer_as_team(Resources& resources, OobGroup& team, const Request& request,
                      Transfer& transfer);

/// As warpshmem_file_team_notes.
void share_notes(OobGroup& team, const void* note, std::size_t bytes, void* all);

}  // namespace warpshmem::storage
