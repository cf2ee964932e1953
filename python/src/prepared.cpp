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
        workspace_(share_value(call.workspace)),
        context_(call.context, framework_, function_),
        call_(call.function.with(from_abi(context_.abi()))
                  .prepare(call.args.values, call.args.keywords)
                  .value()) {
    find_sources();
  }

  // Its guests would have to be made ready for each run.
  static TabiError* require_one_framework(const Invocation& invocation,
                                          const Framework& framework) {
    if (invocation.placement().has_only(framework)) return nullptr;
    return fail(ErrorCode::device, Text() << "a prepared call's arrays on a GPU must be of one "
                                             "framework, found those of several");
  }

  void run() {
    const Turn turn(*this);
    follow_stream();
    Arena arena;
    Autograd autograd(arena);
    for (const Source& each : sources_) {
      TabiError* error = autograd.require_untraced();
      if (error == nullptr) error = autograd.add(each.object.get(), each.cell, each.use, nullptr);
      if (error != nullptr)
        fail_call(function_, fail_in(each.path, error), take_exception()), throw PythonError{};
    }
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
    find_sources();
  }

 private:
  struct Source {
    Object object;
    TabiValue cell;
    Autograd::Use use;
    std::string path;
  };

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
    if (TabiError* error = require_one_framework(invocation, framework_)) return error;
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
    find_sources();
  }

  void find_sources() {
    sources_.clear();
    const Table& table = preparation().table();
    for (const Slot root : {args_of(table), results_of(table)}) {
      const bool is_output = root->kind == Kind::results;
      for (u32 i = 0; i < root.size(); ++i) {
        const std::string path(
            (Text() << (is_output ? "into" : "args") << PathStep{root, i}).view());
        find_sources(root[i], (is_output ? preparation().outputs : preparation().args)[i],
                     is_output, path);
      }
    }
  }

  void find_sources(Slot slot, const TabiValue& cell, bool is_output, const std::string& path) {
    if (cell.kind == TABI_LIST && has_items(slot->kind)) {
      for (size_t i = 0; i < cell.as.list->size; ++i)
        find_sources(slot.item(i), cell.as.list->items[i], is_output, path);
      return;
    }
    const auto use =
        is_output || may_be_written(slot) ? Autograd::Use::written : Autograd::Use::read;
    each_tensor(&cell, 1, [&](const TabiValue& tensor) {
      if (Object source = Importer::source_of(tensor))
        sources_.push_back({std::move(source), tensor, use, path});
      return true;
    });
  }

  Object object_;
  const Callable& function_;
  Framework framework_;
  std::shared_ptr<const Threads> threads_;
  Value workspace_;
  CallContext context_;
  PreparedCall call_;
  std::vector<Source> sources_;
  bool is_busy_ = false;
};

}  // namespace

Object prepare(PyObject* args) {
  const Request request(args);
  std::unique_ptr<Prepared> made;
  std::optional<Error> refusal;  // which has the function's name already
  request.run(
      Convert::never, [&](Invocation& invocation, const Request::Call& call, Value& /*out*/) {
        TabiError* error = Prepared::require_one_framework(invocation, invocation.framework());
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
