#include "runtime/base/error.h"

#include <sys/resource.h>

#include <system_error>

namespace warpshmem {

void Error::share(int reporter, std::string details) {
  reporting_ = std::make_shared<const Reporting>(Reporting{reporter, std::move(details)});
}

std::string_view Error::details() const {
  return reporting_ ? std::string_view(reporting_->details) : std::string_view();
}

Error Error::after(std::string_view context) const {
  Error longer(status_, context, what());
  longer.set_origin(kind_, origin_);
  longer.reporting_ = reporting_;
  return longer;
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return Error(Status::out_of_memory, "out of host memory");
  } catch (const std::exception& error) {
    return Error(Status::internal, error.what());
  }
}

Error system_failure(std::string_view action, int error_number) {
  const bool exhausted = error_number == ENOMEM || error_number == ENOSPC || error_number == EFBIG;
  std::string remedy;
  if (rlimit limit{}; error_number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    remedy = concat("; raise the limit with `ulimit -n` (it is ", limit.rlim_cur, " descriptors",
                    limit.rlim_cur == limit.rlim_max ? ", and so is the hard limit)" : ")");
  }
  return Error(exhausted ? Status::out_of_memory : Status::internal, action, ": ",
               std::generic_category().message(error_number), remedy);
}

}  // namespace warpshmem
