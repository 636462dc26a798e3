#include "tools/doctor/trial.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/job/job.h"
#include "runtime/base/log.h"
#include "runtime/bootstrap/bootstrap.h"
#include "runtime/topology/host.h"
#include "tools/doctor/id_file.h"
#include "tools/doctor/section.h"
#include "tools/doctor/traffic.h"

namespace warpshmem::doctor {
namespace {

/// Far from the context ids of teams, and from the runtime's own at the top of the range.
constexpr std::uint64_t kDoctorContextId = std::uint64_t{0xd0c} << 52;
constexpr std::size_t kMostFaults = 16;
/// A larger job would spend the time of --validate on it.
constexpr int kMostPesToTryAllPairs = 1024;

/// Gives every PE's text, however long.
std::vector<std::string> gather_texts(OobGroup& world, const char* purpose, std::string_view own) {
  constexpr std::size_t kPiece = kMaxContribution / 2;
  std::vector<std::string> texts(world.pes().size());
  for (bool is_complete = false; !is_complete; own.remove_prefix(std::min(own.size(), kPiece))) {
    const std::vector<Bytes> pieces = world.allgather(
        purpose, [&] { return WireWriter().put_text(own.substr(0, kPiece)).take(); });
    is_complete = true;
    for (std::size_t pe = 0; pe < texts.size(); ++pe) {
      const std::string piece = WireReader(pieces[pe]).get_text();
      texts[pe] += piece;
      is_complete = is_complete && piece.size() < kPiece;
    }
  }
  return texts;
}

/// Of a node's PEs that see the same facts, only the first sends them. PE 0 gets the result.
Json gather_hosts(OobGroup& world, const Json& host) {
  const std::string facts = encode(host);
  const std::vector<std::string> marks = gather_texts(
      world, "the doctor's survey", concat(std::hash<std::string>()(facts), " ", node_identity()));
  std::map<std::string, std::vector<int>> alike;
  for (int pe = 0; const std::string& mark : marks) alike[mark].push_back(pe++);
  const bool sends = alike[marks[static_cast<std::size_t>(world.rank())]].front() == world.rank();
  const std::vector<std::string> sent =
      gather_texts(world, "the doctor's facts", sends ? std::string_view(facts) : "");

  Json hosts = Json::array();
  std::map<std::string, std::size_t> nodes;
  for (std::size_t pe = 0; world.rank() == 0 && pe < sent.size(); ++pe) {
    if (sent[pe].empty()) continue;
    Json entry = Json::parse(sent[pe]);
    const std::string node = marks[pe].substr(marks[pe].find(' '));
    entry["node"] = nodes.try_emplace(node, nodes.size()).first->second;
    entry["pes"] = to_ranges(alike[marks[pe]]);
    hosts.push_back(std::move(entry));
  }
  return hosts;
}

/// One entry for each kind of route from `me`, with its ends both without and with `me`.
Json own_routes(const Network& network, int me) {
  std::map<std::vector<std::string>, std::vector<int>> ends;
  for (int pe = 0; pe < std::ssize(network.routes()); ++pe) {
    const PeerRoute& route = network.routes()[static_cast<std::size_t>(pe)];
    if (pe == me) continue;
    ends[{network.name_of(route.data), network.name_of(route.atomics), network.explain_route(pe)}]
        .push_back(pe);
  }
  Json routes = Json::array();
  for (auto& [kind, pes] : ends) {
    Json route = {
        {"to", to_ranges(pes)}, {"data", kind[0]}, {"atomics", kind[1]}, {"reason", kind[2]}};
    pes.insert(std::ranges::lower_bound(pes, me), me);
    routes.push_back({{"outward", route}, {"mutual", route}});
    routes.back()["mutual"]["to"] = to_ranges(pes);
  }
  return routes;
}

/// The PEs of a node differ only in which of them is "self". With that one among the ends, they
/// make one entry, so the entries follow the machine's structure and not the job's size.
Json merge_routes(const std::vector<Json>& results) {
  Tally mutual;
  for (int pe = 0; const Json& result : results) {
    for (const Json& route : result.at("routes")) mutual.add(route.at("mutual"), {pe});
    ++pe;
  }
  Tally merged;
  for (int pe = 0; const Json& result : results) {
    for (const Json& route : result.at("routes")) {
      merged.add(route.at(mutual.count(route.at("mutual")) > 1 ? "mutual" : "outward"), {pe});
    }
    ++pe;
  }
  return merged.list("from");
}

Json summarize(const std::vector<Json>& results, std::size_t bytes) {
  Tally gpus;
  std::size_t transfers = 0;
  std::size_t atomics = 0;
  for (int pe = 0; const Json& result : results) {
    if (result.contains("gpu")) gpus.add(result.at("gpu"), {pe});
    transfers += result.at("transfers").get<std::size_t>();
    atomics += result.at("atomics").get<std::size_t>();
    ++pe;
  }
  Json fields = {{"gpus", gpus.list("pes")}, {"routes", merge_routes(results)}};
  if (transfers == 0) return fields;
  fields["checked"] = {
      {"puts", transfers}, {"gets", transfers}, {"bytes", bytes}, {"atomics", atomics}};
  return fields;
}

Json examine_nvlink(const Resources& resources) {
  const Network& network = resources.network();
  std::map<int, std::vector<int>> members;
  std::set<int> with_several_nodes;
  for (int pe = 0; const int domain : network.mapping_domains()) {
    if (network.nodes()[static_cast<std::size_t>(pe)] != domain) with_several_nodes.insert(domain);
    members[domain].push_back(pe++);
  }
  Json domains = Json::array();
  for (const int domain : with_several_nodes) domains.push_back(to_ranges(members[domain]));
  return {{"domains", domains},
          {"why_no_domains", resources.why_no_nvlink()},
          {"why_no_multicast", resources.multicast().limit()}};
}

/// Moves the data, and gives what there is to report. Every PE learns of every fault.
Json exercise(Resources& resources, OobGroup& world, int gpu, bool tries_all_pairs,
              const Emit& emit) {
  const Traffic traffic = tries_all_pairs ? try_every_route(resources, world, emit) : Traffic();
  emit({{"stage", "gathering the results"}});
  Json own = {{"routes", own_routes(resources.network(), world.rank())},
              {"transfers", traffic.transfers},
              {"atomics", traffic.atomics}};
  if (gpu >= 0) {
    own["gpu"] = {{"ordinal", gpu},
                  {"shared", resources.status() != NVSHMEM_STATUS_IS_INITIALIZED},
                  {"mps", resources.device().processor().under_mps}};
  }
  std::vector<Json> results;
  for (const std::string& text : gather_texts(world, "the doctor's results", encode(own))) {
    if (world.rank() == 0) results.push_back(Json::parse(text));
  }
  Json fields = summarize(results, traffic.bytes);
  if (gpu >= 0) fields["nvlink"] = examine_nvlink(resources);

  std::vector<std::string> errors;
  const std::string faults =
      traffic.faults.empty()
          ? ""
          : concat("PE ", world.rank(), " on ", host_name(), ": ", list_of(traffic.faults));
  for (std::string& text : gather_texts(world, "the doctor's faults", faults)) {
    if (!text.empty()) errors.push_back(std::move(text));
  }
  if (const std::size_t count = errors.size(); count > kMostFaults) {
    errors.resize(kMostFaults);
    errors.push_back(concat(count - kMostFaults, " more PEs found wrong data"));
  }
  fields["errors"] = errors;
  return fields;
}

/// As a program would, by the PE's rank on its node. -1 on the CPU backend.
int choose_gpu(Job& job, const Subject& subject) {
  const auto count = static_cast<int>(gpus_in_use(subject).size());
  if (choose_backend(subject.settings, false) == Backend::cpu) return -1;
  return job.teams().at(NVSHMEMX_TEAM_NODE).members->rank() % std::max(count, 1);
}

void take_part(Job& job, const Subject& subject, std::vector<std::string> problems,
               const std::optional<ValidationTimes>& validation, const Emit& emit) {
  Control& control = job.control();
  set_log_pe(control.rank());
  emit({{"stage", "gathering the hosts' facts"}, {"pe", control.rank()}, {"pes", control.size()}});
  OobGroup world(control, kDoctorContextId, job.teams().at(NVSHMEM_TEAM_WORLD).pes());
  world.set_timeout(subject.settings.timeout);
  // Before init can fail, since that is when the other hosts' facts matter most.
  const Json hosts = gather_hosts(world, subject.host);
  if (!hosts.empty()) emit({{"hosts", hosts}});

  emit({{"stage", "the first stage of init"}});
  // Init would hang or crash where the examination did.
  const std::string driver_failure = subject.host.at(kGpus.key).value("error", "");
  if (!driver_failure.empty() && subject.settings.backend != "cpu") {
    problems.push_back(concat("the process that loaded the CUDA driver ", driver_failure,
                              "; see nvidia-smi and dmesg"));
  }
  if (validation) job.allow_concurrent_calls();
  job.bootstrap(problems);

  emit({{"stage", "the second stage of init"}});
  const int gpu = choose_gpu(job, subject);
  job.start_if_ready(gpu);
  job.started();
  emit({{"backend", job.resources()->device().name()}});
  // From here on this thread may spin on a route that is dead.
  job.follow_remote_aborts();
  const bool tries_all_pairs = !validation || control.size() <= kMostPesToTryAllPairs;
  const Json results = exercise(*job.resources(), world, gpu, tries_all_pairs, emit);
  emit(results);
  // On a route that is wrong at rest, the checks would only wait for flags that never come.
  if (validation && results.at("errors").empty()) {
    validate(job, world, subject.host, gpu, *validation, emit);
  }

  emit({{"stage", "finalize"}});
  job.finalize();
  release_launcher();
}

void be_pe(const Json& host, const TrialPlan& plan, const Emit& emit) {
  std::vector<std::string> problems;
  Settings settings = load_settings(problems);
  settings.timeout = plan.timeout;
  std::optional<Job> job;
  try {
    emit({{"stage", "finding the other PEs"}});
    const auto on_abort = [&emit](Job& aborted, const Abort& abort) {
      emit({{"errors", Json::array({abort.cause})}});
      aborted.control().broadcast_abort(abort);
      _exit(1);
    };
    job.emplace(
        settings,
        plan.id_file.empty() ? join_by_launcher(settings) : join_by_id_file(settings, plan.id_file),
        ErrorHandler{on_abort, true});
    take_part(*job, {settings, host}, problems, plan.validation, emit);
  } catch (const Error& error) {
    if (job) problems.clear();
    problems.emplace_back(error.what());
    emit({{"errors", problems}});
    if (job) job->control().broadcast_abort(Abort::quoting(error));
  }
}

/// The library's messages of one level, without their prefix.
std::vector<std::string> logged(const std::string& output, const char* level) {
  std::vector<std::string> messages;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t end = line.find("] ");
    if (!line.starts_with(concat("warpshmem ", level)) || end == std::string::npos) continue;
    messages.push_back(line.substr(end + 2));
  }
  return messages;
}

}  // namespace

Trial run_trial(ChildRunner& runner, const Json& host, const TrialPlan& plan) {
  // The library's own deadlines come first, since it can say who is missing.
  const Seconds silence_limit = 2 * plan.timeout + Seconds(5);
  Outcome outcome = runner.run([&](const Emit& emit) { be_pe(host, plan, emit); }, silence_limit,
                               ChildRunner::Output::also_shown);
  const Json& fields = outcome.fields;
  Trial trial = {.pe = fields.value("pe", -1),
                 .hosts = fields.value("hosts", Json::array({host})),
                 .job = Json::object(),
                 .validation = fields.value("validation", Json()),
                 .errors = fields.value("errors", std::vector<std::string>()),
                 .warnings = logged(outcome.output, "warning")};
  for (const char* key : {"pes", "backend", "gpus", "nvlink", "routes", "checked"}) {
    if (fields.contains(key)) trial.job[key] = fields.at(key);
  }
  if (trial.errors.empty() && !outcome.failure.empty()) {
    trial.errors = logged(outcome.output, "error");
    trial.errors.push_back(concat(trial.pe < 0 ? "the process" : concat("PE ", trial.pe), " on ",
                                  host_name(), " ", outcome.failure,
                                  "; it was at: ", fields.value("stage", "its start")));
  }
  const std::string launcher = host.at(kLauncher.key).value("name", "");
  if (trial.pe < 0 && plan.id_file.empty() && (launcher == "torchrun" || launcher == "srun")) {
    trial.errors.emplace_back(
        "to try the routes between these hosts, give the doctor --id-file with a path that all of "
        "them see, or start it with mpirun or srun --mpi=pmix");
  }
  if (plan.validation && !trial.errors.empty()) trial.validation["verdict"] = "failed";
  // A wrong result may be the cause of whatever came after it.
  const auto faults = fields.value("faults", std::vector<std::string>());
  trial.errors.insert(trial.errors.begin(), faults.begin(), faults.end());
  return trial;
}

}  // namespace warpshmem::doctor
