// Calls with a context or outputs, and planning them.

#include "request.hpp"
// Python.h must come first.
#include <charconv>
#include <string>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

constexpr char spec_capsule[] = "tabi.TensorSpec";

Object numbers_of(const std::vector<i64>& numbers) {
  const Object list =
      new_list(numbers.size(), [&](size_t i) { return PyLong_FromLongLong(numbers[i]); });
  return checked(PyList_AsTuple(list.get()));
}

// The fields of a TensorSpec.
Object fields_for(const TensorSpec& spec) {
  const Object items =
      new_list(spec.items().size(), [&](size_t i) { return fields_for(spec.items()[i]); });
  const Object dtype = spec.dtype().bits != 0 ? checked(new_str(Text() << DTypeText{spec.dtype()}))
                                              : Object::share(Py_None);
  const auto axes = [&spec](const std::vector<i64>& numbers) {
    return spec.rank() >= 0 ? numbers_of(numbers) : Object::share(Py_None);
  };
  const std::string_view known = framework_name(spec.dtype());
  return build("(OOOOOOnLLO)", capsule_of<spec_capsule>(std::make_unique<TensorSpec>(spec)).get(),
               dtype.get(),
               (known.empty() ? Object::share(Py_None) : checked(new_str(known))).get(),
               axes(spec.shape()).get(), axes(spec.strides()).get(),
               checked(new_str(Text() << DeviceName{spec.device()})).get(),
               static_cast<Py_ssize_t>(spec.alignment()), static_cast<long long>(spec.byte_size()),
               static_cast<long long>(spec.length()), items.get());
}

// Such as "cuda:1", or "cpu".
DLDevice device_named(const std::string& name) {
  const size_t colon = name.find(':');
  DLDevice device{kDLCPU, 0};
  if (colon != std::string::npos)
    std::from_chars(name.data() + colon + 1, name.data() + name.size(), device.device_id);
  for (const DLDeviceType type : {kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged, kDLROCM}) {
    device.device_type = type;
    if (device.device_id >= 0 &&
        (Text() << DeviceName{device}).view() == (colon != std::string::npos ? name : name + ":0"))
      return device;
  }
  raise(fail(ErrorCode::device,
             Text() << R"(TensorSpec: expected a device such as "cpu" or "cuda:0", got )"
                    << Quoted{name}));
}

// What `ask(function, args, keywords)` gives, in the context that a call would have.
template <class T, class Ask>
T ask_about(PyObject* args, const Ask& ask) {
  const Request request(args);
  std::optional<Result<T>> answer;
  request.run(request.function().convert,
              [&](Invocation& invocation, const Request::Call& call, Value& /*out*/) {
                const CallContext context(call.context, invocation.framework(), request.function());
                answer.emplace(ask(call.function.with(from_abi(context.abi())), call.args.values,
                                   call.args.keywords));
                return static_cast<TabiError*>(nullptr);
              });
  return std::move(answer).value().value();
}

}  // namespace

Object call_configured(PyObject* args) {
  const Request request(args);
  return request.run(request.function().convert,
                     [&](Invocation& invocation, const Request::Call& call, Value& out) {
                       call.workspace.note_write();
                       return invocation.call(DynParts(call.function), call.context, call.args,
                                              FunctionClass::releases_gil(request.object()), out);
                     });
}

Object infer_results(PyObject* args) {
  const auto specs = ask_about<std::vector<TensorSpec>>(
      args, [](const DynFunction& f, const auto&... given) { return f.infer(given...); });
  return new_list(specs.size(), [&](size_t i) { return fields_for(specs[i]); });
}

Object scratch_size(PyObject* args) {
  return checked(PyLong_FromSize_t(ask_about<size_t>(
      args, [](const DynFunction& f, const auto&... given) { return f.scratch_bytes(given...); })));
}

Object new_spec(PyObject* args) {
  const char* name = nullptr;
  PyObject* extents = nullptr;
  const char* device = nullptr;
  parse(args, "sO!s", &name, &PyTuple_Type, &extents, &device);
  const DType dtype = framework_dtype(name);
  if (dtype.bits == 0)
    raise(fail(ErrorCode::type,
               Text() << "TensorSpec: expected an element type, got " << Quoted{name}));
  std::vector<i64> shape;
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(extents); ++i) {
    shape.push_back(PyLong_AsLongLong(PyTuple_GET_ITEM(extents, i)));
    if (PyErr_Occurred() != nullptr) throw PythonError{};
  }
  const DLTensor t = blank_tensor(cpu(), dtype, shape);
  if (const Defect defect = shape_defect(t); defect != Defect::none)
    raise(fail_in("TensorSpec", refuse_tensor(defect, t)));
  return fields_for(TensorSpec(dtype, shape, device_named(device)));
}

Object placeholder(PyObject* args) {
  PyObject* capsule = nullptr;
  parse(args, "O", &capsule);
  ValueOrSpec made(in_capsule<spec_capsule, TensorSpec>(capsule));
  if (made.error) raise(fail_in("TensorSpec", made.error.leak()));
  return checked(from_cell(Access::cell(made.value).raw(), Py_None, {}));
}

}  // namespace py
}  // namespace tabi::inline v3::detail
