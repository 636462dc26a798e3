// The entry points of warpshmem/api/typed_collectives.h.
#include "core/api/team_caller.h"
#include "core/monitor/call_texts.h"

namespace warpshmem {
namespace {

static_assert(WARPSHMEM_FLOAT16 == static_cast<int>(ElementType::f16) &&
              WARPSHMEM_FLOAT8_E4M3 == static_cast<int>(ElementType::f8_e4m3) &&
              WARPSHMEM_COMPLEX128 == static_cast<int>(ElementType::complex128) &&
              WARPSHMEM_SUM == static_cast<int>(ReduceOp::sum) &&
              WARPSHMEM_AVG == static_cast<int>(ReduceOp::average));

/// The combinations are those of PyTorch's collectives, and the bitwise ones of NVSHMEM's.
Reduction reduction_of(warpshmem_type_t given_type, warpshmem_op_t given_op) {
  if (static_cast<unsigned>(given_op) > WARPSHMEM_AVG) {
    throw Error(Status::invalid_value, "the operator ", static_cast<int>(given_op),
                " is no warpshmem_op_t");
  }
  const Reduction reduction = {static_cast<ReduceOp>(given_op), element_type(given_type)};
  const auto [op, type] = reduction;
  const bool exists = type == ElementType::boolean ? op != ReduceOp::average
                      : type >= ElementType::complex64
                          ? op == ReduceOp::sum || op == ReduceOp::average
                          : reduction.is_of_integers() || op >= ReduceOp::sum;
  if (exists) return reduction;
  throw Error(Status::invalid_value, "there is no reduction '", name_of(op), "' of ",
              name_of(type));
}

std::uint32_t checked_row_length(std::size_t length, std::size_t most) {
  if (length >= 1 && length <= most) return static_cast<std::uint32_t>(length);
  throw Error(Status::invalid_value, "a row has ", length, " elements, but must have 1 to ", most);
}

/// One function for each row of WARPSHMEM_TYPED_COLLECTIVES.
class TypedCalls {
 public:
  TypedCalls(Job& job, const char* name, OptionalStream on_stream)
      : job_(job), name_(name), on_stream_(on_stream) {}

  void allreduce(int team, void* dest, const void* source, std::size_t count, warpshmem_type_t type,
                 warpshmem_op_t op) const {
    run({CallKind::reduce, team, dest, source, {count, 0}, reduction_of(type, op)});
  }
  void reduce(int team, void* dest, const void* source, std::size_t count, warpshmem_type_t type,
              warpshmem_op_t op, int root) const {
    run({CallKind::reduce_to_root, team, dest, source, {count, 0}, reduction_of(type, op), root});
  }
  void reduce_scatter(int team, void* dest, const void* source, std::size_t count,
                      warpshmem_type_t type, warpshmem_op_t op) const {
    run({CallKind::reduce_scatter, team, dest, source, {count, 0}, reduction_of(type, op)});
  }
  void allgather(int team, void* dest, const void* source, std::size_t count,
                 warpshmem_type_t type) const {
    run({CallKind::fcollect, team, dest, source, {count, 0}, moving(type)});
  }
  void alltoall(int team, void* dest, const void* source, std::size_t count,
                warpshmem_type_t type) const {
    run({CallKind::alltoall, team, dest, source, {count, 0}, moving(type)});
  }
  void broadcast(int team, void* dest, const void* source, std::size_t count, warpshmem_type_t type,
                 int root) const {
    run({CallKind::broadcast, team, dest, source, {count, 0}, moving(type), root});
  }
  void gather(int team, void* dest, const void* source, std::size_t count, warpshmem_type_t type,
              int root) const {
    run({CallKind::gather, team, dest, source, {count, 0}, moving(type), root});
  }
  void scatter(int team, void* dest, const void* source, std::size_t count, warpshmem_type_t type,
               int root) const {
    run({CallKind::scatter, team, dest, source, {count, 0}, moving(type), root});
  }

  void alltoallv(int team, void* dest, const warpshmem_slices_t* received, const void* source,
                 const warpshmem_slices_t* sent, std::size_t row_length,
                 warpshmem_type_t type) const {
    const Extent extent = {0, width_of(element_type(type))};
    on(team).alltoallv({CallKind::alltoallv, team, dest, source, extent, moving(type), 0,
                        checked_row_length(row_length, UINT32_MAX)},
                       required(sent, "sent"), required(received, "received"));
  }

  void allreduce_rmsnorm(int team, void* dest, void* residual, const void* source,
                         const void* weight, std::size_t rows, std::size_t row_length,
                         warpshmem_type_t type, float epsilon) const {
    const Reduction sum = reduction_of(type, WARPSHMEM_SUM);
    if (sum.type < ElementType::f16 || sum.type > ElementType::f32) {
      throw Error(Status::invalid_value, "RMSNorm takes float16, bfloat16 or float32, not ",
                  name_of(sum.type));
    }
    if (!(epsilon >= 0))
      throw Error(Status::invalid_value, "epsilon is ", epsilon, ", but must be 0 or more");
    const std::uint32_t length = checked_row_length(row_length, RmsNorm::kLongestRow);
    if (rows > SIZE_MAX / length)
      throw Error(Status::invalid_value, rows, " rows are more than any memory holds");
    run({CallKind::reduce, team, dest, source, {rows * length, 0}, sum, 0, length},
        {static_cast<char*>(residual), static_cast<const char*>(weight), epsilon});
  }

  void send(int team, const void* source, std::size_t count, warpshmem_type_t type,
            int peer) const {
    const warpshmem_message_t message = {const_cast<void*>(source), count, type, peer};
    send_recv(team, &message, 1, nullptr, 0);
  }
  void recv(int team, void* dest, std::size_t count, warpshmem_type_t type, int peer) const {
    const warpshmem_message_t message = {dest, count, type, peer};
    send_recv(team, nullptr, 0, &message, 1);
  }
  void send_recv(int team, const warpshmem_message_t* sends, std::size_t send_count,
                 const warpshmem_message_t* receives, std::size_t receive_count) const {
    if (send_count != 0) required(sends, "sends");
    if (receive_count != 0) required(receives, "receives");
    on(team).send_and_receive({sends, send_count}, {receives, receive_count});
  }

 private:
  static Reduction moving(warpshmem_type_t type) { return {{}, element_type(type)}; }

  [[nodiscard]] TeamCaller on(int team) const { return {job_, name_, on_stream_, team}; }

  void run(Collective call, const RmsNorm& norm = {}) const {
    call.extent.width = width_of(call.reduction.type);
    on(call.team).collective(call, norm);
  }

  Job& job_;
  const char* name_;
  OptionalStream on_stream_;
};

template <class... Parameters, class... Arguments>
int forward(const char* name, OptionalStream on_stream,
            void (TypedCalls::*function)(Parameters...) const, Arguments... arguments) {
  return or_code(on_selected_job(name),
                 [&](Job& job) { (TypedCalls(job, name, on_stream).*function)(arguments...); });
}

}  // namespace
}  // namespace warpshmem

// clang-format off
#define WARPSHMEM_ARGUMENTS_allreduce team, dest, source, count, type, op
#define WARPSHMEM_ARGUMENTS_reduce team, dest, source, count, type, op, root
#define WARPSHMEM_ARGUMENTS_reduce_scatter team, dest, source, count, type, op
#define WARPSHMEM_ARGUMENTS_allgather team, dest, source, count, type
#define WARPSHMEM_ARGUMENTS_alltoall team, dest, source, count, type
#define WARPSHMEM_ARGUMENTS_broadcast team, dest, source, count, type, root
#define WARPSHMEM_ARGUMENTS_gather team, dest, source, count, type, root
#define WARPSHMEM_ARGUMENTS_scatter team, dest, source, count, type, root
#define WARPSHMEM_ARGUMENTS_alltoallv team, dest, received, source, sent, row_length, type
#define WARPSHMEM_ARGUMENTS_allreduce_rmsnorm team, dest, residual, source, weight, rows, row_length, type, epsilon
#define WARPSHMEM_ARGUMENTS_send team, source, count, type, peer
#define WARPSHMEM_ARGUMENTS_recv team, dest, count, type, peer
#define WARPSHMEM_ARGUMENTS_send_recv team, sends, send_count, receives, receive_count
// clang-format on

#define WARPSHMEM_DEFINE_TYPED_COLLECTIVE(name, ...)                          \
  int warpshmem_##name(__VA_ARGS__) {                                         \
    return warpshmem::forward(__func__, {}, &warpshmem::TypedCalls::name,     \
                              WARPSHMEM_ARGUMENTS_##name);                    \
  }                                                                           \
  int warpshmem_##name##_on_stream(__VA_ARGS__, cudaStream_t stream) {        \
    return warpshmem::forward(__func__, stream, &warpshmem::TypedCalls::name, \
                              WARPSHMEM_ARGUMENTS_##name);                    \
  }
WARPSHMEM_TYPED_COLLECTIVES(WARPSHMEM_DEFINE_TYPED_COLLECTIVE)
