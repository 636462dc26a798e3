// delay_line MICROSECONDS NAME NAME
// Makes two TAP interfaces, and passes each frame from one to the other after a delay. It does what
// netem does on a veth pair, on kernels that lack netem.
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>
#include <string_view>
#include <tuple>

namespace {

using Clock = std::chrono::steady_clock;

struct Frame {
  Clock::time_point due;
  int to;
  std::string bytes;
};

int open_tap(std::string_view name) {
  const int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  ifreq request = {};
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (tap >= 0 && ioctl(tap, TUNSETIFF, &request) == 0) return tap;
  std::perror("delay_line: making a TAP interface");
  std::exit(1);
}

}  // namespace

int main(int count, char** words) {
  if (count != 4) return std::fputs("Usage: delay_line MICROSECONDS NAME NAME\n", stderr), 2;
  const std::chrono::microseconds delay(std::strtol(words[1], nullptr, 10));
  std::array<pollfd, 2> ends = {{{open_tap(words[2]), POLLIN, 0}, {open_tap(words[3]), POLLIN, 0}}};
  prctl(PR_SET_TIMERSLACK, 1);
  std::deque<Frame> frames;
  std::array<char, 1 << 17> buffer;
  while (true) {
    for (; !frames.empty() && frames.front().due <= Clock::now(); frames.pop_front()) {
      // A frame for an interface that is down is lost, as on a wire.
      std::ignore = write(frames[0].to, frames[0].bytes.data(), frames[0].bytes.size());
    }
    const Clock::duration left = frames.empty()
                                     ? std::chrono::seconds(1)
                                     : std::max(frames[0].due - Clock::now(), Clock::duration());
    const timespec limit = {left / std::chrono::seconds(1),
                            (left % std::chrono::seconds(1)).count()};
    ppoll(ends.data(), ends.size(), &limit, nullptr);
    for (const std::size_t from : {0, 1}) {
      if ((ends[from].revents & POLLERR) != 0) return 0;
      const ssize_t bytes = read(ends[from].fd, buffer.data(), buffer.size());
      if (bytes <= 0) continue;
      frames.push_back({Clock::now() + delay, ends[1 - from].fd,
                        std::string(buffer.data(), static_cast<std::size_t>(bytes))});
    }
  }
}
