// What autograd is told of a call, which it cannot see. A result in an argument's memory becomes a
// view of it, a written tensor gets a new version, and if an argument is being recorded, all else
// that the call made or wrote gets a node that raises. A handle has that node by way of its
// history, an empty tensor that stands in for it.
#pragma once

#include <string_view>
#include <utility>

#include "tabi/check/path.hpp"
#include "tabi/core/overlap.hpp"
#include "tabi/dynamic/own.hpp"
#include "tabi/interop/python/location.hpp"
#include "tabi/interop/python/results.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// Its errors name no place, and an exception may be set beside one, as its cause.
class Autograd {
 public:
  // What a signature lets the callee do with a tensor.
  enum class Use : u8 { read, unknown, written };

  // The arena outlasts it.
  explicit Autograd(Arena& arena) : arena_(arena), holder_(arena) {}

  // Before the call

  TABI_INLINE TabiError* require_untraced() {
    return std::exchange(is_untraced_, true) || !libtorch.may_be_traced() ? nullptr : ask_tracers();
  }

  // The torch tensor `object` stands for `cell`, which lasts until `finish`.
  TABI_OUTLINE TabiError* add(PyObject* object, const TabiValue& cell, Use use,
                              Path path = {"args", nullptr}) {
    const Trail* trail = path.trail;
    const bool is_plain = !libtorch.may_be_recorded(object) && !libtorch.may_have_tangents() &&
                          (use != Use::written || !libtorch.may_be_frozen(object));
    const State found = is_plain ? State::plain : state_of(object, use);
    if (TabiError* error = refusal_of(found, use)) return error;
    auto* argument = arena_.take<Argument>();
    if (argument == nullptr || !holder_.hold(Object::share(object))) return no_memory();
    if (use == Use::unknown && libtorch.is_inference(object)) use = Use::read;
    if (use == Use::unknown && !can_compare(cell)) use = Use::written;
    while (trail != nullptr && trail->outer != nullptr) trail = trail->outer;
    *argument = {object,
                 cell,
                 use,
                 found != State::plain,
                 use == Use::unknown ? hash_of(cell) : 0,
                 trail != nullptr ? *trail : Trail{},
                 std::string_view(path.label).starts_with("into"),
                 std::exchange(arguments_, argument)};
    ++count_;
    is_recorded_ = is_recorded_ || argument->is_recorded;
    return nullptr;
  }

  // For a tabi.Tensor or a lazy container in which the callee may leave what it computes.
  TabiError* add_output(PyObject* wrapper) {
    auto* output = arena_.take<Output>();
    if (output == nullptr) return no_memory();
    *output = {wrapper, std::exchange(outputs_, output)};
    return nullptr;
  }

  // Gives a torch tensor a new version, and no history. False with an exception.
  static bool note_write(PyObject* object) {
    return libtorch.note_write(object) || run_torch_script("bump_version", "(O)", object);
  }

  // After the call, even one that failed. Cells in `results` may give way to equal ones. False
  // with an exception.
  TABI_INLINE bool finish(std::string_view name, const Framework& framework, Value& results) {
    return arguments_ == nullptr ||
           tell(name, framework, const_cast<TabiValue&>(Access::cell(results).raw()));
  }

 private:
  enum class State : u8 { plain, recorded, recorded_leaf, dual, frozen, unknown };
  enum : u32 { most_compared_bytes = 1U << 16U };

  struct Argument {
    PyObject* object;
    TabiValue cell;
    Use use;
    bool is_recorded;
    size_t hash;  // of its bytes before the call, if its use is unknown
    Trail place;
    bool is_output;
    Argument* next;
  };
  struct Output {
    PyObject* wrapper;
    Output* next;
  };

  TABI_COLD static TabiError* ask_tracers() {
    if (run_torch_script("is_traced", "()").get() == Py_False) return nullptr;
    return fail(ErrorCode::unsupported,
                Text() << "must not be traced, since PyTorch would leave out an eager call; call "
                          "the operator that tabi.torch.register makes");
  }

  TABI_COLD static State state_of(PyObject* object, Use use) {
    const Object found =
        run_torch_script("grad_state", "(Oi)", object, use == Use::written ? 1 : 0);
    return found ? static_cast<State>(PyLong_AsLong(found.get())) : State::unknown;
  }

  static TabiError* refusal_of(State found, Use use) {
    if (found == State::unknown)
      return fail(ErrorCode::failed, Text() << "must say whether it requires grad");
    if (found == State::dual) {
      return fail(ErrorCode::unsupported,
                  Text() << "must have no forward-mode tangent, which the call would lose; detach "
                            "it, or make the call in a torch.autograd.Function with a jvp");
    }
    if (found == State::frozen) {
      return fail(ErrorCode::access,
                  Text() << "must be writable, found an inference tensor outside inference mode");
    }
    if (found != State::recorded_leaf || use != Use::written) return nullptr;
    return fail(ErrorCode::access, Text() << "must be writable, found a leaf that requires grad, "
                                             "or a view of one, outside torch.no_grad()");
  }

  // Writes

  static bool can_compare(const TabiValue& cell) {
    const Footprint range = footprint_of(*cell.as.tensor, cell.flags);
    return host_can_read(cell.as.tensor->device) && range.end - range.begin <= most_compared_bytes;
  }

  static size_t hash_of(const TabiValue& cell) {
    const Footprint range = footprint_of(*cell.as.tensor, cell.flags);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const auto* bytes = reinterpret_cast<const char*>(static_cast<std::uintptr_t>(range.begin));
    return std::hash<std::string_view>()({bytes, static_cast<size_t>(range.end - range.begin)});
  }

  static bool was_written(const Argument& argument) {
    return argument.use == Use::written ||
           (argument.use == Use::unknown && hash_of(argument.cell) != argument.hash);
  }

  TABI_OUTLINE bool tell(std::string_view name, const Framework& framework, TabiValue& results) {
    framework_ = framework;
    if (is_recorded_) return record(name, results);
    for (const Argument* each = arguments_; each != nullptr; each = each->next) {
      if (was_written(*each) && !note_write(each->object)) return false;
    }
    return visit(results, Walk());
  }

  TABI_COLD bool record(std::string_view name, TabiValue& results) {
    const Object inputs(PyList_New(0));
    const Object writes(PyList_New(0));
    made_ = Object(PyList_New(0));
    if (!inputs || !writes || !made_ || !visit(results, Walk())) return false;
    is_in_results_ = false;
    for (const Output* each = outputs_; each != nullptr; each = each->next) {
      if (!visit(wrapped(each->wrapper).cell, Walk())) return false;
    }
    for (const Argument* each = arguments_; each != nullptr; each = each->next) {
      if (each->is_recorded && PyList_Append(inputs.get(), each->object) != 0) return false;
      if (!was_written(*each)) continue;
      const Object write(Py_BuildValue(
          "(ON)", each->object,
          new_str(Text() << Path{each->is_output ? "into" : "args", &each->place}).leak()));
      if (!write || PyList_Append(writes.get(), write.get()) != 0) return false;
    }
    const Object made = std::move(made_);
    const Object function = new_str(name);
    return function && run_torch_script("record", "(OOOO)", function.get(), inputs.get(),
                                        made.get(), writes.get());
  }

  // Results. Python code may run, and change a container, between any two items.

  bool visit(TabiValue& cell, Depth depth) {
    if (framework_.kind != Framework::Kind::torch) return true;
    if (cell.kind == TABI_TENSOR) return link(cell);
    if (cell.kind == TABI_HANDLE && is_recorded_ && is_in_results_) return give_history(cell);
    if (!is_container(cell)) return true;
    if (!depth.admits(cell.as.list->size)) {
      return !is_recorded_ ||
             set_error(fail(ErrorCode::limit, Text() << "a result " << TooDeep{})) != nullptr;
    }
    if (!can_change(cell)) {
      TabiValue copy{};
      TabiError* error = own(cell, copy);
      const Cell gone(error != nullptr ? copy : std::exchange(cell, copy));
      if (error != nullptr) return set_error(error) != nullptr;
    }
    const Cell held = Cell::share(cell);
    const TabiList& list = *cell.as.list;
    for (size_t i = 0; i < list.size; ++i) {
      if (!has_record(list.items[i])) continue;
      const Cell before = Cell::share(list.items[i]);
      TabiValue item = Cell(before).leak();
      const bool done = visit(item, depth.inner());
      const bool is_there = i < list.size && list.items[i].as.record == before.raw().as.record;
      if (is_there && item.as.record != before.raw().as.record) std::swap(item, list.items[i]);
      release(item);
      if (!done) return false;
    }
    return true;
  }

  // Ties it to a torch tensor, if autograd must know of it and does not yet.
  bool link(TabiValue& cell) {
    if (cells_ == nullptr && !index_arguments()) return PyErr_NoMemory() != nullptr;
    const Footprint range = footprint_of(*cell.as.tensor, cell.flags);
    const TabiValue* argument = range.begin != range.end ? index_.find(range) : nullptr;
    if (argument == nullptr && !is_recorded_) return true;
    Object source = Importer::source_of(cell);
    if (argument != nullptr && source) return true;
    if (argument != nullptr) source = Object::share(objects_[argument - cells_]);
    if (is_recorded_ && is_in_results_ && !make_strides_positive(cell)) return false;

    Object made = export_tensor(Importer::untied(cell), framework_);
    if (!made) return PyErr_Occurred() == nullptr;
    // Of two arguments in the same memory, nothing says which has the gradient. One that the callee
    // kept may have been written.
    const bool is_view = argument != nullptr && !(is_recorded_ && index_.has_several(range));
    if (!source && !Importer::tie_copies(cell, made.get())) return false;
    if (source)
      made = run_torch_script("alias", "(OOi)", source.get(), made.get(), is_view ? 1 : 0);
    return made && (!made_ || PyList_Append(made_.get(), made.get()) == 0) &&
           Importer::tie(cell, made.get());
  }

  TABI_COLD bool give_history(const TabiValue& handle) {
    Object wrapper = from_cell(handle, Py_None, {});
    Object history = wrapper ? run_torch_script("new_history", "()") : Object();
    if (!history || PyList_Append(made_.get(), history.get()) != 0) return false;
    const Object former(std::exchange(wrapped(wrapper.get()).form, history.leak()));
    return holder_.hold(std::move(wrapper)) || PyErr_NoMemory() != nullptr;
  }

  TABI_OUTLINE bool index_arguments() {
    cells_ = arena_.take<TabiValue>(count_);
    objects_ = arena_.take<PyObject*>(count_);
    if (cells_ == nullptr || objects_ == nullptr) return false;
    size_t at = 0;
    for (const Argument* each = arguments_; each != nullptr; each = each->next, ++at) {
      cells_[at] = each->cell;
      objects_[at] = each->object;
    }
    return index_.build(cells_, count_, arena_);
  }

  Arena& arena_;
  Holder holder_;
  Argument* arguments_ = nullptr;
  size_t count_ = 0;
  Output* outputs_ = nullptr;
  bool is_untraced_ = false;
  bool is_recorded_ = false;
  bool is_in_results_ = true;
  Framework framework_;
  Object made_;  // a list of the torch tensors that may need the node
  MemoryIndex index_;
  TabiValue* cells_ = nullptr;
  PyObject** objects_ = nullptr;
};

}  // namespace py
}  // namespace tabi::inline v3::detail
