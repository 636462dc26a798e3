// The one exception type of the runtime. It stops at the C boundary (core/api/boundary.h).
#pragma once

#include <cerrno>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

#include "runtime/base/text.h"

namespace warpshmem {

/// The values are those of the public NVSHMEMX_ERROR_* codes.
enum class Status : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_supported = 3,
  symmetry = 4,
  gpu_not_selected = 5,
  launch_failed = 6,
  internal = 7,
};

/// How a failure came about. The values travel between PEs.
enum class FailureKind : std::uint8_t {
  error,        ///< a PE met an error, which it reports itself
  global_exit,  ///< a PE called nvshmem_global_exit
  pe_died,      ///< a PE's connections closed without a goodbye
  unreachable,  ///< a PE's host does not answer
  timeout,      ///< a PE gave up waiting for others in init
};

/// The origin of a failure whose PE is unknown, or of an error that has not left its PE.
inline constexpr int kNoPe = -1;

/// The message gives the cause and, if known, the remedy. Whoever prints it adds PE and call.
class Error : public std::runtime_error {
 public:
  template <class... Parts>
  explicit Error(Status status, const Parts&... parts)
      : std::runtime_error(concat(parts...)), status_(status) {}

  [[nodiscard]] Status status() const { return status_; }
  [[nodiscard]] FailureKind kind() const { return kind_; }
  /// The PE at which the failure began.
  [[nodiscard]] int origin() const { return origin_; }
  void set_origin(FailureKind kind, int pe) {
    kind_ = kind;
    origin_ = pe;
  }

  /// The reporter of an error that has been reported in full already.
  static constexpr int kNobody = -2;

  /// Marks an error that many PEs get alike. Only PE `reporter` prints it in full, with the lines
  /// of `details` below it.
  void share(int reporter, std::string details = {});
  [[nodiscard]] bool is_reported_by(int pe) const {
    return !reporting_ || reporting_->reporter == pe;
  }
  [[nodiscard]] bool is_reported_by_other_than(int pe) const {
    return !is_reported_by(pe) && !is_reported_by(kNobody);
  }
  [[nodiscard]] bool is_shared() const { return reporting_ != nullptr; }
  [[nodiscard]] std::string_view details() const;

  /// The same error, with `context` before its message.
  [[nodiscard]] Error after(std::string_view context) const;

 private:
  struct Reporting {
    int reporter;
    std::string details;
  };

  Status status_;
  FailureKind kind_ = FailureKind::error;
  int origin_ = kNoPe;
  std::shared_ptr<const Reporting> reporting_;
};

/// `error`, after Error::share.
template <class Kind>
[[nodiscard]] Kind reported_by(int reporter, Kind error, std::string details = {}) {
  error.share(reporter, std::move(details));
  return error;
}

/// The exception in flight, which must be a std::exception.
[[nodiscard]] Error current_error();

/// The error of a failed system call, as "<action>: <strerror>".
[[nodiscard]] Error system_failure(std::string_view action, int error_number = errno);

}  // namespace warpshmem
