#include "core/monitor/device_error_monitor.h"

#include "runtime/bootstrap/process_exit.h"

namespace warpshmem {
namespace {

std::string describe_bad_argument(DeviceError error, const BadCall& call) {
  if (error == DeviceError::null_buffer) return "a buffer is null";
  if (error == DeviceError::misaligned) {
    return concat("the address ", call.address, " is not aligned to ", call.bytes, " bytes");
  }
  return concat("the ", call.bytes, " bytes at ", call.address,
                " are not all in the symmetric heap; the address must come from nvshmem_malloc on "
                "this PE");
}

std::string triple(const std::uint32_t (&index)[3]) {
  return concat("(", index[0], ", ", index[1], ", ", index[2], ")");
}

}  // namespace

DeviceErrorMonitor::DeviceErrorMonitor(const DeviceState& state, Control& control,
                                       const Network& network)
    : state_(state),
      control_(control),
      network_(network),
      thread_("warpshmem-alarm", std::chrono::milliseconds(20), [this] { look(); }) {}

void DeviceErrorMonitor::look() const {
  const Reports& reports = *state_.reports;
  const std::uint64_t word = load_acquire(&reports.error, sizeof reports.error);
  const auto error = static_cast<DeviceError>(word >> 32);
  const int detail = from_bits<int>(word);
  if (error == DeviceError::none) return;
  if (error == DeviceError::global_exit) exit_globally(&control_, detail);

  const BadCall& call = reports.bad_call.content;
  const bool is_about_address = error >= DeviceError::outside_heap;
  std::string message = "in a kernel: ";
  if (reports.bad_call.is_written() && (is_about_address || error == DeviceError::bad_pe)) {
    message += concat(call.name, " in block ", triple(call.place.block), ", thread ",
                      triple(call.place.thread), ": ");
  }
  message += is_about_address ? describe_bad_argument(error, call)
                              : describe_fault(error, detail, network_);
  end_from_here(&control_, failure_here(&control_, Status::invalid_value, message), message);
}

std::string describe_fault(DeviceError error, int detail, const Network& network) {
  switch (error) {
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
    case DeviceError::dropped_transport:
      return concat(
          "the route to PE ", detail,
          " is one that the file has left out by WARPSHMEM_NO_IBGDA or WARPSHMEM_NO_PROXY");
    default:
      return concat("alarm ", static_cast<unsigned>(error));
  }
}

}  // namespace warpshmem
