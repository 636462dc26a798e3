#include "core/api/created_job.h"

#include "core/api/gpu_choice.h"
#include "runtime/base/descriptor_limit.h"
#include "runtime/base/log.h"

namespace warpshmem {
namespace {

/// A start that fails this often with the same members fails for another reason than a death.
constexpr int kMostStartsInVain = 3;

/// A call with no result has no other way to say what was wrong with it.
void print_own_error(Job& /*job*/, const Abort& abort) {
  if (abort.report && !abort.report->is_shared()) log_error(*abort.report);
}

}  // namespace

CreatedJob::CreatedJob(const Settings& settings, std::unique_ptr<Control> control,
                       const Options& options, Membership membership)
    : settings_(settings),
      options_(options),
      membership_(std::move(membership)),
      has_membership_(!membership_.contacts.empty()),
      job_(settings, std::move(control), {print_own_error}) {
  job_.allow_concurrent_calls();
  if (!options.timeout) return;
  timer_ =
      std::make_unique<CallTimer>(*options.timeout, [this](const char* call) { expire(call); });
}

CreatedJob::~CreatedJob() {
  if (server_ != nullptr) server_->leave(membership_.own_key());
}

std::unique_ptr<CreatedJob> CreatedJob::create(const Join& join, const Options& options) {
  make_room_for_descriptors(kDescriptorsForInit);
  std::vector<std::string> problems;
  const Settings settings = load_settings(problems);
  Settings for_join = settings;
  for_join.timeout = options.timeout.value_or(settings.timeout);
  try {
    std::unique_ptr<CreatedJob> made(new CreatedJob(settings, join(for_join), options, {}));
    made->start(problems, [&] { made->exchange_contacts(); });
    return made;
  } catch (const Error& error) {
    if (error.kind() == FailureKind::error) throw;
    // The origin of a timeout is the PE that waited.
    throw error.kind() == FailureKind::timeout ? PeerFailure(error, {})
                                               : PeerFailure::at_origin_of(error);
  }
}

void CreatedJob::start(const std::vector<std::string>& problems,
                       const std::function<void()>& first) {
  try {
    const CallTimer::Scope timed(timer(), "init");
    job_.bootstrap(problems);
    if (first) first();
    job_.start_if_ready(options_.device);
    start_on_any_gpu(job_);
    options_.device = own_gpu(job_.resources());
  } catch (const std::exception&) {
    // A peer that has not yet seen the failure must hear of it, and not of a broken connection.
    job_.control().broadcast_abort(Abort::quoting(current_error()));
    throw;
  }
  job_.follow_remote_aborts();
}

void CreatedJob::exchange_contacts() {
  constexpr const char* kPhase = "init (membership)";
  const Undo deadlines = job_.within_deadlines();
  MembershipServer* server = nullptr;
  const std::vector<Bytes> all = job_.world().allgather(kPhase, [&] {
    server = &MembershipServer::of_process(settings_);
    return WireWriter().put(server->contact()).put(random_word()).take();
  });
  membership_.rank = job_.control().rank();
  for (const Bytes& bytes : all) {
    WireReader reader(bytes);
    membership_.contacts.push_back(reader.get<Contact>());
    membership_.job_id ^= reader.get<std::uint64_t>();
  }
  server_ = server;
  has_membership_.store(true, std::memory_order_release);
  // A PE whose address is of no use to the others would pass for dead in a shrink.
  job_.world().agree_on_status(kPhase, [&] {
    const int next = (membership_.rank + 1) % membership_.size();
    const Seconds timeout = options_.timeout.value_or(settings_.timeout);
    if (ask_members(membership_, {next}, {}, timeout).front().presence == Presence::running) return;
    throw Error(Status::not_supported, "PE ", next, " does not answer at ",
                membership_.contacts[static_cast<std::size_t>(next)].address.text(),
                "; NVSHMEM_BOOTSTRAP_UID_SOCK_IFNAME chooses the interface");
  });
}

void CreatedJob::expire(const char* call) {
  const std::vector<int> absent = has_membership_.load(std::memory_order_acquire)
                                      ? find_absent_members(membership_)
                                      : std::vector<int>();
  job_.abort(Abort{FailureKind::timeout, absent.empty() ? kNoPe : absent.front(),
                   concat(own_name(job_.control().rank()),
                          " waited longer than the job's timeout "
                          "of ",
                          options_.timeout.value_or(Seconds()).count(), " s in ", call,
                          absent.empty() ? "" : concat("; no answer from ", name_pes(absent)))});
}

void CreatedJob::abort(const char* call) {
  const int me = job_.control().rank();
  job_.abort(Abort{FailureKind::error, me, concat(own_name(me), " called ", call)});
}

void CreatedJob::require_running() const {
  if (is_closed_) throw Error(Status::invalid_value, "the job has been closed");
  if (const Error* failure = job_.failure()) throw PeerFailure::at_origin_of(*failure);
}

Survivors CreatedJob::Shrink::advance(MembershipServer& server, const Settings& settings,
                                      Seconds timeout) {
  const auto renumbered = [this](std::vector<int> pes) {
    for (int& pe : pes) pe = first_pes[static_cast<std::size_t>(pe)];
    return pes;
  };
  try {
    Survivors survivors = agree_on_survivors(server, settings, members, timeout);
    first_pes = renumbered(survivors.old_pes);
    members = survivors.membership;
    leaving = Undo([&server, key = members.own_key()] { server.leave(key); });
    return survivors;
  } catch (const PeerFailure& failure) {
    throw PeerFailure(failure, renumbered(failure.pes()));
  }
}

std::unique_ptr<CreatedJob> CreatedJob::shrink(std::optional<Seconds> timeout) {
  const std::lock_guard lock(ending_mutex_);
  if (is_closed_) require_running();
  if (has_shrunk_) throw Error(Status::invalid_value, "the job has been shrunk already");
  abort("warpshmem_job_shrink");
  job_.started().windows().revoke();
  const Seconds wait = timeout.value_or(options_.timeout.value_or(settings_.timeout));
  if (shrink_.first_pes.empty()) shrink_ = {membership_, job_.world().pes(), {}};
  for (int starts_in_vain = 0;;) {
    const int size_before = shrink_.members.size();
    Survivors survivors = shrink_.advance(*server_, settings_, wait);
    try {
      std::unique_ptr<CreatedJob> next(
          new CreatedJob(settings_, join_survivors(settings_, std::move(survivors), wait), options_,
                         shrink_.members));
      next->start({});
      next->parent_pes_ = shrink_.first_pes;
      next->server_ = server_;
      shrink_.leaving.dismiss();
      has_shrunk_ = true;
      return next;
    } catch (const Error& error) {
      if (shrink_.members.size() == size_before && ++starts_in_vain == kMostStartsInVain) throw;
      log_info(Topic::bootstrap, "the shrunk job did not start, and shrinks again: ", error.what());
    }
  }
}

void CreatedJob::close() {
  const std::lock_guard lock(ending_mutex_);
  if (is_closed_) require_running();
  try {
    const CallTimer::Scope timed(timer(), "warpshmem_job_close");
    job_.unless_aborted([this] { job_.finalize(); });
  } catch (const std::exception&) {
    job_.abort(current_error().after("warpshmem_job_close: "));
  }
  is_closed_ = true;
  abort("warpshmem_job_close");  // so that every later call fails
  timer_.reset();
  job_.release();
  shrink_ = {};
  std::exchange(server_, nullptr)->leave(membership_.own_key());
}

}  // namespace warpshmem
