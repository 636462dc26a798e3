#include "python/binding/moe.h"

#include <nanobind/stl/vector.h>

#include <optional>

#include "python/binding/gil_release.h"
#include "python/binding/streams.h"
#include "warpshmem_moe.hpp"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

template <class Action>
void call_moe(Action action) {
  std::optional<moe::Error> failure;
  call([&] {
    try {
      action();
    } catch (const moe::Error& error) {
      failure = error;
      warpshmem_try_begin();  // its message includes that of the runtime's call
    }
  });
  if (failure) raise_error(failure->code(), failure->what());
}

template <class T = void>
T* pointer_at(Address address) {
  return reinterpret_cast<T*>(address);
}

void bind_moe_arguments(nb::module_& module) {
  nb::class_<moe::Dispatch>(module, "MoeDispatch")
      .def("__init__",
           [](moe::Dispatch* self, Address handle, int tokens, Address x, Address topk_idx,
              int index_bytes, int layout, int format, Address scales, Address weights) {
             new (self) moe::Dispatch{{pointer_at(handle), tokens},
                                      pointer_at(x),
                                      pointer_at(topk_idx),
                                      index_bytes,
                                      static_cast<moe::Layout>(layout),
                                      static_cast<moe::Format>(format),
                                      pointer_at<float>(scales),
                                      pointer_at<float>(weights)};
           });
  nb::class_<moe::Arrivals>(module, "MoeArrivals")
      .def("__init__", [](moe::Arrivals* self, std::size_t capacity, int scale_layout, Address rows,
                          Address scales, Address counts, Address experts, Address weights,
                          Address tokens, Address ranges) {
        new (self) moe::Arrivals{pointer_at(rows),
                                 capacity,
                                 pointer_at(scales),
                                 static_cast<moe::ScaleLayout>(scale_layout),
                                 pointer_at<std::int32_t>(counts),
                                 pointer_at<std::int64_t>(experts),
                                 pointer_at<float>(weights),
                                 pointer_at<std::int32_t>(tokens),
                                 pointer_at<std::int64_t>(ranges)};
      });
  nb::class_<moe::Combine>(module, "MoeCombine")
      .def("__init__", [](moe::Combine* self, Address handle, int tokens, Address y,
                          bool is_weighted, Address weights, Address out, bool has_rows,
                          bool has_extras, Address extras, Address extras_out) {
        new (self) moe::Combine{{pointer_at(handle), tokens},
                                pointer_at(y),
                                is_weighted,
                                pointer_at<float>(weights),
                                pointer_at(out),
                                has_rows,
                                has_extras,
                                pointer_at<float>(extras),
                                pointer_at<float>(extras_out)};
      });
}

/// For a method whose last parameter is the stream.
template <auto method, class... Arguments>
void on_streams(moe::Exchange& exchange, const Arguments&... arguments, Streams streams) {
  call_moe([&] { (exchange.*method)(arguments..., on(streams)); });
}

}  // namespace

void bind_moe(nb::module_& module) {
  using moe::Exchange;
  bind_moe_arguments(module);
  nb::class_<Exchange>(module, "MoeExchange")
      .def("__init__",
           [](Exchange* self, int experts, int hidden, int top_k, int max_tokens, bool is_half,
              int team, int sms, int in_flight, double timeout, bool narrow_sums) {
             const moe::Type type = is_half ? moe::Type::float16 : moe::Type::bfloat16;
             call_moe([&] {
               new (self) Exchange({experts, hidden, top_k, max_tokens, type, team, sms, in_flight,
                                    timeout, narrow_sums});
             });
           })
      .def("dispatch", &on_streams<&Exchange::dispatch, moe::Dispatch, moe::Arrivals>)
      .def("send_dispatch", &on_streams<&Exchange::send_dispatch, moe::Dispatch>)
      .def("receive_dispatch", &on_streams<&Exchange::receive_dispatch, moe::Arrivals>)
      .def("combine", &on_streams<&Exchange::combine, moe::Combine>)
      .def("send_combine", &on_streams<&Exchange::send_combine, moe::Combine>)
      .def("receive_combine", &on_streams<&Exchange::receive_combine>)
      .def("wait_for_rows",
           [](Exchange& self, Streams streams) {
             std::size_t rows = 0;
             call_moe([&] { rows = self.wait_for_counts(on(streams)).rows; });
             return rows;
           })
      .def("check", [](Exchange& self) { call_moe([&] { self.check(); }); })
      .def("close", [](Exchange& self) { call_moe([&] { self.close(); }); })
      .def("masked_ranks", &Exchange::masked_ranks)
      .def("handle_bytes", &Exchange::handle_bytes)
      .def("heap_bytes", &Exchange::heap_bytes);
}

}  // namespace warpshmem::python
