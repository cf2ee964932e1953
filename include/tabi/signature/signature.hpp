#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "tabi/core/error.hpp"
#include "tabi/core/object.hpp"
#include "tabi/signature/json_writer.hpp"
#include "tabi/signature/plan.hpp"
#include "tabi/signature/text_writer.hpp"

namespace tabi::inline v3 {

class Signature;
class SignatureNode;
class DimExpr;

namespace detail {

const Table& table_of(const Signature& signature);
// What keeps that alive; null if it lives for ever.
const Ref<>& owner_of(const Signature& signature);

struct OwnedTable {
  TABI_SMALL explicit OwnedTable(Builder&& built)
      : builder(std::move(built)), table(make_plan(builder)) {
    cells.extend(table.sizes.literals);
    records.extend(table.sizes.literals);
    for (u32 i = 0; i < cells.size(); ++i) {
      const auto& [kind, items, bits] = table.literals[i];
      cells[i] = {kind, 0, {.integer = bits}};
      if (kind == TABI_STRING) records[i].string = {table.text + items.first, items.count};
      if (kind == TABI_LIST) records[i].list = {cells.data() + items.first, items.count};
      if (kind >= TABI_STRING) cells[i].as.record = &records[i];
    }
    table.cells = cells.data();
  }

  union Record {
    TabiString string;
    TabiList list;
  };

  Builder builder;
  Table table;
  Buffer<TabiValue> cells;
  Buffer<Record> records;
};

inline std::string take_string(const Text& text) {
  if (!text.complete()) raise(no_memory());
  return std::string(text.view());
}

}  // namespace detail

/// What a function takes and returns. It comes from `signature_of`, `parse_signature` or a
/// `DynFunction`. It is immutable and cheap to copy.
class Signature {
 public:
  // Without an owner, `table` lives for ever.
  Signature(detail::Unchecked /*tag*/, const detail::Table& table, detail::Ref<> owner = {})
      : table_(&table), owner_(std::move(owner)) {}
  Signature(detail::Unchecked /*tag*/, detail::Builder&& builder) {
    auto* box = new detail::Box<detail::OwnedTable>(std::move(builder));
    owner_ = detail::Ref<>(box);
    table_ = &box->value.table;
  }
  // With no move, none is ever left dangling.
  Signature(const Signature&) = default;
  Signature& operator=(const Signature&) = default;
  ~Signature() = default;

  std::size_t arg_count() const noexcept { return detail::args_of(*table_).size(); }
  std::size_t result_count() const noexcept { return detail::results_of(*table_).size(); }

  /// These give the signature as a tree to walk.
  TABI_COLD_API std::vector<SignatureNode> args() const;
  /// @ditto
  TABI_COLD_API std::vector<SignatureNode> results() const;
  /// The conditions of every `Where`.
  TABI_COLD_API std::vector<DimExpr> conditions() const;

  /// It is empty if the function has no `Doc`.
  std::string doc() const { return std::string(table_->string(table_->doc)); }

  /// Whether an IREE declaration says `async`. Printing and comparing leave this out.
  bool is_async() const noexcept { return detail::args_of(*table_)->async; }
  /// The result that an IREE declaration says is written to this argument's buffer, or -1. Printing
  /// and comparing leave this out.
  int result_stored_in(std::size_t arg) const noexcept {
    return arg < arg_count() ? detail::args_of(*table_)[arg]->stores : -1;
  }

 private:
  friend const detail::Table& detail::table_of(const Signature& signature);
  friend const detail::Ref<>& detail::owner_of(const Signature& signature);

  const detail::Table* table_ = nullptr;
  detail::Ref<> owner_;
};

inline const detail::Table& detail::table_of(const Signature& signature) {
  return *signature.table_;
}

inline const detail::Ref<>& detail::owner_of(const Signature& signature) {
  return signature.owner_;
}

/// Writes the signature as JSON that loses nothing, in the format of docs/reflection.md.
/// `<tabi/typed.hpp>` is enough for this overload.
inline std::string to_json(const Signature& signature) {
  detail::Text text;
  detail::JsonWriter(text).signature(detail::table_of(signature));
  return detail::take_string(text);
}

/// A signature for people to read, such as `(f32[batch,4], scale: f32) -> f32[batch]`. It cannot be
/// parsed.
inline std::string to_string(const Signature& signature) {
  return detail::take_string(detail::Text() << detail::table_of(signature));
}

/// Whether they are equal in everything, including names and their order. Signatures that differ
/// may still bind.
inline bool operator==(const Signature& a, const Signature& b) { return to_json(a) == to_json(b); }

}  // namespace tabi::inline v3
