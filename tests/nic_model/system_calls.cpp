// The C library's functions through which libibverbs meets the kernel. Anything that does not
// concern an RDMA device passes straight through, without a lock.
#undef _FORTIFY_SOURCE  // it would define open itself

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdlib>
#include <string_view>

#include "call.h"

#define NIC_MODEL_EXPORT extern "C" [[gnu::visibility("default")]]
#define NIC_MODEL_NEXT(name) next<&::name>(#name)

namespace warpshmem::nic_model {
namespace {

constexpr std::string_view kDevicePrefix = "/dev/infiniband/uverbs";
constexpr std::size_t kMostDescriptors = 65536;

/// For each descriptor, one more than the index of its NIC, or 0.
constinit std::atomic<std::uint8_t> device_of[kMostDescriptors];
constinit std::atomic<pid_t> owner = 0;

template <auto function>
decltype(function) next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  if (found == nullptr) found = dlsym(RTLD_NEXT, name);
  return reinterpret_cast<decltype(function)>(found.load());
}

int fail(int error) {
  errno = error;
  return -1;
}

/// A forked child has the descriptors, but not the NIC's thread.
bool is_device(int fd) {
  return static_cast<unsigned>(fd) < kMostDescriptors && device_of[fd] != 0 && owner == getpid();
}

bool is_device_path(const char* path) {
  // The C library declares the path never null, and yet lets the kernel refuse a null one.
  asm("" : "+r"(path));
  return path != nullptr && std::strncmp(path, kDevicePrefix.data(), kDevicePrefix.size()) == 0;
}

/// These libraries would take the model for a whole NIC, and need far more than it has.
bool is_called_by_other_network_stack() {
  void* frames[32];
  for (void* frame : std::span(frames, backtrace(frames, std::size(frames)))) {
    Dl_info info = {};
    if (dladdr(frame, &info) == 0 || info.dli_fname == nullptr) continue;
    for (const char* name : {"/libfabric", "/librdmacm", "/libuct", "/mca_btl", "/libnccl"}) {
      if (std::strstr(info.dli_fname, name) != nullptr) return true;
    }
  }
  return false;
}

const Nic* nic_at(const char* path) {
  const std::size_t index = std::strtoul(path + kDevicePrefix.size(), nullptr, 10);
  return index < nics().size() && !is_called_by_other_network_stack() ? &nics()[index] : nullptr;
}

template <class Status>
int describe_device(unsigned nic, Status* status) {
  *status = {};
  status->st_mode = S_IFCHR | 0666;
  status->st_rdev = makedev(231, 192 + nic);
  return 0;
}

template <class Status>
int describe_path(const char* path, Status* status) {
  const Nic* nic = nic_at(path);
  return nic == nullptr ? fail(ENOENT) : describe_device(nic->index, status);
}

int open_device(const char* path) {
  const Nic* nic = nic_at(path);
  if (nic == nullptr) return fail(ENOENT);
  if (pid_t first = 0; !owner.compare_exchange_strong(first, getpid()) && first != getpid()) {
    broken("setting", "a process that has used the model must exec before its child can");
  }
  const std::lock_guard lock(model());
  const int fd = model().open_context(*nic).fd;
  if (static_cast<unsigned>(fd) >= kMostDescriptors) broken("setting", "too many open files");
  device_of[fd] = nic->index + 1;
  return fd;
}

mode_t mode_argument(int flags, va_list arguments) {
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  return creates ? va_arg(arguments, mode_t) : 0;
}

}  // namespace
}  // namespace warpshmem::nic_model

using namespace warpshmem::nic_model;

// Without RDMA netlink, libibverbs lists the devices under SYSFS_PATH.
NIC_MODEL_EXPORT int socket(int domain, int type, int protocol) noexcept {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA) return fail(EPROTONOSUPPORT);
  return NIC_MODEL_NEXT(socket)(domain, type, protocol);
}

NIC_MODEL_EXPORT int stat(const char* file, struct stat* buf) noexcept {
  return is_device_path(file) ? describe_path(file, buf) : NIC_MODEL_NEXT(stat)(file, buf);
}

NIC_MODEL_EXPORT int stat64(const char* file, struct stat64* buf) noexcept {
  return is_device_path(file) ? describe_path(file, buf) : NIC_MODEL_NEXT(stat64)(file, buf);
}

NIC_MODEL_EXPORT int fstat(int fd, struct stat* buf) noexcept {
  return is_device(fd) ? describe_device(device_of[fd] - 1, buf) : NIC_MODEL_NEXT(fstat)(fd, buf);
}

NIC_MODEL_EXPORT int fstat64(int fd, struct stat64* buf) noexcept {
  return is_device(fd) ? describe_device(device_of[fd] - 1, buf) : NIC_MODEL_NEXT(fstat64)(fd, buf);
}

// What stat and fstat are called in libraries built for glibc before 2.33, such as conda-forge's.
NIC_MODEL_EXPORT int older_stat(int version, const char* file, struct stat* buf) asm("__xstat");
NIC_MODEL_EXPORT int older_fstat(int version, int fd, struct stat* buf) asm("__fxstat");

int older_stat(int /*version*/, const char* file, struct stat* buf) { return stat(file, buf); }
int older_fstat(int /*version*/, int fd, struct stat* buf) { return fstat(fd, buf); }

NIC_MODEL_EXPORT int open(const char* file, int oflag, ...) {
  va_list arguments;
  va_start(arguments, oflag);
  const mode_t mode = mode_argument(oflag, arguments);
  va_end(arguments);
  return is_device_path(file) ? open_device(file) : NIC_MODEL_NEXT(open)(file, oflag, mode);
}

NIC_MODEL_EXPORT int open64(const char* file, int oflag, ...) {
  va_list arguments;
  va_start(arguments, oflag);
  const mode_t mode = mode_argument(oflag, arguments);
  va_end(arguments);
  return is_device_path(file) ? open_device(file) : NIC_MODEL_NEXT(open64)(file, oflag, mode);
}

NIC_MODEL_EXPORT int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (!is_device(fd)) return NIC_MODEL_NEXT(ioctl)(fd, request, argument);
  if (request != RDMA_VERBS_IOCTL) return fail(ENOTTY);
  const int error = serve_ioctl(fd, *static_cast<ib_uverbs_ioctl_hdr*>(argument));
  return error == 0 ? 0 : fail(error);
}

NIC_MODEL_EXPORT int close(int fd) {
  if (is_device(fd)) {
    const int error = errno;  // libmlx5 closes a device that it fails to open, and then reads this
    device_of[fd] = 0;
    const std::lock_guard lock(model());
    model().close_context(fd);
    errno = error;
  }
  return NIC_MODEL_NEXT(close)(fd);
}
