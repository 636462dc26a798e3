#include "core/api/nvtx_range.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace warpshmem {
namespace {

/// Null unless a profiler is attached.
nvtxDomainHandle_t profiled_domain() {
  static auto* const domain = nvtxDomainCreateA("warpshmem");
  return domain;
}

}  // namespace

NvtxRange::NvtxRange(const char* call) noexcept {
  if (profiled_domain() == nullptr) return;
  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = sizeof range;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = call;
  nvtxDomainRangePushEx(profiled_domain(), &range);
}

NvtxRange::~NvtxRange() {
  if (profiled_domain() != nullptr) nvtxDomainRangePop(profiled_domain());
}

}  // namespace warpshmem
#else
warpshmem::NvtxRange::NvtxRange(const char* /*call*/) noexcept {}
warpshmem::NvtxRange::~NvtxRange() = default;
#endif
