#include "perftest/collectives/trial.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <stdexcept>

#include "runtime/base/parse.h"
#include "runtime/base/text.h"

namespace warpshmem::perf {
namespace {

/// A prime, so that data in a wrong place shows.
constexpr std::size_t kPeriod = 251;
constexpr std::size_t kComparedElements = 512;

/// Sums of up to 16 PEs are exact in bfloat16.
float source_value(std::size_t rank, std::size_t index) {
  return static_cast<float>(1 + (index % kPeriod * (rank + 3) + rank) % 15);
}

float sum_at(std::size_t pes, std::size_t index) {
  float sum = 0;
  for (std::size_t rank = 0; rank < pes; ++rank) sum += source_value(rank, index);
  return sum;
}

}  // namespace

CollectiveCase::CollectiveCase(const std::string& text) : name(text) {
  const std::map<std::string, Operation> operations = {{"allreduce", Operation::allreduce},
                                                       {"allgather", Operation::allgather},
                                                       {"reducescatter", Operation::reduce_scatter},
                                                       {"alltoall", Operation::alltoall},
                                                       {"allreduce-rmsnorm", Operation::rmsnorm}};
  std::istringstream words(text);
  std::string first;
  std::string buffers;
  std::string size;
  std::getline(std::getline(std::getline(words, first, '/'), buffers, '/'), size);
  is_in_place = buffers.ends_with("-in-place");
  const std::string kind = buffers.substr(0, is_in_place ? buffers.find('-') : buffers.size());
  is_symmetric = kind == "symmetric";
  bytes = parse_size(size).value_or(0);
  if (!operations.contains(first) || (!is_symmetric && kind != "ordinary") || bytes == 0) {
    throw std::invalid_argument(
        concat(printable(text), " is not a case such as allgather/symmetric/48KiB"));
  }
  operation = operations.at(first);
  if (is_in_place && operation != Operation::allgather && operation != Operation::reduce_scatter) {
    throw std::invalid_argument("only allgather and reducescatter are measured in place");
  }
}

CollectiveTrial::CollectiveTrial(Library& library, Processor& processor, const Rendezvous& job,
                                 std::size_t bytes, bool are_symmetric)
    : library_(library),
      processor_(processor),
      rank_(job.rank()),
      pes_(job.size()),
      width_(processor.gpu().empty() ? 4 : 2),
      source_(are_symmetric ? library.allocate_symmetric(bytes) : processor.allocate(bytes)),
      destination_(are_symmetric ? library.allocate_symmetric(bytes) : processor.allocate(bytes)),
      residual_(processor.allocate(bytes)),
      weight_(processor.allocate(kRowLength * width_)) {
  std::vector<float> values(std::min(kPeriod, bytes / width_));
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = source_value(rank_, i);
  write(source_, values);
  for (std::size_t done = kPeriod * width_; done < bytes; done *= 2) {
    processor.copy(source_ + done, source_, std::min(done, bytes - done));
  }
  write(weight_, std::vector<float>(kRowLength, 2));
}

Call CollectiveTrial::call_for(const CollectiveCase& measured) const {
  const Operation operation = measured.operation;
  const bool is_sliced = operation != Operation::allreduce && operation != Operation::rmsnorm;
  std::size_t count = measured.bytes / width_ / (is_sliced ? pes_ : 1);
  if (operation == Operation::rmsnorm) count -= count % kRowLength;
  Call call = {operation, destination_, source_, count, residual_, weight_};
  if (measured.is_in_place) {
    char* const own_slice = destination_ + rank_ * count * width_;
    call.destination = operation == Operation::allgather ? destination_ : own_slice;
    call.source = operation == Operation::allgather ? own_slice : destination_;
  }
  return call;
}

float CollectiveTrial::expected(const Call& call, std::size_t index) const {
  switch (call.operation) {
    case Operation::allreduce:
      return sum_at(pes_, index);
    case Operation::allgather:
      return source_value(index / call.count, index % call.count);
    case Operation::reduce_scatter:
      return sum_at(pes_, rank_ * call.count + index);
    case Operation::alltoall:
      return source_value(index / call.count, rank_ * call.count + index % call.count);
    default:
      return 2 * sum_at(pes_, index);  // but for the factor of its row
  }
}

bool CollectiveTrial::is_right(const CollectiveCase& measured) {
  const Call call = call_for(measured);
  const bool gathers =
      call.operation == Operation::allgather || call.operation == Operation::alltoall;
  const bool normalizes = call.operation == Operation::rmsnorm;
  processor_.clear(destination_, measured.bytes);
  if (normalizes) processor_.clear(residual_, measured.bytes);
  if (measured.is_in_place) {
    processor_.copy(const_cast<char*>(call.source), source_,
                    call.count * width_ * (gathers ? 1 : pes_));
  }
  library_.enqueue(call);

  const std::size_t length = std::min(call.count, normalizes ? kRowLength : kComparedElements);
  std::size_t wrong = 0;
  for (std::size_t slice = 0; length != 0 && slice < (gathers ? pes_ : 1); ++slice) {
    for (const std::size_t at :
         {std::size_t{0}, call.count / length / 2 * length, call.count - length}) {
      const std::size_t start = slice * call.count + at;
      float squares = 0;
      for (std::size_t i = 0; normalizes && i < length; ++i) {
        squares += std::pow(sum_at(pes_, start + i), 2.0F);
      }
      const float factor = normalizes ? 1 / std::sqrt(squares / static_cast<float>(length)) : 1;
      for (std::size_t i = start;
           const float value : read(call.destination + start * width_, length)) {
        const float wanted = expected(call, i++) * factor;
        if (!(std::abs(value - wanted) <= (normalizes ? wanted / 128 : 0))) ++wrong;
      }
    }
  }
  return wrong == 0;
}

// A bfloat16 is the upper half of a float.
void CollectiveTrial::write(char* to, const std::vector<float>& values) {
  std::string bytes;
  for (const float& value : values) {
    bytes.append(reinterpret_cast<const char*>(&value) + sizeof value - width_, width_);
  }
  processor_.copy(to, bytes.data(), bytes.size());
}

std::vector<float> CollectiveTrial::read(const char* from, std::size_t count) const {
  std::string bytes(count * width_, '\0');
  processor_.copy(bytes.data(), from, bytes.size());
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(reinterpret_cast<char*>(&values[i]) + sizeof(float) - width_, &bytes[i * width_],
                width_);
  }
  return values;
}

}  // namespace warpshmem::perf
