#include "runtime/control/abort.h"

#include "runtime/base/log.h"

namespace warpshmem {

std::string own_name(int rank) { return concat("PE ", rank, " on ", host_name()); }

Abort Abort::for_error(const Error& error, int pe) {
  Abort abort = quoting(error);
  if (abort.kind == FailureKind::error && abort.origin == kNoPe) abort.origin = pe;
  if (!error.is_shared()) abort.cause = concat(own_name(pe), " failed: ", error.what());
  abort.report = error;
  return abort;
}

Abort Abort::quoting(const Error& error) {
  return {error.kind(), error.origin(), error.what(), error.status()};
}

Abort Abort::for_global_exit(int exit_status, int pe) {
  return {FailureKind::global_exit, pe,
          concat(own_name(pe), " called nvshmem_global_exit(", exit_status, ")"), Status::internal,
          exit_status};
}

Error Abort::as_error() const {
  Error error(status, cause);
  error.set_origin(kind, origin);
  return error;
}

Error explain_abort(const Error& abort, std::string_view call) {
  // A timeout names the call itself.
  const bool adds_call = !call.empty() && abort.kind() != FailureKind::timeout;
  Error error(abort.status(), abort.what(),
              adds_call ? concat(" (this PE was in ", call, ")") : "");
  error.set_origin(abort.kind(), abort.origin());
  // Any cause but a death has been reported by the PE that met it.
  if (abort.kind() != FailureKind::pe_died) return reported_by(Error::kNobody, std::move(error));
  return reported_by(
      abort.origin() == 0 ? 1 : 0, std::move(error),
      "The cause is on that PE: read its own output first. If it printed nothing, the "
      "launcher's log or `dmesg` on its host shows a crash, or a kill for lack of memory.");
}

}  // namespace warpshmem
