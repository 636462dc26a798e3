#include "runtime/control/shm_allgather_setup.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "runtime/net/descriptor_exchange.h"

namespace warpshmem {
namespace {

constexpr const char* kBoardPhase = "init (meeting board)";
constexpr std::uint64_t kBoardKey = 0;

/// A file beyond `ulimit -f` would cost the process its life.
bool may_make_file(std::size_t bytes) {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || bytes <= limit.rlim_cur;
}

std::unique_ptr<MeetingBoard> map_board(const FileDescriptor& file, std::size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) throw system_failure("mapping the meeting board");
  return std::make_unique<MeetingBoard>(memory, Undo([memory, bytes] { munmap(memory, bytes); }));
}

}  // namespace

std::unique_ptr<MeetingBoard> share_board(Assembly& members, bool is_possible, Seconds timeout) {
  const auto seats = static_cast<int>(members.pes().size());
  if (seats == 1) return nullptr;
  const std::size_t bytes = MeetingBoard::bytes_for(seats);
  std::unique_ptr<MeetingBoard> board;
  std::optional<DescriptorServer> server;
  Undo offer;
  const std::vector<Bytes> tickets = members.gather(kBoardPhase, [&] {
    if (members.seat() != 0 || !is_possible || !may_make_file(bytes)) return Bytes{};
    FileDescriptor file(memfd_create("warpshmem-board", MFD_CLOEXEC));
    if (!file || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) {
      throw system_failure("making the meeting board");
    }
    board = map_board(file, bytes);
    offer = server.emplace().offer(kBoardKey, std::move(file));
    return to_wire(server->ticket());
  });
  if (tickets.front().empty()) return nullptr;
  members.vote(kBoardPhase, [&] {
    if (board) return;
    const auto ticket = from_wire<DescriptorTicket>(tickets.front());
    board = map_board(fetch_descriptor(ticket, kBoardKey, Deadline::after(timeout)), bytes);
  });
  return board;
}

}  // namespace warpshmem
