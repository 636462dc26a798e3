// Passing the descriptors of heap segments between the PEs of a node.
//
// Each PE answers requests on an abstract datagram socket, so there are no connections and no files
// to leave behind. Anyone on the machine can send to it; only a process of the same user that
// presents the server's token gets a descriptor.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <thread>

#include "runtime/base/deadline.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/token.h"
#include "runtime/base/undo.h"

namespace warpshmem {

struct DescriptorExportHandle {
  std::uint64_t socket_name = 0;
  Token token;
};

class DescriptorServer {
 public:
  DescriptorServer();
  ~DescriptorServer();

  [[nodiscard]] const DescriptorExportHandle& export_handle() const { return export_handle_; }

  /// Offers `descriptor` under `key` until the result is dropped.
  [[nodiscard]] Undo offer(std::uint64_t key, FileDescriptor descriptor);

 private:
  void serve();
  void answer_one();
  /// Gives 0 or an errno.
  int send_answer(const msghdr& answer);

  DescriptorExportHandle export_handle_ = {random_word(), Token::random()};
  FileDescriptor socket_;
  FileDescriptor stop_;
  std::mutex mutex_;
  std::map<std::uint64_t, FileDescriptor> offers_;
  std::jthread thread_;  ///< last, so that it ends before the rest goes
};

/// Waits for a server whose process is stopped, and throws once it has ended.
[[nodiscard]] FileDescriptor fetch_descriptor(const DescriptorExportHandle& export_handle,
                                              std::uint64_t key, Deadline deadline);

}  // namespace warpshmem
