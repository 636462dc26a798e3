// warpshmem._core: the library's calls, one for one. The Python around it checks the arguments.
#include <nanobind/nanobind.h>
#include <nanobind/stl/vector.h>

#include <string>

#include "python/binding/collectives.h"
#include "python/binding/files.h"
#include "python/binding/gil_release.h"
#include "python/binding/jobs.h"
#include "python/binding/moe.h"
#include "python/binding/span.h"
#include "python/binding/streams.h"
#include "python/binding/transfers.h"
#include "python/binding/windows.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

void init(unsigned flags, nvshmemx_init_attr_t attributes, int device) {
  attributes.args.cuda_device_id = device;
  call([&] { nvshmemx_hostlib_init_attr(flags, &attributes); });
}

void bind_life_cycle(nb::module_& module) {
  module.def("unique_id", [] {
    nvshmemx_uniqueid_t id = NVSHMEMX_UNIQUEID_INITIALIZER;
    call([&] { nvshmemx_get_uniqueid(&id); }, Turn::not_needed);
    return nb::bytes(&id, sizeof id);
  });
  module.def("init_by_launcher",
             [](int device) { init(0, NVSHMEMX_INIT_ATTR_INITIALIZER, device); });
  module.def("init_by_mpi", [](Address communicator, int device) {
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.mpi_comm = reinterpret_cast<void*>(communicator);
    init(NVSHMEMX_INIT_WITH_MPI_COMM, attributes, device);
  });
  module.def("init_by_id", [](const nb::bytes& bytes, int rank, int size, int device) {
    const nvshmemx_uniqueid_t id = unique_id_from(bytes);
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    nvshmemx_set_attr_uniqueid_args(rank, size, &id, &attributes);
    init(NVSHMEMX_INIT_WITH_UNIQUEID, attributes, device);
  });
  def_without_gil(module, "finish_init", warpshmem_finish_init);
  def_without_gil(module, "finalize", nvshmem_finalize);
  def_without_gil(module, "device", warpshmem_device);
  def_without_gil(module, "route", warpshmem_route);
  // It must not wait for its turn behind a thread that is stuck.
  module.def("global_exit", [](int status) { nvshmem_global_exit(status); });
  module.def("end_blocked_calls_on_interrupt", end_blocked_calls_on_interrupt);
  def_without_gil(
      module, "attach_module",
      +[](Address handle) { nvshmemx_cumodule_init(reinterpret_cast<CUmodule>(handle)); });
  def_without_gil(
      module, "attach_library",
      +[](Address handle) { nvshmemx_culibrary_init(reinterpret_cast<CUlibrary>(handle)); });
}

/// Whether one of `addresses` lies in the heap of `pe`, which is this PE, or in a mapping of a
/// heap that is one of `distances` away from it.
bool any_in_heap(const std::vector<Address>& addresses,
                 const std::vector<std::ptrdiff_t>& distances, int pe) {
  // A query of the address map only, which need not take its turn among the calls.
  for (const std::ptrdiff_t distance : distances) {
    for (const Address address : addresses) {
      const auto* const own = reinterpret_cast<void*>(address - static_cast<Address>(distance));
      if (address != 0 && nvshmem_ptr(own, pe) != nullptr) return true;
    }
  }
  return false;
}

void bind_memory(nb::module_& module) {
  def_without_gil(
      module, "allocate", +[](std::size_t bytes, bool zeroed) {
        return reinterpret_cast<Address>(zeroed ? nvshmem_calloc(bytes, 1) : nvshmem_malloc(bytes));
      });
  def_without_gil(
      module, "free", +[](Address address) {
        if (warpshmem_wait_for_device() == 0) nvshmem_free(reinterpret_cast<void*>(address));
      });
  def_without_gil(
      module, "peer_address", +[](Address address, int pe) {
        return reinterpret_cast<Address>(nvshmem_ptr(reinterpret_cast<void*>(address), pe));
      });
  module.def("any_in_heap", any_in_heap);
}

void signal_op(const Span& signal, std::uint64_t value, int op, int pe, Streams stream) {
  nvshmemx_signal_op_on_stream(signal.data<std::uint64_t>(), value, op, pe, on(stream));
}

std::uint64_t atomic(int op, const Span& word, std::uint64_t operand, std::uint64_t expected,
                     bool fetches, int pe, Streams stream) {
  std::uint64_t before = 0;
  warpshmem_atomic_on_stream(op, word.data(), word.itemsize(), operand, expected,
                             fetches ? &before : nullptr, pe, on(stream));
  return before;
}

template <class T, auto wait, auto test>
void def_waits(nb::module_& module, const std::string& dtype) {
  def_without_gil(
      module, ("wait_" + dtype).c_str(),
      +[](const Span& words, int comparison, T value, Streams stream) {
        wait(words.data<T>(), words.size, nullptr, comparison, value, on(stream));
      });
  def_without_gil(
      module, ("test_" + dtype).c_str(), +[](const Span& words, int comparison, T value) {
        return test(words.data<T>(), words.size, nullptr, comparison, value) != 0;
      });
}

void bind_point_to_point(nb::module_& module) {
  def_without_gil(module, "signal_op", signal_op);
  def_without_gil(module, "atomic", atomic);
  def_without_gil(module, "quiet", +[](Streams stream) { nvshmemx_quiet_on_stream(on(stream)); });
  def_without_gil(
      module, "synchronize", +[](Streams stream) { warpshmem_wait_for_stream(on(stream)); });
#define WARPSHMEM_WAITS(dtype, name)                                    \
  def_waits<std::dtype##_t, nvshmemx_##name##_wait_until_all_on_stream, \
            nvshmem_##name##_test_all>(module, #dtype);
  WARPSHMEM_WAITS(int16, short)
  WARPSHMEM_WAITS(int32, int32)
  WARPSHMEM_WAITS(int64, int64)
  WARPSHMEM_WAITS(uint16, ushort)
  WARPSHMEM_WAITS(uint32, uint32)
  WARPSHMEM_WAITS(uint64, uint64)
}

void bind_teams(nb::module_& module) {
  def_without_gil(module, "team_my_pe", nvshmem_team_my_pe);
  def_without_gil(module, "team_n_pes", nvshmem_team_n_pes);
  def_without_gil(module, "team_translate_pe", nvshmem_team_translate_pe);
  def_without_gil(
      module, "team_destroy", +[](int team) {
        if (warpshmem_wait_for_device() == 0) nvshmem_team_destroy(team);
      });
  def_without_gil(
      module, "team_split_strided", +[](int parent, int start, int stride, int size) {
        nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
        nvshmem_team_split_strided(parent, start, stride, size, nullptr, 0, &team);
        return team;
      });
  def_without_gil(
      module, "team_init", +[](std::uint64_t id, int size, int rank) {
        nvshmem_team_config_t config = NVSHMEM_TEAM_CONFIG_INITIALIZER;
        config.uniqueid = id;
        nvshmem_team_t team = NVSHMEM_TEAM_INVALID;
        nvshmemx_team_init(&team, &config, NVSHMEM_TEAM_CONFIG_MASK_UNIQUEID, size, rank);
        return team;
      });
  module.def("team_split_2d", [](int parent, int xrange) {
    nvshmem_team_t row = NVSHMEM_TEAM_INVALID;
    nvshmem_team_t column = NVSHMEM_TEAM_INVALID;
    call([&] { nvshmem_team_split_2d(parent, xrange, nullptr, 0, &row, nullptr, 0, &column); });
    return nb::make_tuple(row, column);
  });
}

}  // namespace
}  // namespace warpshmem::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature
  using namespace warpshmem::python;
  // A program may well end with its job, and so our objects, still alive.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = WARPSHMEM_VERSION_STRING;
  bind_spans(module);
  bind_streams(module);
  bind_life_cycle(module);
  bind_jobs(module);
  bind_memory(module);
  bind_transfers(module);
  bind_windows(module);
  bind_point_to_point(module);
  bind_teams(module);
  bind_collectives(module);
  bind_files(module);
  bind_moe(module);
}
