// A host or stream call on a team: checks its arguments, and hands its work to the job's backend.
#pragma once

#include <span>

#include "core/api/boundary.h"
#include "warpshmem/api/typed_collectives.h"

namespace warpshmem {

/// Each function throws before it has begun anything if an argument is wrong.
class TeamCaller {
 public:
  /// `name` is the entry point's, and a literal.
  TeamCaller(Job& job, const char* name, OptionalStream on_stream, int team);

  void collective(const Collective& call, const RmsNorm& norm = {}) const;
  /// `call` has the buffers, the type and the row length.
  void alltoallv(const Collective& call, const warpshmem_slices_t& sent,
                 const warpshmem_slices_t& received) const;
  void send_and_receive(std::span<const warpshmem_message_t> sends,
                        std::span<const warpshmem_message_t> receives) const;

 private:
  struct Buffer {
    const void* address;
    std::size_t bytes;

    [[nodiscard]] bool overlaps(const Buffer& other) const;
  };

  [[nodiscard]] const TeamShape& shape() const { return team_.limits.shape; }
  void require_rank(int rank, const char* role) const;
  [[nodiscard]] Buffer checked(const void* address, Extent extent, std::size_t slices = 1) const;
  void require_apart_or_in_place(const Collective& call, Buffer to, Buffer from) const;
  [[nodiscard]] bool is_read_by_backend(const warpshmem_slices_t& sent,
                                        const warpshmem_slices_t& received) const;
  void list_slices(std::vector<ListedMessage>& list, const Collective& call,
                   const warpshmem_slices_t& slices, bool is_sent) const;
  [[nodiscard]] CallLog::OpenCollective log() const;

  Resources& resources_;
  const Team& team_;
  const char* name_;
  OptionalStream on_stream_;
  int handle_;
};

/// Throws unless `type` is one of the enumeration.
[[nodiscard]] ElementType element_type(warpshmem_type_t type);

}  // namespace warpshmem
