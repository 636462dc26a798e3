// The entry points of warpshmem/api/windows.h.
#include "core/api/boundary.h"
#include "core/api/host_checks.h"
#include "warpshmem/api/window_caller.h"

namespace warpshmem {
namespace {

Resources& resources_with_windows(Job& job) {
  if (job.resources() != nullptr) return *job.resources();
  throw Error(Status::invalid_value, "no window has been registered in this job");
}

/// One host or stream call on a window.
class WindowCall {
 public:
  WindowCall(Job& job, warpshmem_window_t window, OptionalStream on_stream)
      : resources_(resources_with_windows(job)),
        window_(resources_.windows().find(window)),
        on_stream_(on_stream) {}

  [[nodiscard]] const WindowState& state() const { return window_->state; }

  [[nodiscard]] const WindowPart& part(int pe) const {
    if (pe < 0 || pe >= state().job.n_pes) refuse({DeviceError::bad_pe, pe});
    return window_->parts[static_cast<std::size_t>(pe)];
  }

  [[nodiscard]] const char* route(int pe) const {
    const bool is_mapped = part(pe).mapped != nullptr || part(pe).bytes == 0;
    if (pe == state().job.my_pe && is_mapped) return "self";
    if (part(pe).bytes == 0) return "none";
    return is_mapped ? "p2p" : window_->network;
  }

  void move(bool puts, std::size_t offset, const void* local, std::size_t bytes, int pe) const {
    require_range(pe, offset, bytes);
    run({puts, pe, offset, static_cast<char*>(const_cast<void*>(local)), bytes, bytes});
  }

  void move_pages(bool puts, std::size_t offset, const void* local, std::size_t bytes,
                  const warpshmem_pages_t* list, int pe) const {
    PageTransfer pages = {puts, pe, offset, static_cast<char*>(const_cast<void*>(local)), bytes, 0};
    if (!set_pages(pages, required(list, "pages"))) refuse({DeviceError::bad_index_width});
    require_range(pe, offset, 0);
    if (pages.is_empty()) return;
    if (pages.count >= kMostPages || pages.page_bytes > (SIZE_MAX >> 1) / pages.count) {
      refuse({DeviceError::too_large, 0, nullptr, pages.page_bytes, pages.count});
    }
    require_pages(pages.window_pages, pages, pages.pages_in(part(pe).bytes, offset), pe);
    require_pages(pages.local_pages, pages, pages.pages_in(bytes), {});
    run(pages);
  }

  void signal(const WindowSignal& signal) const {
    if (!Signal{nullptr, 0, signal.op}.is_valid()) refuse({DeviceError::bad_signal_op, signal.op});
    require_word(signal.pe, signal.offset);
    if (part(signal.pe).signals == TransportId::none) refuse({DeviceError::no_atomics, signal.pe});
    resources_.operations().signal_window(on_stream_, state(), signal);
  }

  void wait(std::size_t offset, int comparison, std::uint64_t value) const {
    require_word(state().job.my_pe, offset);
    const auto* const word = reinterpret_cast<std::uint64_t*>(state().handle.memory + offset);
    const WaitCondition condition =
        condition_on(true, WaitCondition::Goal::value, word, comparison, value);
    if (!condition.is_valid()) refuse({DeviceError::bad_comparison, comparison});
    Operations& operations = resources_.operations();
    if (on_stream_) operations.require_usable(word);
    operations.wait(on_stream_, condition);
  }

 private:
  [[noreturn]] void refuse(const Fault& fault) const { ThrowFault{resources_.network()}(fault); }

  void require_range(int pe, std::size_t offset, std::size_t bytes) const {
    const std::size_t size = part(pe).bytes;
    if (offset <= size && bytes <= size - offset) return;
    throw Error(Status::invalid_value, "the ", bytes, " bytes at offset ", offset,
                " run past the window, which has ", size, " bytes on PE ", pe);
  }

  void require_word(int pe, std::size_t offset) const {
    require_range(pe, offset, sizeof(std::uint64_t));
    if ((address_bits(part(pe).remote) + offset) % sizeof(std::uint64_t) == 0) return;
    throw Error(Status::invalid_value, "the signal at offset ", offset, " of the window on PE ", pe,
                " is not aligned to 8 bytes");
  }

  /// A kernel checks the indices in GPU memory. With no `pe`, they are those of the local buffer.
  void require_pages(const PageIndices& indices, const PageTransfer& pages, std::uint64_t limit,
                     std::optional<int> pe) const {
    if (indices.list != nullptr) {
      if (address_bits(indices.list) % indices.width != 0) {
        refuse({DeviceError::misaligned, 0, indices.list, indices.width});
      }
      if (resources_.device().memory_at(indices.list) != LocalBuffer::Memory::host) {
        return resources_.operations().require_usable(indices.list);
      }
    }
    for (std::uint64_t i = indices.list == nullptr ? pages.count - 1 : 0; i < pages.count; ++i) {
      if (indices[i] < std::min(limit, kMostPages)) continue;
      throw Error(Status::invalid_value, "entry ", i, " of the list names page ",
                  static_cast<std::int64_t>(indices[i]), ", but ",
                  pe ? concat("the window on PE ", *pe) : "the local buffer", " has ", limit,
                  " pages of ", pages.page_bytes, " bytes",
                  pe && pages.offset != 0 ? concat(" from offset ", pages.offset, " on") : "",
                  indices[i] < limit ? ", and an index must be less than 2^31" : "");
    }
  }

  void run(const PageTransfer& pages) const {
    if (pages.is_empty()) return;
    checks_for(resources_).any_buffer(pages.local, {pages.local_bytes, 1}, 1);
    resources_.operations().move_pages(on_stream_, state(), part(pages.pe), pages);
  }

  Resources& resources_;
  Windows::InUse window_;
  OptionalStream on_stream_;
};

/// Runs `member` of a WindowCall.
template <class Member, class... Arguments>
int on_window(const char* name, warpshmem_window_t window, OptionalStream on_stream, Member member,
              Arguments... arguments) {
  return or_code(on_selected_job(name), [&](Job& job) {
    std::invoke(member, WindowCall(job, window, on_stream), arguments...);
  });
}

}  // namespace
}  // namespace warpshmem

using namespace warpshmem;  // NOLINT(google-build-using-namespace): C entry points are global

int warpshmem_window_register(void* memory, size_t bytes, warpshmem_window_t* window) {
  if (window != nullptr) *window = WARPSHMEM_WINDOW_INVALID;
  return or_code(on_selected_job(__func__), [&](Job& job) {
    warpshmem_window_t& result = required(window, "window");
    Resources& resources = job.started();
    const std::unique_lock claimed = resources.heap().claim();
    result = resources.windows().add(memory, bytes);
  });
}

int warpshmem_window_deregister(warpshmem_window_t window) {
  const ApiCall call = on_selected_job(__func__);
  return or_code({call.name, nullptr}, [&] {
    bool is_known = false;
    const auto remove = [&](Job& job) {
      Resources& resources = resources_with_windows(job);
      const std::unique_lock claimed = resources.heap().claim();
      static_cast<void>(resources.windows().find(window));
      is_known = true;
      resources.windows().remove(window);
    };
    try {
      call.run(remove);
    } catch (const std::exception&) {
      if (call.job == nullptr) throw;
      if (call.job->failure() == nullptr && !call.job->control().has_ended()) throw;
      // The job's handler may not have run yet.
      call.job->abort(current_error().after(concat(call.name, ": ")));
      Windows& windows = resources_with_windows(*call.job).windows();
      if (!windows.abandon(window) && !is_known) static_cast<void>(windows.find(window));
    }
  });
}

int warpshmem_window_size(warpshmem_window_t window, int pe, size_t* bytes) {
  return on_window(__func__, window, {},
                   [&](const WindowCall& call) { required(bytes, "bytes") = call.part(pe).bytes; });
}

const char* warpshmem_window_route(warpshmem_window_t window, int pe) {
  const char* name = "";
  on_window(__func__, window, {}, [&](const WindowCall& call) { name = call.route(pe); });
  return name;
}

int warpshmem_window_device_state(warpshmem_window_t window, void* state) {
  return on_window(__func__, window, {}, [&](const WindowCall& call) {
    WindowState& filled = required(static_cast<WindowState*>(state), "state");
    require_own_layout(filled.job);
    filled = call.state();
  });
}

// Each call, for the host and then for a stream.
#define WARPSHMEM_LIST(...) __VA_ARGS__
#define WARPSHMEM_WINDOW_CALL(name, parameters, ...)                                        \
  int warpshmem_window_##name(warpshmem_window_t window, size_t offset,                     \
                              WARPSHMEM_LIST parameters) {                                  \
    return on_window(__func__, window, {}, __VA_ARGS__);                                    \
  }                                                                                         \
  int warpshmem_window_##name##_on_stream(warpshmem_window_t window, size_t offset,         \
                                          WARPSHMEM_LIST parameters, cudaStream_t stream) { \
    return on_window(__func__, window, stream, __VA_ARGS__);                                \
  }

WARPSHMEM_WINDOW_CALL(put, (const void* source, size_t bytes, int pe), &WindowCall::move, true,
                      offset, source, bytes, pe)
WARPSHMEM_WINDOW_CALL(get, (void* dest, size_t bytes, int pe), &WindowCall::move, false, offset,
                      dest, bytes, pe)
WARPSHMEM_WINDOW_CALL(put_pages,
                      (const void* source, size_t bytes, const warpshmem_pages_t* pages, int pe),
                      &WindowCall::move_pages, true, offset, source, bytes, pages, pe)
WARPSHMEM_WINDOW_CALL(get_pages, (void* dest, size_t bytes, const warpshmem_pages_t* pages, int pe),
                      &WindowCall::move_pages, false, offset, dest, bytes, pages, pe)
WARPSHMEM_WINDOW_CALL(signal, (uint64_t value, int sig_op, int pe), &WindowCall::signal,
                      WindowSignal{pe, sig_op, offset, value})
WARPSHMEM_WINDOW_CALL(wait_until, (int cmp, uint64_t value), &WindowCall::wait, offset, cmp, value)

#undef WARPSHMEM_WINDOW_CALL
#undef WARPSHMEM_LIST
