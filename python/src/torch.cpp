// Operators in PyTorch's dispatcher. tabi/torch.py defines their schemas.

#include "torch_autograd.hpp"
// Python.h must come first.
#include <array>
#include <bit>
#include <stdexcept>
#include <string>
#include <utility>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

using torch_api::StackValue;

constexpr Host pytorch{"PyTorch", [](DType dtype) { return torch.number_of(dtype) >= 0; }, true};

// What lies around a value on the stack, from the outside in.
struct Form {
  bool optional = false;
  bool is_list = false;
  bool optional_items = false;

  Form present() const { return {false, is_list, optional_items}; }
  Form item() const { return {optional_items}; }
};

// An input as the schema has it. Null for one that is optional there, and not in the signature,
// stands for a default that a schema cannot spell.
struct Input {
  const Operand* operand;
  Form form;
};

struct Registered {
  SharedOp op;
  std::vector<Input> inputs;
  size_t index;  // among all
  bool makes_gpu_arrays = std::ranges::any_of(op->outputs(), [](const Operand& output) {
    return output.is_array() && output.slot->options.device == DeviceRule::cuda;
  });
};

void* handle_in(StackValue value) { return std::bit_cast<void*>(value); }

void run_tasks(i64 tasks, ParallelLoop::Task task) {
  require(torch.torch_parallel_for(0, tasks, 1, run_torch_tasks, &task));
}

// A call's stack has the inputs, which the kernel releases, and then gets the outputs.
class TorchCall final : HostOutputs {
 public:
  TorchCall(const Registered& registered, StackValue* stack)
      : registered_(registered), op_(*registered.op), stack_(stack) {}

  TabiError* run() && noexcept {
    TabiError* error = guarded(
        [this] { return call(); },
        [this](TabiError* thrown) { return failure_in(op_.target().original, thrown).error; });
    const StackValue* value = stack_;
    for (const auto& [operand, form] : registered_.inputs)
      release(operand->slot->kind, form, *value++);
    for (size_t i = 0; i < output_count_; ++i) {
      stack_[i] = outputs_[i];
      if (error != nullptr && outputs_[i] != 0)
        release(Kind::array, {.is_list = op_.outputs()[i].is_list()}, outputs_[i]);
    }
    return error;
  }

 private:
  // A tensor that is written, or that autograd is recording.
  struct Noted {
    void* tensor;
    bool is_written;
    const Noted* next;
  };

  TabiError* call() {
    static const TorchMemory memory;
    outputs_ = arena_.make<StackValue>(op_.outputs().size());
    for (const Operand& output : op_.outputs()) {
      outputs_[output_count_] = output.is_list()
                                    ? std::bit_cast<StackValue>(query<void*>(
                                          torch.torch_new_list_reserve_size, size_t{0}))
                                    : 0;
      ++output_count_;
    }
    auto* inputs = arena_.make<TabiValue>(registered_.inputs.size());
    size_t i = 0;
    for (const auto& [operand, form] : registered_.inputs) {
      read(*operand, form, stack_[i], inputs[i]);
      if (inputs[i].kind == TABI_NULL && !operand->optional && operand->fallback != nullptr)
        inputs[i] = *operand->fallback;
      ++i;
    }
    context_.base.allocator = &memory;
    if (registered_.makes_gpu_arrays && !is_set(context_.base.device)) [[unlikely]] {
      choose_current_gpu();
    }
    const TorchDevice device(context_.base);
    if (op_.uses_threads())
      context_.lend_threads(static_cast<int>(query<u32>(torch.torch_get_num_threads)), run_tasks);
    // Autograd may forbid a write that it records.
    const auto check =
        op_.has_outs() || is_recorded_ ? HostCall::Check::first : HostCall::Check::if_declined;
    return HostCall(op_, context_.base, *this, arena_).run(inputs, check);
  }

  // The call's own check refuses an input that must be on a GPU and is not.
  TABI_COLD void choose_current_gpu() {
    i32 index = 0;
    if (torch.has_gpu && torch.aoti_torch_get_current_device_index(&index) == 0)
      context_.base.device = {torch.gpu, index};
  }

  TABI_INLINE void read(const Operand& operand, Form form, StackValue value, TabiValue& cell) {
    cell = {};
    form.optional || form.is_list ? read_wrapped(operand, form, value, cell)
                                  : read_one(operand, value, cell);
  }

  TABI_OUTLINE void read_wrapped(const Operand& operand, Form form, StackValue value,
                                 TabiValue& cell) {
    if (form.optional) {
      if (value != 0) read(operand, form.present(), *std::bit_cast<StackValue*>(value), cell);
    } else {
      const auto size = query<size_t>(torch.torch_list_size, handle_in(value));
      TabiValue* items = arena_.list(cell, size);
      for (size_t i = 0; i < size; ++i)
        read(operand, form.item(),
             query<StackValue>(torch.torch_list_get_item, handle_in(value), i), items[i]);
    }
  }

  TABI_INLINE void read_one(const Operand& operand, StackValue value, TabiValue& cell) {
    if (operand.is_array()) {
      read_tensor(operand, handle_in(value), cell);
    } else if (operand.slot->kind == Kind::string) {
      auto* text = arena_.make<TabiString>();
      *text = {query<const char*>(torch.torch_string_c_str, handle_in(value)),
               query<size_t>(torch.torch_string_length, handle_in(value))};
      set_pointer(cell, TABI_STRING, 0, text);
    } else if (operand.slot->kind == Kind::dtype) {
      set_dtype(cell, torch.dtype_numbered(static_cast<i32>(value)));
    } else if (is_float(operand.slot->dtype)) {
      set_scalar(cell, std::bit_cast<f64>(value));
    } else {
      is_integer(operand.slot->dtype) ? set_scalar(cell, static_cast<i64>(value))
                                      : set_scalar(cell, static_cast<u8>(value) != 0);
    }
  }

  void read_tensor(const Operand& operand, void* tensor, TabiValue& cell) {
    // PyTorch turns None into an undefined tensor.
    if (!query<bool>(torch.aoti_torch_is_defined, tensor)) return;
    DLTensor& t = *arena_.make<DLTensor>();
    if (const char* wanted = describe_handle(tensor, operand.is_written(), t)) {
      raise(refuse_at(ErrorCode::type, Text() << operand.path,
                      Text() << "the tensor must be " << wanted << "; expected " << operand.slot));
    }
    if (op_.writes()) note(operand, tensor);
    if (t.device.device_type == torch.gpu && !is_set(context_.base.device))
      context_.base.device = t.device;
    set_pointer(cell, TABI_TENSOR, 0, &t);
  }

  void note(const Operand& operand, void* tensor) {
    const bool is_written = operand.is_written();
    if (is_written && libtorch.is_frozen(static_cast<Libtorch::Handle>(tensor))) {
      raise(refuse_at(
          ErrorCode::access, Text() << operand.path,
          Text() << "must be writable, found an inference tensor outside inference mode"));
    }
    const bool is_recorded = libtorch.is_recorded(static_cast<Libtorch::Handle>(tensor));
    if (is_written || is_recorded) noted_ = &(*arena_.make<Noted>() = {tensor, is_written, noted_});
    is_recorded_ = is_recorded_ || is_recorded;
  }

  // Autograd hears of the writes even if the kernel fails, because it may have made them.
  void accepted() override {
    for (const Noted* each = noted_; each != nullptr; each = each->next) {
      if (each->is_written) libtorch.bump_version(static_cast<Libtorch::Handle>(each->tensor));
    }
    if (is_recorded_) forbid_gradient_of_writes();
  }

  // libtorch's fallback has seen to the outputs. _torch_autograd.py does the rest, with an
  // operator.
  TABI_COLD void forbid_gradient_of_writes() const {
    const auto copy = [](void* tensor) {
      return std::bit_cast<StackValue>(query<void*>(torch.aoti_torch_new_tensor_handle, tensor));
    };
    for (const Noted* written = noted_; written != nullptr; written = written->next) {
      if (!written->is_written) continue;
      void* sources = query<void*>(torch.torch_new_list_reserve_size, size_t{0});
      for (const Noted* each = noted_; each != nullptr; each = each->next)
        require(torch.torch_list_push_back(sources, copy(each->tensor)));
      // Not its name, since PyTorch leaks each string that crosses the stable ABI this way.
      StackValue stack[] = {copy(written->tensor), std::bit_cast<StackValue>(sources),
                            registered_.index};
      require(torch.torch_call_dispatcher("tabi::_forbid_gradient", "", stack, torch_api::version));
    }
  }

  TABI_INLINE static void release(Kind kind, Form form, StackValue value) noexcept {
    if (form.optional || form.is_list) return release_wrapped(kind, form, value);
    if (kind == Kind::array) torch.aoti_torch_delete_tensor_object(handle_in(value));
    if (kind == Kind::string) torch.torch_delete_string(handle_in(value));
  }

  TABI_OUTLINE static void release_wrapped(Kind kind, Form form, StackValue value) noexcept {
    if (form.optional) {
      if (value == 0) return;
      release(kind, form.present(), *std::bit_cast<StackValue*>(value));
      // Before there was a function for it, PyTorch's own headers used `delete`.
      if (torch.torch_delete_stable_ivalue == nullptr)
        return delete std::bit_cast<StackValue*>(value);
      torch.torch_delete_stable_ivalue(std::bit_cast<StackValue*>(value));
    } else {
      size_t size = 0;
      torch.torch_list_size(handle_in(value), &size);
      for (StackValue item = 0; size-- != 0;) {
        if (torch.torch_list_get_item(handle_in(value), size, &item) == 0)
          release(kind, form.item(), item);
      }
      torch.torch_delete_list(handle_in(value));
    }
  }

  TabiError* allocate(size_t output, size_t /*item*/, DLTensor& t) override {
    return guarded([&]() -> TabiError* { return keep(output, new_torch_tensor(t)), nullptr; });
  }

  bool adopt(size_t output, const TabiValue& result) override {
    TorchTensor tensor = TorchMemory::take(result);
    return tensor && (keep(output, std::move(tensor)), true);
  }

  void keep(size_t output, TorchTensor tensor) {
    const auto value = std::bit_cast<StackValue>(tensor.get());
    if (op_.outputs()[output].is_list()) {
      require(torch.torch_list_push_back(handle_in(outputs_[output]), value));
    } else {
      outputs_[output] = value;
    }
    std::ignore = tensor.release();
  }

  const Registered& registered_;
  const HostOp& op_;
  StackValue* stack_;
  StackValue* outputs_ = nullptr;
  size_t output_count_ = 0;  // of those that are set
  const Noted* noted_ = nullptr;
  bool is_recorded_ = false;
  HostContext context_;
  HostArena arena_;
};

std::array<const Registered*, most_operators> registered;  // each for ever
size_t registered_count = 0;

TABI_OUTLINE void run(size_t index, StackValue* stack) {
  if (TabiError* error = TorchCall(*registered[index], stack).run())
    throw std::runtime_error(Error(error).what());
}

template <size_t... I>
constexpr std::array<torch_api::Kernel, sizeof...(I)> kernels_for(
    std::index_sequence<I...> /*all*/) {
  return {+[](StackValue* stack, u64 /*inputs*/, u64 /*outputs*/) { run(I, stack); }...};
}

template <class F>
void require_function(PyObject* find, const char* name, F*& function) {
  if (look_up(find, name, function)) return;
  PyErr_Format(PyExc_ImportError, "tabi.torch needs PyTorch 2.10 or later, found one without %s",
               name);
  throw PythonError{};
}

}  // namespace

Object torch_start(PyObject* args) {
  PyObject* find = nullptr;
  PyObject* tensor = nullptr;
  PyObject* names = nullptr;
  int has_gpu = 0;
  int is_rocm = 0;
  parse(args, "OOO!pp", &find, &tensor, &PyList_Type, &names, &has_gpu, &is_rocm);
  torch.has_gpu = has_gpu != 0;
  torch.gpu = is_rocm != 0 ? kDLROCM : kDLCUDA;
#define TABI_LOOK_UP(name, ...) require_function(find, #name, torch.name);
  TABI_TORCH_FUNCTIONS(TABI_LOOK_UP)
#undef TABI_LOOK_UP
#define TABI_LOOK_UP(name, ...) look_up(find, #name, torch.name);
  TABI_TORCH_OPTIONAL_FUNCTIONS(TABI_LOOK_UP)
#undef TABI_LOOK_UP
  torch.cpu_type = torch.aoti_torch_device_type_cpu();
  torch.cuda_type = torch.aoti_torch_device_type_cuda();
  torch.strided = torch.aoti_torch_layout_strided();
  for (Py_ssize_t i = 0; i < PyList_GET_SIZE(names); ++i) {
    std::string_view name;
    const Object bytes = checked(encode(PyList_GET_ITEM(names, i), name));
    i32 (*number)() = nullptr;
    if (look_up(find, "aoti_torch_dtype_" + std::string(name), number) &&
        number() < std::ssize(torch.dtypes))
      torch.dtypes[number()] = dtype_named(name);
  }
  libtorch.find(tensor);
  return Object::share(Py_None);
}

Object torch_operator(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  auto op = std::make_shared<const HostOp>(function_in(function), pytorch);
  for (const Operand& output : op->outputs()) {
    if (!op->fixes_rank(output.slot))
      op->refuse(output, "a result whose rank the arguments do not fix");
  }
  op->require_effect();
  return describe_operator(op);
}

Object torch_implement(PyObject* args) {
  PyObject* capsule = nullptr;
  const char* space = nullptr;
  const char* name = nullptr;
  PyObject* optional = nullptr;
  parse(args, "OssO!", &capsule, &space, &name, &PyList_Type, &optional);
  auto made = std::make_unique<Registered>(Registered{operator_in(capsule), {}, registered_count});
  if (registered_count == most_operators) {
    made->op->refuse(
        (Text() << "can have at most " << most_operators << " of tabi's operators in a process")
            .view());
  }
  for (const Operand& operand : made->op->inputs()) {
    const Object flag = checked(PySequence_GetItem(optional, std::ssize(made->inputs)));
    made->inputs.push_back(
        {&operand, {flag.get() == Py_True, operand.is_list(), operand.slot->optional}});
  }
  static constexpr auto kernels = kernels_for(std::make_index_sequence<most_operators>());
  registered.at(registered_count) = made.release();
  require(torch.torch_library_impl(new_library(space, "CompositeExplicitAutograd"), name,
                                   kernels[registered_count++], torch_api::version));
  return checked(PyLong_FromSize_t(registered_count - 1));
}

Object torch_forbid_gradient(PyObject* args) {
  Py_ssize_t index = 0;
  const char* space = nullptr;
  const char* name = nullptr;
  PyObject* in_grad_mode = nullptr;
  parse(args, "nssO", &index, &space, &name, &in_grad_mode);
  const bool done = TorchAutograd::register_fallback(
      static_cast<size_t>(index), space, name, in_grad_mode != Py_None ? in_grad_mode : nullptr);
  return Object::share(done ? Py_True : Py_False);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
