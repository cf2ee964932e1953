#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tabi/core/error.hpp"
#include "tabi/core/object.hpp"
#include "tabi/signature/table.hpp"

namespace tabi::inline v3 {

class Signature;
class SignatureNode;
class DimExpr;

namespace detail {

const Table& table_of(const Signature& signature);
// What keeps that alive; null if it lives for ever.
const Ref<>& owner_of(const Signature& signature);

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
  TABI_COLD_API Signature(detail::Unchecked tag, detail::Builder&& builder,
                          std::span<const Signature> overloads = {});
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

  /// The array of each `Scratch`.
  TABI_COLD_API std::vector<SignatureNode> scratch() const;
  /// The signature of each overload, in order, or none if the function has no overloads. The rest
  /// of this one then says only what they have in common.
  TABI_COLD_API std::vector<Signature> overloads() const;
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

/// Writes the signature as JSON that keeps all that `==` compares, in the format of
/// docs/reference/rules/reflection.md.
/// `<tabi/typed.hpp>` is enough for this overload.
TABI_COLD_API std::string to_json(const Signature& signature);

/// A signature for people to read, such as `(f32[batch,4], scale: f32) -> f32[batch]`. It cannot be
/// parsed.
TABI_COLD_API std::string to_string(const Signature& signature);

/// Whether they are equal in everything, including names and their order. Signatures that differ
/// may still bind.
inline bool operator==(const Signature& a, const Signature& b) { return to_json(a) == to_json(b); }

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/signature/signature.hpp"
#endif
