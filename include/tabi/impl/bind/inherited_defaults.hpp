// A declared Optional that a call leaves out stands for the callee's default.
#pragma once

#include <utility>

#include "tabi/check/check.hpp"
#include "tabi/impl/bind/mapping.hpp"
#include "tabi/impl/signature/defaults.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

// Changes `declared` only if it gets a default. `args` makes the callee's arguments from its own.
TABI_SMALL inline TabiError* inherit_defaults(Signature& declared, const Table& callee,
                                              const Mapping& args) {
  const Table& table = table_of(declared);
  Builder copy;
  bool inherits = false;
  for (u32 i = 0; i < args_of(callee).size(); ++i) {
    const Slot theirs = args_of(callee)[i];
    const Mapping* item = args.is_direct() ? nullptr : &args.items[i];
    if (!theirs.has_default() || (item != nullptr && item->path.size() == 0)) continue;
    const u32 argument = item != nullptr ? item->path[0].index : i;
    Slot mine = args_of(table)[argument];
    for (u32 step = 1; item != nullptr && step < item->path.size(); ++step)
      mine = mine.item(item->path[step].index);
    if (!takes_default(mine, theirs)) continue;

    const bool is_as_declared =
        item == nullptr || (item->op == Mapping::Op::pass && item->path.size() == 1);
    if (!is_as_declared || Ref(check_value({"", Role::item, mine, &theirs.default_cell()}))) {
      Text cause;
      cause << "is declared as " << Brief{mine} << ", which cannot stand for the callee's "
            << Brief{theirs};
      print_default(cause, theirs);
      return refuse_at(ErrorCode::signature, Text() << "args" << PathStep{args_of(callee), i},
                       cause << "; declare it as the callee does, or without Optional");
    }
    if (!std::exchange(inherits, true)) copy = copy_of(table);
    if (TabiError* error = add_default(copy, argument, theirs.default_cell())) return error;
  }
  if (inherits) declared = Signature({}, std::move(copy));
  return nullptr;
}

}  // namespace tabi::inline v3::detail
