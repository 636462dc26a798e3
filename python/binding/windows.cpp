#include "python/binding/windows.h"

#include "python/binding/transfers.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

int move_range(const Heap& heap, warpshmem_window_t window, bool puts, std::size_t offset,
               const Span& local, int pe, Streams streams) {
  return heap.transfer(local, puts, streams, [&] {
    puts ? warpshmem_window_put_on_stream(window, offset, local.data(), local.nbytes(), pe,
                                          on(streams))
         : warpshmem_window_get_on_stream(window, offset, local.data(), local.nbytes(), pe,
                                          on(streams));
  });
}

int move_pages(const Heap& heap, warpshmem_window_t window, bool puts, std::size_t offset,
               const Span& local, const warpshmem_pages_t& pages, int pe, Streams streams) {
  return heap.transfer(local, puts, streams, [&] {
    puts ? warpshmem_window_put_pages_on_stream(window, offset, local.data(), local.nbytes(),
                                                &pages, pe, on(streams))
         : warpshmem_window_get_pages_on_stream(window, offset, local.data(), local.nbytes(),
                                                &pages, pe, on(streams));
  });
}

}  // namespace

void bind_windows(nb::module_& module) {
  nb::class_<warpshmem_pages_t>(module, "Pages")
      .def("__init__", [](warpshmem_pages_t* self, std::size_t page_bytes, std::size_t count,
                          Address window_indices, Address local_indices, std::size_t index_bytes) {
        *self = {page_bytes, count, reinterpret_cast<const void*>(window_indices),
                 reinterpret_cast<const void*>(local_indices), index_bytes};
      });
  module.def("window_register", [](Address memory, std::size_t bytes) {
    warpshmem_window_t window = WARPSHMEM_WINDOW_INVALID;
    call([&] { warpshmem_window_register(reinterpret_cast<void*>(memory), bytes, &window); });
    return window;
  });
  def_without_gil(module, "window_deregister", warpshmem_window_deregister);
  def_without_gil(module, "window_route", warpshmem_window_route);
  module.def("window_size", [](warpshmem_window_t window, int pe) {
    std::size_t bytes = 0;
    call([&] { warpshmem_window_size(window, pe, &bytes); });
    return bytes;
  });
  module.def("window_move", move_range);
  module.def("window_move_pages", move_pages);
  module.def("window_signal", [](warpshmem_window_t window, std::size_t offset, std::uint64_t value,
                                 int op, int pe, Streams streams) {
    call([&] { warpshmem_window_signal_on_stream(window, offset, value, op, pe, on(streams)); });
  });
  module.def("window_wait", [](warpshmem_window_t window, std::size_t offset, int comparison,
                               std::uint64_t value, Streams streams) {
    call([&] {
      warpshmem_window_wait_until_on_stream(window, offset, comparison, value, on(streams));
    });
  });
  module.def("window_wait_on_host", [](warpshmem_window_t window, std::size_t offset,
                                       int comparison, std::uint64_t value) {
    call([&] { warpshmem_window_wait_until(window, offset, comparison, value); });
  });
}

}  // namespace warpshmem::python
