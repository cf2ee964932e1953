// A function as the operator of a framework. Those have flat lists of inputs and outputs, so each
// record is spread out into its items, and a list of records into one list for each item.
#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/impl/dynamic/parts.hpp"
#include "tabi/signature/solve_order.hpp"

namespace tabi::inline v3::detail {

// What differs between frameworks.
struct Host {
  const char* name;
  bool (*has)(DType element);
  bool has_axis_orders;  // whether it can give an output's axes any order in memory
};

inline bool has_axis_order(Slot slot) {
  return slot->kind == Kind::array && slot->values.count != 0;
}

// Its overloads, or else itself.
inline std::span<const Table> implementations(const Table& table) {
  return table.overload_count != 0 ? std::span(table.overloads, table.overload_count)
                                   : std::span(&table, 1);
}

// An input or an output: an array, a number, a string or an element type, or a list of those.
struct Operand {
  bool is_array() const { return slot->kind == Kind::array; }
  bool is_list() const { return list.node != nullptr; }
  bool is_written() const { return slot->options.writable; }
  bool is_read_apart() const { return slot->options.disjoint && !is_written(); }
  // Whether its value is that of `part` as it is, and so needs no record to be put together.
  bool is_whole(Slot part) const {
    return is_list() ? list.node == part.node && !has_items(part[0]->kind) : slot.node == part.node;
  }

  Slot slot{};
  Slot list{};       // the ListOf around it, or a record of numbers that are alike; or no node
  std::string name;  // "table_indptr"
  std::string path;  // "args.table.indptr"
  const TabiValue* fallback = nullptr;  // its default
  bool optional = false;                // as a whole; the slot says so of a list's items
  bool is_out = false;
};

class HostOp {
 public:
  // Throws an Error that names the first part of the signature that no operator can have.
  HostOp(const DynFunction& function, const Host& host)
      : parts_(function), host_(host), known_(table()), counts_(table().sizes.nodes) {
    if (!parts_.target.reflected) refuse("needs a signature, and the function has no reflection");
    known_.solve(args_of(table()), Presence::maybe);
    for (const Slot root : {args_of(table()), results_of(table())}) {
      const bool is_input = root->kind == Kind::args;
      for (u32 i = 0; i < root.size(); ++i) {
        Operand top{.slot = root, .name = "", .path = is_input ? "args" : "results"};
        top = item_of(std::move(top), i);
        if (!root[i]->named) top.name = (is_input ? "arg" : "result") + top.name;
        if (root[i]->kind == Kind::kwargs) top.name.clear();
        spread(top, is_input ? inputs_ : outputs_);
        counts_[root.index()] += operand_count(root[i]);
      }
    }
    require_distinct_names();
    const auto any_input = [this](const auto& test) {
      return std::any_of(inputs_.begin(), inputs_.end(), test);
    };
    writes_ = any_input(std::mem_fn(&Operand::is_written));
    reads_and_writes_ =
        writes_ && any_input([](const Operand& x) { return x.is_array() && !x.is_written(); });
    reads_apart_ = any_input(std::mem_fn(&Operand::is_read_apart));
    takes_bools_ =
        any_input([](const Operand& x) { return x.is_array() && x.slot.admits(dtype_of<bool>); });
    const Slot args = args_of(table());
    is_flat_ = inputs_.size() == args.size() &&
               for_all(args.size(), [&](u32 i) { return inputs_[i].is_whole(args[i]); });
    returned_count_ = detail::returned_count(table());
    for (const Table& each : implementations(table())) {
      for (u32 i = 0; i < each.scratch.count; ++i) {
        scratch_alignment_ = (std::max)(
            {scratch_alignment_, u32{host_alignment}, u32{scratch_of(each, i)->options.alignment}});
      }
    }
  }

  const DynTarget& target() const { return parts_.target; }
  const Table& table() const { return parts_.target.plan.table(); }
  const Host& host() const { return host_; }
  bool converts() const { return parts_.convert != Convert::never; }
  std::string_view name() const { return parts_.target.original.name(); }

  // A number among the outputs is an array of rank 0.
  const std::vector<Operand>& inputs() const { return inputs_; }
  const std::vector<Operand>& outputs() const { return outputs_; }
  // How many of those a slot has become.
  u32 operand_count(Slot slot) const { return counts_[slot.index()]; }

  bool writes() const { return writes_; }
  // Whether one array among the inputs is Writable and another is not.
  bool reads_and_writes() const { return reads_and_writes_; }
  // Whether an input is Disjoint and not Writable.
  bool reads_apart() const { return reads_apart_; }
  // Whether an input may be an array of bools.
  bool takes_bools() const { return takes_bools_; }
  // Whether the inputs are the arguments, one for one.
  bool is_flat() const { return is_flat_; }
  // Whether the kernel may use the context's threads.
  bool uses_threads() const { return (target().original.abi().flags & TABI_FUNCTION_THREADS) != 0; }
  bool is_capturable() const {
    return (target().original.abi().flags & TABI_FUNCTION_CAPTURABLE) != 0;
  }
  // The most that any Scratch asks for; 0 if there is none.
  u32 scratch_alignment() const { return scratch_alignment_; }
  // How many results come before the Outs.
  u32 returned_count() const { return returned_count_; }
  bool has_outs() const { return returned_count_ != results_of(table()).size(); }

  // What the arguments can fix of an output.
  bool fixes_rank(Slot output) const {
    return !output->any_rank || (output.has_dims() && fixes(output.axis(output.variadic_axis())));
  }
  bool fixes_shape(Slot output) const {
    return output->kind != Kind::array || (fixes_rank(output) && for_all(output.size(), [&](u32 i) {
                                             return fixes(output.axis(i));
                                           }));
  }

  // The first operand that must lie in such memory; null if there is none.
  const Operand* first_on(DeviceRule device) const {
    for (const auto* all : {&inputs_, &outputs_}) {
      for (const Operand& each : *all) {
        if ((each.is_array() || all == &outputs_) && each.slot->options.device == device)
          return &each;
      }
    }
    return nullptr;
  }

  // For a host that would drop a call which it sees no use for.
  void require_effect() const {
    if (outputs_.empty() && !writes())
      refuse("drops a call that has no result and no Writable array");
  }

  // For a host whose lists have only arrays or numbers, and no gaps.
  void require_plain_items(const Operand& input) const {
    if (!input.is_list()) return;
    if (input.slot->optional) refuse(input, "a list of optional values");
    if (!input.is_array() && input.slot->kind != Kind::scalar)
      refuse(input, "a list of strings or element types");
  }

  // For a host whose user has no say in how an array lies. One that is only read is copied.
  void require_usable_layout(const Operand& input) const {
    if (!input.is_written()) return;
    if (input.slot->options.alignment > 64)
      refuse(input, "a Writable array that is aligned to more than 64 bytes");
    if (!host_.has_axis_orders && has_axis_order(input.slot))
      refuse(input, "a Writable array whose axes have an order of their own");
  }

  // Consumes `error`, puts the function's name before it, and throws that.
  [[noreturn]] void refuse(TabiError* error) const {
    raise(failure_in(parts_.target.original, error).error);
  }
  [[noreturn]] void refuse(const Operand& operand, std::string_view what) const {
    refuse(fail(ErrorCode::unsupported,
                Text() << operand.path << ": " << host_.name << " has no place for " << what
                       << "; the signature has " << operand.slot,
                operand.path));
  }
  // `cause` follows the host's name.
  [[noreturn]] void refuse(std::string_view cause) const {
    refuse(fail(ErrorCode::unsupported, Text() << host_.name << ' ' << cause));
  }

 private:
  bool fixes(const Axis& dim) const {
    return dim.is_static() || (dim.terms.count != 0 && known_.is_bound(table().expression(dim)));
  }

  static bool is_list_of_numbers(Slot slot) {
    return (slot->kind == Kind::list || slot->kind == Kind::tuple) && slot.size() != 0 &&
           for_all(slot.size(), [slot](u32 i) {
             const Slot item = slot[i];
             return item->kind == Kind::scalar && item->dtype == slot[0]->dtype && !item->named &&
                    !item->optional && item.size() == 0 && item->values.count == 0;
           });
  }

  static Operand item_of(Operand operand, u32 i) {
    const Slot record = std::exchange(operand.slot, operand.slot[i]);
    operand.path += (Text() << PathStep{record, i}).view();
    operand.name += operand.name.empty() ? "" : "_";
    operand.name += record[i]->named ? std::string(record[i].name()) : std::to_string(i);
    if (operand.fallback != nullptr && !operand.is_list())
      operand.fallback =
          i < operand.fallback->as.list->size ? operand.fallback->as.list->items + i : nullptr;
    return operand;
  }

  void spread(Operand operand, std::vector<Operand>& all) {
    const Slot slot = operand.slot;
    const size_t before = all.size();
    if (slot.has_default()) operand.fallback = &slot.default_cell();
    if (operand.fallback != nullptr && operand.fallback->kind == TABI_NULL)
      operand.fallback = nullptr;
    operand.optional = operand.optional || (slot->optional && !operand.is_list());
    operand.is_out = operand.is_out || slot->out;
    if (const char* what = &all == &inputs_ ? obstacle(operand) : output_obstacle(operand))
      refuse(operand, what);

    if (&all == &inputs_ && !operand.is_list() && is_list_of_numbers(slot)) {
      operand.list = std::exchange(operand.slot, slot[0]);
      all.push_back(std::move(operand));
    } else if (slot->kind == Kind::list_of) {
      operand.list = std::exchange(operand.slot, slot[0]);
      // The default of a list of records can be spread out only if it is empty.
      if (has_items(slot[0]->kind) && operand.fallback != nullptr &&
          operand.fallback->as.list->size != 0) {
        operand.fallback = nullptr;
      }
      spread(operand, all);
      if (all.size() == before) refuse(operand, "a list of items that hold nothing");
    } else if (is_record(slot->kind)) {
      for (u32 i = 0; i < slot.size(); ++i) spread(item_of(operand, i), all);
    } else if (slot->kind != Kind::null) {
      all.push_back(std::move(operand));
    }
    counts_[slot.index()] = static_cast<u32>(all.size() - before);
  }

  const char* obstacle(const Operand& operand) const {
    const Slot slot = operand.slot;
    switch (slot->kind) {
      case Kind::any: return "a value of any type";
      case Kind::handle: return "a handle";
      case Kind::either: return "an Either";
      case Kind::dict_of: return "a dict with any keys";
      case Kind::list_of: return operand.is_list() ? "a list inside a list" : nullptr;
      case Kind::array:
        if (slot->owned) return "an array that the kernel keeps, since it reuses that memory";
        return has_element(slot) ? nullptr : "that element type";
      case Kind::list:
      case Kind::tuple:
      case Kind::dict:
        return operand.is_list() && slot->optional ? "a list of optional records" : nullptr;
      case Kind::null:
      case Kind::scalar:
      case Kind::string:
      case Kind::dtype:
      case Kind::kwargs:
      case Kind::args:
      case Kind::results: break;
    }
    return nullptr;
  }

  const char* output_obstacle(const Operand& operand) const {
    const Slot slot = operand.slot;
    if (slot->optional) return "a result that may be absent";
    if (slot->kind == Kind::string || slot->kind == Kind::dtype)
      return "a result that is no array or number";
    if (slot->kind == Kind::list_of && !operand.is_out)
      return "a list of results whose length the arguments do not fix";
    if (slot->kind == Kind::scalar && !has_element(slot)) return "that element type";
    if (slot->kind == Kind::array && slot.choice_count() != 1 &&
        !(slot.has_variable() && known_.is_bound(slot.variable()))) {
      return "a result whose element type the arguments do not fix";
    }
    return obstacle(operand);
  }

  bool has_element(Slot slot) const {
    return slot.choice_count() == 0 ||
           std::any_of(slot.choices(), slot.choices() + slot.choice_count(), host_.has);
  }

  void require_distinct_names() const {
    std::vector<const Operand*> sorted;
    sorted.reserve(inputs_.size());
    for (const Operand& each : inputs_) sorted.push_back(&each);
    std::sort(sorted.begin(), sorted.end(), [](const Operand* a, const Operand* b) {
      return a->name != b->name ? a->name < b->name : a < b;
    });
    for (size_t i = 1; i < sorted.size(); ++i) {
      if (sorted[i]->name == sorted[i - 1]->name)
        refuse(*sorted[i], (Text() << "a second input named " << Quoted{sorted[i]->name}).view());
    }
  }

  DynParts parts_;
  Host host_;
  SolveOrder known_;
  std::vector<u32> counts_;  // by node
  std::vector<Operand> inputs_;
  std::vector<Operand> outputs_;
  u32 returned_count_ = 0;
  u32 scratch_alignment_ = 0;
  bool writes_ = false;
  bool reads_and_writes_ = false;
  bool reads_apart_ = false;
  bool takes_bools_ = false;
  bool is_flat_ = false;
};

}  // namespace tabi::inline v3::detail
