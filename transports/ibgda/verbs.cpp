#include "transports/ibgda/verbs.h"

#include <variant>

#include "runtime/base/shared_library.h"

namespace warpshmem::ibgda {
namespace {

std::variant<Verbs, Error> load_verbs() {
  try {
    Verbs table;
#define WARPSHMEM_BIND(name) library.bind(table.name, #name);
    SharedLibrary library({"libibverbs.so.1"});
    WARPSHMEM_VERBS_FUNCTIONS(WARPSHMEM_BIND)
    library = SharedLibrary({"libmlx5.so.1"});
    WARPSHMEM_MLX5_FUNCTIONS(WARPSHMEM_BIND)
    return table;
  } catch (const Error& error) {
    return Error(Status::not_supported, error.what(), " (IBGDA needs rdma-core)");
  }
}

}  // namespace

const Verbs& verbs() {
  static const auto* const loaded = new std::variant<Verbs, Error>(load_verbs());
  if (const auto* error = std::get_if<Error>(loaded)) throw Error(*error);
  return std::get<Verbs>(*loaded);
}

void succeed(int result, std::string_view action) {
  if (result != 0) throw system_failure(action, result == -1 ? errno : std::abs(result));
}

}  // namespace warpshmem::ibgda
