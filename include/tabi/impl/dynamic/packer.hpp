// From Values to the cells of a signature. It settles keys, keywords and what to convert; whatever
// else is wrong it passes on, for the same Checker that the typed path has.
#pragma once

#include <span>
#include <string_view>

#include "tabi/call/into_call.hpp"
#include "tabi/call/store_owned.hpp"
#include "tabi/core/suggest.hpp"
#include "tabi/core/value.hpp"
#include "tabi/dynamic/keyword_args.hpp"
#include "tabi/impl/call/reinterpret_sign.hpp"
#include "tabi/impl/dynamic/converter.hpp"
#include "tabi/impl/dynamic/plan.hpp"
#include "tabi/impl/reflect/source.hpp"

namespace tabi::inline v3::detail {

class Packer {
 public:
  struct Rules {
    Converter* converter = nullptr;  // null: no array is converted
    bool signless = false;
    bool outputs = false;      // the values are buffers for results
    bool has_data = true;      // as in Side
    bool keeps_rest = false;   // of the results, which have no buffer
    bool has_keys = true;      // false if each SDict comes as the list of its values
    bool tentative = false;    // it only puts each value in its place, for the callee to judge
    bool keeps_kinds = false;  // no integer becomes a float, and no name an element type
  };

  Packer(const Plan& plan, Arena& arena, Rules rules) : plan_(plan), arena_(arena), rules_(rules) {}

  // Makes `out` a list for the record `root`.
  TABI_INLINE TabiError* call(Slot root, std::span<const Value> args, const KeywordArgs& keywords,
                              TabiValue& out, const char* label) {
    const Path path{label, nullptr};
    if (args.size() > root.size()) return refuse_count(root, args.size(), path);
    TabiValue* cells = arena_.container(out, TABI_LIST, 0, root.size());
    if (cells == nullptr) return no_memory();
    const bool all_stay = rules_.tentative && !root->rule.has_keys;
    for (size_t i = 0; i < args.size(); ++i) {
      cells[i] = Access::cell(args[i]).raw();
      if (all_stay) continue;
      if (TabiError* error = item(root, i, Access::cell(args[i]).raw(), cells, path)) return error;
    }
    if (args.size() == root.size() && keywords.empty()) [[likely]] {
      return nullptr;
    }
    return by_keyword(root, args.size(), keywords, out, path);
  }

  // `out` borrows from `in` and from the arena. It is `in` itself if that needs no change.
  TABI_INLINE TabiError* value(Slot slot, const TabiValue& in, TabiValue& out, const Path& path) {
    return stays(slot, in) ? (out = in, nullptr) : change(slot, in, out, path);
  }

 private:
  // Marks a cell that has no value yet.
  enum : u32 { unset = ~0U };

  TABI_INLINE TabiError* item(Slot parent, size_t index, const TabiValue& in, TabiValue* cells,
                              const Path& path, const TabiValue* key = nullptr) {
    const Slot slot = parent.item(index);
    if (stays(slot, in)) return cells[index] = in, nullptr;
    const Trail trail{path.trail, {parent, index}, key};
    return change(slot, in, cells[index], {path.label, &trail});
  }

  TABI_INLINE bool stays(Slot slot, const TabiValue& in) const {
    return rules_.tentative ? !slot->rule.has_keys : !rules_.outputs && is_ready(slot, in);
  }

  static bool is_int(const TabiValue& cell) {
    return cell.kind == TABI_INT || cell.kind == TABI_UINT;
  }

  // Whether it is unsigned, and suits the signless slot once it is read as signed.
  bool needs_other_sign(Slot slot, const TabiValue& in) const {
    if (!rules_.signless || slot->dtype.code != kDLInt || slot->dtype.bits == 0) return false;
    const DType twin(kDLUInt, slot->dtype.bits);
    if (slot->kind == Kind::array) return in.kind == TABI_TENSOR && twin == in.as.tensor->dtype;
    return is_int(in) && !is_in_range(in, in.kind, slot->dtype) && is_in_range(in, in.kind, twin);
  }

  TABI_OUTLINE bool is_ready(Slot slot, const TabiValue& in) const {
    if (slot->kind == Kind::array) {
      if (needs_other_sign(slot, in)) return false;
      if (rules_.converter == nullptr) return true;
      if (in.kind == TABI_TENSOR) return !needs_conversion(slot, in);
      return slot->options.writable || !(is_number(in) || in.kind == TABI_LIST);
    }
    if (slot->kind == Kind::scalar) {
      return !(is_float(slot->dtype) && is_int(in)) && !needs_other_sign(slot, in);
    }
    if (!has_children(slot->kind)) return slot->kind != Kind::dtype || in.kind != TABI_STRING;
    return (in.kind == TABI_NULL && slot->optional) || are_ready(slot, in);
  }

  TABI_OUTLINE bool are_ready(Slot slot, const TabiValue& in) const {
    if (!is_well_formed(in)) return true;
    if (is_keyed(slot->kind) ||
        (is_record(slot->kind) ? in.kind == TABI_DICT : slot->kind == Kind::either))
      return false;
    if (in.kind != slot->rule.cell_kind) return true;
    const TabiList& list = *in.as.list;
    if (is_record(slot->kind) && list.size != slot.size()) return !can_be_padded(slot, list.size);
    const size_t step = in.kind == TABI_DICT ? 2 : 1;
    for (size_t i = step - 1; i < list.size; i += step) {
      if (!is_ready(slot.item(i), list.items[i])) return false;
    }
    return true;
  }

  static bool can_be_padded(Slot record, size_t size) {
    for (size_t i = size; i < record.size(); ++i) {
      if (!record[i].may_be_left_out()) return false;
    }
    return size <= record.size();
  }

  TABI_OUTLINE TabiError* change(Slot slot, const TabiValue& in, TabiValue& out, const Path& path) {
    out = in;
    if (rules_.outputs && !slot->rule.takes_buffers) {
      if (in.kind == TABI_NULL) return capture(slot, out);
      return refuse_value(ErrorCode::type, Text() << path,
                          Text() << "must be null, because the signature has no array there", slot,
                          in);
    }
    if (has_items(slot->kind)) {
      TabiError* error =
          in.kind == TABI_NULL && slot->optional ? nullptr : container(slot, in, out, path);
      if (rules_.outputs) out.flags |= in.flags & TABI_IN_PLACE;
      return error;
    }
    if (rules_.outputs) return nullptr;
    if (slot->kind == Kind::either) return either(slot, in, out, path);
    if (rules_.keeps_kinds && !needs_other_sign(slot, in)) return nullptr;
    if (slot->kind == Kind::dtype) return dtype(slot, in, out, path);
    if (needs_other_sign(slot, in)) {
      TabiValue relabelled;
      return reinterpret_sign(slot->dtype, in, relabelled, arena_)
                 ? value(slot, relabelled, out, path)
                 : no_memory();
    }
    if (slot->kind == Kind::array) return rules_.converter->defer(slot, in, out, path);
    set_scalar(out, in.kind == TABI_INT ? static_cast<f64>(in.as.integer)
                                        : static_cast<f64>(in.as.uinteger));
    return nullptr;
  }

  TABI_COLD static TabiError* dtype(Slot slot, const TabiValue& in, TabiValue& out,
                                    const Path& path) {
    const DType named = is_well_formed(in) ? dtype_spelled(string_in(in)) : DType();
    if (named.bits != 0) return set_dtype(out, named), nullptr;
    if (!is_well_formed(in)) return nullptr;
    return refuse_value(ErrorCode::type, Text() << path,
                        Text() << R"(must be an element type, or a name such as "f16", found )"
                               << Quoted{string_in(in).substr(0, 60)},
                        slot, in);
  }

  // For the first alternative that takes the value as it is; or else, of those that take it once
  // converted, the one that loses least. Each is judged on its own here; the callee chooses with
  // the whole call in view.
  TABI_SMALL TabiError* either(Slot slot, const TabiValue& in, TabiValue& out, const Path& path) {
    Ref<TabiError> of_keys;
    Slot best{};
    Loss least;
    // A container whose numbers alone must change comes before one whose arrays must.
    enum Try : u8 { as_it_is, with_other_numbers, converted };
    for (const Try each : {as_it_is, with_other_numbers, converted}) {
      if (each == with_other_numbers && !is_container(in)) continue;
      const bool converts = each == converted;
      for (u32 i = 0; i < slot.size(); ++i) {
        Converter trial(arena_);
        Rules rules = rules_;
        rules.converter = converts && rules_.converter != nullptr ? &trial : nullptr;
        rules.keeps_kinds = each == as_it_is;
        TabiValue cell;
        const Ref<TabiError> error(Packer(plan_, arena_, rules).value(slot[i], in, cell, path));
        if (error && error->code == TABI_ERROR_NO_MEMORY) return no_memory();
        if (error && !of_keys && is_keyed(slot[i]->kind) && in.kind == TABI_DICT) of_keys = error;
        if (error || !fits_alone({"", Role::unconverted, slot[i], &cell, rules_.has_data}))
          continue;
        if (!converts) return out = cell, nullptr;
        const Loss loss = trial.loss();
        if (best.node == nullptr || loss.is_less_than(least)) best = slot[i], least = loss;
      }
    }
    return best.node != nullptr ? value(best, in, out, path) : of_keys.leak();
  }

  TabiError* container(Slot slot, const TabiValue& in, TabiValue& out, const Path& path) {
    const bool record = is_record(slot->kind);
    if (in.kind == TABI_DICT && record && (is_keyed(slot->kind) || !plan_.names(slot).empty())) {
      return by_key(slot, in, out, path);
    }
    if (is_keyed(slot->kind) && rules_.has_keys) {
      return refuse_value(ErrorCode::type, Text() << path,
                          Text() << "must be a dict, found " << kind_name(in.kind), slot, in);
    }
    if (in.kind != slot->rule.cell_kind || (record && !can_be_padded(slot, in.as.list->size))) {
      return nullptr;
    }

    const TabiList& list = *in.as.list;
    const size_t size = record ? slot.size() : list.size;
    TabiValue* cells = arena_.container(out, in.kind, 0, size);
    if (cells == nullptr) return no_memory();
    for (size_t i = 0; i < size; ++i) {
      const TabiValue* key = in.kind == TABI_DICT ? &list.items[i] : nullptr;
      if (key != nullptr) cells[i++] = *key;
      if (TabiError* error = i < list.size ? item(slot, i, list.items[i], cells, path, key)
                                           : left_out(slot, i, cells, path)) {
        return error;
      }
    }
    return nullptr;
  }

  TabiError* left_out(Slot record, size_t index, TabiValue* cells, const Path& path) {
    if (is_kept(record)) return capture(record[index], cells[index]);
    if (record[index].has_default()) return cells[index] = record[index].default_cell(), nullptr;
    return item(record, index, TabiValue{}, cells, path);
  }

  // Keys and keywords

  TabiValue* unset_cells(TabiValue& out, size_t size) {
    TabiValue* cells = arena_.container(out, TABI_LIST, 0, size);
    for (size_t i = 0; cells != nullptr && i < size; ++i) cells[i].kind = unset;
    return cells;
  }

  // Both are sorted, so they are walked side by side.
  TABI_INLINE TabiError* by_key(Slot slot, const TabiValue& in, TabiValue& out, const Path& path) {
    const TabiList& dict = *in.as.list;
    const bool is_full = dict.size == 2 * size_t{slot.size()};
    TabiValue* cells =
        is_full ? arena_.container(out, TABI_LIST, 0, slot.size()) : unset_cells(out, slot.size());
    if (cells == nullptr) return no_memory();
    const std::span<const NamedItem> names = plan_.names(slot);
    auto name = names.begin();
    for (size_t i = 0; i < dict.size; i += 2, ++name) {
      if (dict.items[i].kind != TABI_STRING || !is_well_formed(dict.items[i]))
        return refuse_key(slot, in, path);
      const std::string_view key = string_in(dict.items[i]);
      while (name != names.end() && !name->is(key)) ++name;
      if (name == names.end()) return refuse_unknown("key", key, slot, {}, in, path);
      if (TabiError* error = item(slot, name->index, dict.items[i + 1], cells, path)) return error;
    }
    return is_full ? nullptr : fill_gaps("key", slot, 0, cells, in, path);
  }

  TABI_OUTLINE TabiError* by_keyword(Slot root, size_t positional, const KeywordArgs& keywords,
                                     const TabiValue& out, const Path& path) {
    TabiValue* cells = out.as.list->items;
    for (size_t i = positional; i < root.size(); ++i) cells[i].kind = unset;

    // A trailing Kwargs that is not given by position takes the other keywords.
    TabiValue* rest = nullptr;
    if (positional < root.size() && root[root.size() - 1]->kind == Kind::kwargs) {
      rest = unset_cells(cells[root.size() - 1], root[root.size() - 1].size());
      if (rest == nullptr) return no_memory();
    }
    for (size_t i = 0; i < keywords.size(); ++i) {
      const std::string_view name = keywords.name(i);
      const NamedItem* found = plan_.find(root, name);
      TabiError* error =
          found != nullptr && cells[found->index].kind == unset
              ? item(root, found->index, keywords.cell(i), cells, path)
              : other_keyword(root, positional, name, keywords.cell(i), rest, out, path);
      if (error != nullptr) return error;
    }
    if (TabiError* error = fill_gaps("keyword", root, positional, cells, out, path)) return error;
    if (rest == nullptr) return nullptr;
    const u32 last = root.size() - 1;
    const Trail trail{nullptr, {root, last}, nullptr};
    return fill_gaps("keyword", root[last], 0, rest, cells[last], {path.label, &trail});
  }

  // One that no free parameter has. `rest` has the cells of the Kwargs, or is null.
  TABI_OUTLINE TabiError* other_keyword(Slot root, size_t positional, std::string_view name,
                                        const TabiValue& in, TabiValue* rest, const TabiValue& out,
                                        const Path& path) {
    const Slot kwargs = rest != nullptr ? root[root.size() - 1] : Slot{};
    const NamedItem* own = plan_.find(root, name);
    const NamedItem* found = own == nullptr && rest != nullptr ? plan_.find(kwargs, name) : nullptr;
    if (own == nullptr && found == nullptr)
      return refuse_unknown("keyword", name, root, kwargs, out, path);
    if (found != nullptr && rest[found->index].kind == unset) {
      const Trail trail{nullptr, {root, root.size() - 1}, nullptr};
      return item(kwargs, found->index, in, rest, {path.label, &trail});
    }
    const bool by_position = own != nullptr && own->index < positional;
    return refuse(root, out, path,
                  Text() << "repeated keyword " << Quoted{name}
                         << (by_position ? ", which was also given by position" : ""));
  }

  // Of the cells from `first` on.
  TABI_INLINE TabiError* fill_gaps(const char* noun, Slot record, size_t first, TabiValue* cells,
                                   const TabiValue& given, const Path& path) {
    for (size_t i = first; i < record.size(); ++i) {
      if (cells[i].kind != unset) continue;
      if (record[i].has_default()) {
        cells[i] = record[i].default_cell();
      } else if (TabiError* error = fill_gap(noun, record, i, cells, given, path)) {
        return error;
      }
    }
    return nullptr;
  }

  TABI_OUTLINE TabiError* fill_gap(const char* noun, Slot record, size_t i, TabiValue* cells,
                                   const TabiValue& given, const Path& path) {
    if (record[i]->optional || is_kept(record) ||
        (rules_.outputs && !record[i]->rule.takes_buffers))
      return left_out(record, i, cells, path);
    if (record[i]->named)
      return refuse(record, given, path,
                    Text() << "missing " << noun << ' ' << Quoted{record[i].name()});
    return refuse(
        record, given, path,
        Text() << "missing " << (record->kind == Kind::args ? "argument " : "item ") << i);
  }

  // Outputs

  bool is_kept(Slot record) const { return rules_.keeps_rest && record->kind == Kind::results; }

  // IntoCall will put the result itself in `cell`.
  TabiError* capture(Slot slot, TabiValue& cell) {
    struct Capture {
      Assignment assignment;
      Slot slot;
      TabiValue* cell;
      Arena* arena;
    };
    auto* made = arena_.take<Capture>();
    if (made == nullptr) return no_memory();
    const auto assign = [](void* target, const TabiValue& result) {
      const Capture& self = *static_cast<const Capture*>(target);
      TabiValue kept{};
      const bool whole = store_owned(self.slot, result, kept);
      return self.arena->hold(Cell(kept), *self.cell) && whole;
    };
    *made = {{made, assign}, slot, &cell, &arena_};
    set_pointer(cell, Assignment::kind, 0, &made->assignment);
    return nullptr;
  }

  // Refusals

  TABI_COLD static TabiError* refuse(Slot record, const TabiValue& given, const Path& path,
                                     const Text& cause) {
    return refuse_value(ErrorCode::arity, Text() << path, cause, record, given);
  }

  TABI_COLD static TabiError* refuse_key(Slot record, const TabiValue& given, const Path& path) {
    return refuse_value(ErrorCode::malformed, Text() << path, Text() << "keys must be strings",
                        record, given);
  }

  TABI_COLD static TabiError* refuse_count(Slot root, size_t found, const Path& path) {
    return refuse(root, {}, path,
                  Text() << "must have at most " << Count{root.size(), "positional value"}
                         << ", found " << found);
  }

  TABI_COLD TabiError* refuse_unknown(const char* noun, std::string_view name, Slot record,
                                      Slot more, const TabiValue& given, const Path& path) const {
    Suggestion suggestion(name);
    for (const Slot each : {record, more}) {
      if (each.node == nullptr) continue;
      for (const NamedItem& known : plan_.names(each)) suggestion.consider(known.name);
    }
    return refuse(record, given, path,
                  Text() << "unknown " << noun << ' ' << Quoted{name} << suggestion);
  }

  const Plan& plan_;
  Arena& arena_;
  Rules rules_;
};

}  // namespace tabi::inline v3::detail
