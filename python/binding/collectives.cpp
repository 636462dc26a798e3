#include "python/binding/collectives.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <type_traits>

#include "python/binding/gil_release.h"
#include "python/binding/streams.h"
#include "warpshmem.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

/// What Python passes for a parameter of type T, and how that becomes the argument.
template <class T>
struct Parameter {
  using Given = std::conditional_t<std::is_enum_v<T>, int, T>;
  static T from(Given value) { return static_cast<T>(value); }
};

template <class T>
struct Parameter<T*> {
  using Given = Address;
  static T* from(Address address) { return reinterpret_cast<T*>(address); }
};

template <>
struct Parameter<cudaStream_t> {
  using Given = Streams;
  static OnStreams from(Streams streams) { return on(streams); }
};

template <class... Types>
void def_collective(nb::module_& module, const char* name, int (*function)(Types...)) {
  module.def(name, [function](typename Parameter<Types>::Given... given) {
    call([&] { function(Parameter<Types>::from(given)...); });
  });
}

/// The fields of warpshmem_slices_t and of warpshmem_message_t.
using SliceFields = std::tuple<Address, Address, std::size_t>;
using MessageFields = std::tuple<Address, std::size_t, int, int>;

warpshmem_slices_t slices_of(const SliceFields& fields) {
  const auto [counts, offsets, rows] = fields;
  return {reinterpret_cast<const std::int64_t*>(counts),
          reinterpret_cast<const std::int64_t*>(offsets), rows};
}

std::vector<warpshmem_message_t> messages_of(const std::vector<MessageFields>& list) {
  std::vector<warpshmem_message_t> messages;
  messages.reserve(list.size());
  for (const auto& [buffer, count, type, peer] : list) {
    messages.push_back(
        {reinterpret_cast<void*>(buffer), count, static_cast<warpshmem_type_t>(type), peer});
  }
  return messages;
}

void alltoallv(int team, Address dest, const SliceFields& of_dest, Address source,
               const SliceFields& of_source, std::size_t row_length, int type, Streams streams) {
  const warpshmem_slices_t received = slices_of(of_dest);
  const warpshmem_slices_t sent = slices_of(of_source);
  call([&] {
    warpshmem_alltoallv_on_stream(team, reinterpret_cast<void*>(dest), &received,
                                  reinterpret_cast<void*>(source), &sent, row_length,
                                  static_cast<warpshmem_type_t>(type), on(streams));
  });
}

void send_recv(int team, const std::vector<MessageFields>& to_send,
               const std::vector<MessageFields>& to_receive, Streams streams) {
  const std::vector<warpshmem_message_t> sends = messages_of(to_send);
  const std::vector<warpshmem_message_t> receives = messages_of(to_receive);
  call([&] {
    warpshmem_send_recv_on_stream(team, sends.data(), sends.size(), receives.data(),
                                  receives.size(), on(streams));
  });
}

}  // namespace

void bind_collectives(nb::module_& module) {
  def_collective(module, "barrier", nvshmemx_barrier_on_stream);
  def_collective(module, "team_sync", nvshmemx_team_sync_on_stream);
  def_collective(module, "allreduce", warpshmem_allreduce_on_stream);
  def_collective(module, "reduce", warpshmem_reduce_on_stream);
  def_collective(module, "reduce_scatter", warpshmem_reduce_scatter_on_stream);
  def_collective(module, "allgather", warpshmem_allgather_on_stream);
  def_collective(module, "alltoall", warpshmem_alltoall_on_stream);
  def_collective(module, "broadcast", warpshmem_broadcast_on_stream);
  def_collective(module, "gather", warpshmem_gather_on_stream);
  def_collective(module, "scatter", warpshmem_scatter_on_stream);
  def_collective(module, "allreduce_rmsnorm", warpshmem_allreduce_rmsnorm_on_stream);
  def_collective(module, "send", warpshmem_send_on_stream);
  def_collective(module, "recv", warpshmem_recv_on_stream);
  module.def("alltoallv", alltoallv);
  module.def("send_recv", send_recv);
}

}  // namespace warpshmem::python
