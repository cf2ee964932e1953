// A signature as flat data. Descriptor types lower to it while compiling; parsers build it at run
// time. Everything that prints, matches or explains a signature reads this form.
#pragma once

#include <string_view>
#include <utility>

#include "tabi/abi.h"
#include "tabi/core/dlpack.hpp"
#include "tabi/signature/buffer.hpp"
#include "tabi/signature/expression.hpp"
#include "tabi/signature/options.hpp"

namespace tabi::inline v3::detail {

enum class Kind : u8 {
  null,
  any,
  scalar,
  string,
  handle,
  array,
  dtype,
  either,  // its items are the alternatives, and its cell is that of one of them
  list_of,
  dict_of,
  // Records, which have a fixed number of items:
  list,
  tuple,
  dict,
  kwargs,
  args,
  results,
};

constexpr bool is_record(Kind kind) { return kind >= Kind::list; }
constexpr bool is_keyed(Kind kind) { return kind == Kind::dict || kind == Kind::kwargs; }
constexpr bool is_open(Kind kind) { return kind == Kind::list_of || kind == Kind::dict_of; }
constexpr bool has_items(Kind kind) { return kind >= Kind::list_of; }
constexpr bool has_children(Kind kind) { return kind >= Kind::either; }

enum : i32 { dynamic = -1, variadic = -2, no_symbol = -1, no_default = -1 };

// A dim or a stride: a number, an expression, or any. A Dims is `variadic`, with its name as the
// term.
struct Axis {
  constexpr bool is_static() const { return constant >= 0; }
  constexpr bool is_variadic() const { return constant == variadic; }
  constexpr bool is_name() const { return terms.count == 1; }
  constexpr bool is_expression() const { return terms.count > 1; }

  i64 constant = dynamic;
  Range terms;             // none unless it has names
  i32 symbol = no_symbol;  // of a bare name, once the Table has its plan
};

// Something that has one value throughout a call.
struct Symbol {
  enum class Sort : u8 {
    dim,
    type,
    dims,    // the symbol after it is `hidden`, and holds the rest of its value
    hidden,  // that, or the alternative that an Either parameter took
  };

  Range name;     // text
  Range choices;  // of a type variable; none for any element type
  Sort sort = Sort::dim;
};

// A value that is part of a signature.
struct Literal {
  u32 kind = TABI_NULL;  // as a cell's: null, a number, a string or a list
  Range items{};         // text, or literals
  i64 bits = 0;          // of a number
};

// What a call needs to know of a slot. signature/plan.hpp works it out from the rest of the Table.
struct Rule {
  // Of an array:
  RankAndType first{-1, {0, 0, 1}};  // the rank, or -1 for any; and the first choice of element
  u64 extent_limit = 0;          // its size cannot overflow while each dynamic extent is below this
  u32 alignment_mask = 0;        // enough for each choice
  u32 barred_flags = 0;          // of the cell
  i64 usual_device = INT64_MIN;  // kDLCPU, unless the slot is Cuda or Owned; then no device type
  // Of any slot:
  // An array is Disjoint, or has an expression, a Dims or a layout of its own. The arguments have
  // conditions, or may fail to fix an Out.
  bool says_more = false;
  bool takes_buffers = false;  // from `into`, because it has an array in a place of its own
  bool has_keys = false;       // at any depth
  u8 cell_kind = TABI_NULL;
};

// One slot: a parameter, a result, or an item of one. Its size is a power of two, since calls index
// by it.
struct alignas(16) Node {
  Kind kind = Kind::null;
  bool named = false;        // `name` counts, even if it is empty
  bool optional = false;     // it may be null
  bool owned = false;        // an argument's array or Any that the callee keeps; results always are
  bool any_rank = false;     // an array of AnyRank, which has no axes here, or with a Dims
  bool async = false;        // on the arguments of an IREE declaration
  bool raw = false;          // in such a declaration, storage that is a bare buffer and no view
  bool out = false;          // a result that the callee takes as a parameter, and writes in place
  DType dtype;               // a scalar's or an element's; of zero bits for a variable, or for any
  Options options;           // an array's
  i32 variable = no_symbol;  // the symbol of an element type, or of an Either's choice
  i32 stores = -1;           // in a declaration, the result that this argument is the storage for
  i32 default_value = no_default;  // a literal
  Range name;                      // text
  Range label;                     // text: a handle's type
  Range items;                     // nodes; or axes: an array's, or the dim that a scalar is
  Range strides;                   // axes: one for each of an array's, or none
  Range values;     // literals: those that a scalar or a string may be, or an array's AxisOrder
  u64 aliases = 0;  // of an Out, a bit for each argument whose memory it may be
  Rule rule;
};

struct TableSizes {
  u32 nodes, axes, terms, symbols, choices, literals, conditions, text;
};

// Ranges and symbols are indices into these.
struct Table {
  constexpr std::string_view string(Range range) const { return {text + range.first, range.count}; }
  constexpr Expression expression(const Axis& axis) const {
    return {terms + axis.terms.first, axis.terms.count};
  }
  constexpr std::string_view symbol_name(u32 symbol) const { return string(symbols[symbol].name); }

  const Node* nodes;  // the arguments, the results, then the rest
  const Axis* axes;
  const Term* terms;
  const Symbol* symbols;
  const DType* choices;
  const Literal* literals;
  const Axis* conditions;  // a bare name among them must be bound by the arguments
  const char* text;
  TableSizes sizes;
  Range doc{};                       // text
  Range scratch{};                   // nodes, which are neither arguments nor results
  const TabiValue* cells = nullptr;  // the literals again, wherever there are defaults
  // Of a function that has several. This table then admits what any of them does.
  const Table* overloads = nullptr;
  u32 overload_count = 0;
};

// A node, and the table that it refers to.
struct Slot {
  const Table* table;
  const Node* node;

  constexpr const Node* operator->() const { return node; }
  constexpr u32 index() const { return static_cast<u32>(node - table->nodes); }
  constexpr std::string_view name() const { return table->string(node->name); }
  constexpr std::string_view label() const { return table->string(node->label); }
  // Items, or axes.
  constexpr u32 size() const { return node->items.count; }
  constexpr Slot operator[](size_t i) const {
    return {table, table->nodes + node->items.first + i};
  }
  // The slot of cell `i` in a container: a record's item, or an open container's only one.
  constexpr Slot item(size_t i) const { return (*this)[is_open(node->kind) ? 0 : i]; }
  constexpr const Axis& axis(size_t i) const { return table->axes[node->items.first + i]; }
  constexpr const Axis& stride(size_t i) const { return table->axes[node->strides.first + i]; }
  constexpr const Literal& value(size_t i) const { return table->literals[node->values.first + i]; }

  // Of a default that the slot has. It lasts as long as the signature.
  const TabiValue& default_cell() const { return table->cells[node->default_value]; }
  constexpr bool has_default() const { return node->default_value != no_default; }
  constexpr bool may_be_left_out() const { return node->optional || has_default(); }

  // Of an array: where its Dims stands, or size() if it has none.
  constexpr u32 variadic_axis() const {
    u32 i = 0;
    while (i < size() && !axis(i).is_variadic()) ++i;
    return i;
  }
  constexpr bool has_dims() const { return node->any_rank && size() != 0; }
  // Whether it has Strides or an AxisOrder. Its layout is then the one that those imply.
  constexpr bool has_own_layout() const { return (node->strides.count | node->values.count) != 0; }
  constexpr Options written_options() const {
    Options options = node->options;
    if (has_own_layout()) options.layout = Layout::row_major;
    return options;
  }

  constexpr bool has_variable() const { return node->variable != no_symbol; }
  constexpr u32 variable() const { return static_cast<u32>(node->variable); }
  // The element types that an array may have; none listed means any.
  constexpr u32 choice_count() const {
    if (has_variable()) return table->symbols[variable()].choices.count;
    return node->dtype.bits != 0 ? 1 : 0;
  }
  constexpr const DType* choices() const {
    return has_variable() ? table->choices + table->symbols[variable()].choices.first
                          : &node->dtype;
  }
  constexpr DType choice(u32 i) const { return choices()[i]; }
  constexpr bool admits(DType dtype) const {
    for (u32 i = 0; i < choice_count(); ++i) {
      if (choice(i) == dtype) return true;
    }
    return choice_count() == 0;
  }
};

constexpr Slot args_of(const Table& table) { return {&table, table.nodes}; }
constexpr Slot results_of(const Table& table) { return {&table, table.nodes + 1}; }

constexpr Slot scratch_of(const Table& table, u32 i) {
  return {&table, table.nodes + table.scratch.first + i};
}

// The name of the dim that, in scratch, is the number of the context's threads.
TABI_HIDDEN inline constexpr char thread_count_name[] = "thread_count()";

// The number of symbols if there is none.
constexpr u32 find_symbol(const Table& table, std::string_view name, Symbol::Sort sort) {
  u32 i = 0;
  while (i < table.sizes.symbols &&
         !(table.symbols[i].sort == sort && table.symbol_name(i) == name))
    ++i;
  return i;
}

constexpr bool has_aliases(const Table& table) {
  u32 i = 0;
  while (i < results_of(table).size() && results_of(table)[i]->aliases == 0) ++i;
  return i != results_of(table).size();
}

// Whether an Out may list the argument at that position in its MayAlias.
constexpr bool can_be_aliased(Slot args, u64 position) {
  return position < args.size() && args[position]->kind == Kind::array &&
         !args[position]->options.disjoint;
}

// Whether `test` holds for the slot or for any inside it.
template <class Test>
TABI_OUTLINE constexpr bool any_slot(Slot slot, Test test) {
  if (test(slot)) return true;
  for (u32 i = 0; has_children(slot->kind) && i < slot.size(); ++i) {
    if (any_slot(slot[i], test)) return true;
  }
  return false;
}

// The argument that gives a ListOf in an Out its length: the only ListOf that every call has. It is
// the number of arguments if there is none, or several.
constexpr u32 sole_list(Slot args) {
  u32 found = args.size();
  for (u32 i = 0; i < args.size(); ++i) {
    if (args[i]->kind != Kind::list_of || args[i]->optional) continue;
    if (std::exchange(found, i) != args.size()) return args.size();
  }
  return found;
}

// Of a container in an Out, for arguments that have been checked.
TABI_INLINE size_t out_size(Slot slot, const TabiValue* args) {
  return is_record(slot->kind) ? slot.size() : args[sole_list(args_of(*slot.table))].as.list->size;
}

// The results before the first Out.
constexpr u32 returned_count(const Table& table) {
  u32 count = results_of(table).size();
  while (count != 0 && results_of(table)[count - 1]->out) --count;
  return count;
}

// ~0 if there is none.
constexpr u32 first_out(const Table& table) {
  return returned_count(table) != results_of(table).size() ? returned_count(table) : ~0U;
}

// Calls `visit(axis)` on each of the slot's own dims, and then its strides.
template <class Visit>
constexpr void each_axis(Slot slot, const Visit& visit) {
  for (u32 i = 0; !has_children(slot->kind) && i < slot.size(); ++i) visit(slot.axis(i));
  for (u32 i = 0; i < slot->strides.count; ++i) visit(slot.stride(i));
}

// The lowest minor version of the ABI whose hosts can read the signature.
constexpr u32 abi_minor_for(const Table& table) {
  if (table.scratch.count != 0 || has_aliases(table)) return 2;
  bool later = table.sizes.conditions != 0;
  for (u32 i = 0; i < table.sizes.nodes; ++i) {
    const Slot slot{&table, table.nodes + i};
    const bool is_dim = slot->kind == Kind::scalar && slot.size() != 0;
    later = later || slot->kind == Kind::dtype || slot->kind == Kind::either || is_dim ||
            slot->out || slot->options.disjoint || slot.has_default() || slot.has_dims() ||
            slot.has_own_layout();
  }
  for (u32 i = 0; i < table.sizes.axes; ++i) {
    const Expression dim = table.expression(table.axes[i]);
    later = later || !dim.is_plain_sum() || dim.count(Op::name) > 16;
  }
  return later ? 1 : 0;
}

// A Table under construction. Adding to it moves its nodes, so they are known by index.
struct Builder {
  enum : u8 { args_node, results_node };

  constexpr Builder() {
    nodes.extend(2);
    nodes[args_node].kind = Kind::args;
    nodes[results_node].kind = Kind::results;
  }

  // Returns the index of the first.
  constexpr u32 add_items(u32 parent, size_t count) {
    const Range items = nodes.extend(count);
    nodes[parent].items = items;
    return items.first;
  }

  constexpr Range add_text(std::string_view string) {
    return text.append(string.data(), string.size());
  }

  constexpr void set_name(u32 node, std::string_view name) {
    nodes[node].named = true;
    nodes[node].name = add_text(name);
  }

  constexpr u32 add_symbol(std::string_view name, Symbol::Sort sort = Symbol::Sort::dim) {
    const u32 added = symbols.size();
    symbols.push({add_text(name), {}, sort});
    if (sort == Symbol::Sort::dims) symbols.push({{}, {}, Symbol::Sort::hidden});
    return added;
  }

  constexpr Axis add_axis(Expression dim) { return {dynamic, terms.append(dim.terms, dim.size)}; }
  constexpr Axis add_axis(u32 symbol) {
    const Term name{Op::name, symbol, 0};
    return add_axis({&name, 1});
  }

  // Gives the array the layout that its Strides or its AxisOrder imply.
  constexpr void imply_layout(u32 node) {  // NOLINT(*-function-const): it changes a node
    const Table so_far = table();
    const Slot slot{&so_far, &nodes[node]};
    if (!slot.has_own_layout()) return;
    const u32 last = slot.size() - 1;
    const bool dense = slot->strides.count == 0
                           ? slot.value(last).bits == last
                           : slot.stride(last).constant == 1 && !slot.axis(last).is_variadic();
    nodes[node].options.layout = dense ? Layout::inner_contiguous : Layout::strided;
  }

  constexpr bool has_choices(u32 variable, const DType* types, size_t count) const {
    const Range own = symbols[variable].choices;
    for (u32 i = 0; i < own.count && i < count; ++i) {
      if (choices[own.first + i] != types[i]) return false;
    }
    return own.count == count;
  }

  // The slot of a list's item; null if the list's own is, or if that has no such item.
  constexpr const Node* item_of(const Node* node, u32 i) const {
    if (node == nullptr || !has_items(node->kind)) return nullptr;
    if (is_open(node->kind)) i = 0;
    return i < node->items.count ? &nodes[node->items.first + i] : nullptr;
  }

  // Valid until the next addition.
  constexpr Table table() const {
    return {nodes.data(),
            axes.data(),
            terms.data(),
            symbols.data(),
            choices.data(),
            literals.data(),
            conditions.data(),
            text.data(),
            {nodes.size(), axes.size(), terms.size(), symbols.size(), choices.size(),
             literals.size(), conditions.size(), text.size()},
            doc,
            scratch};
  }

  Buffer<Node> nodes;
  Buffer<Axis> axes;
  Buffer<Term> terms;
  Buffer<Symbol> symbols;
  Buffer<DType> choices;
  Buffer<Literal> literals;
  Buffer<Axis> conditions;
  Buffer<char> text;
  Range doc;
  Range scratch;
};

// The copy has everything at its old index, and no overloads.
TABI_SMALL inline Builder copy_of(const Table& table) {
  Builder copy;
  copy.nodes = {};
  copy.nodes.append(table.nodes, table.sizes.nodes);
  copy.axes.append(table.axes, table.sizes.axes);
  copy.terms.append(table.terms, table.sizes.terms);
  copy.symbols.append(table.symbols, table.sizes.symbols);
  copy.choices.append(table.choices, table.sizes.choices);
  copy.literals.append(table.literals, table.sizes.literals);
  copy.conditions.append(table.conditions, table.sizes.conditions);
  copy.text.append(table.text, table.sizes.text);
  copy.doc = table.doc;
  copy.scratch = table.scratch;
  return copy;
}

}  // namespace tabi::inline v3::detail
