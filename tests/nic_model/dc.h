// How a DC initiator finds the target that a WQE names.
#pragma once

#include "objects.h"

namespace warpshmem::nic_model {

/// Gives the WQE its link and its responder. Ends the process if its address vector is wrong.
void find_dc_target(const Qp& initiator, PendingWqe& pending);

}  // namespace warpshmem::nic_model
