#include "runtime/topology/gpu_link.h"

#include <iomanip>

#include "runtime/base/text.h"

namespace warpshmem {

std::string format_uuid(const GpuId& id) {
  std::string text = "GPU";
  for (std::size_t index = 0; index < id.size(); ++index) {
    const bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    text += concat(starts_group ? "-" : "", std::hex, std::setfill('0'), std::setw(2), +id[index]);
  }
  return text;
}

}  // namespace warpshmem
