// Any values through any two signatures: the caller's on the first line, and the callee's on the
// second. The bytes after them choose the arguments and the results.

#include <string>
#include <tabi/format.hpp>
#include <tabi/impl/bind/match.hpp>

#include "dice.hpp"
#include "oracle.hpp"

namespace test {
namespace {

Value anything(Dice& dice, int depth);

// Mostly what the slot takes. As results, dicts have no keys.
Value value_for(Slot slot, Dice& dice, bool keyed, int depth = 0) {
  if (dice.maybe(0, {1}) == 1 || slot->kind == Kind::any || depth > 6) return anything(dice, depth);
  if (slot->kind == Kind::null || (slot->optional && dice.roll(2) == 1)) return nullptr;
  if (slot->kind == Kind::array) return dice.tensor(slot);
  if (slot->kind == Kind::either)
    return value_for(slot[dice.roll(slot.size())], dice, keyed, depth + 1);
  if (slot->kind == Kind::dtype) return slot.choice_count() != 0 ? slot.choice(0) : dtype_of<i16>;
  if (slot->kind == Kind::string) return "text";
  if (slot->kind == Kind::handle) return Handle<int, "h">::make(1);
  if (slot->kind == Kind::scalar) {
    if (slot->dtype.code == kDLBool) return true;
    return is_float(slot->dtype) ? Value(1.5) : Value(dice.maybe(1, {-1, 200, 1LL << 40}));
  }
  List list;
  Dict dict;
  const bool has_keys = slot->kind == Kind::dict_of || (keyed && is_keyed(slot->kind));
  const size_t size = is_open(slot->kind) ? dice.roll(4) : slot.size();
  for (size_t i = 0; i < size; ++i) {
    const Value item = value_for(slot.item(i), dice, keyed, depth + 1);
    has_keys ? dict.set(is_open(slot->kind) ? std::to_string(i) : std::string(slot[i].name()), item)
             : list.push_back(item);
  }
  return has_keys ? Value(dict) : Value(list);
}

Value anything(Dice& dice, int depth) {
  switch (dice.roll(depth > 6 ? 7 : 10)) {
    case 1: return false;
    case 2: return dice.pick({0, -1, 255, INT64_MIN});
    case 3: return ~u64{0};
    case 4: return 1e300;
    case 5: return "\x1b[2J";
    case 6: return dice.tensor(slot_of<Ndarray<f32, Dyn>>());
    case 7: return List();
    case 8: return List{anything(dice, depth + 1), anything(dice, depth + 1)};
    case 9: return Dict{{"a", anything(dice, depth + 1)}};
    default: return nullptr;
  }
}

std::string_view take_line(std::span<const u8>& bytes) {
  const std::string_view rest(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  const std::string_view line = rest.substr(0, rest.find('\n'));
  bytes = bytes.subspan(line.size() + (line.size() < rest.size() ? 1 : 0));
  return line;
}

// With `spreads`, it gives the items of a lone record as its results.
Callee callee_for(const Signature& own, bool spreads, u64 flags, Dice& dice) {
  const Slot all = results_of(table_of(own));
  const Slot returned = spreads && is_lone_record(all) ? all[0] : all;
  const auto body = [own, returned, &dice](const TabiValue* args, TabiValue* results) {
    // Whatever reaches a callee fits its signature.
    const Ref<TabiError> error(check_args(table_of(own), nullptr, args, own.arg_count()));
    require(!error, error ? error->message : "");
    for (u32 i = 0; i < returned.size(); ++i) {
      Value result = value_for(returned[i], dice, false);
      Access::cell(result).leak_to(results[i]);
    }
  };
  return raw_callee(to_json(own).c_str(), returned.size(), body, flags);
}

}  // namespace

bool fuzz(std::span<const u8> bytes) {
  const Result<Signature> declared = parse_signature(take_line(bytes));
  const std::string_view second = take_line(bytes);
  const Result<Signature> own = second.empty() ? declared : parse_signature(second);
  if (!declared || !own) return false;

  Dice dice(bytes);
  const bool spreads = dice.roll(2) == 1 && own->overloads().empty();
  const u64 flags = dice.roll(2) * TABI_FUNCTION_SIGNLESS;
  std::vector<Callee> callees;
  for (const Signature& each : own->overloads().empty() ? std::vector{*own} : own->overloads())
    callees.push_back(callee_for(each, spreads, flags, dice));
  const Result<Callee> callee = overloaded(callees);
  if (!callee) return require_text(callee.error().what(), false), false;
  const Result<DynFunction> function = second.empty() && callees.size() > 1
                                           ? bind_function(*callee)
                                           : bind_function(*callee, *declared);
  if (!function) return require_text(function.error().what(), false), false;

  const Table& mine = table_of(*declared);
  std::vector<Value> args;
  std::vector<NamedValue> keywords;
  for (u32 i = 0; i < declared->arg_count(); ++i) {
    const Slot slot = args_of(mine)[i];
    const Value value = value_for(slot, dice, true);
    if (!slot->named || dice.roll(2) == 0) {
      args.push_back(value);
    } else if (!slot.has_default() || dice.roll(2) == 0) {
      keywords.emplace_back(slot.name(), value);
    }
  }
  DynFunction call = function->with(dice.roll(2) == 0 ? Convert::as_needed : Convert::never);
  if (dice.roll(4) == 1) {
    std::vector<Value> outputs(declared->result_count());
    for (u32 i = 0; i < outputs.size(); ++i)
      outputs[i] = value_for(results_of(mine)[i], dice, true);
    call = call.into(outputs);
  }
  const Result<std::vector<TensorSpec>> specs = call.infer(args, keywords);
  if (!specs) require_text(specs.error().what(), false);
  const Result<Value> result = call.call(args, keywords);
  require(specs || !result, outcome(specs));
  require(call.scratch_bytes(args, keywords) || !specs, "only scratch_bytes refuses");
  if (Result<PreparedCall> prepared = call.prepare(args, keywords)) {
    require(static_cast<bool>(specs), outcome(specs));
    if (!keywords.empty()) require_text(outcome(prepared->set({keywords[0]})), false);
    require_text(outcome((*prepared)()), false);
  }
  require_text(result ? fmt::format("{}", *result) : result.error().message(), false);
  return static_cast<bool>(result);
}

}  // namespace test
