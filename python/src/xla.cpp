// Operators as custom calls of XLA's FFI. tabi/jax.py makes the calls.
//
// The attribute "tabi.target" names the operator, and "tabi.counts" says how many buffers each
// input and each output has. Input 3, if its count is -1, is the attribute "tabi.3", or else
// absent; a program that tabi 0.1 exported has the input's name in place of that. A number there is
// an array of one. Each array that the kernel writes to has one more result, after the outputs,
// which is its alias. If there is a number "tabi.threads", the last result is a workspace for that
// many threads.

#include "support.hpp"
#include "xla_threads.hpp"
// Python.h must come first.
#include <atomic>
#include <cstring>
#include <string>
#include <tabi/impl/signature/rewrite.hpp>
#include <vector>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

constexpr Host jax{"JAX",
                   [](DType dtype) {
                     return std::any_of(
                         std::begin(xla::elements), std::end(xla::elements),
                         [dtype](const xla::Element& each) { return each.dtype == dtype; });
                   },
                   true};

// An entry of a hash table that only grows, so XLA's threads read it with no lock. It lives for
// ever.
struct Target {
  static std::atomic<const Target*>& bucket(std::string_view name) {
    static constinit std::atomic<const Target*> all[256]{};
    // The names of one module differ only towards their ends.
    size_t hash = name.size();
    for (size_t i = 1; i <= 4 && i <= name.size(); ++i)
      hash = (hash * 31) + static_cast<u8>(name[name.size() - i]);
    return all[hash % std::size(all)];
  }

  std::string name;
  SharedOp op;
  std::vector<std::string> attributes;  // the name of each input's
  const Target* next;
};

[[noreturn]] TABI_COLD void refuse_call(std::string_view cause) {
  raise(fail(ErrorCode::malformed,
             Text() << "the custom call must be one that tabi.jax made for this function, found "
                    << cause));
}

// Null if there is none of that name and kind.
template <class T>
TABI_INLINE const T* attribute(const xla::CallFrame& frame, std::string_view name, i32 kind) {
  const xla::Attributes& all = frame.attributes;
  for (i64 i = 0; i < all.count; ++i) {
    if (all.kinds[i] == kind && name == std::string_view(all.names[i]->data, all.names[i]->size))
      return static_cast<const T*>(all.values[i]);
  }
  return nullptr;
}

const Target& target_of(const xla::CallFrame& frame) {
  if (const auto* text = attribute<xla::Text>(frame, "tabi.target", xla::string_attribute)) {
    const std::string_view name(text->data, text->size);
    for (const Target* each = Target::bucket(name); each != nullptr; each = each->next) {
      if (each->name == name) return *each;
    }
  }
  refuse_call("no such target");
}

// XLA keeps all of a call's buffers on one device, and tabi cannot copy there.
const Operand* obstacle_on_gpu(const HostOp& op) {
  if (const Operand* on_host = op.first_on(DeviceRule::host)) return on_host;
  for (const Operand& output : op.outputs()) {
    if (!output.is_out) return &output;
  }
  return nullptr;
}

class XlaCall final : HostOutputs {
 public:
  XlaCall(const xla::CallFrame& frame, HostContext& context)
      : target_(target_of(frame)), op_(*target_.op), frame_(frame), context_(context) {}

  TabiError* run() && {
    if (!host_can_read(context_.base.device)) require_gpu_kernel();
    const size_t input_count = op_.inputs().size();
    const auto* counts = attribute<xla::Array>(frame_, "tabi.counts", xla::array_attribute);
    if (counts == nullptr || xla::dtype_of_type(counts->type) != dtype_of<i64> ||
        counts->size != input_count + op_.outputs().size()) {
      refuse_call("one with other inputs or outputs");
    }
    const auto* count = static_cast<const i64*>(counts->data);
    first_results_ = arena_.make<i64>(op_.outputs().size());
    for (size_t i = 0; i < op_.outputs().size(); ++i)
      first_results_[i] = std::exchange(next_result_, next_result_ + count[input_count + i]);
    auto* inputs = arena_.make<TabiValue>(input_count);
    for (size_t i = 0; i < input_count; ++i)
      count[i] < 0 ? read_attribute(i, inputs[i]) : read(op_.inputs()[i], count[i], inputs[i]);
    if (op_.uses_threads()) lend_threads_and_workspace();
    return HostCall(op_, context_.base, *this, arena_).run(inputs, HostCall::Check::if_declined);
  }

 private:
  TABI_OUTLINE void require_gpu_kernel() const {
    const Operand* obstacle = obstacle_on_gpu(op_);
    if (obstacle == nullptr) return;
    op_.refuse(refuse_at(ErrorCode::device, Text() << obstacle->path,
                         Text() << "needs the CPU, found a call that JAX has put on "
                                << DeviceName{context_.base.device}
                                << "; put the arguments on jax.devices(\"cpu\")[0]"));
  }

  TABI_OUTLINE void lend_threads_and_workspace() {
    const XlaThreads pool(frame_);
    i64 threads = host_can_read(context_.base.device) ? pool.count() : 1;
    if (const auto* planned = attribute<xla::Array>(frame_, "tabi.threads", xla::array_attribute)) {
      if (xla::dtype_of_type(planned->type) != dtype_of<i64> || planned->size != 1)
        refuse_call("one with another count of threads");
      threads = (std::min)(threads, *static_cast<const i64*>(planned->data));
      const DLTensor buffer = tensor_at(frame_.results, next_result_);
      TabiWorkspace room{buffer.data, static_cast<size_t>(element_count(buffer))};
      if (std::align(op_.scratch_alignment(), 1, room.data, room.size) != nullptr)
        context_.lend_workspace(room);
    }
    context_.lend_threads(static_cast<int>(threads), pool);
  }

  DLTensor tensor_at(const xla::Buffers& all, i64 index) const {
    if (index < 0 || index >= all.count) refuse_call("one with too few buffers");
    const xla::Buffer& buffer = *all.items[index];
    DLTensor t = blank_tensor(context_.base.device, xla::dtype_of_type(buffer.type),
                              {buffer.dims, static_cast<size_t>(buffer.rank)});
    t.data = buffer.data;
    return t;
  }

  void read(const Operand& operand, i64 count, TabiValue& cell) {
    if (!operand.is_list()) return read_buffer(operand, cell);
    TabiValue* items = arena_.list(cell, static_cast<size_t>(count));
    for (i64 i = 0; i < count; ++i) read_buffer(operand, items[i]);
  }

  void read_buffer(const Operand& operand, TabiValue& cell) {
    DLTensor& t = *arena_.make<DLTensor>() = tensor_at(frame_.args, next_arg_++);
    if (!operand.is_array()) {
      if (t.ndim != 0) refuse_call("one that gives an array for a number");
      if (host_can_read(t.device)) return read_number(operand, t.dtype, t.data, cell);
      op_.refuse(refuse_at(ErrorCode::device, Text() << operand.path,
                           Text() << "must be a static number on a GPU, found a traced one"));
    }
    if (operand.is_written() && tensor_at(frame_.results, next_result_++).data != t.data)
      refuse_call("one that gives no alias for an array that is written");
    if (!order_axes(operand.slot, t, arena_)) raise(no_memory());
    set_pointer(cell, TABI_TENSOR, 0, &t);
  }

  void read_attribute(size_t input, TabiValue& cell) {
    const Operand& operand = op_.inputs()[input];
    cell = {};
    if (!read_attribute(operand, target_.attributes[input], cell) &&
        !operand.name.starts_with("tabi.")) {
      read_attribute(operand, operand.name, cell);
    }
  }

  // False if there is none of that name.
  bool read_attribute(const Operand& operand, std::string_view name, TabiValue& cell) {
    if (const auto* list = attribute<xla::Array>(frame_, name, xla::array_attribute)) {
      if (!operand.is_list() && list->size != 1) refuse_call("one that gives a list for a number");
      const DType dtype = xla::dtype_of_type(list->type);
      TabiValue* items = operand.is_list() ? arena_.list(cell, list->size) : &cell;
      for (size_t i = 0; i < list->size; ++i)
        read_number(operand, dtype, static_cast<const u8*>(list->data) + (i * dtype.bits / 8),
                    items[i]);
      return true;
    }
    const auto* string = attribute<xla::Text>(frame_, name, xla::string_attribute);
    if (string == nullptr) return false;
    if (operand.slot->kind == Kind::dtype) {
      set_dtype(cell, framework_dtype({string->data, string->size}));
    } else {
      set_pointer(cell, TABI_STRING, 0,
                  &(*arena_.make<TabiString>() = {string->data, string->size}));
    }
    return true;
  }

  static void read_number(const Operand& operand, DType dtype, const void* data, TabiValue& cell) {
    const auto as = [&]<class T>(T number) {
      if (dtype != dtype_of<T>) return false;
      std::memcpy(&number, data, sizeof number);
      return set_scalar(cell, number), true;
    };
    if (!(as(f64{}) || as(f32{}) || as(i64{}) || as(i32{}) || as(u64{}) || as(u32{})))
      refuse_call("one with a number of another type");
    if (operand.slot->dtype == dtype_of<bool>) set_scalar(cell, cell.as.integer != 0);
  }

  bool find(size_t output, size_t item, DLTensor& t) override {
    return t = tensor_at(frame_.results, first_results_[output] + static_cast<i64>(item)), true;
  }

  TabiError* allocate(size_t output, size_t item, DLTensor& t) override {
    DLTensor given;
    find(output, item, given);
    t.data = given.data;
    if (DType(t.dtype) == given.dtype && same_shape(t, given)) return nullptr;
    return fail(ErrorCode::shape, Text() << "is " << TensorType{t} << ", but JAX has made room for "
                                         << TensorType{given});
  }

  const Target& target_;
  const HostOp& op_;
  const xla::CallFrame& frame_;
  HostContext& context_;
  i64 next_arg_ = 0;
  i64 next_result_ = 0;
  i64* first_results_ = nullptr;  // by output
  HostArena arena_;
};

// False for a frame that only asks about the handler, or is of another stage.
TABI_INLINE bool is_to_run(const xla::CallFrame* frame, u32 traits) {
  if (const xla::Extension* more = frame->head.extension;
      more != nullptr && more->type == xla::metadata_extension) {
    // XLA refuses a version that is newer than its own, and in time one that is older. A minor
    // version only appends to the records, so this handler speaks any. JAX 0.8 does not say its
    // own.
    const i32 minor = frame->api != nullptr ? frame->api->version.minor : 1;
    more->metadata->version = {{sizeof(xla::Version)}, xla::major_version, minor};
    more->metadata->traits = traits;
    return false;
  }
  return frame->stage == xla::execute_stage;
}

// Gives null, or XLA's error.
template <DLDeviceType Device, u32 Traits = 0>
void* handle(xla::CallFrame* frame) noexcept {
  if (!is_to_run(frame, Traits)) return nullptr;
  HostContext context({Device, 0});
  if constexpr (Device == kDLCUDA) {
    xla::Query<void*> stream{{sizeof stream}, frame->context, nullptr};
    xla::Query<i32> device{{sizeof device}, frame->context, 0};
    if (void* error = frame->api->get_stream(&stream)) return error;
    if (void* error = frame->api->get_device(&device)) return error;
    context.base.stream = stream.answer;
    context.base.device.device_id = device.answer;
  }
  const KeepSubnormals as_in_an_eager_call;
  const Ref<TabiError> error(guarded([&] { return XlaCall(*frame, context).run(); }));
  if (!error) return nullptr;
  const auto code = static_cast<ErrorCode>(error->code);
  xla::NewError made{
      {sizeof made},
      message_of(*error.get()),
      as_in_python<i32>(code, xla::invalid_argument, xla::invalid_argument, xla::unknown_error)};
  return frame->api->new_error(&made);
}

// Only a handler is told the stream that XLA computes on, so this one does nothing but note it.
std::atomic<void*> probed_stream;

void* probe_stream(xla::CallFrame* frame) noexcept {
  if (!is_to_run(frame, 0)) return nullptr;
  xla::Query<void*> stream{{sizeof stream}, frame->context, nullptr};
  void* error = frame->api->get_stream(&stream);
  return probed_stream = stream.answer, error;
}

// A function that gives back its arguments, as an eager call would have made arrays of them. It has
// one for each input, and then one for the element type that each input's TypeVar has elsewhere.
// Any may be null.
Object array_maker(const HostOp& op) {
  Builder made = copy_of(op.table());
  const auto count = static_cast<u32>(op.inputs().size());
  const u32 first = made.add_items(Builder::args_node, size_t{2} * count);
  for (u32 i = 0; i < count; ++i) {
    const Operand& input = op.inputs()[i];
    const Slot slot = input.slot;
    made.set_name(first + i, input.name);
    made.nodes[first + i].kind = made.nodes[first + count + i].kind = Kind::any;
    if (!input.is_array()) continue;
    if (input.is_list()) {
      made.nodes[first + i].kind = Kind::list_of;
      made.nodes[first + i].optional = true;
    }
    const u32 at = input.is_list() ? made.add_items(first + i, 1) : first + i;
    Node& array = made.nodes[at];
    array.kind = Kind::array;
    array.optional = array.owned = true;
    array.any_rank = slot->any_rank;
    array.dtype = slot->dtype;
    array.variable = slot->variable;
    array.items = slot->items;
    if (!slot.has_variable()) continue;
    Node& element = made.nodes[first + count + i];
    element.kind = Kind::dtype;
    element.optional = true;
    element.variable = slot->variable;
  }
  const u32 result = made.add_items(Builder::results_node, 1);
  made.nodes[result].kind = Kind::any;
  forget_dim_names(made);
  const std::string name(op.name());
  const std::string json = to_json(Signature({}, std::move(made)));
  const TabiCall call = [](void* /*state*/, const TabiContext* /*context*/, const TabiValue* args,
                           size_t arg_count, TabiValue* results, size_t /*result_count*/) {
    Arena arena;
    TabiValue all;
    TabiValue* items = arena.container(all, TABI_LIST, 0, arg_count / 2);
    if (items == nullptr) return no_memory();
    std::copy_n(args, arg_count / 2, items);
    return own(all, *results);
  };
  const Callee callee = Callee::adopt({sizeof(TabiFunction), name.c_str(), json.c_str(), call,
                                       nullptr, 1, 0, nullptr})
                            .value();
  return FunctionClass::wrap(
      bind_function(callee).value().with(op.converts() ? Convert::as_needed : Convert::never),
      false);
}

}  // namespace

Object xla_operator(PyObject* args) {
  PyObject* function = nullptr;
  parse(args, "O", &function);
  auto op = std::make_shared<const HostOp>(function_in(function), jax);
  for (const Operand& input : op->inputs()) {
    op->require_plain_items(input);
    op->require_usable_layout(input);
  }
  for (const Operand& output : op->outputs()) {
    if (!op->fixes_shape(output.slot))
      op->refuse(output, "a result whose shape the arguments do not fix");
  }
  const Operand* obstacle =
      op->first_on(DeviceRule::cuda) != nullptr ? obstacle_on_gpu(*op) : nullptr;
  if (obstacle != nullptr)
    op->refuse(*obstacle, "host memory, or a result that is no Out, in a call on a GPU");
  const Object maker = array_maker(*op);
  return build("(OO)", capsule_of<operator_capsule>(std::make_unique<SharedOp>(op)).get(),
               maker.get());
}

Object xla_handlers(PyObject* args) {
  PyObject* capsule = nullptr;
  const char* name = nullptr;
  parse(args, "Os", &capsule, &name);
  const SharedOp& op = in_capsule<operator_capsule, SharedOp>(capsule);
  auto target = std::make_unique<Target>(Target{name, op, {}, nullptr});
  for (size_t i = 0; i < op->inputs().size(); ++i)
    target->attributes.push_back("tabi." + std::to_string(i));
  std::atomic<const Target*>& bucket = Target::bucket(name);
  target->next = bucket;  // tabi/jax.py registers one at a time
  bucket = target.release();
  Object handlers = checked(PyDict_New());
  const auto add = [&handlers](const char* platform, void* (*handler)(xla::CallFrame*)) {
    const Object pointer = checked(PyCapsule_New(as_slot(handler), nullptr, nullptr));
    if (PyDict_SetItemString(handlers.get(), platform, pointer.get()) != 0) throw PythonError{};
  };
  // Each refuses a kernel that is for the other, where XLA would only say that it has no handler.
  add("cpu", handle<kDLCPU>);
  add("CUDA", op->is_capturable() ? handle<kDLCUDA, xla::joins_command_buffers> : handle<kDLCUDA>);
  return handlers;
}

Object xla_stream_probe(PyObject* /*args*/) {
  return checked(PyCapsule_New(as_slot(probe_stream), nullptr, nullptr));
}

Object xla_probed_stream(PyObject* /*args*/) { return checked(PyLong_FromVoidPtr(probed_stream)); }

}  // namespace py
}  // namespace tabi::inline v3::detail
