// What the launcher itself has to say.
#pragma once

#include <cstdio>

#include "runtime/base/text.h"

namespace warpshmem::launcher {

/// The exit status when the fault is the launcher's, as with env(1) and timeout(1).
inline constexpr int kLauncherFailed = 125;

template <class... Parts>
void report(const Parts&... parts) {
  std::fputs(concat("warpshmem-run: ", printable(concat(parts...)), "\n").c_str(), stderr);
}

}  // namespace warpshmem::launcher
