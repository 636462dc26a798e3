// One RDMA_VERBS_IOCTL, and the parts of the fake kernel that serve it. They throw Refusal.
#pragma once

#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "model.h"

namespace warpshmem::nic_model {

class Call {
 public:
  Call(Context& device, ib_uverbs_ioctl_hdr& header) : context(device), header_(header) {}

  /// Null if the call lacks the attribute.
  [[nodiscard]] ib_uverbs_attr* find(std::uint16_t id) const {
    for (ib_uverbs_attr& attribute : std::span(&header_.attrs[0], header_.num_attrs)) {
      if (attribute.attr_id == id) return &attribute;
    }
    return nullptr;
  }

  /// A handle, a descriptor or a constant.
  [[nodiscard]] std::uint64_t word(std::uint16_t id) const { return require(id).data; }
  void set_word(std::uint16_t id, std::uint64_t value) const { require(id).data = value; }

  [[nodiscard]] std::span<const std::byte> input_bytes(std::uint16_t id) const {
    const ib_uverbs_attr& attribute = require(id);
    const bool in_place = attribute.len <= sizeof attribute.data;
    return {reinterpret_cast<const std::byte*>(
                in_place ? reinterpret_cast<std::uintptr_t>(&attribute.data) : attribute.data),
            attribute.len};
  }

  /// Zero where the library's version of the type is shorter than ours.
  template <class Value>
  [[nodiscard]] Value input(std::uint16_t id) const {
    const std::span<const std::byte> bytes = input_bytes(id);
    Value value = {};
    std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
    return value;
  }

  /// Cleared. It may be the memory of an input, so read those first.
  [[nodiscard]] std::span<std::byte> output_bytes(std::uint16_t id) const {
    ib_uverbs_attr& attribute = require(id);
    attribute.flags |= UVERBS_ATTR_F_VALID_OUTPUT;
    auto* bytes = reinterpret_cast<std::byte*>(attribute.data);
    std::memset(bytes, 0, attribute.len);
    return {bytes, attribute.len};
  }

  template <class Value>
  void output(std::uint16_t id, const Value& value) const {
    if (find(id) == nullptr) return;
    const std::span<std::byte> bytes = output_bytes(id);
    std::memcpy(bytes.data(), &value, std::min(sizeof value, bytes.size()));
  }

  void begin(const char* name) const { model().begin_call(context, name); }

  Context& context;

 private:
  [[nodiscard]] ib_uverbs_attr& require(std::uint16_t id) const {
    ib_uverbs_attr* attribute = find(id);
    if (attribute == nullptr) throw Refusal{EINVAL};
    return *attribute;
  }

  ib_uverbs_ioctl_hdr& header_;
};

/// Returns an errno value.
int serve_ioctl(int fd, ib_uverbs_ioctl_hdr& header);

/// The commands of the older interface, which libibverbs wraps in an ioctl.
void serve_verbs_command(const Call& call);

void register_region(const Call& call);
void register_dmabuf_region(const Call& call);
void register_umem(const Call& call);

void create_devx_object(const Call& call);
void modify_devx_object(const Call& call);
void query_devx_object(const Call& call);
void query_capabilities(const Call& call);

}  // namespace warpshmem::nic_model
