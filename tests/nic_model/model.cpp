#include "model.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "cuda_hooks.h"
#include "engine.h"
#include "settings.h"

namespace warpshmem::nic_model {
namespace {

/// The first page is no UAR, and the second is the one that libmlx5 takes for itself.
std::size_t device_file_bytes() { return (settings().uars + 2) * getpagesize(); }

}  // namespace

void Model::lock() {
  ++callers_waiting_;
  mutex_.lock();
  --callers_waiting_;
}

std::unique_lock<std::mutex> Model::lock_after_callers() {
  while (callers_waiting_ != 0) sched_yield();
  return std::unique_lock(mutex_);
}

void Model::begin_call(const Context& context, const char* name) {
  if (!context.opened && std::strcmp(name, "open") != 0) return;
  const Settings& all = settings();
  bool fails = ++counts.calls == all.failing_position;
  if (!all.failing_name.empty()) {
    fails = all.failing_name == name &&
            (++named_calls_ == all.failing_position || all.failing_position == 0);
  }
  if (all.trace >= 1) {
    note("call", "%lu, %s on mlx5_%u%s", counts.calls, name, context.nic->index,
         fails ? ", fails" : "");
  }
  if (!fails) return;
  ++counts.failed;
  throw Refusal{ENOMEM};
}

Context& Model::open_context(const Nic& nic) {
  const int fd = memfd_create(kUarFileName, MFD_CLOEXEC);
  void* pages = MAP_FAILED;
  if (fd >= 0 && ftruncate(fd, device_file_bytes()) == 0) {
    pages = mmap(nullptr, device_file_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  }
  if (pages == MAP_FAILED) broken("setting", "making a device file: %s", std::strerror(errno));
  Context& context = contexts_[fd] = {fd, &nic, static_cast<std::byte*>(pages)};
  try {
    begin_call(context, "open");
  } catch (const Refusal&) {
    // The first command fails instead, since libibverbs waits 5 s for a file that does not open.
    context.refused = true;
  }
  return context;
}

void Model::close_context(int fd) {
  const Context& context = context_of(fd);
  std::vector<Object*> leaked;
  std::map<std::string, int> kinds;
  for (const auto& [handle, object] : objects) {
    if (object->context != &context) continue;
    leaked.push_back(object.get());
    ++kinds[object->kind];
  }
  if (!leaked.empty() && settings().leaks_fail) {
    std::string listing;
    for (const auto& [kind, count] : kinds) listing += ", " + std::to_string(count) + " " + kind;
    broken("leak", "mlx5_%u is closed with%s", context.nic->index, listing.c_str() + 1);
  }
  counts.leaks += leaked.size();
  // An object uses only older ones.
  for (; !leaked.empty(); leaked.pop_back()) destroy(*leaked.back());
  munmap(context.pages, device_file_bytes());
  contexts_.erase(fd);
  if (contexts_.empty()) write_report();
}

void Model::write_report() const {
  if (settings().report.empty()) return;
  std::FILE* file = std::fopen(settings().report.c_str(), "ae");
  if (file == nullptr) broken("setting", "NIC_MODEL_REPORT: %s", std::strerror(errno));
  std::fprintf(
      file, "calls=%lu failed=%lu wqes=%lu doorbells=%lu bytes=%lu qps=%lu leaks=%lu pinned=%lu\n",
      counts.calls, counts.failed, counts.wqes, counts.doorbells, counts.bytes, counts.qps,
      counts.leaks, counts.pinned);
  std::fclose(file);
}

Object& Model::adopt(Context& context, std::unique_ptr<Object> object) {
  object->context = &context;
  object->handle = next_handle_++;
  // Unlike any handle, and short enough for the 16 bits in which verbs passes a CQ's UAR.
  object->id = 0x1200 + object->handle;
  return *(objects[next_handle_ - 1] = std::move(object));
}

void Model::destroy(Object& object) {
  if (object.users != 0) {
    broken("destroy-order", "%s %#x is destroyed while %u other objects use it", object.kind,
           object.id, object.users);
  }
  if (auto* qp = dynamic_cast<Qp*>(&object)) {
    qp->card->state = QpState::destroyed;
    if (qp->uar != nullptr) std::erase(qp->uar->qps, qp);
    qps.erase(qp->id);
  } else if (auto* uar = dynamic_cast<Uar*>(&object)) {
    std::erase(uars, uar);
  } else if (dynamic_cast<Region*>(&object) != nullptr) {
    regions.erase(object.id);
  }
  for (Object* other : object.used) --other->users;
  const std::uint32_t handle = object.handle;
  objects.erase(handle);
}

Object& Model::find(const Context& context, const char* kind, std::uint32_t Object::* name,
                    std::uint32_t value) {
  for (const auto& [handle, object] : objects) {
    if ((*object).*name == value && object->context == &context &&
        (kind == nullptr || std::strcmp(object->kind, kind) == 0)) {
      return *object;
    }
  }
  broken("command", "this context of mlx5_%u has no %s %#x", context.nic->index,
         kind == nullptr ? "object" : kind, value);
}

void Model::require_room_to_pin(std::uint64_t bytes) {
  if (bytes > settings().longest_pin) throw Refusal{EINVAL};
  for (const auto& [handle, object] : objects) {
    if (const auto* region = dynamic_cast<const Region*>(object.get()))
      bytes += region->memory.bytes;
    if (const auto* umem = dynamic_cast<const Umem*>(object.get())) bytes += umem->memory.bytes;
  }
  if (bytes > settings().pin_limit) throw Refusal{ENOMEM};
  counts.pinned = std::max(counts.pinned, bytes);
}

Qp* Model::find_qp(std::uint32_t qpn) const {
  const auto known = qps.find(qpn);
  return known == qps.end() ? nullptr : known->second;
}

Place Model::translate(const char* rule, const Qp& qp, std::uint32_t key, std::uint64_t address,
                       std::uint64_t bytes, std::uint32_t access) const {
  const auto known = regions.find(rule[0] == 'r' ? key ^ Region::kRemoteKeyBit : key);
  if (known == regions.end()) broken(rule, "at QP %#x, %#x is not a live %s", qp.id, key, rule);
  const Region& region = *known->second;
  if (region.pd != qp.pd) broken(rule, "at QP %#x, %#x belongs to another PD", qp.id, key);
  if ((region.memory.access & access) != access) {
    broken(rule, "at QP %#x, %#x lacks the access right %#x", qp.id, key, access);
  }
  if (!region.memory.holds(address - region.iova, bytes)) {
    broken(rule, "at QP %#x, %lu bytes at %#lx are outside %#x, which has %lu at %#lx", qp.id,
           bytes, address, key, region.memory.bytes, region.iova);
  }
  return region.memory.start + (address - region.iova);
}

Model& model() {
  static Model* const instance = [] {
    auto* made = new Model;
    start_engine(*made);
    return made;
  }();
  return *instance;
}

}  // namespace warpshmem::nic_model
