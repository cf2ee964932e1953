// What stands behind a DynFunction.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tabi/bind/infer.hpp"
#include "tabi/check/fast_check.hpp"
#include "tabi/core/stream_order.hpp"
#include "tabi/dynamic/dyn_head.hpp"
#include "tabi/impl/dynamic/overload_packer.hpp"
#include "tabi/impl/dynamic/rebuild.hpp"
#include "tabi/impl/dynamic/unreflected.hpp"
#include "tabi/reflect/parse.hpp"

namespace tabi::inline v3::detail {

// What `into` has set. With names, the results that have no output come back as usual.
struct DynOutputs {
  std::vector<Value> by_position;
  std::vector<NamedValue> by_name;
  bool are_plain;  // none has a name, or is in place
};

inline const DynOutputs* outputs_in(const Ref<>& box) {
  return box ? &static_cast<const Box<DynOutputs>*>(box.get())->value : nullptr;
}

// Of an Either: the Packer may change a value for an alternative that comes before one which the
// callee would take it for.
inline bool needs_packer(Slot slot) {
  return slot->kind == Kind::either && !for_all(slot.size(), [slot](u32 i) {
           return !has_children(slot[i]->kind) && slot[i]->kind != Kind::dtype;
         });
}

// It packs Values for a callee, and rebuilds Values from the results.
struct DynTarget : DynHead {
  DynTarget(const Callee& as_given, const Bound& to_call, const Signature& to_enforce,
            const Signature* to_show)
      : DynHead{{1, [](TabiObject* self) { delete static_cast<DynTarget*>(self); }}, as_given},
        callee(to_call.callee),
        bound(to_call),
        enforced(to_enforce),
        plan(table_of(enforced)),
        reflected(to_show != nullptr) {
    if (!reflected) return;
    shown = *to_show;
    const Table& table = plan.table();
    const Slot results = results_of(table);
    has_devices = may_hold_device(args_of(table)) || may_hold_device(results);
    for (u32 i = 0; i < table.overload_count; ++i) overloads.emplace_back(table.overloads[i]);
    if (table.overload_count != 0 && takes_tentative_calls(callee))
      tries_overloads = TABI_TENTATIVE;
    if (!takes_tentative_calls(callee) || any_slot(args_of(table), needs_packer)) return;
    takes_outs =
        bound.first_out == 0 && !results->rule.has_keys && !any_slot(results, [](Slot slot) {
          return slot->kind != Kind::array && !has_items(slot->kind);
        });
    tentative = &callee.abi();
    const bool is_leaf =
        results.size() == 1 && !has_children(results[0]->kind) && results[0]->kind != Kind::any;
    if (!has_devices && !args_of(table)->rule.has_keys && (results.size() == 0 || is_leaf))
      direct_count = args_of(table).size();
  }

  TABI_INLINE TabiError* call(const TabiContext* context, Convert convert,
                              std::span<const Value> args, const KeywordArgs& keywords,
                              const DynOutputs* outputs, Value& out) const {
    StreamUses uses(context);
    if (has_devices && may_have_orders(args, keywords, outputs)) {
      if (TabiError* error = begin(uses, args, keywords, outputs)) return error;
    }
    const bool has_tried = outputs == nullptr && args.size() == direct_count && keywords.empty();
    if (tentative != nullptr && !has_tried && (outputs == nullptr || may_try(*outputs))) {
      TabiError* error = try_call(context, args, keywords, outputs, out);
      if (error != TABI_DECLINED) return error;
    }
    return pack_and_call(context, convert, args, keywords, outputs, out);
  }

  Result<std::vector<TensorSpec>> infer(const TabiContext* context, Convert convert,
                                        std::span<const Value> args,
                                        const KeywordArgs& keywords) const {
    Arena arena;
    TabiValue sent;
    if (TabiError* error = describe("infer", context, convert, args, keywords, sent, arena))
      return Failure{error};
    Result<std::vector<TensorSpec>> specs = detail::infer(plan.table(), bound, context, sent);
    for (u32 i = 0; specs && i < specs->size(); ++i)
      ask_engine((*specs)[i], results_of(plan.table())[i], sent.as.list->items);
    return specs;
  }

  Result<size_t> scratch_bytes(const TabiContext* context, Convert convert,
                               std::span<const Value> args, const KeywordArgs& keywords) const {
    Arena arena;
    TabiValue sent;
    if (TabiError* error = describe("scratch_bytes", context, convert, args, keywords, sent, arena))
      return Failure{error};
    return detail::scratch_bytes(plan.table(), bound, context, sent);
  }

  // The cells of a call that converts nothing. `buffers` has one for each result.
  TABI_SMALL TabiError* pack_as_given(const TabiContext* context, std::span<const Value> args,
                                      const KeywordArgs& keywords, const DynOutputs& outputs,
                                      TabiValue& sent, TabiValue& buffers, Arena& arena) const {
    if (!reflected) return refuse_unreflected("prepare");
    const Slot results = results_of(plan.table());
    for (u32 i = 0; i < results.size(); ++i) {
      if (!any_slot(results[i], [](Slot slot) { return !slot->rule.takes_buffers; })) continue;
      return refuse_at(ErrorCode::unsupported, Text() << "results" << PathStep{results, i},
                       Text() << "a prepared call on the runtime path gives only arrays, found "
                              << Brief{results[i]});
    }
    TabiError* error = pack(context, Convert::never, args, keywords, sent, arena);
    return error != nullptr
               ? error
               : Packer(plan, arena, {.outputs = true})
                     .call(results, outputs.by_position, outputs.by_name, buffers, "into");
  }

  Callee callee;  // checked, if it is reflected
  Bound bound;
  std::optional<Signature> shown;  // none without reflection
  Signature enforced;
  Plan plan;
  std::vector<Plan> overloads;
  size_t tries_overloads =
      0;  // TABI_TENTATIVE if it has those, and can decline a call that fits none
  bool reflected;
  bool has_devices = true;  // among the arguments or the results, perhaps
  bool takes_outs = false;  // all its results are Outs, for which Values can be tried as they are

 private:
  TABI_COLD static TabiError* refuse_unreflected(const char* what) {
    return fail(ErrorCode::unsupported,
                Text() << what << ": needs a signature, and the function has no reflection");
  }

  TABI_INLINE static bool may_have_orders(std::span<const Value> args, const KeywordArgs& keywords,
                                          const DynOutputs* outputs) {
    const auto among = [](std::span<const Value> values) TABI_INLINE_LAMBDA {
      for (const TabiValue& cell : std::span(cells_of(values), values.size())) {
        if ((cell.flags & TABI_ORDERED) != 0 || cell.kind >= TABI_LIST) return true;
      }
      return false;
    };
    return !keywords.empty() || among(args) ||
           (outputs != nullptr && (!outputs->by_name.empty() || among(outputs->by_position)));
  }

  // It comes before packing, since a conversion reads a tensor too.
  TABI_OUTLINE TabiError* begin(StreamUses& uses, std::span<const Value> args,
                                const KeywordArgs& keywords, const DynOutputs* outputs) const {
    const Slot root = args_of(plan.table());
    TabiError* error = nullptr;
    const auto add = [&](const TabiValue& cell, const auto& position) {
      if (error != nullptr || ((cell.flags & TABI_ORDERED) == 0 && !is_container(cell))) return;
      const size_t i = position();
      error = uses.add(cell, i >= root.size() || may_be_written(root[i]));
    };
    const auto none = [&] { return size_t{root.size()}; };
    for (size_t i = 0; i < args.size(); ++i) add(cells_of(args)[i], [i] { return i; });
    for (size_t i = 0; i < keywords.size(); ++i) {
      add(keywords.cell(i), [&] {
        const NamedItem* found = plan.find(root, keywords.name(i));
        return found != nullptr ? size_t{found->index} : none();
      });
    }
    if (outputs == nullptr) return error;
    for (const Value& output : outputs->by_position) add(Access::cell(output).raw(), none);
    for (const NamedValue& output : outputs->by_name) add(Access::cell(output.second).raw(), none);
    return error;
  }

  // Packs arguments that need have no data. The error starts with the function's name.
  TabiError* describe(const char* what, const TabiContext* context, Convert convert,
                      std::span<const Value> args, const KeywordArgs& keywords, TabiValue& sent,
                      Arena& arena) const {
    TabiError* error = reflected ? pack<false>(context, convert, args, keywords, sent, arena)
                                 : refuse_unreflected(what);
    return error != nullptr ? failure_in(original, error).error : nullptr;
  }

  TABI_SMALL void ask_engine(TensorSpec& spec, Slot result, const TabiValue* args) const {
    const ShapeOfResult ask = shape_of_result(original);
    if (ask == nullptr || spec.rank() >= 0 || result->kind != Kind::array) return;
    i64 shape[max_rank];
    const int rank = ask(original, plan.table(), args, result.name(), shape);
    if (rank >= 0) spec = TensorSpec(spec.dtype(), {shape, shape + rank}, spec.device());
  }

  // A Value is a cell, so the usual arguments are the variant list already.
  static TabiValue* cells_of(std::span<const Value> values) {
    static_assert(sizeof(Value) == sizeof(TabiValue) && std::is_standard_layout_v<Value>);
    return reinterpret_cast<TabiValue*>(const_cast<Value*>(values.data()));
  }

  TABI_INLINE bool may_try(const DynOutputs& outputs) const {
    return takes_outs && outputs.are_plain &&
           outputs.by_position.size() == results_of(plan.table()).size();
  }

  TABI_INLINE TabiError* try_call(const TabiContext* context, std::span<const Value> args,
                                  const KeywordArgs& keywords, const DynOutputs* outputs,
                                  Value& out) const {
    Arena arena;
    const Slot root = args_of(plan.table());
    const TabiValue* cells = cells_of(args);
    if (args.size() != root.size() || !keywords.empty() || root->rule.has_keys) {
      TabiValue sent;
      if (TabiError* error =
              Packer(plan, arena, {.tentative = true}).call(root, args, keywords, sent, "args"))
        return error;
      cells = sent.as.list->items;
    }
    if (outputs == nullptr) return invoke(context, cells, root.size() + TABI_TENTATIVE, arena, out);
    TabiValue* buffers = cells_of(outputs->by_position);
    TabiError* error =
        tentative->call(tentative->state, context, cells, root.size() + TABI_TENTATIVE_INTO,
                        buffers, outputs->by_position.size());
    return error != nullptr ? error : rebuild_results(plan, buffers, out);
  }

  TABI_OUTLINE TabiError* pack_and_call(const TabiContext* context, Convert convert,
                                        std::span<const Value> args, const KeywordArgs& keywords,
                                        const DynOutputs* outputs, Value& out) const {
    Arena arena;
    TabiList cells{cells_of(args), args.size()};
    if (reflected || (callee.abi().flags & TABI_FUNCTION_TAKES_DICTS) == 0 || !keywords.empty()) {
      TabiValue sent;
      if (TabiError* error = reflected ? pack(context, convert, args, keywords, sent, arena)
                                       : pack_unreflected(args, keywords, sent, arena)) {
        return error;
      }
      cells = *sent.as.list;
    }
    return outputs != nullptr ? call_into(context, cells, *outputs, arena, out)
                              : invoke(context, cells.items, cells.size, arena, out);
  }

  TABI_INLINE TabiError* invoke(const TabiContext* context, const TabiValue* args, size_t arg_count,
                                Arena& arena, Value& out) const {
    const TabiFunction& function = callee.abi();
    const Slot root = results_of(plan.table());
    auto* results = arena.take<TabiValue>(root.size());
    if (results == nullptr || !lay_out_items(root, results, arena)) return no_memory();
    TabiError* error = call_unchecked(function.call, function.state, context, args, arg_count,
                                      results, root.size());
    if (error != nullptr) return error;
    if (!reflected)
      error = check_results(plan.table(), context, nullptr, Cells(results, root.size()).cell());
    if (error == nullptr) error = rebuild_results<true>(plan, results, out);
    if (error != nullptr) release_results(results, root.size());
    return error;
  }

  template <bool HasData = true>
  TABI_OUTLINE TabiError* pack(const TabiContext* context, Convert convert,
                               std::span<const Value> args, const KeywordArgs& keywords,
                               TabiValue& sent, Arena& arena) const {
    if (!overloads.empty()) {
      return pack_for_overloads(overloads, convert != Convert::never, HasData, context, sent, arena,
                                [&](const Plan& own, Converter* converter, TabiValue& out) {
                                  return Packer(own, arena, {converter, false, false, HasData})
                                      .call(args_of(own.table()), args, keywords, out, "args");
                                });
    }
    Converter converter(arena);
    const bool signless = (original.abi().flags & TABI_FUNCTION_SIGNLESS) != 0;
    Packer packer(plan, arena,
                  {convert == Convert::never ? nullptr : &converter, signless, false, HasData});
    const Slot root = args_of(plan.table());
    if (TabiError* error = packer.call(root, args, keywords, sent, "args")) return error;
    return converter.run({"args", Role::argument, root, &sent, HasData}, context);
  }

  TABI_OUTLINE TabiError* call_into(const TabiContext* context, const TabiList& args,
                                    const DynOutputs& outputs, Arena& arena, Value& out) const {
    if (!reflected) return refuse_unreflected("into");
    TabiValue buffers;
    if (TabiError* error =
            Packer(plan, arena, {.outputs = true, .keeps_rest = !outputs.by_name.empty()})
                .call(results_of(plan.table()), outputs.by_position, outputs.by_name, buffers,
                      "into")) {
      return error;
    }
    // An engine's reflection never says Writable.
    if (TabiError* error = detail::call_into(callee.abi(), plan.table(), context, args.items,
                                             buffers.as.list->items, InPlaceArgs::Needs::nothing)) {
      return error;
    }
    return rebuild_results(plan, buffers.as.list->items, out);
  }
};

inline const DynTarget& target_in(const Ref<DynHead>& head) {
  return static_cast<const DynTarget&>(*head.get());
}

// Makes a call's `results` a Dict.
TABI_OUTLINE TabiError* name_results(const DynTarget& target, Value& results) {
  const Slot all = results_of(target.plan.table());
  return guarded([&]() -> TabiError* {
    Dict named;
    for (u32 i = 0; i < all.size(); ++i) {
      std::string key = all[i]->named ? std::string(all[i].name()) : std::to_string(i);
      // A name comes before a position that is spelled the same.
      if (!all[i]->named && named.contains(key)) continue;
      named.set(key, all.size() == 1 ? results
                                     : share_value(Access::cell(results).raw().as.list->items[i]));
    }
    results = named;
    return nullptr;
  });
}

inline Signature any_results(size_t count) {
  Builder builder;
  const u32 first = builder.add_items(Builder::results_node, count);
  for (u32 i = 0; i < count; ++i) builder.nodes[first + i].kind = Kind::any;
  return {{}, std::move(builder)};
}

}  // namespace tabi::inline v3::detail
