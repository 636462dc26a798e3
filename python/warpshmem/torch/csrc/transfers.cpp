#include "transfers.h"

namespace warpshmem::pytorch {
namespace {

warpshmem_type_t type_of(at::ScalarType dtype) {
  // clang-format off
  switch (dtype) {
    case at::kByte: return WARPSHMEM_UINT8;
    case at::kChar: return WARPSHMEM_INT8;
    case at::kUInt16: return WARPSHMEM_UINT16;
    case at::kShort: return WARPSHMEM_INT16;
    case at::kUInt32: return WARPSHMEM_UINT32;
    case at::kInt: return WARPSHMEM_INT32;
    case at::kUInt64: return WARPSHMEM_UINT64;
    case at::kLong: return WARPSHMEM_INT64;
    case at::kHalf: return WARPSHMEM_FLOAT16;
    case at::kBFloat16: return WARPSHMEM_BFLOAT16;
    case at::kFloat: return WARPSHMEM_FLOAT32;
    case at::kDouble: return WARPSHMEM_FLOAT64;
    case at::kFloat8_e4m3fn: return WARPSHMEM_FLOAT8_E4M3;
    case at::kFloat8_e5m2: return WARPSHMEM_FLOAT8_E5M2;
    case at::kBool: return WARPSHMEM_BOOL;
    case at::kComplexFloat: return WARPSHMEM_COMPLEX64;
    case at::kComplexDouble: return WARPSHMEM_COMPLEX128;
    default: TORCH_CHECK_TYPE(false, "warpshmem cannot reduce tensors of ", dtype);
  }
}

warpshmem_op_t operator_of(c10d::ReduceOp::RedOpType op) {
  using enum c10d::ReduceOp::RedOpType;
  switch (op) {
    case SUM: case PREMUL_SUM: return WARPSHMEM_SUM;
    case AVG: return WARPSHMEM_AVG;
    case PRODUCT: return WARPSHMEM_PROD;
    case MIN: return WARPSHMEM_MIN;
    case MAX: return WARPSHMEM_MAX;
    case BAND: return WARPSHMEM_AND;
    case BOR: return WARPSHMEM_OR;
    case BXOR: return WARPSHMEM_XOR;
    default: TORCH_CHECK_VALUE(false, "warpshmem has no ReduceOp ", static_cast<int>(op));
  }
  // clang-format on
}

warpshmem_message_t message_for(const at::Tensor& tensor, int peer) {
  return {tensor.data_ptr(), tensor.nbytes(), WARPSHMEM_UINT8, peer};
}

}  // namespace

Reduction::Reduction(const c10d::ReduceOp& op, at::ScalarType dtype)
    : type_(type_of(dtype)), op_(operator_of(op.op_)) {
  if (op.op_ != c10d::ReduceOp::PREMUL_SUM) return;
  TORCH_CHECK_TYPE(at::isFloatingType(dtype), "PREMUL_SUM needs floating point, not ", dtype);
  TORCH_CHECK_VALUE(op.supplement_, "PREMUL_SUM has no factor");
  factor_ = c10::static_intrusive_pointer_cast<c10d::NCCLPreMulSumSupplement>(op.supplement_);
}

Tensors Reduction::with_factor(Tensors tensors) const {
  if (factor_ && factor_->tensor_factor.defined()) tensors.push_back(factor_->tensor_factor);
  return tensors;
}

at::Tensor Reduction::term(const at::Tensor& from) const {
  if (!factor_) return from;
  at::Tensor scaled = from.clone();
  if (factor_->tensor_factor.defined()) return scaled.mul_(factor_->tensor_factor.squeeze());
  return scaled.mul_(factor_->double_factor);
}

void Reduction::allreduce(Place place, const at::Tensor& to, const at::Tensor& from) const {
  const at::Tensor own = term(from);
  void* const dest = to.data_ptr();
  const void* const source = own.const_data_ptr();
  call([&] {
    warpshmem_allreduce_on_stream(place.team, dest, source, to.numel(), type_, op_, place.stream);
  });
}

void Reduction::reduce(Place place, const at::Tensor& to, const at::Tensor& from, int root) const {
  const at::Tensor own = term(from);
  void* const dest = to.data_ptr();
  const void* const source = own.const_data_ptr();
  call([&] {
    warpshmem_reduce_on_stream(place.team, dest, source, from.numel(), type_, op_, root,
                               place.stream);
  });
}

void Reduction::reduce_scatter(Place place, const at::Tensor& to, const at::Tensor& from) const {
  const at::Tensor own = term(from);
  void* const dest = to.data_ptr();
  const void* const source = own.const_data_ptr();
  call([&] {
    warpshmem_reduce_scatter_on_stream(place.team, dest, source, to.numel(), type_, op_,
                                       place.stream);
  });
}

void allgather_bytes(Place place, const at::Tensor& to, const at::Tensor& from) {
  void* const dest = to.data_ptr();
  const void* const source = from.const_data_ptr();
  call([&] {
    warpshmem_allgather_on_stream(place.team, dest, source, from.nbytes(), WARPSHMEM_UINT8,
                                  place.stream);
  });
}

at::Tensor contiguous_place_for(const at::Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : tensor.new_empty(tensor.sizes());
}

void Exchange::send(const at::Tensor& tensor, int peer) {
  sends_.push_back(message_for(sent_.emplace_back(tensor.contiguous()), peer));
}

void Exchange::receive(const at::Tensor& tensor, int peer) {
  const at::Tensor dense = contiguous_place_for(tensor);
  receives_.push_back(message_for(dense, peer));
  if (!dense.is_same(tensor)) copies_.emplace_back(tensor, dense);
}

void Exchange::run(Place place) const {
  call([&] {
    warpshmem_send_recv_on_stream(place.team, sends_.data(), sends_.size(), receives_.data(),
                                  receives_.size(), place.stream);
  });
  for (const auto& [to, from] : copies_) to.copy_(from);
}

}  // namespace warpshmem::pytorch
