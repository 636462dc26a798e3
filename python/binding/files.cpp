#include "python/binding/files.h"

#include <cstring>
#include <string>

#include "python/binding/file_pieces.h"
#include "python/binding/file_watcher.h"
#include "python/binding/gil_release.h"
#include "python/binding/span.h"
#include "python/binding/streams.h"
#include "warpshmem.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

struct FileArguments {
  enum Kind { read, write, save, append };

  int kind;
  const char* path;
  std::uint64_t offset;
  void* memory;
  std::size_t bytes;
  cudaStream_t stream;
  const warpshmem_file_options* options;

  [[nodiscard]] int move() const {
    if (kind == read) return warpshmem_file_read(path, offset, memory, bytes, stream, options);
    if (kind == write) return warpshmem_file_write(path, offset, memory, bytes, stream, options);
    if (kind == append) return warpshmem_file_append(path, memory, bytes, stream, options);
    return warpshmem_file_save(path, memory, bytes, stream, options);
  }

  [[nodiscard]] int move_with(int team) const {
    if (kind == save) return warpshmem_file_team_save(team, path, memory, bytes, stream, options);
    if (kind == append) {
      return warpshmem_file_team_append(team, path, memory, bytes, stream, options);
    }
    return kind == read
               ? warpshmem_file_team_read(team, path, offset, memory, bytes, stream, options)
               : warpshmem_file_team_write(team, path, offset, memory, bytes, stream, options);
  }
};

nb::tuple move_file(int kind, nb::handle team, const nb::bytes& path, std::uint64_t offset,
                    const Span& span, std::size_t bytes, Address stream, int engine,
                    const nb::bytes& header, nb::handle watch) {
  FileWatcher watcher = {watch};
  warpshmem_file_report report{};
  const warpshmem_file_options options = {engine,   &report,        FileWatcher::notify,
                                          &watcher, header.c_str(), header.size()};
  const FileArguments arguments = {kind,  path.c_str(),      offset,  span.data(),
                                   bytes, stream_at(stream), &options};
  int code = NVSHMEMX_SUCCESS;
  if (team.is_none()) {
    // Not by run_without_gil(), whose lock would hold up other threads during a long transfer.
    const nb::gil_scoped_release released;
    warpshmem_try_begin();
    code = arguments.move();
    warpshmem_try_end();
  } else {
    call([&, handle = nb::cast<int>(team)] {
      code = arguments.move_with(handle);
      warpshmem_try_begin();  // forgets the failure, which would be raised without its errno
    });
  }
  return watcher.outcome(code, warpshmem_last_error(), report);
}

nb::bytes share_notes(int team, const nb::bytes& note) {
  const std::string own(note.c_str(), note.size());
  std::string all(own.size() * call([&] { return nvshmem_team_n_pes(team); }), '\0');
  call([&] { warpshmem_file_team_notes(team, own.data(), own.size(), all.data()); });
  return nb::bytes(all.data(), all.size());
}

}  // namespace

void bind_files(nb::module_& module) {
  module.def("move_file", move_file, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  module.def("move_pieces", move_pieces);
  module.def("move_rows", move_rows);
  module.def("share_notes", share_notes);
}

}  // namespace warpshmem::python
