// The section on files: which engine would move them, and why.
#include <fcntl.h>

#include <filesystem>

#include "core/storage/choice.h"
#include "tools/doctor/section.h"

#ifdef WARPSHMEM_WITH_CUDA
#include "core/storage/gpu_buffer.h"
#endif

namespace warpshmem::doctor {
namespace {

/// What a job would ask for its heap, on the first GPU.
storage::Demand demand_of_heap(const Subject& subject) {
  if (gpus_in_use(subject).empty() || subject.settings.heap_kind == "sysmem") {
    return {{}, false, "the memory is the host's"};
  }
#ifdef WARPSHMEM_WITH_CUDA
  return {{}, true, storage::cufile_obstacle_of(Gpu::visible().at(0).device())};
#else
  return {};
#endif
}

Json examine_cufile(const storage::Demand& heap) {
  if (!heap.is_on_gpu) return {{"why_none", "there is no GPU memory for it to reach"}};
  try {
    const storage::CuFileState& state = storage::cufile_state();
    const char* const unforced = state.allows_compatibility ? "allowed" : "off";
    return {{"library", state.library},
            {"version", state.version},
            {"has_direct_paths", state.paths != 0},
            {"compatibility_mode", state.forces_compatibility ? "forced" : unforced}};
  } catch (const Error& error) {
    return {{"why_none", error.what()}};
  }
}

Json examine_folder(const std::string& path, const storage::Demand& heap) {
  const FileDescriptor folder(open(path.c_str(), O_PATH | O_CLOEXEC));
  const storage::FileSystem system = storage::file_system_of(folder.get());
  const std::string obstacle = storage::why_not_cufile(system, heap.cufile_obstacle);
  return {{"path", path},
          {"file_system", system.name},
          {"reason", obstacle.empty() ? storage::cufile_state().describe_path(system)
                                      : concat("no cuFile, since ", obstacle)}};
}

/// As for a read of all of it.
Json examine_file(const std::string& path, storage::Demand heap, const storage::Tuning& tuning) {
  const storage::File file(path, path, storage::Direction::read);
  heap.range = {0, file.size()};
  const storage::Decision decision = storage::Choice(file, heap, tuning).decision();
  return {{"path", path},
          {"file_system", storage::file_system_of(file.descriptor()).name},
          {"engine", storage::name_of(decision.engine)},
          {"reason", decision.reason}};
}

Json examine_storage(const Subject& subject) {
  // cuFile would leave a log in the working folder. This process ends with the section.
  setenv("CUFILE_LOGFILE_PATH", "/dev/null", 0);
  const storage::Tuning tuning = storage::tuning_of(subject.settings);
  const storage::Demand heap = demand_of_heap(subject);
  Json facts = {{"cufile", examine_cufile(heap)}, {"paths", Json::array()}};
  for (const std::string& path :
       subject.paths.empty() ? std::vector<std::string>{"."} : subject.paths) {
    try {
      std::error_code ignored;
      facts["paths"].push_back(std::filesystem::is_directory(path, ignored)
                                   ? examine_folder(path, heap)
                                   : examine_file(path, heap, tuning));
    } catch (const Error& error) {
      facts["warnings"].push_back(error.what());
    }
  }
  return facts;
}

Rows describe_storage(const Json& facts) {
  const Json& cufile = facts.at("cufile");
  Rows rows = {
      {"cuFile", cufile.contains("why_none")
                     ? text_of(cufile.at("why_none"))
                     : concat(text_of(cufile.at("library")), " ", text_of(cufile.at("version")),
                              cufile.at("has_direct_paths") == true ? ", with" : ", without",
                              " direct paths; compatibility mode is ",
                              text_of(cufile.at("compatibility_mode")))}};
  for (const Json& path : facts.at("paths")) {
    const bool is_file = path.contains("engine");
    rows.emplace_back(is_file ? "file" : "folder",
                      concat(text_of(path.at("path")), " (", text_of(path.at("file_system")), "): ",
                             is_file ? concat("engine ", text_of(path.at("engine")), "; ") : "",
                             text_of(path.at("reason"))));
  }
  return rows;
}

}  // namespace

const Section kStorage = {"storage", "Storage", examine_storage, describe_storage};

}  // namespace warpshmem::doctor
