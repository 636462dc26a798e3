#include "runtime/control/abort.h"

namespace warpshmem {

bool is_death(std::string_view cause) { return cause.find(" is gone") != cause.npos; }

// Any cause but a death has been told by the PE that met it.
Error explain_abort(Status status, std::string_view cause, std::string_view call) {
  const bool adds_call = !call.empty() && cause.find(call) == cause.npos;
  Error error(status, cause, adds_call ? concat(" (this PE was in ", call, ")") : "");
  if (!is_death(cause)) return reported_by(Error::kNobody, std::move(error));
  return reported_by(
      cause.starts_with("PE 0 ") ? 1 : 0, std::move(error),
      "The cause is on that PE: read its own output first. If it printed nothing, the "
      "launcher's log or `dmesg` on its host shows a crash, or a kill for lack of "
      "memory.");
}

}  // namespace warpshmem
