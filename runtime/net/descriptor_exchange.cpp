#include "runtime/net/descriptor_exchange.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "runtime/base/error.h"
#include "runtime/base/thread.h"

namespace warpshmem {
namespace {

struct Request {
  Token token;
  std::uint64_t key = 0;
};

/// 0 beside the descriptor, or else why there is none, as an errno.
using ReplyCode = int;

struct AbstractAddress {
  sockaddr_un storage = {.sun_family = AF_UNIX, .sun_path = {}};
  socklen_t length = sizeof(sa_family_t);  // binding this one asks the kernel for a name

  AbstractAddress() = default;
  explicit AbstractAddress(std::uint64_t socket_name) {
    const std::string name = concat("warpshmem-heap-", std::hex, socket_name);
    name.copy(&storage.sun_path[1], name.size());
    length += static_cast<socklen_t>(1 + name.size());
  }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage); }
};

/// One datagram with room for exactly one attachment.
template <class Body, class Attachment>
class Datagram {
 public:
  Datagram() = default;
  Datagram(const Datagram&) = delete;
  Datagram& operator=(const Datagram&) = delete;

  void attach(int type, const Attachment& attachment) {
    cmsghdr* entry = CMSG_FIRSTHDR(&header);
    entry->cmsg_len = CMSG_LEN(sizeof attachment);
    entry->cmsg_level = SOL_SOCKET;
    entry->cmsg_type = type;
    std::memcpy(CMSG_DATA(entry), &attachment, sizeof attachment);
  }

  bool find(int type, Attachment& attachment) {
    cmsghdr* entry = CMSG_FIRSTHDR(&header);
    if (entry == nullptr || entry->cmsg_type != type) return false;
    std::memcpy(&attachment, CMSG_DATA(entry), sizeof attachment);
    return true;
  }

  Body body{};
  AbstractAddress peer;
  iovec vector = {&body, sizeof body};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Attachment))> control{};
  msghdr header = {&peer.storage,  sizeof peer.storage, &vector, 1,
                   control.data(), control.size(),      0};
};

FileDescriptor bound_socket(const AbstractAddress& address) {
  FileDescriptor fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd || bind(fd.get(), address.get(), address.length) != 0) {
    throw system_failure("opening a socket for the heap's descriptors");
  }
  return fd;
}

void connect_to(const FileDescriptor& socket, const AbstractAddress& server) {
  if (connect(socket.get(), server.get(), server.length) != 0) {
    throw system_failure("reaching the peer's socket");
  }
}

/// A datagram socket hears nothing of its peer's death, but can then no longer connect to it.
void await(const FileDescriptor& socket, const AbstractAddress& server, short events,
           Deadline deadline) {
  constexpr int kMillisecondsPerLook = 100;
  pollfd entry = {socket.get(), events, 0};
  while (poll(&entry, 1, kMillisecondsPerLook) <= 0) {
    connect_to(socket, server);
    if (deadline.passed()) {
      throw Error(Status::internal, "the peer gave no descriptor for its heap within ",
                  deadline.span().count(), " s; is it stopped?");
    }
  }
}

Error error_for(ReplyCode code, std::uint64_t key) {
  if (code == EPERM) {
    return Error(Status::not_supported, "the peer runs as another user; start all PEs as one");
  }
  if (code == ENOENT)
    return Error(Status::internal, "the peer has no heap segment at offset ", key);
  // The descriptors that are on their way count against the sender's limit.
  return system_failure("the peer could not send the descriptor of its heap",
                        code == ETOOMANYREFS ? EMFILE : code);
}

}  // namespace

DescriptorServer::DescriptorServer()
    : socket_(bound_socket(AbstractAddress(export_handle_.socket_name))),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  const int on = 1;
  if (!stop_ || setsockopt(socket_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0) {
    throw system_failure("preparing the socket for the heap's descriptors");
  }
  thread_ = start_thread("warpshmem-heap", [this] { serve(); });
}

DescriptorServer::~DescriptorServer() { eventfd_write(stop_.get(), 1); }

Undo DescriptorServer::offer(std::uint64_t key, FileDescriptor descriptor) {
  const std::lock_guard lock(mutex_);
  offers_[key] = std::move(descriptor);
  return Undo([this, key] {
    const std::lock_guard withdrawing(mutex_);
    offers_.erase(key);
  });
}

void DescriptorServer::serve() {
  while (true) {
    std::array<pollfd, 2> entries = {{{stop_.get(), POLLIN, 0}, {socket_.get(), POLLIN, 0}}};
    poll(entries.data(), entries.size(), -1);
    if (entries[0].revents != 0) return;
    answer_one();
  }
}

void DescriptorServer::answer_one() {
  // The credentials fill the control buffer, so the kernel discards any descriptors sent to us.
  Datagram<Request, ucred> request;
  ucred sender{};
  if (recvmsg(socket_.get(), &request.header, MSG_TRUNC) != sizeof(Request)) return;
  if (!request.find(SCM_CREDENTIALS, sender) || !request.body.token.matches(export_handle_.token))
    return;

  // A PE may wait with no deadline, so whatever goes wrong, it must be told.
  Datagram<ReplyCode, int> answer;
  answer.peer = request.peer;
  answer.header.msg_namelen = request.header.msg_namelen;
  const std::lock_guard lock(mutex_);
  if (const auto found = offers_.find(request.body.key); sender.uid != getuid()) {
    answer.body = EPERM;
  } else if (found == offers_.end()) {
    answer.body = ENOENT;
  } else {
    answer.attach(SCM_RIGHTS, found->second.get());
    answer.body = send_answer(answer.header);
    if (answer.body == 0) return;
  }
  answer.header.msg_controllen = 0;
  send_answer(answer.header);
}

int DescriptorServer::send_answer(const msghdr& answer) {
  while (sendmsg(socket_.get(), &answer, MSG_NOSIGNAL) < 0) {
    if (errno != EAGAIN && errno != ENOBUFS && errno != ENOMEM) return errno;
    // Answers that stopped PEs have not read yet can fill the socket's buffer.
    pollfd stop = {stop_.get(), POLLIN, 0};
    if (poll(&stop, 1, 1) > 0) return ECANCELED;
  }
  return 0;
}

FileDescriptor fetch_descriptor(const DescriptorExportHandle& export_handle, std::uint64_t key,
                                Deadline deadline) {
  // Once connected, the socket takes datagrams from the server alone.
  const FileDescriptor socket = bound_socket({});
  const AbstractAddress server(export_handle.socket_name);
  connect_to(socket, server);
  const Request request = {export_handle.token, key};
  while (send(socket.get(), &request, sizeof request, MSG_NOSIGNAL) < 0) {
    if (errno != EAGAIN && errno != EINTR) throw system_failure("asking for the peer's heap");
    await(socket, server, POLLOUT, deadline);
  }
  await(socket, server, POLLIN, deadline);

  Datagram<ReplyCode, int> answer;
  if (recvmsg(socket.get(), &answer.header, MSG_CMSG_CLOEXEC) < 0) {
    throw system_failure("receiving the descriptor of the peer's heap");
  }
  if (answer.body != 0) throw error_for(answer.body, key);
  int fd = -1;
  if (!answer.find(SCM_RIGHTS, fd)) {
    throw system_failure("receiving the descriptor of the peer's heap", EMFILE);
  }
  return FileDescriptor(fd);
}

}  // namespace warpshmem
