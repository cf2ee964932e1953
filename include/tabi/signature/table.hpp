// A signature as flat data. Descriptor types lower to it while compiling; parsers build it at run
// time. Everything that prints, matches or explains a signature reads this form.
#pragma once

#include <string_view>
#include <utility>

#include "tabi/core/dtype.hpp"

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

// From the strictest to the loosest.
enum class Layout : u8 { row_major, inner_contiguous, strided };
enum class DeviceRule : u8 { host, cuda, any };

struct Options {
  bool writable = false;
  Layout layout = Layout::row_major;
  DeviceRule device = DeviceRule::host;
  u32 alignment = 0;  // beyond the element's own

  friend constexpr bool operator==(const Options&, const Options&) = default;
};

constexpr bool is_valid_alignment(u64 bytes) {
  return bytes != 0 && (bytes & (bytes - 1)) == 0 && bytes <= (1U << 30);
}

// Part of one of a Table's arrays.
struct Range {
  u32 first = 0;
  u32 count = 0;
};

enum : i32 { dynamic = -1, no_symbol = -1 };

// The sum of `constant` and the dims in `terms`. With no terms, `constant` may be `dynamic`.
struct Axis {
  i64 constant = dynamic;
  Range terms;

  constexpr bool is_static() const { return terms.count == 0 && constant != dynamic; }
  constexpr bool is_name() const { return terms.count == 1 && constant == 0; }
  constexpr bool is_sum() const { return terms.count != 0 && !is_name(); }
};

// A dim name or a type variable.
struct Symbol {
  Range name;
  Range choices;  // none: any element type
  bool is_type = false;
};

struct Node {
  Kind kind = Kind::null;
  bool named = false;
  bool optional = false;
  bool owned = false;  // on the arrays and Anys of arguments only; results always are
  bool any_rank = false;
  bool async = false;  // on the arguments of a declaration
  bool raw = false;    // in a declaration, storage that is a bare buffer and no view
  DType dtype;         // of zero bits for an array of a type variable, or of anything
  Options options;
  i32 variable = no_symbol;
  i32 stores = -1;  // in a declaration, the result that this argument is the storage for
  Range name;
  Range label;  // a handle's type
  Range items;  // nodes, or an array's axes
};

struct Table {
  const Node* nodes;  // the arguments, the results, then the rest
  const Axis* axes;
  const u32* terms;  // symbols
  const Symbol* symbols;
  const DType* choices;
  const char* text;
  u32 symbol_count;

  constexpr std::string_view string(Range range) const { return {text + range.first, range.count}; }
  constexpr u32 term(const Axis& axis, u32 i) const { return terms[axis.terms.first + i]; }
  constexpr std::string_view symbol_name(u32 symbol) const { return string(symbols[symbol].name); }
};

// A node, and the table that it refers to.
struct Slot {
  const Table* table;
  const Node* node;

  constexpr const Node* operator->() const { return node; }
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
  constexpr DType choice(u32 i) const {
    return has_variable() ? table->choices[table->symbols[variable()].choices.first + i]
                          : node->dtype;
  }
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
constexpr bool any_slot(Slot slot, Test test) {
  if (test(slot)) return true;
  for (u32 i = 0; has_items(slot->kind) && i < slot.size(); ++i) {
    if (any_slot(slot[i], test)) return true;
  }
  return false;
}

constexpr bool has_keys(Slot root) {
  return any_slot(root, [](Slot slot) { return is_keyed(slot->kind); });
}

constexpr bool has_sums(Slot root) {
  return any_slot(root, [](Slot slot) {
    for (u32 i = 0; slot->kind == Kind::array && i < slot.size(); ++i) {
      if (slot.axis(i).is_sum()) return true;
    }
    return false;
  });
}

// A std::vector that works while compiling with every supported library, at less cost to include.
template <class T>
class Buffer {
 public:
  constexpr Buffer() = default;
  constexpr Buffer(const Buffer& other) { append(other.data_, other.size_); }
  constexpr Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)),
        size_(std::exchange(other.size_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  Buffer& operator=(Buffer) = delete;
  constexpr ~Buffer() { delete[] data_; }

  constexpr T* data() const { return data_; }
  constexpr u32 size() const { return size_; }
  constexpr T& operator[](u32 i) const { return data_[i]; }

  constexpr Range extend(size_t count) {
    const Range added{size_, static_cast<u32>(count)};
    if (added.count > capacity_ - size_) {
      T* data = new T[(2 * (size_ + count)) + 8]();
      for (u32 i = 0; i < size_; ++i) data[i] = data_[i];
      delete[] std::exchange(data_, data);
      capacity_ = (2 * (size_ + added.count)) + 8;
    }
    size_ += added.count;
    return added;
  }

  constexpr Range append(const T* values, size_t count) {
    const Range added = extend(count);
    for (u32 i = 0; i < added.count; ++i) data_[added.first + i] = values[i];
    return added;
  }

 private:
  T* data_ = nullptr;
  u32 size_ = 0;
  u32 capacity_ = 0;
};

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
  Buffer<u32> terms;
  Buffer<Symbol> symbols;
  Buffer<DType> choices;
  Buffer<char> text;
};

}  // namespace tabi::inline v2::detail
