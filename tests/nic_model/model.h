// The state of the model in one process.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "objects.h"
#include "placement.h"
#include "rules.h"

namespace warpshmem::nic_model {

/// Thrown to fail a call as a kernel would, where no rule is broken.
struct Refusal {
  int error;
};

struct Counts {
  std::uint64_t calls = 0;
  std::uint64_t failed = 0;
  std::uint64_t wqes = 0;
  std::uint64_t doorbells = 0;
  std::uint64_t bytes = 0;
  std::uint64_t qps = 0;
  std::uint64_t leaks = 0;
  std::uint64_t pinned = 0;  ///< the most bytes at any time
};

/// Everything but `lock` needs the lock, which the NIC's thread holds during each of its passes.
class Model {
 public:
  /// Goes ahead of the NIC's thread.
  void lock();
  void unlock() { mutex_.unlock(); }
  std::unique_lock<std::mutex> lock_after_callers();

  /// Counts a set-up call, and throws a Refusal if it is to fail.
  void begin_call(const Context& context, const char* name);

  Context& open_context(const Nic& nic);
  Context& context_of(int fd) { return contexts_.at(fd); }
  void close_context(int fd);

  template <class Kind>
  Kind& add(Context& context) {
    return static_cast<Kind&>(adopt(context, std::make_unique<Kind>()));
  }
  void destroy(Object& object);

  /// These end the process if the context has no such object.
  template <class Kind>
  Kind& by_handle(const Context& context, std::uint32_t handle) {
    return static_cast<Kind&>(find(context, Kind::kKind, &Object::handle, handle));
  }
  template <class Kind>
  Kind& by_id(const Context& context, std::uint32_t id) {
    return static_cast<Kind&>(find(context, Kind::kKind, &Object::id, id));
  }
  Object& any_by_handle(const Context& context, std::uint32_t handle) {
    return find(context, nullptr, &Object::handle, handle);
  }

  /// Throws a Refusal unless that much more can be pinned.
  void require_room_to_pin(std::uint64_t bytes);

  /// Null if there is none.
  [[nodiscard]] Qp* find_qp(std::uint32_t qpn) const;

  /// The memory that `qp` may reach through a key; `rule` is "lkey" or "rkey".
  Place translate(const char* rule, const Qp& qp, std::uint32_t key, std::uint64_t address,
                  std::uint64_t bytes, std::uint32_t access) const;

  Fabric fabric;
  Dma dma;
  Counts counts;
  std::map<std::uint32_t, std::unique_ptr<Object>> objects;
  std::map<std::uint32_t, Region*> regions;
  std::map<std::uint32_t, Qp*> qps;
  std::vector<Uar*> uars;
  Placement placement{dma, regions};

 private:
  Object& adopt(Context& context, std::unique_ptr<Object> object);
  Object& find(const Context& context, const char* kind, std::uint32_t Object::* name,
               std::uint32_t value);
  void write_report() const;

  std::mutex mutex_;
  std::atomic<int> callers_waiting_ = 0;
  std::map<int, Context> contexts_;
  std::uint32_t next_handle_ = 1;
  std::uint64_t named_calls_ = 0;
};

/// Made at the first call, along with the NIC's thread, and never destroyed.
Model& model();

}  // namespace warpshmem::nic_model
