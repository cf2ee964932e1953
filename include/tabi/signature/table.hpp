// A signature as flat data. Descriptor types lower to it while compiling; parsers build it at run
// time. Everything that prints, matches or explains a signature reads this form.
#pragma once

#include <string_view>

#include "tabi/core/dtype.hpp"
#include "tabi/signature/buffer.hpp"
#include "tabi/signature/expression.hpp"
#include "tabi/signature/options.hpp"

namespace tabi::inline v2::detail {

enum class Kind : u8 {
  null,
  any,
  scalar,
  string,
  handle,
  array,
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
constexpr bool has_items(Kind kind) { return is_record(kind) || is_open(kind); }

enum : i32 { dynamic = -1, no_symbol = -1 };

// One dim of an array: a number, an expression, or any extent.
struct Axis {
  constexpr bool is_static() const { return constant != dynamic; }
  constexpr bool is_name() const { return terms.count == 1; }
  constexpr bool is_expression() const { return terms.count > 1; }

  i64 constant = dynamic;
  Range terms;  // none unless it has names
};

// A dim's name or a type variable. Each has one value throughout a call.
struct Symbol {
  Range name;     // text
  Range choices;  // of a type variable; none for any element type
  bool is_type = false;
};

// One slot: a parameter, a result, or an item of one.
struct Node {
  Kind kind = Kind::null;
  bool named = false;        // `name` counts, even if it is empty
  bool optional = false;     // it may be null
  bool owned = false;        // an argument's array or Any that the callee keeps; results always are
  bool any_rank = false;     // an array with any number of axes
  bool async = false;        // on the arguments of an IREE declaration
  bool raw = false;          // in such a declaration, storage that is a bare buffer and no view
  DType dtype;               // a scalar's or an element's; of zero bits for a variable, or for any
  Options options;           // an array's
  i32 variable = no_symbol;  // the symbol of an array's element type
  i32 stores = -1;           // in a declaration, the result that this argument is the storage for
  Range name;                // text
  Range label;               // text: a handle's type
  Range items;               // nodes, or an array's axes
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
  const char* text;
  u32 symbol_count;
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

// Whether `test` holds for the slot or for any inside it.
template <class Test>
TABI_OUTLINE constexpr bool any_slot(Slot slot, Test test) {
  if (test(slot)) return true;
  for (u32 i = 0; has_items(slot->kind) && i < slot.size(); ++i) {
    if (any_slot(slot[i], test)) return true;
  }
  return false;
}

constexpr bool has_keys(Slot root) {
  return any_slot(root, [](Slot slot) { return is_keyed(slot->kind); });
}

constexpr bool has_expressions(Slot root) {
  return any_slot(root, [](Slot slot) {
    for (u32 i = 0; slot->kind == Kind::array && i < slot.size(); ++i) {
      if (slot.axis(i).is_expression()) return true;
    }
    return false;
  });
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

  constexpr u32 add_dim(std::string_view name) {
    const Symbol symbol{add_text(name), {}, false};
    return symbols.append(&symbol, 1).first;
  }

  constexpr Axis add_axis(Expression dim) { return {dynamic, terms.append(dim.terms, dim.size)}; }
  constexpr Axis add_axis(u32 symbol) {
    const Term name{Op::name, symbol, 0};
    return add_axis({&name, 1});
  }

  constexpr u32 add_variable(std::string_view name, const DType* types, size_t count) {
    const Symbol symbol{add_text(name), choices.append(types, count), true};
    return symbols.append(&symbol, 1).first;
  }

  constexpr bool has_choices(u32 variable, const DType* types, size_t count) const {
    const Range own = symbols[variable].choices;
    for (u32 i = 0; i < own.count && i < count; ++i) {
      if (choices[own.first + i] != types[i]) return false;
    }
    return own.count == count;
  }

  // Valid until the next addition.
  constexpr Table table() const {
    return {nodes.data(),   axes.data(), terms.data(),  symbols.data(),
            choices.data(), text.data(), symbols.size()};
  }

  Buffer<Node> nodes;
  Buffer<Axis> axes;
  Buffer<Term> terms;
  Buffer<Symbol> symbols;
  Buffer<DType> choices;
  Buffer<char> text;
};

}  // namespace tabi::inline v2::detail
