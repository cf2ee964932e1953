// Reads dims and conditions, and gives each name its symbol.
#pragma once

#include <string_view>

#include "tabi/impl/reflect/tree_reader.hpp"
#include "tabi/impl/signature/name_index.hpp"

namespace tabi::inline v3::detail {

class DimReader : TreeReader {
 public:
  using TreeReader::TreeReader;

  u32 symbol(const Json& name, Symbol::Sort sort) {
    const auto [entry, added] = symbols_[static_cast<u8>(sort)].try_emplace(name.text);
    if (added) entry->second = out_.add_symbol(name.text, sort);
    return entry->second;
  }

  // Gives axis `at` of the table its dim.
  TABI_SMALL bool axis(u32 at, const Json& json) {
    if (json.is(Type::null)) return true;
    if (number(json) >= 0) return out_.axes[at].constant = number(json), true;
    if (!is_name(json) && !is_operation(json, false)) {
      return expected(json, "a dim: a whole number from 0 up, null, a name or a sum");
    }
    return expression(out_.axes[at], json);
  }

  TABI_SMALL bool dims(u32 at, const Json& json) {
    if (!has_operands(json, 1)) return false;
    if (!is_name(json.items[1])) return expected(json.items[1], "a name");
    out_.axes[at] = out_.add_axis(symbol(json.items[1], Symbol::Sort::dims));
    out_.axes[at].constant = variadic;
    return true;
  }

  // Once every slot has been read. The arguments have the symbols below `arg_symbols`.
  TABI_SMALL bool condition(const Json& json, u32 arg_symbols) {
    if (!is_name(json) && !is_operation(json, true)) return expected(json, "a condition or a name");
    const u32 known = is_name(json) ? arg_symbols : out_.symbols.size();
    Axis read;
    return expression(read, json) && is_bound(out_.conditions.push(read), known, json);
  }

  // From here on that name counts as bound. False if it has been used already.
  bool add_thread_count() {
    const auto [entry, added] =
        symbols_[static_cast<u8>(Symbol::Sort::dim)].try_emplace(thread_count_name);
    if (added) thread_count_ = entry->second = out_.add_symbol(thread_count_name);
    return added;
  }

  // Whether the dim has only symbols below `known`.
  bool is_bound(const Axis& dim, u32 known, const Json& at) {
    const Table table = out_.table();
    for (const Term& term : std::span(table.expression(dim).terms, dim.terms.count)) {
      if (term.op != Op::name || term.index < known || term.index == thread_count_) continue;
      return refuse(at, Text() << "no argument binds " << Quoted{table.symbol_name(term.index)});
    }
    return true;
  }

 private:
  // Op::name if it is no operation.
  static Op op_of(const Json& json) {
    const bool tagged =
        json.is(Type::array) && !json.items.empty() && json.items[0].is(Type::string);
    return tagged ? op_tagged(json.items[0].text) : Op::name;
  }
  static bool is_operation(const Json& json, bool condition) {
    return is_operator(op_of(json)) && is_condition(op_of(json)) == condition;
  }

  bool expression(Axis& out, const Json& json) {
    if (is_name(json)) return out = out_.add_axis(symbol(json, Symbol::Sort::dim)), true;
    Chain chain(op_of(json));
    if (!operation(chain, json, 1)) return false;
    out = out_.add_axis(chain.finish());
    return true;
  }

  TABI_SMALL bool operation(Chain& chain, const Json& json, u32 depth) {
    if (depth > max_expression_depth) {
      return source_.too_many(json.offset, {max_expression_depth, "nested operator"});
    }
    const Op op = op_of(json);
    const u8 count = operator_for(op).operands;
    if (count != 0 && !has_operands(json, count)) return false;
    if (op > Op::multiply && count == 0 && operands(json).size() < 2) {
      return refuse(json, Text() << json.items[0] << " takes 2 operands or more");
    }
    for (const Json& each : operands(json)) {
      if (!operand(chain, op, each, depth)) return false;
      if (chain.leaves() > max_operands) {
        return source_.too_many(each.offset, {max_operands, "operand"});
      }
    }
    return chain.has_names() ||
           refuse(json, Text() << "a " << json.items[0].text << " needs a name");
  }

  TABI_SMALL bool operand(Chain& chain, Op op, const Json& json, u32 depth) {
    if (!takes_name(op) && is_operation(json, takes_conditions(op))) {
      Chain inner(op_of(json));
      return operation(inner, json, depth + 1) &&
             (chain.add(inner.finish()) ||
              refuse(json, Text() << "the numbers in a dim must not overflow"));
    }
    if (takes_conditions(op)) return expected(json, "a condition");
    Term leaf{Op::number, 0, number(json)};
    if (is_name(json)) leaf = {Op::name, symbol(json, sort_under(op)), 0};
    if (takes_name(op) && !is_name(json)) return expected(json, "a name");
    return (leaf.number >= 0 && chain.add({&leaf, 1})) ||
           expected(json, "a name or a whole number from 0 up");
  }

  static Symbol::Sort sort_under(Op op) {
    if (op == Op::rank_of || op == Op::size_of) return Symbol::Sort::dims;
    return op == Op::bits_of ? Symbol::Sort::type : Symbol::Sort::dim;
  }

  NameIndex symbols_[3];  // by sort
  u32 thread_count_ = ~0U;
};

}  // namespace tabi::inline v3::detail
