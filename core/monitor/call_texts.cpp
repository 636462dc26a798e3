#include "core/monitor/call_texts.h"

#include <array>

#include "runtime/base/text.h"
#include "warpshmem/tiles/tile_reduction.h"

namespace warpshmem {
namespace {

template <class Names, class Enumeration>
const char* pick(const Names& names, Enumeration value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

bool has_root(CallKind kind) { return is_from_root(kind) || is_to_root(kind); }

const char* first_difference(Signature a, Signature b) {
  const SignatureFields one(a);
  const SignatureFields other(b);
  if (one.kind != other.kind) return "call";
  if (one.scope != other.scope) return "scope";
  if (one.reduction.type != other.reduction.type) return "type";
  if (one.reduction.op != other.reduction.op) return "operator";
  if (a.count != b.count) return "count";
  return has_root(one.kind) ? "root" : "row length";
}

}  // namespace

const char* name_of(ElementType type) {
  constexpr std::array kNames = {
      "uint8",       "int8",        "uint16",  "int16",     "uint32",     "int32",
      "uint64",      "int64",       "float16", "bfloat16",  "float32",    "float64",
      "float8_e4m3", "float8_e5m2", "bool",    "complex64", "complex128", "double2"};
  return pick(kNames, type);
}

const char* name_of(ReduceOp op) {
  return pick(std::array{"or", "and", "xor", "sum", "prod", "min", "max", "avg"}, op);
}

std::string describe_call(Signature call) {
  constexpr std::array kKinds = {
      "a barrier or sync", "a barrier or sync", "a broadcast",      "an allgather (fcollect)",
      "an alltoall",       "an allreduce",      "a reduce-scatter", "a reduce",
      "a gather",          "a scatter",         "an alltoallv",     "a message"};
  constexpr std::array kScopes = {"the host or a stream", "a thread", "a warp", "a block"};
  const auto [kind, scope, reduction, detail] = SignatureFields(call);
  std::string text = pick(kKinds, kind);
  if (!moves_data(kind)) return text;
  if (reduces(kind)) text += concat(" (", name_of(reduction.op), ")");
  if (kind == CallKind::alltoallv) {
    text += concat(" of ", call.count == 0 ? "" : concat(call.count, " "), "rows of ", detail);
  } else {
    text += call.count == kCountOfTile ? " of a tile of" : concat(" of ", call.count);
  }
  text += concat(" ", name_of(reduction.type));
  if (has_root(kind)) text += concat(" with root ", detail);
  if (kind == CallKind::reduce && detail != 0) text += concat(" with RMSNorm on rows of ", detail);
  return concat(text, " from ", pick(kScopes, scope));
}

std::string name_team(int handle) {
  return concat("team ", handle, handle == NVSHMEM_TEAM_WORLD ? " (NVSHMEM_TEAM_WORLD)" : "");
}

std::string describe_mismatch(const Mismatch& mismatch, int pe, int team) {
  const auto& [ours, theirs, peer, is_of_message] = mismatch;
  const char* const difference = first_difference(ours, theirs);
  if (is_of_message) {
    const auto part = [](Signature call) {
      const bool is_empty = SignatureFields(call).kind == CallKind::alltoallv && call.count == 0;
      return concat(is_empty ? "no rows in " : "", describe_call(call));
    };
    return concat("a sender and its receiver on ", name_team(team), " disagree on the ", difference,
                  ": PE ", peer, " sends ", part(theirs), ", but PE ", pe, " expects ", part(ours));
  }
  const std::string own = concat("PE ", pe, " is in ", describe_call(ours));
  const std::string other = concat("PE ", peer, " is in ", describe_call(theirs));
  return concat("the members of ", name_team(team), " disagree on the ", difference, ": ",
                pe < peer ? own : other, ", but ", pe < peer ? other : own);
}

}  // namespace warpshmem
