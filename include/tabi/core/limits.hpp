// The limits in docs/reference/rules/calls.md.
#pragma once

#include "tabi/core/text.hpp"

namespace tabi::inline v3::detail {

enum : int { max_rank = 64, max_depth = 64 };

// Of slots for which a typed call has code of their own. More are left to the Checker.
enum : int { max_unrolled = 32 };

// Of a signature that is parsed.
enum : u32 {
  max_reflection_bytes = 16U << 20U,
  max_json_values = 1U << 21U,
  max_slots = 1U << 20U,
  max_args = 1U << 16U,  // and results
  max_variables = 256,
  max_expressions = 256,  // that differ; and as many conditions
};

// Of any signature.
enum : u32 { max_operands = 128, max_expression_depth = 32, max_alternatives = 32 };
// Of one name.
enum : u32 { max_overloads = 64 };

// A MayAlias lists positions below this.
enum : u32 { max_alias_positions = 64 };

// Of a dim that is given in terms of the arguments.
enum : u32 { max_solved_terms = 1024 };
// Of a search: for an unknown that cannot be solved for, or for two elements that overlap.
enum : int { max_search_steps = 1 << 14 };

// Of a value that no signature bounds. A list counts each time that it appears, since a few lists
// that share their items can stand for more than any walk would finish.
enum : u32 { max_items = 1U << 24U, max_listed_elements = 1U << 28U };

// One pass over such a value.
struct Walk {
  size_t items_left = max_items;
};

// How far down a Walk is.
class Depth {
 public:
  Depth(Walk& walk, int level = 0) : walk_(&walk), level_(level) {}
  Depth(Walk&& walk) : Depth(walk) {}

  // Whether a container of `items` here is within the limits, which it then counts against.
  bool admits(size_t items) const {
    if (level_ >= max_depth || items > walk_->items_left) return false;
    walk_->items_left -= items;
    return true;
  }
  Depth inner() const { return {*walk_, level_ + 1}; }

 private:
  Walk* walk_;
  int level_;
};

struct TooDeep {};

TABI_COLD void print(Text& out, TooDeep /*tag*/) {
  out << "must nest at most " << +max_depth << " levels deep and hold at most " << +max_items
      << " items in all, found more, or a list that contains itself";
}

}  // namespace tabi::inline v3::detail
