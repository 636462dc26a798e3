// The inner loops of large collectives: a group reduces or copies a range from some addresses to
// others. Loads and stores are plain ones, which the exchanges before and after put in order.
#pragma once

#include "../copy/copy.h"
#include "call.h"
#include "team.h"

namespace warpshmem {

/// `from(i)` and `to(i)` give the addresses. Terms are combined in the order of `i`.
template <class From, class To>
struct Fan {
  unsigned sources;
  From from;
  unsigned targets;
  To to;
  bool is_alike;  ///< every source is aligned like the first, and so is every target

  /// Whether every address is a multiple of 16 after `head` bytes.
  [[nodiscard]] WARPSHMEM_INLINE bool aligns_after(size_t head) const {
    size_t bits = 0;
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < (is_alike ? 1 : larger(sources, targets)); ++i) {
      if (i < sources) bits |= address_bits(from(i)) + head;
      if (i < targets) bits |= address_bits(to(i)) + head;
    }
    return bits % sizeof(Vector) == 0;
  }
};

template <class From, class To>
WARPSHMEM_INLINE Fan<From, To> fan_of(unsigned sources, From from, unsigned targets, To to,
                                      bool is_alike) {
  return {sources, from, targets, to, is_alike};
}

#ifndef __CUDACC_RTC__  // which refuses a generic lambda

constexpr unsigned kMostTabled = kOnHost ? kMostInNode : kMostFlat;

/// Calls `action(fan)` with a fan whose addresses have been worked out once, and not for each
/// batch. `choose(take)` calls `take` with the original, which has no more than kMostTabled of each
/// kind. So several kinds of fan can share one copy of the action's code. The fan `is_alike` only
/// if it is aligned.
template <class Group, class Choose, class Action>
WARPSHMEM_INLINE void with_tabled_addresses(const Group& group, Choose choose, Action action) {
  struct Table {
    const char* from[kMostTabled];
    char* to[kMostTabled];
  };
  unsigned sources = 0;
  unsigned targets = 0;
  with_common_memory<Table>(
      group,
      [&](Table& table, GroupPlace fillers) {
        bool is_skewed = false;
        choose([&](const auto& fan) {
          sources = fan.sources;
          targets = fan.targets;
          WARPSHMEM_NO_UNROLL
          for (unsigned i = fillers.rank(); i < larger(sources, targets); i += fillers.size()) {
            if (i < sources) is_skewed |= address_bits(table.from[i] = fan.from(i)) % 16 != 0;
            if (i < targets) is_skewed |= address_bits(table.to[i] = fan.to(i)) % 16 != 0;
          }
        });
        return is_skewed;
      },
      [&](const Table& table, bool is_skewed) {
        action(fan_of(
            sources, [&](unsigned i) { return table.from[i]; }, targets,
            [&](unsigned i) { return table.to[i]; }, !is_skewed));
      });
}

#endif

/// Some warps of one of the library's groups.
template <class Group>
struct Warps : GroupPlace {
  static constexpr unsigned kLanes = Group::kLanes;
  using GroupPlace::GroupPlace;
};

/// Calls `visit(job, threads)` for each of `jobs`. The library's blocks deal their warps out among
/// the jobs, whose trips to memory then overlap.
template <class Group, class Visit>
WARPSHMEM_INLINE void share_out(const Group& group, unsigned jobs, Visit visit) {
  if constexpr (kScope<Group> == Scope::host && Group::kLanes > 1) {
    const unsigned warps = group.size() / Group::kLanes;
    const unsigned warp = group.rank() / Group::kLanes;
    const unsigned crews =
        group.size() % Group::kLanes == 0 && jobs != 0 && jobs <= warps ? jobs : 1;
    const unsigned crew = warp % crews;
    const Warps<Group> threads(
        warp / crews * Group::kLanes + group.rank() % Group::kLanes,
        crews == 1 ? group.size() : (warps - crew + crews - 1) / crews * Group::kLanes);
    WARPSHMEM_NO_UNROLL
    for (unsigned job = crew; job < jobs; job += crews) visit(job, threads);
  } else {
    WARPSHMEM_NO_UNROLL
    for (unsigned job = 0; job < jobs; ++job) visit(job, group);
  }
}

/// How many loads a thread keeps in flight: `kDepth` vectors from each of two sources. A program's
/// kernel must fit in 64 registers with whatever else it holds, and a block's arguments are
/// uniform, which leaves it the most room.
template <class Group, class Reducer>
struct ReduceLoads {
  static constexpr unsigned kTotalBytes = sizeof(typename Reducer::Total);
  static constexpr unsigned kWidening = kTotalBytes / sizeof(Vector);
  static constexpr bool kIsLibrary = kScope<Group> == Scope::host;
  static constexpr unsigned kGivenUp =
      kScope<Group> != Scope::block && WARPSHMEM_SPARES_REGISTERS ? 1 : kLoadsGivenUp;

  static constexpr unsigned kDepth =
      !kIsLibrary ? (kWidening == 1 ? 4 - kGivenUp - WARPSHMEM_SPARES_REGISTERS : 2 - kGivenUp)
      : kOnHost || kWidening <= 2 ? 4
                                  : 1;
};

/// One thread's work on `length` bytes, up to a vector, at any alignment.
template <class Fan, class Reducer>
WARPSHMEM_INLINE void combine_vector(const Fan& fan, size_t offset, unsigned length,
                                     const Reducer& reducer, bool copies) {
  typename Reducer::Total total = {};
  Vector vector = {};
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; i < fan.sources; ++i) {
    vector = load_partial(fan.from(i) + offset, length);
    if (copies) break;
    if (i == 0) {
      total = reducer.start(vector);
    } else {
      reducer.add(total, vector);
    }
  }
  if (!copies) vector = reducer.finish(total);
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; i < fan.targets; ++i) store_partial(fan.to(i) + offset, vector, length);
}

template <class Loads, class Group, class Fan, class Reducer>
WARPSHMEM_INLINE void reduce_aligned(const Group& group, const Fan& fan, Span span,
                                     const Reducer& reducer) {
  using Vectors = Batch<Group, Loads::kDepth>;
  Vectors::for_each(group, span.bytes, [&](size_t start, unsigned left) {
    const size_t offset = span.offset + start;
    Vectors batch(PlainAccess{}, fan.from(0) + offset, left);
    Vectors terms;
    typename Reducer::Total totals[Loads::kDepth] = {};
    const auto start_totals = [&] {
      WARPSHMEM_UNROLL
      for (unsigned i = 0; i < Loads::kDepth; ++i) totals[i] = reducer.start(batch[i]);
    };
    // Widening waits for the first loads, so it comes after the next have been issued.
    if (Loads::kWidening == 1) start_totals();
    // Terms are loaded one turn before they are added. Within one turn, ptxas would save registers
    // by adding each vector before it loads the next.
    WARPSHMEM_NO_UNROLL
    for (unsigned next = no_hoist(1U);; ++next) {
      if (next != 1) {
        WARPSHMEM_UNROLL
        for (unsigned i = 0; i < Loads::kDepth; ++i) reducer.add(totals[i], terms[i]);
      }
      if (next < fan.sources) terms = Vectors(PlainAccess{}, fan.from(next) + offset, left);
      if (Loads::kWidening != 1 && next == 1) start_totals();
      if (next >= fan.sources) break;
    }
    WARPSHMEM_UNROLL
    for (unsigned i = 0; i < Loads::kDepth; ++i) batch[i] = reducer.finish(totals[i]);
    WARPSHMEM_NO_UNROLL
    for (unsigned i = 0; i < fan.targets; ++i) batch.store(fan.to(i) + offset);
  });
}

/// Reduces what of the range is no aligned vector, and gives the rest.
template <class Group, class Fan, class Reducer>
WARPSHMEM_INLINE Span reduce_edges(const Group& group, const Fan& fan, size_t bytes, size_t width,
                                   const Reducer& reducer) {
  size_t head = smaller((0 - address_bits(fan.to(0))) % sizeof(Vector), bytes);
  if ((head & (width - 1)) != 0 || !fan.aligns_after(head)) head = bytes;
  const size_t body = (bytes - head) / sizeof(Vector) * sizeof(Vector);
  const size_t edges = round_up(head, sizeof(Vector)) + bytes - head - body;
  WARPSHMEM_NO_UNROLL
  for (size_t place = group.rank() * sizeof(Vector); place < edges;
       place += group.size() * sizeof(Vector)) {
    const size_t offset = place < head ? place : head + body;
    combine_vector(fan, offset, vector_bytes(offset, place < head ? head : bytes), reducer, false);
  }
  return {head, body};
}

/// Elements have `width` bytes. A target may be one of the sources.
template <class Group, class Fan, class Reducer>
WARPSHMEM_INLINE void reduce_range(const Group& group, const Fan& fan, size_t bytes, size_t width,
                                   const Reducer& reducer) {
  reducer.visit([&](WARPSHMEM_AUTO_OR(Reducer) typed) {
    // The body comes last, when the edges need no more registers.
    const Span body = reduce_edges(group, fan, bytes, width, typed);
    reduce_aligned<ReduceLoads<Group, decltype(typed)>>(group, fan, body, typed);
  });
}

/// Copies from the one source to every target, and loads aligned vectors only once. In the
/// library's calls, a target may be the source.
template <class Group, class Fan>
WARPSHMEM_INLINE void copy_range(const Group& group, const Fan& fan, size_t bytes) {
  constexpr unsigned kGivenUp =
      kScope<Group> != Scope::block && WARPSHMEM_SPARES_REGISTERS ? 1 : kLoadsGivenUp;
  using Vectors = Batch<Group, kScope<Group> == Scope::host ? kFullDepth : 4 - kGivenUp>;
  size_t done = 0;
  if (!(kOnHost && Group::kLanes == 1) && fan.aligns_after(0)) {
    done = bytes / sizeof(Vector) * sizeof(Vector);
    const char* const from = fan.from(0);
    Vectors::for_each(group, done, [&](size_t offset, unsigned left) {
      const Vectors batch(PlainAccess{}, from + offset, left);
      WARPSHMEM_NO_UNROLL
      for (unsigned i = 0; i < fan.targets; ++i) batch.store(fan.to(i) + offset);
    });
  }
  WARPSHMEM_NO_UNROLL
  for (unsigned i = 0; done != bytes && i < fan.targets; ++i) {
    // Threads divide each target by its own alignment, so others would be reading what we rewrite.
    if (kScope<Group> == Scope::host && fan.to(i) == fan.from(0)) continue;
    copy<PlainAccess>(FewLoads<Group, kScope<Group> == Scope::host ? 4 : 2>{group},
                      fan.to(i) + done, fan.from(0) + done, bytes - done);
  }
}

/// Copies within our own memory, on a path where short code matters more to a program than speed.
template <class Group>
WARPSHMEM_INLINE void copy_locally(const Group& group, char* to, const char* from, size_t bytes) {
  if constexpr (kScope<Group> == Scope::host) {
    copy<PlainAccess>(group, to, from, bytes);
  } else {
    WARPSHMEM_NO_UNROLL
    for (size_t offset = group.rank() * sizeof(Vector); offset < bytes;
         offset += group.size() * sizeof(Vector)) {
      const unsigned length = vector_bytes(offset, bytes);
      store_partial(to + offset, load_partial(from + offset, length), length);
    }
  }
}

}  // namespace warpshmem
