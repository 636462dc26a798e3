#include "runtime/control/survivors.h"

#include <algorithm>
#include <numeric>

#include "runtime/base/undo.h"
#include "runtime/net/retry_backoff.h"

namespace warpshmem {
namespace {

/// How long ballots and joins may fail or take, however short the wait for late PEs is.
constexpr Seconds kTimeToAgree{10};

/// A ballot is a round above its proposer's PE.
constexpr int kRoundShift = 16;

/// A roll call ends with the batch that holds a leader, so that N followers ask far fewer than N².
constexpr int kRollCallBatch = 64;

std::vector<int> pes_from(int first, int end) {
  std::vector<int> pes(static_cast<std::size_t>(end - first));
  std::iota(pes.begin(), pes.end(), first);
  return pes;
}

/// One PE's part. The lowest PE that is shrinking proposes, and the others watch that one.
class Agreement {
 public:
  Agreement(MembershipServer& server, const Settings& settings, const Membership& job)
      : server_(server), settings_(settings), job_(job) {}

  Survivors run(Seconds timeout) {
    server_.set_shrinking(job_.own_key(), true);
    const Undo voting([this] { server_.set_shrinking(job_.own_key(), false); });
    const Deadline for_late_pes = Deadline::after(timeout);
    std::optional<Deadline> for_ballots;
    for (const RetryBackoff backoff; !chosen_; backoff.pause()) {
      if (has_leader() || chosen_) continue;
      // A roll call that began too early would leave out a PE that came just in time.
      const bool waits = !for_late_pes.passed();
      call_roll();
      if (leader_ || chosen_ || (waits && !missing_.empty())) continue;
      if (!for_ballots) for_ballots = Deadline::after(kTimeToAgree);
      if (!is_quorum() || for_ballots->passed()) throw lack_of_quorum(timeout);
      propose();
    }
    return survivors(*chosen_);
  }

 private:
  std::vector<MemberAnswer> ask(const std::vector<int>& pes, const MemberQuery& query = {}) {
    std::vector<MemberAnswer> answers = ask_members(job_, pes, query, kAnswerTime);
    // However loaded this machine is, the PE must not take itself for silent.
    if (const auto own = std::ranges::find(pes, job_.rank); own != pes.end()) {
      answers[static_cast<std::size_t>(own - pes.begin())] =
          server_.answer({job_.own_key(), query.ballot, query.proposal});
    }
    for (const auto& [presence, promised, successor] : answers) {
      round_ = std::max(round_, promised >> kRoundShift);
      if (presence == Presence::shrunk && successor) choose(*successor);
    }
    return answers;
  }

  void choose(const Successor& successor) {
    if (!chosen_ && server_.learn(job_.own_key(), successor)) chosen_ = successor;
  }

  bool has_leader() {
    if (leader_ && ask({*leader_}).front().presence != Presence::shrinking) leader_.reset();
    return leader_.has_value();
  }

  void call_roll() {
    present_.clear();
    missing_.clear();
    for (int first = 0; first < job_.size() && !leader_ && !chosen_; first += kRollCallBatch) {
      const int end = std::min(first + kRollCallBatch, job_.size());
      for (int pe = first; const MemberAnswer& answer : ask(pes_from(first, end))) {
        if (answer.presence == Presence::shrinking) {
          present_.push_back(pe);
        } else if (answer.presence != Presence::gone) {
          missing_.push_back(pe);
        }
        ++pe;
      }
      if (!present_.empty() && present_.front() < job_.rank) leader_ = present_.front();
    }
  }

  [[nodiscard]] bool is_quorum() const {
    const auto twice = 2 * std::ssize(present_);
    return missing_.empty() || twice > job_.size() ||
           (twice == job_.size() && present_.front() == 0);
  }

  /// All that are present must vote, since together they may only just be a quorum.
  void propose() {
    const std::uint64_t ballot = ++round_ << kRoundShift | static_cast<std::uint64_t>(job_.rank);
    const auto has_voted = [&](const MemberAnswer& answer) {
      return answer.presence == Presence::shrinking && answer.promised == ballot;
    };
    const std::vector<MemberAnswer> promises = ask(present_, {{}, ballot});
    if (!std::ranges::all_of(promises, has_voted)) return;
    std::optional<Successor> proposal;
    for (const auto& [presence, promised, accepted] : promises) {
      if (accepted && (!proposal || accepted->ballot > proposal->ballot)) proposal = accepted;
    }
    if (!proposal) {
      if (!listener_) listener_ = std::make_shared<const Listener>(settings_);
      proposal = {0,
                  random_word(),
                  {listener_->address(), Token::random()},
                  {present_.begin(), present_.end()}};
    }
    proposal->ballot = ballot;
    if (std::ranges::all_of(ask(present_, {{}, ballot, proposal}), has_voted)) choose(*proposal);
  }

  [[nodiscard]] PeerFailure lack_of_quorum(Seconds timeout) const {
    return {Error(Status::internal, "the survivors have no quorum: ", present_.size(), " of ",
                  job_.size(), " PEs agreed to shrink within ", timeout.count(), " s",
                  missing_.empty()
                      ? ""
                      : concat(", and ", name_pes(missing_),
                               " may be alive and going on alone; end those processes or restore "
                               "the link, and shrink again")),
            missing_};
  }

  [[nodiscard]] Survivors survivors(const Successor& chosen) const {
    const std::vector<int> pes(chosen.pes.begin(), chosen.pes.end());
    const auto own = std::ranges::find(pes, job_.rank);
    if (own == pes.end()) {
      throw PeerFailure(Error(Status::internal, "PE ", job_.rank, " was given up: ", name_pes(pes),
                              " went on without it; close the job, and join a new one"),
                        {job_.rank});
    }
    Membership next = {chosen.job_id, {}, static_cast<int>(own - pes.begin())};
    for (const int pe : pes) next.contacts.push_back(job_.contacts.at(static_cast<unsigned>(pe)));
    const bool is_root = listener_ && listener_->address().name == chosen.root_handle.root.name;
    return {std::move(next), pes, chosen.root_handle, is_root ? listener_ : nullptr};
  }

  MembershipServer& server_;
  const Settings& settings_;
  const Membership& job_;
  std::optional<int> leader_;  ///< if it is another PE
  std::vector<int> present_;
  std::vector<int> missing_;  ///< neither present nor gone
  std::uint64_t round_ = 0;
  std::shared_ptr<const Listener> listener_;  ///< the root's, in this PE's own proposals
  std::optional<Successor> chosen_;
};

/// A survivor that is shrinking the new job already has failed to join it.
std::optional<Abort> find_dropout(const Membership& job) {
  for (int pe = 0;
       const auto& answer : ask_members(job, pes_from(0, job.size()), {}, kAnswerTime)) {
    if (answer.presence != Presence::running && answer.presence != Presence::silent) {
      return Abort{FailureKind::pe_died, pe, concat("PE ", pe, " of the shrunk job is gone")};
    }
    ++pe;
  }
  return std::nullopt;
}

}  // namespace

Survivors agree_on_survivors(MembershipServer& server, const Settings& settings,
                             const Membership& job, Seconds timeout) {
  return Agreement(server, settings, job).run(timeout);
}

std::unique_ptr<Control> join_survivors(const Settings& settings, Survivors survivors,
                                        Seconds timeout) {
  JoinInfo join_info;
  join_info.rank = survivors.membership.rank;
  join_info.size = survivors.membership.size();
  join_info.root_handle = survivors.root_handle;
  join_info.root_name = "the PE that led the shrink";
  // The others hear from the root, or lose their link to it.
  if (survivors.listener)
    join_info.find_dropout = [&] { return find_dropout(survivors.membership); };
  join_info.listener = std::move(survivors.listener);
  return join(settings, join_info, Deadline::after(std::max(timeout, kTimeToAgree)));
}

}  // namespace warpshmem
