// The limit on the process's file descriptors.
#pragma once

namespace warpshmem {

/// Raises the soft limit if fewer than `count` descriptors are free, as far as the hard limit
/// allows. It goes no further than needed, since select(2) breaks on a descriptor of 1024 or more.
void make_room_for_descriptors(int count);

}  // namespace warpshmem
