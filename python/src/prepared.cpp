// Calls that are checked once and made many times.

#include "request.hpp"
// Python.h must come first.
#include <tabi/impl/dynamic/preparation.hpp>

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {
namespace {

constexpr char prepared_capsule[] = "tabi.PreparedCall";

// Each run is on its framework's current stream, and autograd hears of it as of an eager call.
class Prepared {
 public:
  Prepared(const Request& request, const Invocation& invocation, const Request::Call& call)
      : object_(Object::share(request.object())),
        function_(request.function()),
        framework_(invocation.framework()),
        threads_(request.threads()),
        workspace_(call.workspace),
        context_(call.context, framework_, function_),
        call_(call.function.with(from_abi(context_.abi()))
                  .prepare(call.args.values, call.args.keywords)
                  .value()) {
    find_leaves();
  }

  // Its guests would have to be made ready for each run, and Python may change a shared container
  // during one.
  static TabiError* require_fixed(const Invocation& invocation, const Framework& framework) {
    if (invocation.has_shared_containers()) {
      return fail(
          ErrorCode::type,
          Text() << "a prepared call takes no tabi.List or tabi.Dict; pass list(x) or dict(x)");
    }
    if (invocation.placement().has_only(framework)) return nullptr;
    return fail(ErrorCode::device, Text() << "a prepared call's arrays on a GPU must be of one "
                                             "framework, found those of several");
  }

  void run() {
    const Turn turn(*this);
    follow_stream();
    Arena arena;
    Autograd autograd(arena);
    for (const Leaf& leaf : leaves_) {
      TabiError* error = review(leaf, autograd);
      if (error == nullptr) continue;
      const Error cause(error);
      error = refuse_at(cause.code(), Text() << leaf.path(), Text() << cause.what());
      fail_call(function_, error, take_exception());
      throw PythonError{};
    }
    workspace_.note_write();
    const Result<void> outcome =
        maybe_without_gil(FunctionClass::releases_gil(object_.get()), [this] { return call_(); });
    if (Value none; !autograd.finish(function_.target.original.name(), framework_, none))
      throw PythonError{};
    outcome.value();
  }

  void set(PyObject* changes) {
    const Turn turn(*this);
    Result<void> outcome;
    checked(run_invocation(function_, Convert::never, [&](Invocation& invocation, Value& /*out*/) {
      return guarded([&] { return set(invocation, changes, outcome); });
    }));
    outcome.value();
    find_leaves();
  }

 private:
  // A tensor or a handle of the call.
  struct Leaf {
    Path path() const { return {is_output ? "into" : "args", &place}; }

    TabiValue cell;
    Object wrapper;  // of a handle, which has its history
    Trail place;
    bool is_output;
    bool is_written;
  };

  // For what can change between runs, and that the reader of an eager call would see.
  static TabiError* review(const Leaf& leaf, Autograd& autograd) {
    const TabiValue& cell = leaf.cell;
    if (leaf.wrapper) {
      PyObject* history = wrapped(leaf.wrapper.get()).form;
      return history != Py_None ? autograd.add(history, cell, Autograd::Use::read) : nullptr;
    }
    const DLTensor& t = *cell.as.tensor;
    if (t.dtype.code == kDLBool && host_can_read(t.device) && has_odd_bools(t)) {
      if (!leaf.is_written) return fail(ErrorCode::range, Text() << odd_bools);
      normalise_bools(t);
    }
    const Object source = Importer::source_of(cell);
    if (!source) return nullptr;
    if (has_moved(source.get(), t))
      return fail(
          ErrorCode::access,
          Text() << "must keep its memory, found a tensor that has been given other; set it again");
    TabiError* error = autograd.require_untraced();
    const auto use = leaf.is_written ? Autograd::Use::written : Autograd::Use::read;
    return error != nullptr ? error : autograd.add(source.get(), cell, use, leaf.path());
  }

  static bool has_moved(PyObject* tensor, const DLTensor& then) {
    const Dispatch how = dispatch_cache.of(Py_TYPE(tensor));
    DLTensor now{};
    const bool is_described = how.category == Category::exchange &&
                              how.framework.table->describe != nullptr &&
                              libtorch.describe(how, tensor, now);
    return PyErr_Clear(), is_described && address_of(now) != address_of(then);
  }

  // Another thread may come while the GIL is released.
  class Turn {
   public:
    explicit Turn(Prepared& call) : is_busy_(call.is_busy_) {
      if (!std::exchange(is_busy_, true)) return;
      fail_call(call.function_,
                fail(ErrorCode::failed, Text() << "a prepared call serves one thread "
                                                  "at a time, and another has it"));
      throw PythonError{};
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { is_busy_ = false; }

   private:
    bool& is_busy_;
  };

  const Preparation& preparation() const {
    return static_cast<const Preparation&>(*Access::owner(call_).get());
  }

  TabiError* set(Invocation& invocation, PyObject* changes, Result<void>& outcome) {
    const Object names = checked(PySequence_Tuple(changes));
    std::vector<NamedValue> values;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names.get()); ++i) {
      PyObject* key = PyTuple_GET_ITEM(names.get(), i);
      std::string_view name;
      const Object bytes = checked(encode(key, name));
      const Table& table = preparation().table();
      Location where{{&table, ChangedCells(preparation()).find(name).first.node}};
      where.is_output =
          where.slot.node != nullptr &&
          where.slot.index() - results_of(table)->items.first < results_of(table).size();
      const std::string label = (where.is_output ? "into." : "args.") + std::string(name);
      TabiValue cell;
      if (TabiError* error =
              invocation.read(label.c_str(), PyDict_GetItem(changes, key), where, cell))
        return error;
      values.emplace_back(name, share_value(cell));
    }
    const DLDevice device = invocation.placement().device();
    if (!host_can_read(device) && !is_set(context_.abi()->device)) {
      return fail(ErrorCode::device, Text()
                                         << "set: device must be the host's, as when the call was "
                                            "prepared, found "
                                         << DeviceName{device});
    }
    if (TabiError* error = require_fixed(invocation, framework_)) return error;
    return outcome = call_.set(values), nullptr;
  }

  void follow_stream() {
    const TabiContext& context = preparation().target.context.base;
    if (!is_set(context.device) || host_can_read(context.device) ||
        function_.context.base.stream != nullptr)
      return;
    void* stream = nullptr;
    if (!ask_stream(framework_, context.device, stream))
      fail_call(function_, no_stream(context.device), take_exception()), throw PythonError{};
    if (stream == context.stream) return;
    PreparedTarget target = preparation().target;
    target.context.base.stream = stream;
    call_ = prepare_cells(target, preparation().args, preparation().outputs).value();
    find_leaves();
  }

  void find_leaves() {
    leaves_.clear();
    const Table& table = preparation().table();
    for (const Slot root : {args_of(table), results_of(table)}) {
      const bool is_output = root->kind == Kind::results;
      const TabiValue* cells = is_output ? preparation().outputs : preparation().args;
      for (u32 i = 0; i < root.size(); ++i)
        find_leaves(root[i], cells[i], {nullptr, {root, i}, nullptr}, is_output);
    }
  }

  void find_leaves(Slot slot, const TabiValue& cell, const Trail& place, bool is_output) {
    for (size_t i = 0; is_container(cell) && i < cell.as.list->size; ++i)
      find_leaves(has_items(slot->kind) ? slot.item(i) : slot, cell.as.list->items[i], place,
                  is_output);
    if (cell.kind != TABI_TENSOR && cell.kind != TABI_HANDLE) return;
    leaves_.push_back({cell,
                       cell.kind == TABI_HANDLE ? checked(from_cell(cell, Py_None, {})) : Object(),
                       place, is_output, is_output || may_be_written(slot)});
  }

  Object object_;
  const Callable& function_;
  Framework framework_;
  std::shared_ptr<const Threads> threads_;
  Workspace workspace_;
  CallContext context_;
  PreparedCall call_;
  std::vector<Leaf> leaves_;
  bool is_busy_ = false;
};

}  // namespace

Object prepare(PyObject* args) {
  const Request request(args);
  std::unique_ptr<Prepared> made;
  std::optional<Error> refusal;  // which has the function's name already
  request.run(Convert::never,
              [&](Invocation& invocation, const Request::Call& call, Value& /*out*/) {
                TabiError* error = Prepared::require_fixed(invocation, invocation.framework());
                if (error != nullptr) return error;
                error = guarded([&]() -> TabiError* {
                  return made = std::make_unique<Prepared>(request, invocation, call), nullptr;
                });
                if (error != nullptr) refusal.emplace(error);
                return static_cast<TabiError*>(nullptr);
              });
  if (refusal) raise(refusal->to_abi());
  return capsule_of<prepared_capsule>(std::move(made));
}

Object run_prepared(PyObject* args) {
  PyObject* capsule = nullptr;
  parse(args, "O", &capsule);
  in_capsule<prepared_capsule, Prepared>(capsule).run();
  return Object::share(Py_None);
}

Object set_prepared(PyObject* args) {
  PyObject* capsule = nullptr;
  PyObject* changes = nullptr;
  parse(args, "OO!", &capsule, &PyDict_Type, &changes);
  in_capsule<prepared_capsule, Prepared>(capsule).set(changes);
  return Object::share(Py_None);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
