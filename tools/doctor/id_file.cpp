#include "tools/doctor/id_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <thread>

#include "runtime/base/file_descriptor.h"
#include "runtime/base/parse.h"
#include "runtime/base/undo.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/control/join.h"

namespace warpshmem::doctor {
namespace {

std::pair<int, int> rank_and_size() {
  for (const auto& [rank_name, size_name] :
       {std::pair{"RANK", "WORLD_SIZE"}, {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}) {
    const auto rank = parse_integer(environment(rank_name).value_or(""));
    const auto size = parse_integer(environment(size_name).value_or(""));
    if (!rank || !size) continue;
    check_rank(*rank, *size);
    return {*rank, *size};
  }
  throw Error(Status::invalid_value,
              "--id-file needs RANK and WORLD_SIZE, as torchrun sets them, or a start by srun");
}

/// Only its owner may read it, since the id admits a process to the job.
Undo publish_id(const std::filesystem::path& path, const UniqueId& id) {
  const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) throw system_failure(concat("making ", path, ", which --id-file needs to be new"));
  Undo removal([path] { unlink(path.c_str()); });
  if (write(file.get(), id.data(), id.size()) != std::ssize(id)) {
    throw system_failure(concat("writing ", path));
  }
  return removal;
}

UniqueId await_id(const std::filesystem::path& path, Deadline deadline) {
  UniqueId id{};
  while (
      !std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(id.data()), id.size())) {
    if (deadline.passed()) {
      throw Error(Status::internal, "rank 0 has not written ", path, " within ",
                  deadline.span().count(), " s; every host must see that file");
    }
    std::this_thread::sleep_for(deadline.slice());
    // NFS remembers that a name was missing until its folder is read again.
    std::error_code ignored;
    std::ignore = std::filesystem::is_empty(std::filesystem::absolute(path).parent_path(), ignored);
  }
  return id;
}

}  // namespace

std::unique_ptr<Control> join_by_id_file(const Settings& settings,
                                         const std::filesystem::path& path) {
  const auto [rank, size] = rank_and_size();
  const UniqueId id =
      rank == 0 ? make_unique_id(settings) : await_id(path, Deadline::after(settings.timeout));
  const Undo file = rank == 0 ? publish_id(path, id) : Undo();
  return join_by_unique_id(settings, id, rank, size);
}

}  // namespace warpshmem::doctor
