/* A libcufile.so.0 for the GPU of fake_driver.cpp. It claims a direct path for Lustre, and insists
 * on what such a path needs. FAKE_CUFILE is:
 *   direct      compatibility mode is off         lenient   it is allowed
 *   compatible  it is all there is                forced    it is forced
 *   closed      the driver does not open          refusing  no file is registered
 *   forbidden   opening the driver aborts         restless  every other transfer is interrupted
 *   RESULT:ERRNO  is how transfers end past 4 MiB; an ERRNO of 0 is not stored */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

enum { kPage = 4096, kHealthyBytes = 4 << 20, kLongestMove = 1 << 20 };

typedef struct {
  int error, cuda_error;
} CuFileError;

typedef struct {
  int type;
  union {
    int fd;
    void* other;
  } handle;
  const void* operations;
} Description;

typedef struct {
  unsigned major, minor;
  size_t sizes[2];
  unsigned status_flags, control_flags, rest[6];
} Properties;

/* Null unless a context is current and `address` is the GPU's. The doctor's driver lacks it. */
__attribute__((weak)) char* fake_gpu_bytes(const void* address);

static bool is(const char* behaviour) {
  const char* const wanted = getenv("FAKE_CUFILE");
  return wanted != NULL && strcmp(wanted, behaviour) == 0;
}

CuFileError cuFileDriverOpen(void) {
  if (is("forbidden")) abort();
  return (CuFileError){is("closed") ? 5001 : 0, 0};
}

CuFileError cuFileDriverGetProperties(Properties* properties) {
  *properties =
      (Properties){.status_flags = is("compatible") ? 0 : 1, .control_flags = is("direct") ? 0 : 2};
  return (CuFileError){0, 0};
}

CuFileError cuFileGetParameterBool(int parameter, bool* value) {
  *value = parameter == 2 && is("forced");
  return (CuFileError){0, 0};
}

CuFileError cuFileHandleRegister(void** handle, Description* description) {
  if (is("refusing")) return (CuFileError){5027, 0};
  if (description->type != 1 || (fcntl(description->handle.fd, F_GETFL) & O_DIRECT) == 0) abort();
  *handle = (void*)(long)description->handle.fd;
  return (CuFileError){0, 0};
}

void cuFileHandleDeregister(void* handle) {
  if (fcntl((int)(long)handle, F_GETFL) < 0) abort();
}

/* 0 if there is none. */
static ssize_t planted_failure(off_t offset) {
  static _Thread_local unsigned calls;
  if (is("restless") && calls++ % 2 == 0) return errno = EINTR, -1;
  char* rest = getenv("FAKE_CUFILE");
  const long result = rest == NULL || offset < kHealthyBytes ? 0 : strtol(rest, &rest, 10);
  const int error = result == 0 ? 0 : (int)strtol(rest + 1, NULL, 10);
  if (error != 0) errno = error;
  return result;
}

static ssize_t move(bool reads, void* handle, const char* address, size_t bytes, off_t offset) {
  char* const memory = fake_gpu_bytes(address);
  if (memory == NULL || bytes % kPage != 0 || offset % kPage != 0) abort();
  const ssize_t failure = planted_failure(offset);
  if (failure != 0) return failure;
  if (bytes > kLongestMove) bytes = kLongestMove;
  const struct iovec bounce = {aligned_alloc(kPage, bytes), bytes};
  if (!reads) memcpy(bounce.iov_base, memory, bytes);
  const ssize_t moved = (reads ? preadv : pwritev)((int)(long)handle, &bounce, 1, offset);
  if (reads && moved > 0) memcpy(memory, bounce.iov_base, (size_t)moved);
  free(bounce.iov_base);
  if (moved >= 0) errno = ENOENT; /* a call that succeeds may leave any */
  return moved;
}

ssize_t cuFileRead(void* handle, void* base, size_t bytes, off_t offset, off_t from_base) {
  return move(true, handle, (char*)base + from_base, bytes, offset);
}

ssize_t cuFileWrite(void* handle, const void* base, size_t bytes, off_t offset, off_t from_base) {
  return move(false, handle, (const char*)base + from_base, bytes, offset);
}
