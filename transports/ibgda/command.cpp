#include "transports/ibgda/command.h"

namespace warpshmem::ibgda {
namespace {

constexpr Field kOpcode = {0, 16};
constexpr Field kStatus = {0, 8};
constexpr Field kSyndrome = {0x20, 32};
constexpr Field kObjectNumber = {0x48, 24};
constexpr std::size_t kReplyBytes = 16;

}  // namespace

Bits& Bits::set(Field field, std::uint64_t value) {
  if (field.width < 64 && value >> field.width != 0) {
    throw Error(Status::internal, value, " does not fit a field of ", field.width, " bits");
  }
  for (unsigned bit = field.start + field.width; bit-- > field.start; value >>= 1) {
    const unsigned mask = 0x80U >> bit % 8;
    std::uint8_t& byte = bytes_.at(bit / 8);
    byte = static_cast<std::uint8_t>((value & 1) != 0 ? byte | mask : byte & ~mask);
  }
  return *this;
}

Bits& Bits::set(Field field, std::span<const std::uint8_t> bytes) {
  for (unsigned index = 0; index < field.width / 8; ++index) {
    set({field.start + 8 * index, 8}, bytes[index]);
  }
  return *this;
}

std::uint64_t Bits::get(Field field) const {
  std::uint64_t value = 0;
  for (unsigned bit = field.start; bit < field.start + field.width; ++bit) {
    value = value << 1 | (bytes_.at(bit / 8) >> (7 - bit % 8) & 1U);
  }
  return value;
}

Command::Command(const char* name, unsigned opcode, std::size_t bytes) : Bits(bytes), name_(name) {
  set(kOpcode, opcode);
}

Bits Command::ask(ibv_context* context, std::size_t reply_bytes) {
  Bits reply(reply_bytes);
  const int result =
      verbs().mlx5dv_devx_general_cmd(context, data(), size(), reply.data(), reply.size());
  if (result != 0) fail(reply, result);
  return reply;
}

Command::Made Command::create(ibv_context* context) {
  Bits reply(kReplyBytes);
  DevxObject object(
      verbs().mlx5dv_devx_obj_create(context, data(), size(), reply.data(), reply.size()));
  if (!object) fail(reply, errno);
  return {std::move(object), static_cast<std::uint32_t>(reply.get(kObjectNumber))};
}

void Command::modify(const Made& target) {
  set(kObjectNumber, target.number);
  Bits reply(kReplyBytes);
  const int result = verbs().mlx5dv_devx_obj_modify(target.object.get(), data(), size(),
                                                    reply.data(), reply.size());
  if (result != 0) fail(reply, result);
}

void Command::fail(const Bits& reply, int error_number) const {
  const std::string status_text = reply.get(kStatus) == 0
                                      ? ""
                                      : concat(std::hex, " (status 0x", reply.get(kStatus),
                                               ", syndrome 0x", reply.get(kSyndrome), ")");
  throw system_failure(concat("the NIC's command ", name_, status_text), std::abs(error_number));
}

}  // namespace warpshmem::ibgda
