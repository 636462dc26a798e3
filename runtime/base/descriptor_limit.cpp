#include "runtime/base/descriptor_limit.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <climits>

namespace warpshmem {

void make_room_for_descriptors(int count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= limit.rlim_max) return;
  const auto is_free = [](int fd) { return fcntl(fd, F_GETFD) < 0; };
  const auto most = static_cast<int>(std::min<rlim_t>(limit.rlim_max, INT_MAX));
  auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
  // The highest numbers are the last to be taken.
  for (int fd = end - 1; fd >= 0 && count > 0; --fd) count -= is_free(fd) ? 1 : 0;
  if (count <= 0) return;
  for (; end < most && count > 0; ++end) count -= is_free(end) ? 1 : 0;
  limit.rlim_cur = static_cast<rlim_t>(end);
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace warpshmem
