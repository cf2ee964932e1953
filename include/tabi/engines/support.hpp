// What every engine's adapter needs.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tabi/impl/module/library.hpp"
#include "tabi/impl/signature/rewrite.hpp"
#include "tabi/tabi.hpp"

namespace tabi::inline v3::detail {

inline bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

// Another engine's options would be ignored, or read as what they are not.
TABI_OUTLINE TabiError* check_run_options(const TabiHandle& given, const char* wanted) {
  const std::string_view type = given.type != nullptr ? given.type : "";
  if (given.pointer == nullptr || (wanted != nullptr && type == wanted)) return nullptr;
  return fail(ErrorCode::type, Text() << "run_options: must be "
                                      << (wanted != nullptr ? wanted : "null for this engine")
                                      << ", found " << Escaped{type});
}

template <class State>
constexpr const char* run_options_name() {
  if constexpr (requires { typename State::Options; })
    return RunOptionsType<typename State::Options>::name;
  return nullptr;
}

// Null if the call has none. `engine_callee` has checked their type.
template <class Options>
Options* run_options_in(const TabiContext* context) {
  const TabiContextEx2* more = extension_of(context);
  return more != nullptr ? static_cast<Options*>(more->run_options.pointer) : nullptr;
}

// A callee that owns `state`, and calls `state.call(context, args, results)`. tabi checks for it.
// `State::Options`, if there is one, is the type of its run options, and `state.prepare` is its
// TabiPrepare.
template <class State>
Result<Callee> engine_callee(State state, const std::string& name, const Signature* signature,
                             size_t result_count, u64 flags, Specialise specialise = nullptr) {
  const std::string json = signature != nullptr ? to_json(*signature) : "";
  const TabiCall call = [](void* self, const TabiContext* context, const TabiValue* args,
                           size_t arg_count, TabiValue* results, size_t count) {
    if (const TabiContextEx2* more = extension_of(context)) [[unlikely]] {
      if (TabiError* error = check_run_options(more->run_options, run_options_name<State>()))
        return error;
    }
    TabiError* error = guarded([=]() TABI_INLINE_LAMBDA {
      return static_cast<const State*>(self)->call(context, std::span(args, arg_count), results);
    });
    if (error != nullptr) release_results(results, count);
    return error;
  };
  TabiPrepare prepare = nullptr;
  if constexpr (requires { &State::prepare; }) {
    prepare = [](void* self, const TabiContext* context, const TabiValue* args, size_t arg_count,
                 TabiValue* results, size_t /*count*/, TabiPrepared** prepared) {
      if (TabiError* error =
              check_run_options(from_abi(context).run_options, run_options_name<State>()))
        return error;
      return guarded([=] {
        return static_cast<const State*>(self)->prepare(context, std::span(args, arg_count),
                                                        results, prepared);
      });
    };
  }
  const TabiFunctionEx record{
      {sizeof record, name.c_str(), signature != nullptr ? json.c_str() : nullptr, call,
       new State(std::move(state)), result_count, flags & ~u64{TABI_FUNCTION_TENTATIVE}, nullptr},
      prepare};
  return Callee::adopt(Unchecked{}, record.base, Stored<State>::destroy, specialise);
}

template <class State>
const State& state_of(const Callee& callee) {
  return *static_cast<const State*>(callee.abi().state);
}

// Null for a callee of another kind.
template <class State>
const State* state_if(const Callee& callee) {
  return is_released_by(callee, Stored<State>::destroy) ? &state_of<State>(callee) : nullptr;
}

// A function that is listed, but gives `why` to whoever binds it.
inline Result<Callee> unusable(const std::string& name, const Error& why) {
  struct State {
    TabiError* call(const TabiContext* /*context*/, std::span<const TabiValue> /*args*/,
                    TabiValue* /*results*/) const {
      return error.to_abi();
    }
    Error error;
  };
  return engine_callee(State{why}, name, nullptr, 0, 0,
                       [](const Callee& self, std::string_view /*declared*/) -> Result<Callee> {
                         return state_of<State>(self).error;
                       });
}

inline Result<Module> module_of(const std::string& origin, const Result<Callee>& only) {
  if (!only) return Failure{fail_in(origin, failure_of(only).error)};
  return Module::of(origin, {*only});
}

// So that a file that is not there has the same error, whatever the engine.
inline TabiError* check_file(const std::string& path) {
  return failure_of(locate_file(path)).error;
}

// A copy of the signature, with `change` applied to each array.
template <class Change>
Signature with_arrays(const Signature& signature, Change change) {
  Builder copy = copy_of(table_of(signature));
  for (Node& node : copy.nodes) {
    if (node.kind == Kind::array) change(node);
  }
  return {{}, std::move(copy)};
}

// An engine's message, which keeps its lines.
struct EscapedLines {
  std::string_view text;
};

TABI_COLD void print(Text& out, EscapedLines lines) {
  std::string_view rest = lines.text.substr(0, lines.text.find_last_not_of("\n ") + 1);
  for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;
       rest.remove_prefix(end + 1)) {
    out << Escaped{rest.substr(0, end)} << '\n';
  }
  out << Escaped{rest};
}

// The slot of item `index` in a container that an engine gave, whatever it should have given.
inline Slot inner_slot(Slot slot, size_t index) {
  if (is_open(slot->kind)) return slot[0];
  return is_record(slot->kind) && index < slot.size() ? slot[index] : slot_of<Any>();
}

inline Trail step_into(const Path& path, Slot slot, size_t index) {
  return {
      path.trail, {is_record(slot->kind) && index < slot.size() ? slot : Slot{}, index}, nullptr};
}

TABI_COLD TabiError* refuse_at(ErrorCode code, const Path& path, const Text& cause) {
  return refuse_at(code, Text() << path, cause);
}

// Nothing has looked at what lies in an Any, so an adapter does before it reads it.
TABI_OUTLINE TabiError* check_loose(const TabiValue& cell, const Path& path, Depth depth) {
  if (!is_well_formed(cell)) {
    return refuse_at(ErrorCode::malformed, path,
                     Text() << "must be a well-formed value, found " << Summary{cell});
  }
  if (is_container(cell) && !depth.admits(cell.as.list->size))
    return refuse_at(ErrorCode::limit, path, Text() << TooDeep{});
  if (cell.kind != TABI_TENSOR) return nullptr;
  const Defect defect = defect_of(*cell.as.tensor);
  if (defect == Defect::none) return nullptr;
  Text cause;
  describe(cause, defect, *cell.as.tensor);
  return refuse_at(ErrorCode::malformed, path, cause);
}

}  // namespace tabi::inline v3::detail
