#include "python/binding/span.h"

#include <nanobind/stl/optional.h>

#include <memory>
#include <vector>

#include "python/binding/dlpack.h"
#include "python/binding/gil_release.h"
#include "warpshmem/api/embedding.h"

namespace warpshmem::python {
namespace {

namespace nb = nanobind;

int device_of(const dlpack::Tensor& tensor) {
  if (tensor.device_type == dlpack::cpu || tensor.device_type == dlpack::cuda_host) {
    return Span::kHost;
  }
  if (tensor.device_type == dlpack::cuda) return tensor.device_id;
  if (tensor.device_type == dlpack::cuda_managed) return call(warpshmem_device);
  throw nb::buffer_error("it is neither in host memory nor on a CUDA device");
}

Span span_of(const dlpack::Tensor& tensor, bool writable) {
  const unsigned bits = unsigned{tensor.bits} * tensor.lanes;
  if (bits == 0 || bits % 8 != 0 || bits > 128) {
    throw nb::buffer_error("its elements are not of 1 to 16 whole bytes");
  }
  std::int64_t size = 1;
  bool contiguous = true;
  for (int axis = tensor.ndim - 1; axis >= 0; --axis) {
    const std::int64_t length = tensor.shape[axis];
    if (tensor.strides != nullptr && length != 1 && tensor.strides[axis] != size)
      contiguous = false;
    size *= length;
  }
  return {.address = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
          .size = static_cast<std::size_t>(size),
          .dtype = tensor.type_code * 256U + bits,
          .device = device_of(tensor),
          .contiguous = contiguous || size == 0,
          .writable = writable};
}

/// Null unless `capsule` holds a T.
template <class T>
T* content_of(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, T::kCapsule) == 0) return nullptr;
  return static_cast<T*>(PyCapsule_GetPointer(capsule, T::kCapsule));
}

/// The capsule stays unused, so it frees what it holds. The memory is the array's own.
Span read_capsule(nb::handle capsule) {
  if (const auto* legacy = content_of<dlpack::LegacyManaged>(capsule.ptr())) {
    return span_of(legacy->tensor, true);
  }
  const auto* managed = content_of<dlpack::Managed>(capsule.ptr());
  if (managed == nullptr || managed->version.major != dlpack::kMajorVersion) {
    throw nb::buffer_error("its __dlpack__ gave no capsule of DLPack 0 or 1");
  }
  return span_of(managed->tensor, (managed->flags & dlpack::kReadOnly) == 0);
}

/// Empty where the array has to be asked through __dlpack__.
std::optional<Span> read_by_exchange(nb::handle table, nb::handle array) {
  const auto* exchange = content_of<const dlpack::Exchange>(table.ptr());
  while (exchange != nullptr && exchange->version.major != dlpack::kMajorVersion) {
    exchange = exchange->older;
  }
  if (exchange == nullptr || exchange->describe == nullptr) return {};
  dlpack::Tensor tensor{};
  if (exchange->describe(array.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return {};
  }
  return span_of(tensor, true);
}

/// PyTorch's exchange table gives a tensor's memory, and says nothing of whether that holds its
/// values. This gives only the tensors for which it does, and leaves the others to _tensors.py.
struct TensorReader {
  [[nodiscard]] std::optional<Span> read(nb::handle tensor) const {
    // A tensor with no memory has its storage offset for an address. CUDA maps nothing this low.
    constexpr std::uintptr_t kLeastSureAddress = std::uintptr_t{1} << 33;
    static const nb::handle is_conj = PyUnicode_InternFromString("is_conj");
    static const nb::handle is_neg = PyUnicode_InternFromString("is_neg");
    const std::optional<Span> span = read_by_exchange(table, tensor);
    if (!span || span->address < kLeastSureAddress) return {};
    const bool is_complex = span->dtype / 256 == dlpack::kComplex;
    if (is_complex && nb::cast<bool>(tensor.attr(is_conj)())) return {};
    if (nb::cast<bool>(tensor.attr(is_neg)())) return {};
    return span;
  }

  nb::object table;
};

/// From its attributes, since it has no exchange table. `codes` is a dict from dtypes to ours.
Span read_cupy(nb::handle codes, nb::handle array) {
  const auto name = [](const char* text) { return nb::handle(PyUnicode_InternFromString(text)); };
  static const struct {
    nb::handle data, ptr, device_id, size, dtype, contiguous;
  } names = {
      name("data"),  name("ptr"),          name("device_id"), name("size"),
      name("dtype"), name("_c_contiguous")};  // `flags` is an object that takes 0.6 us to make
  const nb::object memory = array.attr(names.data);
  const nb::handle code = PyDict_GetItem(codes.ptr(), array.attr(names.dtype).ptr());
  if (!code.is_valid()) throw nb::buffer_error("its dtype is unusual");
  return {.address = nb::cast<Address>(memory.attr(names.ptr)),
          .size = nb::cast<std::size_t>(array.attr(names.size)),
          .dtype = nb::cast<unsigned>(code),
          .device = nb::cast<int>(memory.attr(names.device_id)),
          .contiguous = nb::cast<bool>(array.attr(names.contiguous))};
}

/// A dict that lives as long as the process.
nb::handle readers;

/// Keeps one job's heap mapped while other libraries have views of it. It holds no Python object,
/// since they may drop a view on any thread, and after the interpreter has gone.
struct Lease {
  using Hold = std::unique_ptr<warpshmem_heap_hold, void (*)(warpshmem_heap_hold*)>;

  /// For just before finalize. From here on the views alone decide when the heap goes.
  void leave_to_views() {
    const auto shared = std::move(hold);
    if (shared.use_count() > 1) shared->reset(call(warpshmem_hold_heap));
  }

  std::shared_ptr<Hold> hold = std::make_shared<Hold>(nullptr, warpshmem_release_heap);
};

template <class Managed>
struct View {
  Managed managed{};
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::shared_ptr<Lease::Hold> hold;
};

template <class Managed>
nb::object make_capsule(const Lease& lease, const Span& span, const nb::tuple& shape) {
  auto view = std::make_unique<View<Managed>>();
  view->hold = lease.hold;
  for (const nb::handle length : shape) view->shape.push_back(nb::cast<std::int64_t>(length));
  view->strides.assign(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    view->strides[axis - 2] = view->strides[axis - 1] * view->shape[axis - 1];
  }
  const bool on_host = span.device == Span::kHost;
  const std::uint16_t lanes = span.dtype / 256 == dlpack::kFloat4 ? 2 : 1;  // a byte holds two
  view->managed.tensor = {.data = span.data(),
                          .device_type = on_host ? dlpack::cpu : dlpack::cuda,
                          .device_id = on_host ? 0 : span.device,
                          .ndim = static_cast<std::int32_t>(shape.size()),
                          .type_code = static_cast<std::uint8_t>(span.dtype / 256),
                          .bits = static_cast<std::uint8_t>(span.dtype % 256 / lanes),
                          .lanes = lanes,
                          .shape = view->shape.data(),
                          .strides = view->strides.data(),
                          .byte_offset = 0};
  view->managed.context = view.get();
  view->managed.deleter = [](Managed* self) { delete static_cast<View<Managed>*>(self->context); };
  // A consumer renames the capsule, and then owes the call of the deleter.
  PyObject* capsule = PyCapsule_New(&view->managed, Managed::kCapsule, [](PyObject* self) {
    if (auto* unused = content_of<Managed>(self)) unused->deleter(unused);
  });
  if (capsule == nullptr) throw nb::python_error();
  [[maybe_unused]] const auto* owned_by_the_capsule = view.release();
  return nb::steal(capsule);
}

}  // namespace

std::optional<Span> read_if_known(nb::handle array) {
  const nb::handle reader = PyDict_GetItem(readers.ptr(), array.type().ptr());
  if (!reader.is_valid()) return {};
  try {
    if (PyCapsule_CheckExact(reader.ptr())) return read_by_exchange(reader, array);
    if (nb::isinstance<TensorReader>(reader))
      return nb::inst_ptr<TensorReader>(reader)->read(array);
    return nb::cast<Span>(reader(array));
  } catch (const nb::builtin_exception&) {
    return {};
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_BufferError)) throw;
    return {};
  }
}

void bind_spans(nb::module_& module) {
  nb::class_<Span>(module, "Span")
      .def(nb::init<std::uintptr_t, std::size_t, unsigned, int, bool>())
      .def_ro("address", &Span::address)
      .def_ro("size", &Span::size)
      .def_ro("dtype", &Span::dtype)
      .def_ro("device", &Span::device)
      .def_ro("contiguous", &Span::contiguous)
      .def_ro("writable", &Span::writable)
      .def_rw("lazy", &Span::lazy)
      .def_prop_ro("nbytes", &Span::nbytes);
  nb::class_<TensorReader>(module, "TensorReader").def(nb::init<nb::object>());
  module.def("read_capsule", read_capsule);
  module.def("read_cupy", read_cupy);
  module.def("read_if_known", read_if_known);
  readers = nb::dict().release();
  module.attr("readers") = readers;

  nb::class_<Lease>(module, "Lease")
      .def(nb::init<>())
      .def("leave_to_views", &Lease::leave_to_views)
      .def("capsule", &make_capsule<dlpack::Managed>)
      .def("legacy_capsule", &make_capsule<dlpack::LegacyManaged>);
}

}  // namespace warpshmem::python
