// Who is in a job that can shrink, and what its PEs say to each other once its tree is gone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/control/join.h"

namespace warpshmem {

/// Where a process's MembershipServer listens, and the token that it asks for.
struct Contact {
  Address address;
  Token token;
};

/// One PE of one job.
struct MemberKey {
  std::uint64_t job_id = 0;
  std::int64_t pe = 0;

  auto operator<=>(const MemberKey&) const = default;
};

struct Membership {
  std::uint64_t job_id = 0;
  std::vector<Contact> contacts;  ///< by PE
  int rank = 0;

  [[nodiscard]] int size() const { return static_cast<int>(contacts.size()); }
  [[nodiscard]] MemberKey own_key() const { return {job_id, rank}; }
};

/// The job that follows a shrink. It is the value on which the survivors run Paxos.
struct Successor {
  std::uint64_t ballot = 0;  ///< under which it was proposed last
  std::uint64_t job_id = 0;
  RootHandle root_handle;
  std::vector<std::uint16_t> pes;  ///< of the old job, ascending
};

enum class Presence : std::uint8_t {
  silent,     ///< it is stopped or cut off, and may be back
  gone,       ///< its process has ended, or it has closed the job without a successor
  running,    ///< it is not in a shrink of this job
  shrinking,  ///< it is, and votes
  shrunk,     ///< it knows the successor
};

struct MemberQuery {
  MemberKey asked;
  /// Unless 0, the PE is to ignore lower ballots from now on: Paxos's first phase.
  std::uint64_t ballot = 0;
  /// The second phase.
  std::optional<Successor> proposal = {};
};

struct MemberAnswer {
  Presence presence = Presence::running;
  std::uint64_t promised = 0;
  /// The chosen one if the PE has shrunk, or else the last that it has accepted.
  std::optional<Successor> successor = {};
};

[[nodiscard]] Bytes encode(const MemberQuery& query);
[[nodiscard]] Bytes encode(const MemberAnswer& answer);
[[nodiscard]] MemberQuery decode_member_query(ByteView message);
[[nodiscard]] MemberAnswer decode_member_answer(ByteView message);

/// Puts `query` to each of `pes`, many at once. One that takes longer than `timeout` is silent.
[[nodiscard]] std::vector<MemberAnswer> ask_members(const Membership& job,
                                                    const std::vector<int>& pes,
                                                    const MemberQuery& query, Seconds timeout);

/// How long a running process may take to answer.
inline constexpr Seconds kAnswerTime{1};

/// The PEs that are gone or silent, after kAnswerTime at most.
[[nodiscard]] std::vector<int> find_absent_members(const Membership& job);

}  // namespace warpshmem
