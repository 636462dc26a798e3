#include "python/binding/streams.h"

#include <memory>

#include "python/binding/span.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

class Mark {
 public:
  explicit Mark(Address stream)
      : mark_(call([=] { return warpshmem_mark_stream(stream_at(stream)); }),
              warpshmem_release_mark) {}

  [[nodiscard]] bool is_reached() const {
    return call([this] { return warpshmem_mark_is_reached(mark_.get()) != 0; });
  }

 private:
  std::unique_ptr<warpshmem_stream_mark, void (*)(warpshmem_stream_mark*)> mark_;
};

}  // namespace

void bind_streams(nb::module_& module) {
  nb::class_<Mark>(module, "Mark").def(nb::init<Address>()).def("is_reached", &Mark::is_reached);
  def_without_gil(
      module, "join_streams", +[](Streams streams) { const OnStreams joined(streams); });
  def_without_gil(
      module, "is_captured",
      +[](Address stream) { return warpshmem_stream_is_captured(stream_at(stream)) != 0; });
  // Without the lock of run_without_gil(), like the file transfers that ask.
  module.def("is_pinned",
             [](const Span& span) { return warpshmem_is_pinned(span.data(), span.nbytes()) != 0; });
}

}  // namespace warpshmem::python
