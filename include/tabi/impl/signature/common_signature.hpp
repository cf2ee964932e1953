// The signature that admits whatever any of several overloads does, and says what they have in
// common. Where they differ in a dim or an element type it has a new name, which is the same
// wherever they differ in the same way. So what each says of its results still holds.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "tabi/signature/signature.hpp"
#include "tabi/signature/solve_order.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3::detail {

class CommonSignature {
 public:
  // They have the same parameters.
  TABI_SMALL static Signature of(std::span<const Signature> overloads) {
    CommonSignature common(table_of(overloads[0]));
    for (const auto root : {args_of, results_of}) {
      Slots slots;
      for (const Signature& each : overloads) slots.push_back(root(table_of(each)));
      common.add(slots);
    }
    common.keep_fixed_outs();
    return {{}, std::move(common.out_), overloads};
  }

 private:
  // One place, in each overload. The first has the index that the place has in `out_`.
  using Slots = std::vector<Slot>;

  explicit CommonSignature(const Table& first) : out_(copy_of(first)) {
    out_.conditions = {};
    out_.scratch = {};
  }

  // What `show(text, slot)` writes of each, one after another; empty if that is the same for all.
  template <class Show>
  static std::string differences(const Slots& slots, const Show& show) {
    Text all;
    size_t first = 0;
    bool differ = false;
    for (const Slot slot : slots) {
      const size_t start = all.view().size();
      show(all, slot);
      all << '\n';
      if (start == 0) first = all.view().size();
      differ = differ || all.view().substr(start) != all.view().substr(0, first);
    }
    return differ ? take_string(all) : "";
  }

  template <class Test>
  static bool any(const Slots& slots, const Test& test) {
    return !for_all(slots.size(), [&](size_t i) { return !test(slots[i]); });
  }

  TABI_SMALL void add(const Slots& slots) {
    Node& node = out_.nodes[slots[0].index()];
    for (const Slot slot : slots) {
      node.optional = node.optional || slot->optional;
      node.out = node.out && slot->out;
      node.aliases &= slot->aliases;
    }
    if (node.kind == Kind::array || node.kind == Kind::dtype) element(node, slots);
    if (node.kind == Kind::array) array(node, slots);
    if (node.kind == Kind::scalar || node.kind == Kind::string) leaf(node, slots);
    for (u32 i = 0; has_children(node.kind) && i < node.items.count; ++i) {
      Slots items;
      for (const Slot slot : slots) items.push_back(slot[i]);
      add(items);
    }
  }

  TABI_SMALL void leaf(Node& node, const Slots& slots) {
    if (!differences(slots, [](Text& out, Slot slot) { out << ValuesText{slot, ","}; }).empty())
      node.values = {};
    if (any(slots, [&node](Slot slot) { return slot->dtype != node.dtype; }))
      node.dtype = {is_float(node.dtype) ? kDLFloat : kDLInt, 64};
    if (any(slots, [](Slot slot) { return slot.size() == 0; })) node.items = {};
    if (node.items.count != 0) dim(node.items.first, slots, 0);
  }

  TABI_SMALL void element(Node& node, const Slots& slots) {
    const std::string key = differences(slots, print_element);
    if (key.empty()) return;
    node.dtype = {};
    node.variable = no_symbol;
    if (any(slots, [](Slot slot) { return !slot.has_variable() && slot.choice_count() == 0; }))
      return;
    Buffer<DType> types;
    for (const Slot slot : slots) {
      for (const DType type : std::span(slot.choices(), slot.choice_count())) {
        if (for_all(types.size(), [&](u32 i) { return types[i] != type; })) types.push(type);
      }
    }
    const bool is_open = any(slots, [](Slot slot) { return slot.choice_count() == 0; });
    const u32 variable = symbol(key, Symbol::Sort::type);
    out_.symbols[variable].choices = out_.choices.append(types.data(), is_open ? 0 : types.size());
    node.variable = static_cast<i32>(variable);
  }

  TABI_SMALL void array(Node& node, const Slots& slots) {
    Options& options = node.options;
    for (const Slot slot : slots) {
      const Options& other = slot->options;
      if (other.layout != options.layout) options.layout = Layout::strided;
      if (other.device != options.device) options.device = DeviceRule::any;
      if (other.alignment < options.alignment) options.alignment = other.alignment;
      options.disjoint = options.disjoint && other.disjoint;
    }
    const auto form = [](Text& out, Slot slot) {
      out << slot.size() << ' ' << slot.variadic_axis() << (slot->any_rank ? "?" : "");
    };
    const auto layout = [](Text& out, Slot slot) {
      print_axes(out << ValuesText{slot, ","}, slot.table, slot->strides);
    };
    const bool has_one_form = differences(slots, form).empty();
    if (!has_one_form || !differences(slots, layout).empty()) node.strides = node.values = {};
    if (!has_one_form) node.items = {}, node.any_rank = true;
    for (u32 i = 0; i < node.items.count; ++i) dim(node.items.first + i, slots, i);
  }

  TABI_SMALL void dim(u32 at, const Slots& slots, u32 axis) {
    const std::string key = differences(
        slots, [axis](Text& out, Slot slot) { out << AxisText{slot.table, slot.axis(axis)}; });
    if (key.empty()) return;
    const bool is_variadic = slots[0].axis(axis).is_variadic();
    const bool is_free = any(slots, [axis](Slot slot) {
      return !slot.axis(axis).is_static() && slot.axis(axis).terms.count == 0;
    });
    out_.axes[at] =
        is_free ? Axis{}
                : out_.add_axis(symbol(key, is_variadic ? Symbol::Sort::dims : Symbol::Sort::dim));
    if (is_variadic) out_.axes[at].constant = variadic;
  }

  TABI_SMALL u32 symbol(const std::string& key, Symbol::Sort sort) {
    const auto [entry, is_new] = symbols_.try_emplace(static_cast<char>(sort) + key);
    if (!is_new) return entry->second;
    std::string name = '_' + std::to_string(symbols_.size());
    while (find_symbol(out_.table(), name, sort) != out_.symbols.size()) name += '_';
    return entry->second = out_.add_symbol(name, sort);
  }

  // Outs come last, and the arguments fix them.
  TABI_SMALL void keep_fixed_outs() {
    const Table table = out_.table();
    SolveOrder order(table);
    order.solve(args_of(table), Presence::maybe);
    const Slot args = args_of(table);
    const auto is_open = [&](Slot slot) {
      if (has_items(slot->kind))
        return slot->kind == Kind::list_of && sole_list(args) == args.size();
      return (slot->any_rank && !slot.has_dims()) ||
             (slot.has_variable() ? !order.is_bound(slot.variable()) : slot->dtype.bits == 0) ||
             !for_all(slot.size(), [&](u32 i) {
               const Axis& dim = slot.axis(i);
               return dim.is_static() ||
                      (dim.terms.count != 0 && order.is_bound(table.expression(dim)));
             });
    };
    bool is_out = true;
    for (u32 i = results_of(table).size(); i-- != 0;) {
      const Slot result = results_of(table)[i];
      is_out = is_out && result->out && !any_slot(result, is_open);
      out_.nodes[result.index()].out = is_out;
      if (!is_out) out_.nodes[result.index()].aliases = 0;
    }
  }

  Builder out_;
  std::map<std::string, u32> symbols_;  // by their sort, and how the overloads differ there
};

}  // namespace tabi::inline v3::detail
