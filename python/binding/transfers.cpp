#include "python/binding/transfers.h"

namespace warpshmem::python {

void bind_transfers(nanobind::module_& module) {
  namespace nb = nanobind;
  nb::class_<Heap>(module, "Heap")
      .def(nb::init<int, int>())
      .def("add", &Heap::add)
      .def("remove", &Heap::remove)
      .def("find", &Heap::find)
      .def("put", &Heap::put)
      .def("get", &Heap::get)
      .def("put_signal", &Heap::put_signal)
      .def("try_put", &Heap::try_transfer<true>, nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg())
      .def("try_get", &Heap::try_transfer<false>, nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg());
}

}  // namespace warpshmem::python
