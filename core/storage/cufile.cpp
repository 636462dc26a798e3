#include "core/storage/cufile.h"

#include <array>
#include <cstddef>
#include <variant>

#include "runtime/base/parse.h"
#include "runtime/base/shared_library.h"

namespace warpshmem::storage {
namespace {

// The layouts of CUfileError_t, CUfileDescr_t and CUfileDrvProps_t.
struct CuFileStatus {
  int error;
  int cuda_error;
};

struct Description {
  int type = 1;  // a file descriptor
  alignas(8) int descriptor = -1;
  const void* operations = nullptr;
};

struct Properties {
  unsigned driver_major;
  unsigned driver_minor;
  std::size_t poll_threshold;
  std::size_t largest_direct;
  unsigned status_flags;
  unsigned control_flags;
  std::array<unsigned, 120> rest;  // with room for what later releases add
};

static_assert(offsetof(Description, descriptor) == 8 && sizeof(Description) == 24 &&
              offsetof(Properties, status_flags) == 24);

constexpr unsigned kAllowsCompatibility = 1 << 1;
constexpr int kForceCompatibilityParameter = 2;

struct CuFileLibrary {
  CuFileState state;
  CuFileStatus (*register_handle)(void** handle, Description* description) = nullptr;
  void (*dismiss)(void* handle) = nullptr;
  using Move = ssize_t(void* handle, void* base, std::size_t bytes, off_t offset, off_t from_base);
  Move* read = nullptr;
  Move* write = nullptr;
};

/// `error` is an errno, or above 5000 a CUfileOpError.
std::string explain(int error) {
  constexpr int kFirstOwnError = 5001;
  constexpr std::array<std::pair<int, const char*>, 11> kMeanings = {{
      {5001, "the kernel module nvidia-fs is not loaded"},
      {5004, "nvidia-fs is of another version"},
      {5007, "this platform is not supported"},
      {5008, "this file is not supported"},
      {5009, "this GPU is not supported"},
      {5011, "a CUDA call failed"},
      {5013, "this kind of memory is not supported"},
      {5014, "the range passes the end of an allocation"},
      {5025, "access to the driver or the file is denied"},
      {5027, "the file could not be registered"},
      {5034, "its configuration excludes this file"},
  }};
  for (const auto& [code, meaning] : kMeanings) {
    if (code == error) return concat(meaning, " (error ", error, ")");
  }
  if (error < kFirstOwnError) {
    return concat(std::generic_category().message(error), "; see cufile.log");
  }
  return concat("error ", error, "; see cufile.log");
}

/// Either kind of error comes negated, or as -1 with its code in errno.
int error_behind(ssize_t count) {
  if (count != -1) return static_cast<int>(-count);
  return errno == 0 ? EIO : errno;
}

void ask_for_state(const SharedLibrary& library, CuFileState& state) {
  CuFileStatus (*open_driver)() = nullptr;
  CuFileStatus (*get_properties)(Properties*) = nullptr;
  library.bind(open_driver, "cuFileDriverOpen");
  library.bind(get_properties, "cuFileDriverGetProperties");
  Properties properties{};
  CuFileStatus status = open_driver();
  if (status.error == 0) status = get_properties(&properties);
  if (status.error != 0) throw Error(Status::not_supported, explain(status.error));
  state.library = file_that_holds(reinterpret_cast<const void*>(open_driver));
  state.paths = properties.status_flags;
  state.allows_compatibility = (properties.control_flags & kAllowsCompatibility) != 0;

  // Early releases have neither of these calls.
  int version = 0;
  if (auto* get = reinterpret_cast<CuFileStatus (*)(int*)>(library.find("cuFileGetVersion"))) {
    if (get(&version).error == 0) state.version = concat(version / 1000, ".", version % 1000 / 10);
  }
  bool forced = false;
  if (auto* get =
          reinterpret_cast<CuFileStatus (*)(int, bool*)>(library.find("cuFileGetParameterBool"))) {
    get(kForceCompatibilityParameter, &forced);
  }
  state.forces_compatibility =
      forced || parse_switch(environment("CUFILE_FORCE_COMPAT_MODE").value_or("")) == true;
}

std::variant<CuFileLibrary, std::string> load_cufile() {
  try {
    const SharedLibrary library(
        {"libcufile.so.0",
         environment("CUDA_HOME").value_or("/usr/local/cuda") + "/lib64/libcufile.so.0"});
    CuFileLibrary loaded;
    library.bind(loaded.register_handle, "cuFileHandleRegister");
    library.bind(loaded.dismiss, "cuFileHandleDeregister");
    library.bind(loaded.read, "cuFileRead");
    library.bind(loaded.write, "cuFileWrite");
    ask_for_state(library, loaded.state);
    return loaded;
  } catch (const Error& error) {
    return error.what();
  }
}

const CuFileLibrary& cufile() {
  static const auto* const loaded = new std::variant<CuFileLibrary, std::string>(load_cufile());
  if (const auto* cause = std::get_if<std::string>(loaded)) {
    throw CuFileError("cuFile does not start: ", *cause);
  }
  return std::get<CuFileLibrary>(*loaded);
}

}  // namespace

std::string CuFileState::describe_path(const FileSystem& system) const {
  if (forces_compatibility) return "cuFile is set to its compatibility mode";
  if (!has_direct_path(system)) {
    return concat("cuFile has only its compatibility mode for ", system.name);
  }
  return concat("cuFile has a direct path for ", system.name,
                allows_compatibility ? ", but may take its compatibility mode without telling"
                                     : ", and its compatibility mode is off");
}

const CuFileState& cufile_state() { return cufile().state; }

CuFileHandle::CuFileHandle(const File& file) : file_(file) {
  Description description = {.descriptor = file.descriptor()};
  if (const CuFileStatus status = cufile().register_handle(&handle_, &description);
      status.error != 0) {
    throw CuFileError("cuFile refuses the file: ", explain(status.error));
  }
  registration_ = Undo([handle = handle_] { cufile().dismiss(handle); });
}

void CuFileHandle::move(char* memory, Range range) const {
  const bool reads = file_.direction() == Direction::read;
  for (std::uint64_t done = 0; done < range.bytes;) {
    errno = 0;
    const ssize_t count = (reads ? cufile().read : cufile().write)(
        handle_, memory + done, range.bytes - done, static_cast<off_t>(range.offset + done), 0);
    if (count < 0) {
      const int error = error_behind(count);
      if (error == EINTR) continue;
      if (error == ENOSPC || error == EDQUOT || error == EFBIG) throw file_.failure(error);
      // Its own driver's faults have an errno too. Threads will meet a fault of the disk again.
      throw CuFileError("cuFile failed: ", explain(error));
    }
    if (count == 0) throw reads ? file_.shrunk(range.offset + done) : file_.failure(ENOSPC);
    done += static_cast<std::uint64_t>(count);
  }
}

}  // namespace warpshmem::storage
