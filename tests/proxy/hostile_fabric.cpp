// A libfabric.so.1 that passes calls on to the real one, and takes every liberty that the manual
// gives a provider: it refuses with EAGAIN, holds operations back and starts them in any order, and
// reports completions late. It also demands what efa and cxi do: local descriptors, regions bound
// to the endpoint, and small messages. It aborts if its caller breaks a rule.
//
// The provider named in HOSTILE_FABRIC_MUTE accepts every message and delivers none. With
// HOSTILE_FABRIC_NO_RMA, memory registers well and every RMA operation then fails; with
// HOSTILE_FABRIC_MUTE_RMA, none ever ends; with HOSTILE_FABRIC_LOST_WRITES, writes complete and
// move nothing. With HOSTILE_FABRIC_VERBS, tcp on loopback goes by the name of verbs, with that
// many NICs from mlx5_0 on; one that takes no messages keeps each write until a read follows. The
// file named in HOSTILE_FABRIC_FILL takes all the room of its file system just before an endpoint
// is enabled. With HOSTILE_FABRIC_STUCK, reading completions never returns, and creates the file of
// that name.
#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace {

constexpr int kDemandedModes = FI_MR_LOCAL | FI_MR_ENDPOINT;
constexpr std::size_t kLargestOperation = 48 << 10;
constexpr std::size_t kLargestMessage = 40 << 10;
constexpr std::size_t kLargestRegion = std::size_t{2} << 30;
constexpr int kOptionMaxMessageSize = 12;
constexpr int kRemoteAccessError = 10;

template <class Function>
Function* real(const char* name) {
  static void* const library = dlopen(REAL_LIBFABRIC, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  return reinterpret_cast<Function*>(dlsym(library, name));
}
#define REAL(name) real<decltype(name)>(#name)

void require(bool holds, const char* rule) {
  if (holds) return;
  std::fprintf(stderr, "hostile fabric: %s\n", rule);
  std::abort();
}

struct Registration {
  const char* start;
  std::size_t bytes;
  std::uint64_t access;
  bool is_bound = false;
  bool is_enabled = false;
};

/// One that has completed, but is still in the target's NIC.
struct KeptWrite {
  fi_context2 context;
  std::vector<char> data;
  fi_addr_t peer;
  fi_rma_iov there;
  bool has_started = false;
};

/// That of a domain, which has one endpoint. One thread at a time may use it.
struct State {
  std::mt19937 random{std::strtoul(std::getenv("WARPSHMEM_RANK"), nullptr, 10)};
  bool is_mute = false;
  std::vector<std::function<ssize_t()>> held;
  std::vector<fi_cq_msg_entry> completions;
  std::map<void*, Registration> regions;  ///< by descriptor
  std::vector<void*> failed;              ///< contexts
  void* receive_buffer = nullptr;
  std::list<KeptWrite> kept;

  bool chance(unsigned one_in) { return random() % one_in == 0; }
  template <class T>
  T& move_any_to_back(std::vector<T>& list) {
    std::swap(list[random() % list.size()], list.back());
    return list.back();
  }
};

/// The state that an object of libfabric belongs to, after `adopted` has become that.
std::shared_ptr<State> owner_of(const void* object, const std::shared_ptr<State>& adopted = {}) {
  static auto* const mutex = new std::mutex;
  static auto* const owners = new std::map<const void*, std::shared_ptr<State>>;
  const std::lock_guard lock(*mutex);
  if (adopted) (*owners)[object] = adopted;
  return owners->at(object);
}
State& state(const void* object) { return *owner_of(object); }

/// The table of functions that `install` has last replaced.
template <class Table, class Owner = void>
Table original;

template <class Owner = void, class Table>
Table& install(Table*& table) {
  static Table changed;
  changed = original<Table, Owner> = *table;
  table = &changed;
  return changed;
}

void check_local(fid_ep* endpoint, const void* buffer, std::size_t bytes, void* descriptor,
                 std::uint64_t access) {
  require(bytes <= kLargestOperation, "an operation is over max_msg_size");
  const auto found = state(endpoint).regions.find(descriptor);
  require(found != state(endpoint).regions.end(), "a local buffer has no descriptor");
  const auto* const start = static_cast<const char*>(buffer);
  const Registration& region = found->second;
  require(region.is_enabled, "a region is not enabled");
  require((region.access & access) != 0, "a region lacks the access");
  require(start >= region.start && start + bytes <= region.start + region.bytes,
          "a local buffer is outside its region");
}

ssize_t hold(fid_ep* endpoint, std::function<ssize_t()> start) {
  if (state(endpoint).chance(5)) return -FI_EAGAIN;
  if (!state(endpoint).is_mute) state(endpoint).held.push_back(std::move(start));
  return 0;
}

ssize_t post_receive(fid_ep* endpoint, void* buffer, std::size_t bytes, void* descriptor,
                     fi_addr_t from, void* context) {
  check_local(endpoint, buffer, bytes, descriptor, FI_RECV);
  state(endpoint).receive_buffer = buffer;
  if (state(endpoint).chance(5)) return -FI_EAGAIN;
  return original<fi_ops_msg>.recv(endpoint, buffer, bytes, nullptr, from, context);
}

ssize_t post_send(fid_ep* endpoint, const void* buffer, std::size_t bytes, void* descriptor,
                  fi_addr_t to, void* context) {
  check_local(endpoint, buffer, bytes, descriptor, FI_SEND);
  require(bytes <= kLargestMessage, "a message is over FI_OPT_MAX_MSG_SIZE");
  return hold(endpoint, [=] {
    return original<fi_ops_msg>.send(endpoint, buffer, bytes, nullptr, to, context);
  });
}

bool poses_as_verbs() { return std::getenv("HOSTILE_FABRIC_VERBS") != nullptr; }

/// Starts the writes that are kept for `peer`, and tells whether all have landed.
bool push_kept_writes(fid_ep* endpoint, fi_addr_t peer) {
  bool have_landed = true;
  for (KeptWrite& write : state(endpoint).kept) {
    if (write.peer != peer) continue;
    have_landed = false;
    if (write.has_started) continue;
    const iovec here = {write.data.data(), write.data.size()};
    const fi_msg_rma message = {&here, nullptr, 1, peer, &write.there, 1, &write.context, 0};
    write.has_started = original<fi_ops_rma>.writemsg(endpoint, &message,
                                                      FI_COMPLETION | FI_DELIVERY_COMPLETE) == 0;
  }
  return have_landed;
}

template <bool Writes>
ssize_t post_transfer(fid_ep* endpoint, const fi_msg_rma* message, std::uint64_t flags) {
  const iovec here = message->msg_iov[0];
  check_local(endpoint, here.iov_base, here.iov_len, message->desc[0], Writes ? FI_WRITE : FI_READ);
  require(!Writes || (flags & FI_DELIVERY_COMPLETE) != 0, "a write may complete before it lands");
  if (std::getenv("HOSTILE_FABRIC_NO_RMA") != nullptr) {
    state(endpoint).failed.push_back(message->context);
    return 0;
  }
  if (Writes && std::getenv("HOSTILE_FABRIC_LOST_WRITES") != nullptr) {
    state(endpoint).completions.push_back({message->context, 0, 0});
    return 0;
  }
  if (std::getenv("HOSTILE_FABRIC_MUTE_RMA") != nullptr) return 0;
  if (Writes && poses_as_verbs() && state(endpoint).receive_buffer == nullptr) {
    const auto* const data = static_cast<const char*>(here.iov_base);
    state(endpoint).kept.push_back(
        {{}, {data, data + here.iov_len}, message->addr, message->rma_iov[0]});
    state(endpoint).completions.push_back({message->context, 0, 0});
    return 0;
  }
  return hold(endpoint,
              [=, there = message->rma_iov[0], peer = message->addr, context = message->context] {
                if (!push_kept_writes(endpoint, peer)) return ssize_t{-FI_EAGAIN};
                const fi_msg_rma copy = {&here, nullptr, 1, peer, &there, 1, context, 0};
                return (Writes ? original<fi_ops_rma>.writemsg : original<fi_ops_rma>.readmsg)(
                    endpoint, &copy, flags);
              });
}

ssize_t read_completions(fid_cq* queue, void* entries, std::size_t /*count*/) {
  if (const char* const sign = std::getenv("HOSTILE_FABRIC_STUCK")) {
    close(open(sign, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    while (true) pause();
  }
  State& all = state(queue);
  if (!all.failed.empty()) return -FI_EAVAIL;
  if (!all.held.empty() && all.chance(3)) {
    const ssize_t result = all.move_any_to_back(all.held)();
    if (result != -FI_EAGAIN) all.held.pop_back();
  }
  fi_cq_msg_entry entry{};
  const ssize_t result = original<fi_ops_cq>.read(queue, &entry, 1);
  const auto is_it = [&](const KeptWrite& write) { return &write.context == entry.op_context; };
  if (result == 1 && all.kept.remove_if(is_it) == 0) all.completions.push_back(entry);
  if (result < 0 && result != -FI_EAGAIN) return result;
  if (all.completions.empty() || !all.chance(3)) return -FI_EAGAIN;
  std::memcpy(entries, &all.move_any_to_back(all.completions), sizeof entry);
  all.completions.pop_back();
  return 1;
}

ssize_t read_failure(fid_cq* queue, fi_cq_err_entry* entry, std::uint64_t flags) {
  if (state(queue).failed.empty()) return original<fi_ops_cq>.readerr(queue, entry, flags);
  entry->op_context = state(queue).failed.back();
  entry->err = FI_EIO;
  entry->prov_errno = kRemoteAccessError;
  state(queue).failed.pop_back();
  return 1;
}

const char* describe_failure(fid_cq* /*queue*/, int code, const void* /*data*/, char* /*text*/,
                             std::size_t /*room*/) {
  return code == kRemoteAccessError ? "remote access error" : "another error";
}

int read_option(fid* /*endpoint*/, int /*level*/, int name, void* value, std::size_t* /*length*/) {
  if (name != kOptionMaxMessageSize) return -FI_ENOPROTOOPT;
  *static_cast<std::size_t*>(value) = kLargestMessage;
  return 0;
}

int close_endpoint(fid* endpoint) {
  require(state(endpoint).regions.empty(),
          "an endpoint closes before a region that is bound to it");
  if (auto* const buffer =
          static_cast<char*>(std::exchange(state(endpoint).receive_buffer, nullptr))) {
    const auto in_page = reinterpret_cast<std::uintptr_t>(buffer) % getpagesize();
    require(msync(buffer - in_page, 1, MS_ASYNC) == 0, "a posted buffer went before its endpoint");
  }
  return original<fi_ops, fid_ep>.close(endpoint);
}

int register_memory(fid* domain, const fi_mr_attr* attributes, std::uint64_t flags,
                    fid_mr** region) {
  const int result = original<fi_ops_mr>.regattr(domain, attributes, flags, region);
  if (result != 0) return result;
  require(attributes->mr_iov[0].iov_len <= kLargestRegion, "a region is over 2 GiB");
  owner_of(*region, owner_of(domain));
  (*region)->mem_desc = &(*region)->fid;
  const iovec range = attributes->mr_iov[0];
  state(domain).regions[&(*region)->fid] = {static_cast<char*>(range.iov_base), range.iov_len,
                                            attributes->access};
  fi_ops& functions = install((*region)->fid.ops);
  functions.bind = [](fid* self, fid* to, std::uint64_t /*flags*/) {
    state(self).regions.at(self).is_bound = to->fclass == FI_CLASS_EP;
    return 0;
  };
  functions.control = [](fid* self, int command, void* /*argument*/) {
    Registration& registration = state(self).regions.at(self);
    registration.is_enabled = command == FI_ENABLE && registration.is_bound;
    return 0;
  };
  functions.close = [](fid* self) {
    state(self).regions.erase(self);
    return original<fi_ops>.close(self);
  };
  return 0;
}

/// Replaces the start of a provider's name, if it is `from`.
void rename_provider(fi_fabric_attr& fabric, std::string_view from, const std::string& to) {
  if (!poses_as_verbs() || fabric.prov_name == nullptr) return;
  if (!std::string_view(fabric.prov_name).starts_with(from)) return;
  const std::string name = to + (fabric.prov_name + from.size());
  std::free(std::exchange(fabric.prov_name, strdup(name.c_str())));
}

void keep_to_loopback(fi_info** list) {
  while (fi_info* const first = *list) {
    if (std::string_view(first->domain_attr->name) == "lo") {
      list = &first->next;
    } else {
      *list = std::exchange(first->next, nullptr);
      REAL(fi_freeinfo)(first);
    }
  }
}

void rename_device(fi_info& info, const std::string& name) {
  std::free(std::exchange(info.domain_attr->name, strdup(name.c_str())));
  if (info.nic == nullptr) return;
  std::free(std::exchange(info.nic->device_attr->name, strdup(name.c_str())));
}

/// Lists each entry under the name of each NIC.
void make_up_nics(fi_info* list) {
  const long nics = std::strtol(std::getenv("HOSTILE_FABRIC_VERBS"), nullptr, 10);
  for (fi_info* each = list; each != nullptr; each = each->next) {
    rename_device(*each, "mlx5_0");
    for (long nic = 1; nic < nics; ++nic, each = each->next) {
      fi_info* const copy = REAL(fi_dupinfo)(each);
      rename_device(*copy, "mlx5_" + std::to_string(nic));
      copy->next = std::exchange(each->next, copy);
    }
  }
}

/// `info` as the real provider gave it.
fi_info* relax(const fi_info* info) {
  fi_info* const copy = REAL(fi_dupinfo)(info);
  copy->domain_attr->mr_mode &= ~kDemandedModes;
  rename_provider(*copy->fabric_attr, "verbs", "tcp");
  if (poses_as_verbs() && copy->domain_attr->name != nullptr) rename_device(*copy, "lo");
  return copy;
}

void fill_file_system(const char* path) {
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  const std::vector<char> zeros(std::size_t{1} << 20);
  while (write(file, zeros.data(), zeros.size()) > 0) continue;
  close(file);
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** endpoint, void* context) {
  const int result = original<fi_ops_domain>.endpoint(domain, relax(info), endpoint, context);
  if (result != 0) return result;
  const char* const mute = std::getenv("HOSTILE_FABRIC_MUTE");
  state(domain).is_mute =
      mute != nullptr && std::string_view(info->fabric_attr->prov_name).starts_with(mute);
  if (const char* const path = std::getenv("HOSTILE_FABRIC_FILL")) fill_file_system(path);
  owner_of(*endpoint, owner_of(domain));
  install<fid_ep>((*endpoint)->fid.ops).close = close_endpoint;
  install((*endpoint)->ops).getopt = read_option;
  fi_ops_msg& messages = install((*endpoint)->msg);
  messages.recv = post_receive;
  messages.send = post_send;
  fi_ops_rma& transfers = install((*endpoint)->rma);
  transfers.writemsg = post_transfer<true>;
  transfers.readmsg = post_transfer<false>;
  return 0;
}

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** queue, void* context) {
  const int result = original<fi_ops_domain>.cq_open(domain, attributes, queue, context);
  if (result != 0) return result;
  owner_of(*queue, owner_of(domain));
  fi_ops_cq& functions = install((*queue)->ops);
  functions.read = read_completions;
  functions.readerr = read_failure;
  functions.strerror = describe_failure;
  return 0;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  const int result = original<fi_ops_fabric>.domain(fabric, relax(info), domain, context);
  if (result != 0) return result;
  owner_of(*domain, std::make_shared<State>());
  fi_ops_domain& functions = install((*domain)->ops);
  functions.endpoint = open_endpoint;
  functions.cq_open = open_queue;
  install((*domain)->mr).regattr = register_memory;
  return 0;
}

}  // namespace

extern "C" {

std::uint32_t fi_version() { return REAL(fi_version)(); }
fi_info* fi_dupinfo(const fi_info* info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(fi_info* info) { REAL(fi_freeinfo)(info); }
const char* fi_strerror(int errnum) { return REAL(fi_strerror)(errnum); }

int fi_getinfo(std::uint32_t version, const char* node, const char* service, std::uint64_t flags,
               const fi_info* hints, fi_info** info) {
  if ((hints->domain_attr->mr_mode & kDemandedModes) != kDemandedModes) return -FI_ENODATA;
  fi_info* const asked = relax(hints);
  asked->domain_attr->mr_mode = hints->domain_attr->mr_mode;
  const int result = REAL(fi_getinfo)(version, node, service, flags, asked, info);
  REAL(fi_freeinfo)(asked);
  if (result != 0) return result;
  if (poses_as_verbs()) {
    keep_to_loopback(info);
    make_up_nics(*info);
  }
  for (fi_info* each = *info; each != nullptr; each = each->next) {
    each->domain_attr->mr_mode |= kDemandedModes;
    each->ep_attr->max_msg_size = kLargestOperation;
    rename_provider(*each->fabric_attr, "tcp", "verbs");
  }
  return *info == nullptr ? -FI_ENODATA : 0;
}

int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  rename_provider(*attr, "verbs", "tcp");
  const int result = REAL(fi_fabric)(attr, fabric, context);
  rename_provider(*attr, "tcp", "verbs");
  if (result == 0) install((*fabric)->ops).domain = open_domain;
  return result;
}

}  // extern "C"
