#pragma once

#include <string>
#include <vector>

#include "tabi/call/new_array.hpp"
#include "tabi/impl/signature/rewrite.hpp"
#include "tabi/trace/difference.hpp"
#include "tabi/trace/observe.hpp"
#include "tabi/trace/recording.hpp"

namespace tabi::inline v3 {

/// How `replay` calls and compares.
struct ReplayOptions {
  /// A float matches if it is within `absolute + relative * abs(recorded)`. NaN matches NaN.
  /// Everything else must be equal.
  f64 absolute = 0;
  /// @ditto
  f64 relative = 0;
  /// The context of the call. If it has a device and an allocator, each array goes to that device
  /// where the function allows it.
  Context context{};
  /// What to do if the recording has names and the function has none.
  UncheckedNames names = UncheckedNames::refuse;
};

namespace detail {

// It keeps what two engines must agree on: names, structure, element types and static extents.
inline Signature without_placement(const Signature& signature, bool keep_writable = false) {
  Builder copy = copy_of(table_of(signature));
  forget_dim_names(copy);
  for (Node& node : copy.nodes) {
    if (node.kind == Kind::array) {
      const bool writable = keep_writable && node.options.writable;
      node.options = {.writable = writable, .layout = Layout::strided, .device = DeviceRule::any};
      node.strides = node.values = {};
    }
  }
  return {{}, std::move(copy)};
}

// Takes host tensors for a function that wants them on a device, in another layout or further
// aligned, and copies back those that it may write.
struct Staged {
  static constexpr bool passes_tentative_calls = false;

  static Result<Callee> of(const Callee& callee) {
    const Result<Wrapped> wrapped = Wrapped::of(callee);
    if (!wrapped) return failure_of(wrapped);
    const std::optional<Signature>& own = wrapped->roots().signature();
    if (!own) return callee;
    const std::string json = to_json(without_placement(*own));
    return wrapped->front(new Staged{*wrapped}, json.c_str());
  }

  TabiError* call(const TabiContext* abi, const Cells& args, const Cells& results) const {
    const Context context = from_abi(abi);
    std::vector<std::pair<const DLTensor*, const DLTensor*>> written;
    const auto place = [&](const Location& at, const TabiValue& from, TabiValue& to) -> TabiError* {
      if (from.kind != TABI_TENSOR || at.slot.node == nullptr || at.slot->kind != Kind::array)
        return nullptr;
      const Options& options = at.slot->options;
      const bool upload = options.device != DeviceRule::host && is_set(required_device(abi));
      const DLTensor& t = *from.as.tensor;
      if (!has_shape_of(at.slot, t)) return nullptr;
      const Problem problem = memory_misfit(*at.slot.node, from).problem;
      const bool misplaced =
          problem == Problem::stride || (at.slot.has_own_layout() && is_misplaced(at.slot, t));
      if (!upload && !misplaced && problem != Problem::alignment) return nullptr;
      const DLTensor like = blank_tensor(upload ? context.device : cpu(), t.dtype,
                                         {t.shape, static_cast<size_t>(t.ndim)});
      Cell made;
      if (TabiError* error =
              new_array(made, at.slot, upload ? context : Context{}, like, nullptr)) {
        return error;
      }
      made.leak_to(to);
      if (options.writable) written.emplace_back(to.as.tensor, &t);
      return copy_tensor(context, t, *to.as.tensor);
    };
    Cell sent;
    TabiError* error =
        guarded([&] { return map_tree(wrapped.roots().args(), args.cell(), sent, place); });
    if (error != nullptr) return error;
    const TabiList& cells = *sent.raw().as.list;
    error = wrapped.call(abi, Cells(cells.items, cells.size), results);
    if (error != nullptr) return error;
    for (const auto& [from, to] : written) {
      if (error == nullptr) error = copy_tensor(context, *from, *to);
    }
    if (error != nullptr) release_results(const_cast<TabiValue*>(results.data()), results.size());
    return error;
  }

  Wrapped wrapped;
};

class Replayer {
 public:
  Replayer(const Recording& recording, const ReplayOptions& options)
      : recording_(recording), options_(options), roots_(recording.signature) {}

  // Errors start with the function's name.
  Result<void> run(const Callee& callee) const {
    const std::optional<Signature>& recorded = recording_.signature;
    const Result<Callee> fitted =
        specialised(callee, recorded ? to_json(without_placement(*recorded, true)) : "");
    if (!fitted) return failure_in(callee, failure_of(fitted).error);
    const Result<Callee> staged = Staged::of(*fitted);
    if (!staged) return failure_of(staged);
    const Result<DynFunction> function =
        recorded ? bind_function(*staged, without_placement(*recorded), options_.names)
                 : bind_function(*staged);
    if (!function) return refuse_binding(function.error(), callee);
    TabiError* error = guarded([&] { return call(*function); });
    return error != nullptr ? failure_in(callee, error) : Failure{};
  }

 private:
  // Binding saw both signatures without their placement, so this shows them as they are.
  TABI_COLD Failure refuse_binding(const Error& error, const Callee& callee) const {
    const Result<Signature> own = parse_signature(callee.reflection());
    if (!own || !recording_.signature) return {error.to_abi()};
    const std::string_view message = error.what();
    return {fail(error.code(),
                 Text() << message.substr(0, message.find('\n'))
                        << "\n  recorded: " << Brief{args_of(table_of(*recording_.signature)), true}
                        << "\n  callee:   " << Brief{args_of(table_of(*own)), true},
                 error.path())};
  }

  TabiError* call(const DynFunction& function) const {
    if (!(options_.absolute >= 0 && options_.relative >= 0)) {
      return fail(ErrorCode::range, Text() << "tolerances must be 0 or more, found "
                                           << options_.absolute << " and " << options_.relative);
    }
    // The function gets copies, so that the recording can be replayed again.
    SharedBlock block;
    if (TabiError* error = block.allocate_for(cell_of(recording_.args))) return error;
    const auto copy = [&block](const Location& at, const TabiValue& from,
                               TabiValue& to) -> TabiError* {
      if (from.kind == TABI_HANDLE) {
        return refuse_at(ErrorCode::unsupported, at,
                         Text() << "a recording does not hold the object of a handle<"
                                << Escaped{unsaved_type(from)} << '>');
      }
      if (from.kind != TABI_TENSOR) return nullptr;
      const SharedArgumentBox* shared = SharedArgumentBox::in(from);
      return shared != nullptr ? block.place(shared->value, to) : copy_to_host({}, from, to);
    };
    List args;
    if (TabiError* error =
            map_tree(roots_.args(), cell_of(recording_.args), Access::cell(args), copy)) {
      return error;
    }
    const Result<Value> returned = function.with(options_.context)
                                       .with(Convert::never)
                                       .call(std::vector(args.begin(), args.end()));
    if (!returned || recording_.error) return compare_errors(returned);

    const size_t count = function.callee().abi().result_count;
    List results;
    if (count == 1) results.push_back(*returned);
    if (count > 1) results = returned->as<List>().value();
    if (TabiError* error = compare(roots_.results(), recording_.results, results, "")) return error;
    return compare(roots_.args(), recording_.args_after, args, " after the call");
  }

  // Both are copied, because a Recording's lists are the user's to change.
  TabiError* compare(const Location& root, const List& wanted, const List& found,
                     const char* when) const {
    Snapshot mine;
    Snapshot theirs;
    if (TabiError* error = mine.take(options_.context, root, cell_of(wanted))) return error;
    if (TabiError* error = theirs.take(options_.context, root, cell_of(found))) return error;
    return Comparer(options_.absolute, options_.relative, when)
        .value(root, mine.tree().raw(), theirs.tree().raw());
  }

  // Engines word their errors differently, so only the codes must agree.
  TabiError* compare_errors(const Result<Value>& returned) const {
    const std::optional<Error>& recorded = recording_.error;
    if (recorded && !returned && recorded->code() == returned.error().code()) return nullptr;
    Text cause;
    if (recorded) {
      cause << "must be an error like " << Quoted{recorded->what()} << ", found ";
    } else {
      cause << "must be a success, found ";
    }
    if (returned) {
      cause << "a success";
    } else {
      cause << "the error " << Quoted{returned.error().what()};
    }
    return refuse_at(ErrorCode::failed, roots_.results(), cause);
  }

  const Recording& recording_;
  const ReplayOptions& options_;
  Roots roots_;
};

}  // namespace detail

/// Calls `function` with copies of the recorded arguments. It succeeds if the call gives the
/// recorded results, and leaves the arguments as the recorded call did. A recorded error matches
/// any error with the same code. `F` is a `Function` or a `DynFunction`.
///
/// The first difference fails with `failed`, and its path ends in the element's index, such as
/// `results.y[3,1]`. Fails with `signature` if the two signatures do not bind, with `unsupported`
/// for a handle among the arguments, and with `range` for a negative tolerance.
inline Result<void> replay(const Recording& recording, const Callee& function,
                           const ReplayOptions& options = {}) {
  return detail::Replayer(recording, options).run(function);
}

// For a Function or a DynFunction.
template <class F>
  requires requires(const F& function) { function.callee(); }
Result<void> replay(const Recording& recording, const F& function,
                    const ReplayOptions& options = {}) {
  return replay(recording, function.callee(), options);
}

}  // namespace tabi::inline v3
