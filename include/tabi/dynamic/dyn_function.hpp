#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "tabi/dynamic/packer.hpp"
#include "tabi/dynamic/rebuild.hpp"
#include "tabi/dynamic/unreflected.hpp"
#include "tabi/typed/bind.hpp"

namespace tabi::inline v2 {

// Whether a call may convert the arrays that do not fit their slots.
enum class Convert : u8 { as_needed, never };

namespace detail {

// A braced list, or any contiguous range, for the length of a call.
template <class T>
struct Several : std::span<const T> {
  Several() = default;
  Several(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
  template <class Range>
    requires std::is_convertible_v<const Range&, std::span<const T>>
  Several(const Range& items) : std::span<const T>(items) {}
};

// Lets interop/python call a DynFunction's target with cells of its own.
struct DynParts;

// All that a DynFunction shares with its copies.
struct DynTarget {
  // Without reflection nothing is shown, and `to_enforce` has only the results, as Any.
  DynTarget(const Callee& as_given, const Callee& to_call, const Signature& to_enforce,
            const Signature* shown)
      : original(as_given),
        callee(to_call),
        signature(shown != nullptr ? *shown : to_enforce),
        enforced(to_enforce),
        plan(table_of(enforced)),
        reflected(shown != nullptr) {}

  TabiError* call(const TabiContext* context, Convert convert, std::span<const Value> args,
                  const KeywordArgs& keywords, const std::vector<Value>* outputs,
                  Value& out) const {
    Arena arena;
    // A Value is a cell, so the usual arguments are the variant list already.
    static_assert(sizeof(Value) == sizeof(TabiValue) && std::is_standard_layout_v<Value>);
    TabiList cells{reinterpret_cast<TabiValue*>(const_cast<Value*>(args.data())), args.size()};
    const Slot root = args_of(plan.table());
    const bool usual = reflected ? args.size() == root.size() && plan.are_usual(root, cells.items)
                                 : (callee.abi().flags & TABI_FUNCTION_TAKES_DICTS) != 0;
    if (!usual || !keywords.empty()) {
      TabiValue sent;
      if (TabiError* error = reflected ? pack(context, convert, args, keywords, sent, arena)
                                       : pack_unreflected(args, keywords, sent, arena)) {
        return error;
      }
      cells = *sent.as.list;
    }
    if (outputs != nullptr) return call_into(context, cells, *outputs, arena, out);

    const TabiFunction& function = callee.abi();
    if (function.result_count == 0 && reflected) {
      return function.call(function.state, context, cells.items, cells.size, nullptr, 0);
    }
    TabiValue results;
    if (!lay_out(results_of(plan.table()), results, arena)) return no_memory();
    if (TabiError* error =
            call_unchecked(function.call, function.state, context, cells.items, cells.size,
                           results.as.list->items, function.result_count)) {
      return error;
    }
    const ResultGuard guard(&results, 1);
    TabiError* error = reflected ? nullptr : check_results(plan.table(), context, nullptr, results);
    return error != nullptr ? error : rebuild_results(plan, results, out);
  }

  Callee original;
  Callee callee;  // checked, if it is reflected
  Signature signature;
  Signature enforced;
  Plan plan;
  bool reflected;

 private:
  TABI_OUTLINE TabiError* pack(const TabiContext* context, Convert convert,
                               std::span<const Value> args, const KeywordArgs& keywords,
                               TabiValue& sent, Arena& arena) const {
    Converter converter(arena);
    const bool signless = (original.abi().flags & TABI_FUNCTION_SIGNLESS) != 0;
    Packer packer(plan, arena, {convert == Convert::never ? nullptr : &converter, signless});
    const Slot root = args_of(plan.table());
    if (TabiError* error = packer.call(root, args, keywords, sent, "args")) return error;
    return converter.run({"args", Role::argument, root, &sent}, context);
  }

  TABI_OUTLINE TabiError* call_into(const TabiContext* context, const TabiList& args,
                                    std::span<const Value> outputs, Arena& arena,
                                    Value& out) const {
    if (!reflected) {
      return fail(ErrorCode::unsupported,
                  Text() << "into: needs a signature, and the function has no reflection");
    }
    TabiValue buffers;
    if (TabiError* error = Packer(plan, arena, {.outputs = true})
                               .call(results_of(plan.table()), outputs, {}, buffers, "into")) {
      return error;
    }
    const Cells given(args.items, args.size);
    const Cells wanted(buffers.as.list->items, buffers.as.list->size);
    if (TabiError* error = IntoCall(plan.table(), context, given, wanted).call(callee.abi())) {
      return error;
    }
    return rebuild_results(plan, buffers, out);
  }
};

inline Signature any_results(size_t count) {
  Builder builder;
  const u32 first = builder.add_items(Builder::results_node, count);
  for (u32 i = 0; i < count; ++i) builder.nodes[first + i].kind = Kind::any;
  return {{}, std::move(builder)};
}

}  // namespace detail

// A function that is called with Values, by a signature known only at run time. It is immutable,
// and may be called from many threads at once. Calling a default-constructed one is an error.
class DynFunction {
 public:
  DynFunction() = default;
  template <class Sig>
  explicit DynFunction(const Function<Sig>& typed)
      : DynFunction({}, typed.callee(), signature_of<Sig>()) {}
  DynFunction(detail::Unchecked tag, const Callee& checked, const Signature& signature)
      : DynFunction(tag, checked, checked, detail::enforced_part(checked, signature), &signature) {}
  DynFunction(detail::Unchecked /*tag*/, const Callee& original, const Callee& callee,
              const Signature& enforced, const Signature* shown) {
    if (&callee.abi() != &detail::no_function) {
      target_ = detail::Ref(new Target(original, callee, enforced, shown));
    }
  }

  // `f.call({x, w}, {{"scale", 0.5}})` gives null, the one result, or a List of several.
  Result<Value> call(detail::Several<Value> args = {},
                     const detail::KeywordArgs& keywords = {}) const {
    if (!target_) return detail::Failure{detail::unbound()};
    const TabiContext context = detail::to_abi(context_);
    Value out;
    if (TabiError* error = target_->value.call(&context, convert_, args, keywords,
                                               outputs_ ? &*outputs_ : nullptr, out)) {
      return detail::blame(callee(), error);
    }
    return out;
  }

  // Each of these gives a copy that calls in another way.
  DynFunction with(const Context& context) const {
    DynFunction copy = *this;
    copy.context_ = context;
    return copy;
  }
  DynFunction with(Convert convert) const {
    DynFunction copy = *this;
    copy.convert_ = convert;
    return copy;
  }
  // An output for each result: a Tensor for an array, a List or Dict of outputs, or null for what
  // holds no array. The call's results are then these same tensors.
  DynFunction into(detail::Several<Value> outputs) const {
    DynFunction copy = *this;
    copy.outputs_.emplace(outputs.begin(), outputs.end());
    return copy;
  }

  // The typed form, matched as `Module::get<Sig>` does. It has no part in what `with` and `into`
  // set.
  template <class Sig>
  Result<Function<Sig>> as(UncheckedNames names = UncheckedNames::warn) const {
    return bind_function<Sig>(callee(), names);
  }

  // None if the function has no reflection.
  std::optional<Signature> signature() const {
    if (!target_ || !target_->value.reflected) return std::nullopt;
    return target_->value.signature;
  }
  Callee callee() const { return target_ ? target_->value.original : Callee(); }

 private:
  friend detail::DynParts;
  using Target = detail::Box<detail::DynTarget>;

  detail::Ref<Target> target_;
  Context context_;
  Convert convert_ = Convert::as_needed;
  std::optional<std::vector<Value>> outputs_;
};

// Matches a signature from elsewhere to the callee's, if it has one.
inline Result<DynFunction> bind_function(const Callee& callee, const Signature& declared,
                                         UncheckedNames names = UncheckedNames::warn) {
  const Result<detail::Bound> bound = detail::adapt(declared, callee, names);
  if (!bound) return detail::blame(callee, detail::failure_of(bound).error);
  return DynFunction({}, bound->callee, declared);
}

// By the callee's own reflection, or with none.
inline Result<DynFunction> bind_function(const Callee& callee) {
  using namespace detail;
  const Result<Callee> fitted = specialised(callee, {});
  if (!fitted) return blame(callee, failure_of(fitted).error);
  const TabiFunction& function = fitted->abi();
  if (function.signature == nullptr) {
    if (function.result_count <= max_args) {
      return DynFunction({}, callee, *fitted, any_results(function.result_count), nullptr);
    }
    return blame(callee,
                 fail(ErrorCode::limit, Text() << "must have at most " << Count{max_args, "result"}
                                               << ", found " << function.result_count));
  }
  const Result<Signature> own = parse_signature(function.signature);
  if (!own) return blame(callee, failure_of(own).error);
  const Signature enforced = enforced_part(*fitted, *own);
  const Result<Bound> bound = adapt_as_is(enforced, *fitted, {}, &*own);
  if (!bound) return blame(callee, failure_of(bound).error);
  // An engine may hold its calls to less than it says of itself.
  const bool same = callee.abi().signature == nullptr || callee.reflection() == function.signature;
  const Result<Signature> shown = same ? own : parse_signature(callee.reflection());
  if (!shown) return blame(callee, failure_of(shown).error);
  return DynFunction({}, callee, bound->callee, enforced, &*shown);
}

}  // namespace tabi::inline v2
