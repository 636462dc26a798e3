#include "tests/gpus/fake_windows.h"

#include <vector>

#include "core/backend/window_work.h"
#include "tests/gpus/fake_machine.h"

namespace fake {
namespace {

/// An illegal address ends the process.
template <class T>
void translate(T*& address) {
  if (address == nullptr) return;
  if (!is_usable(warpshmem::address_bits(address))) std::abort();
  address = reinterpret_cast<T*>(bytes_at(warpshmem::address_bits(address)));
}

/// Copies of the state and of the window's parts, with addresses that the host can use.
struct HostView {
  HostView(const warpshmem::DeviceState& on_gpu, warpshmem::WindowHandle& window) : state(on_gpu) {
    translate(state.routes);
    translate(state.proxy.counters);
    translate(window.live_key);
    translate(window.parts);
    parts.assign(window.parts, window.parts + state.n_pes);
    for (warpshmem::WindowPart& part : parts) translate(part.mapped);
    window.parts = parts.data();
  }

  warpshmem::DeviceState state;
  std::vector<warpshmem::WindowPart> parts;
};

}  // namespace

void run_kernel(const warpshmem::DeviceState& state, warpshmem::PagesWork work) {
  const HostView view(state, work.window);
  warpshmem::PageTransfer& pages = work.pages;
  const bool is_mapped = view.parts[static_cast<std::size_t>(pages.pe)].mapped != nullptr;
  if (is_mapped || !work.window.has_key_for(pages)) translate(pages.local);
  if (!work.carries_window_pages) translate(pages.window_pages.list);
  if (!work.carries_local_pages) translate(pages.local_pages.list);
  translate(work.buffer);
  const warpshmem::HostThread thread;
  run_pages(thread, thread, thread, view.state, work);
}

void run_kernel(const warpshmem::DeviceState& state, warpshmem::WindowSignalWork work) {
  const HostView view(state, work.window);
  run_window_signal(view.state, work);
}

}  // namespace fake
