// Init, finalize and what can be asked about them.
#include <bit>
#include <cstring>

#include "core/api/boundary.h"
#include "core/api/file_calls.h"
#include "runtime/bootstrap/bootstrap.h"
#include "warpshmem.h"

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

namespace {

constexpr nvshmemx_init_attr_t kFreshAttributes = NVSHMEMX_INIT_ATTR_INITIALIZER;

/// Programs often set only the field that their flag needs, so no other is trusted.
InitRequest request_for(unsigned flags, const nvshmemx_init_attr_t* attributes) {
  InitRequest request;
  // An OpenSHMEM program was started by a launcher, whose ranks are its PE numbers.
  request.join = [=](const Settings& settings) {
    if (flags == 0 || flags == NVSHMEMX_INIT_WITH_SHMEM) return join_by_launcher(settings);
    if (flags == NVSHMEMX_INIT_WITH_MPI_COMM) {
      const void* communicator = required(attributes, "attributes").mpi_comm;
      return join_by_mpi(settings, &required(static_cast<const char*>(communicator), "mpi_comm"));
    }
    if (flags == NVSHMEMX_INIT_WITH_UNIQUEID) {
      const nvshmemx_uniqueid_args_t& given = required(attributes, "attributes").args.uid_args;
      const auto id = std::bit_cast<UniqueId>(required(given.id, "id").internal);
      return join_by_unique_id(settings, id, given.myrank, given.nranks);
    }
    throw Error(Status::invalid_value, "the flags are ", flags,
                "; pass 0, NVSHMEMX_INIT_WITH_MPI_COMM, NVSHMEMX_INIT_WITH_UNIQUEID or "
                "NVSHMEMX_INIT_WITH_SHMEM");
  };
  request.stays_bootstrapped = flags != NVSHMEMX_INIT_WITH_UNIQUEID;
  if (attributes != nullptr && attributes->version == kFreshAttributes.version &&
      attributes->args.version == kFreshAttributes.args.version) {
    request.device = attributes->args.cuda_device_id;
  }
  return request;
}

int init_or_exit(const char* call, unsigned flags, const nvshmemx_init_attr_t* attributes) {
  // A failed init leaves no job to abort.
  or_abort({call, nullptr}, [&] { default_job().init(request_for(flags, attributes)); });
  or_abort(on_default_job(call), [] { default_job().modules().settle(); });
  return NVSHMEMX_SUCCESS;
}

}  // namespace

long nvshmem_error = 0;

void nvshmem_init() { init_or_exit(__func__, 0, nullptr); }

int nvshmem_init_thread(int /*requested*/, int* provided) {
  if (provided != nullptr) *provided = NVSHMEM_THREAD_SERIALIZED;
  return init_or_exit(__func__, 0, nullptr);
}

int nvshmemx_init_attr(unsigned flags, nvshmemx_init_attr_t* attributes) {
  return init_or_exit(__func__, flags, attributes);
}

int nvshmemx_hostlib_init_attr(unsigned flags, nvshmemx_init_attr_t* attributes) {
  return or_code(on_default_job(__func__), [&] {
    default_job().init(request_for(flags, attributes));
    default_job().modules().settle();
  });
}

void nvshmem_finalize() {
  await_file_transfers();
  or_abort(on_default_job(__func__), [] { default_job().finalize(); });
}

void nvshmemx_hostlib_finalize() { nvshmem_finalize(); }

int nvshmemx_init_status() { return default_job().status(); }

void nvshmem_query_thread(int* provided) {
  const ApiCall call = on_selected_job(__func__);
  // On a GPU the host's own calls share a stream, so one that waits would hold up the others.
  const bool is_multiple = call.created != nullptr && call.resources() != nullptr &&
                           call.resources()->device().device_code() == nullptr;
  if (provided != nullptr)
    *provided = is_multiple ? NVSHMEM_THREAD_MULTIPLE : NVSHMEM_THREAD_SERIALIZED;
}

int nvshmemx_get_uniqueid(nvshmemx_uniqueid_t* id) {
  return or_code(on_default_job(__func__), [&] {
    nvshmemx_uniqueid_t& result = required(id, "id");
    // Init reports any setting that cannot be read, to all PEs.
    std::vector<std::string> problems;
    const UniqueId made = make_unique_id(read_settings(problems));
    result = NVSHMEMX_UNIQUEID_INITIALIZER;
    static_assert(sizeof result.internal == sizeof made);
    std::memcpy(result.internal, made.data(), sizeof made);
  });
}

int nvshmemx_set_attr_uniqueid_args(int rank, int nranks, const nvshmemx_uniqueid_t* id,
                                    nvshmemx_init_attr_t* attributes) {
  return or_code(on_default_job(__func__), [&] {
    required(attributes, "attributes").args.uid_args = {
        kFreshAttributes.args.uid_args.version,
        const_cast<nvshmemx_uniqueid_t*>(&required(id, "id")), rank, nranks};
  });
}

int nvshmemx_set_attr_mpi_comm_args(void* mpi_comm, nvshmemx_init_attr_t* attributes) {
  return or_code(on_default_job(__func__),
                 [&] { required(attributes, "attributes").mpi_comm = mpi_comm; });
}

const char* warpshmem_backend() {
  Resources* resources = on_selected_job(__func__).resources();
  return resources == nullptr ? "" : resources->device().name();
}

const char* warpshmem_route(int pe) {
  const Resources* resources = on_selected_job(__func__).resources();
  if (resources == nullptr || pe < 0 || pe >= resources->state().n_pes) return "";
  if (pe == resources->state().my_pe) return "self";
  const Network& network = resources->network();
  return network.name_of(network.routes()[static_cast<std::size_t>(pe)].data);
}
