#include "core/monitor/device_error_monitor.h"

#include "core/monitor/call_texts.h"

namespace warpshmem {
namespace {

std::string triple(const std::uint32_t (&index)[3]) {
  return concat("(", index[0], ", ", index[1], ", ", index[2], ")");
}

void look_for_error(const DeviceState& state, const Network& network,
                    const std::function<void(const Abort&)>& abort) {
  const Reports& reports = *state.reports;
  const std::uint64_t word = load_acquire(&reports.error, sizeof reports.error);
  const Fault raised = {static_cast<DeviceError>(word >> 32), from_bits<int>(word)};
  if (raised.error == DeviceError::none) return;
  if (raised.error == DeviceError::global_exit) {
    return abort(Abort::for_global_exit(raised.detail, state.my_pe));
  }
  // A report's writer raises its error only after it has finished.
  if (raised.error == DeviceError::mismatch) {
    const Error error(Status::symmetry,
                      describe_mismatch(reports.mismatch.content, state.my_pe, raised.detail));
    return abort(Abort::for_error(error, state.my_pe));
  }
  const BadCall& call = reports.bad_call.content;
  const std::string message =
      reports.bad_call.is_claimed() && call.fault.error == raised.error
          ? concat(call.name, " in block ", triple(call.place.block), ", thread ",
                   triple(call.place.thread), ": ", describe_fault(call.fault, network))
          : describe_fault(raised, network);
  // The library's own kernels, and the CPU backend, find these too.
  const bool is_of_any_call =
      raised.error == DeviceError::team_in_use || raised.error == DeviceError::bad_slice;
  abort(Abort::for_error(
      Error(Status::invalid_value, is_of_any_call ? "" : "in a kernel: ", message), state.my_pe));
}

}  // namespace

std::jthread monitor_device_errors(const DeviceState& state, const Network& network,
                                   std::function<void(const Abort&)> abort) {
  return start_periodic(
      "warpshmem-error", std::chrono::milliseconds(20),
      [&state, &network, abort = std::move(abort)] { look_for_error(state, network, abort); });
}

std::string describe_fault(const Fault& fault, const Network& network) {
  const auto& [error, detail, address, bytes, count] = fault;
  switch (error) {
    case DeviceError::outside_heap:
      return concat("the address ", address,
                    " is outside the symmetric heap; it must come from nvshmem_malloc on this PE");
    case DeviceError::past_heap_end:
      return concat("the ", bytes, " bytes at ", address,
                    " run past the end of the symmetric heap");
    case DeviceError::too_large:
      return concat(count, " times ", bytes, " bytes is more than any memory holds");
    case DeviceError::misaligned:
      return concat("the address ", address, " is not aligned to ", bytes, " bytes");
    case DeviceError::null_buffer:
      return "the local buffer is null";
    case DeviceError::null_indices:
      return "the array for the indices is null";
    case DeviceError::bad_pe:
      return concat("there is no PE ", detail, "; the job has PEs 0 to ",
                    network.routes().size() - 1);
    case DeviceError::no_atomics:
      return concat("no transport carries atomics to PE ", detail, " (",
                    network.limits_towards(detail), ")");
    case DeviceError::bad_signal_op:
      return concat("the signal operation ", detail,
                    " is neither NVSHMEM_SIGNAL_SET (9) nor NVSHMEM_SIGNAL_ADD (10)");
    case DeviceError::bad_comparison:
      return concat("the comparison ", detail, " is none of NVSHMEM_CMP_* (0 to 5)");
    case DeviceError::not_shared:
      return "nvshmemx_give_smem was given memory that is not the block's shared memory";
    case DeviceError::team_in_use:
      return concat("two collective calls are using ", name_team(detail),
                    " at once on this PE. A team takes one call at a time: order the kernels, "
                    "blocks or threads that call, or give each a team of its own");
    case DeviceError::not_symmetric:
      return "a collective was given a buffer outside the symmetric heap, which only host and "
             "stream collectives take";
    case DeviceError::tile_limit:
      return "a tile must have less than 2 GiB, and a team that reduces one at most 8192 members";
    case DeviceError::bad_slice:
      return concat("in an alltoallv, the count or the offset for rank ", detail,
                    " is negative, or takes its slice past the rows of the buffer");
    case DeviceError::stale_window:
      return concat("a call to PE ", detail,
                    " names a window that has been deregistered, or whose job has failed there");
    case DeviceError::outside_window:
      return concat("a call names bytes, a page or a signal that the window does not have on PE ",
                    detail, "; a signal is an aligned word of 8 bytes that the GPU can reach");
    case DeviceError::outside_buffer:
      return concat("a transfer with the window on PE ", detail,
                    " names a page that its local buffer does not have");
    case DeviceError::bad_index_width:
      return "the index_bytes of a list of pages must be 4 or 8";
    case DeviceError::dropped_transport:
      return concat(
          "the route to PE ", detail,
          " is one that the file has left out by WARPSHMEM_NO_IBGDA or WARPSHMEM_NO_PROXY");
    default:
      return concat("device error ", static_cast<unsigned>(error));
  }
}

}  // namespace warpshmem
