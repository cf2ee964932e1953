// Matches the signature that a caller declares to a callee's. docs/binding.md has the rules.
// Throughout, "mine" is the declared slot and "theirs" is the callee's.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "tabi/check/compare.hpp"
#include "tabi/impl/bind/implication.hpp"
#include "tabi/impl/bind/mapping.hpp"
#include "tabi/impl/bind/unchecked_names.hpp"
#include "tabi/impl/signature/name_index.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v3::detail {

// One unnamed record as the only result, which an engine may spread over several.
inline bool is_lone_record(Slot results) {
  return results.size() == 1 && is_record(results[0]->kind) && !results[0]->named &&
         !results[0]->optional;
}

class Matcher {
 public:
  // With `some_calls`, the callee may refuse a null or a wide number that is declared.
  Matcher(const Table& declared, bool signless, bool some_calls = false)
      : declared_(declared), signless_(signless), some_calls_(some_calls) {}

  TABI_SMALL bool match(const Table& callee, Mapping& args, Mapping& results) {
    by_callee_ = Implication(declared_, callee);
    by_declared_ = Implication(callee, declared_);
    if (!match_slots(callee, args, results)) return false;
    callee_implies_ = callee_implies_ && by_callee_.holds_for_dims();
    declared_implies_ = declared_implies_callee() && by_declared_.holds_for_dims();
    const bool same_dims = callee_implies_ && declared_implies_;
    callee_implies_ = callee_implies_ && by_callee_.holds_for_conditions(same_dims);
    declared_implies_ = declared_implies_ && by_declared_.holds_for_conditions(same_dims);
    return true;
  }

  // Whether a call that fits the callee's signature is sure to fit the declared one.
  bool callee_implies_declared() const { return callee_implies_; }
  // The converse.
  bool declared_implies_callee() const { return declared_implies_ && trusted_; }
  // Whether arguments that are statically checked for the declared signature are so for the
  // callee's.
  bool allows_trusted_entry() const { return trusted_; }
  // Whether a checked callee's results have their lists where, and as, the caller needs them.
  bool lists_agree() const { return lists_agree_; }

  AssumedOrder assumed_order() const { return assumed_; }

  // The arrays that were paired: mine, and theirs.
  const Buffer<std::pair<Slot, Slot>>& arrays() const { return arrays_; }
  // The same for the items of records, of any kind.
  const Buffer<std::pair<Slot, Slot>>& pairs() const { return pairs_; }

  // Of the first difference.
  std::string_view path() const { return path_; }
  std::string_view cause() const { return cause_.view(); }

 private:
  // The way to one of my slots from the record that is being paired.
  struct Steps {
    void append_to(Buffer<PathIndex>& path) const {
      if (outer != nullptr) outer->append_to(path);
      path.push(last);
    }

    const Steps* outer;
    PathIndex last;
  };

  // The items of two records, being paired.
  struct Pairing {
    Slot mine;
    Slot theirs;
    Mapping& mapping;
    NameIndex names;    // theirs
    Buffer<u32> taken;  // theirs, as 1

    bool has_prefix(const std::string& name) const {
      const std::string prefix = name + '.';
      const auto next = names.lower_bound(prefix);
      return next != names.end() && next->first.starts_with(prefix);
    }
  };

  TABI_SMALL bool match_slots(const Table& callee, Mapping& args, Mapping& results) {
    path_ = "args";
    if (!items(args_of(declared_), args_of(callee), args)) return false;
    path_ = "results";
    in_results_ = true;
    const Slot mine = results_of(declared_);
    const Slot theirs = results_of(callee);
    if (is_lone_record(mine) && !is_nested_form(theirs, mine[0])) {
      results.op = Mapping::Op::gather;
      Mapping& record = results.items.push({});
      if (!items(mine[0], theirs, record, true)) return false;
      if (record.is_direct()) record.gather_each(theirs.size());
      return true;
    }
    if (is_lone_record(theirs) && !is_nested_form(mine, theirs[0])) {
      results.path.push({0, 1});
      return items(mine, theirs[0], results, true);
    }
    return items(mine, theirs, results, true);
  }

  // Whether `results` has `record` as one list, and not its items.
  static bool is_nested_form(Slot results, Slot record) {
    if (results.size() != 1) return false;
    const bool only_item = record.size() == 1 && record[0]->named && results[0]->named &&
                           record[0].name() == results[0].name();
    return !only_item && (has_items(results[0]->kind) || results[0]->kind == Kind::any);
  }

  template <class Mine, class Theirs>
  bool differ(std::string_view what, const Mine& mine, const Theirs& theirs) {
    cause_ << what << " is declared as " << mine << ", but the callee's is " << theirs;
    return false;
  }

  bool differ(std::string_view what, Slot mine, Slot theirs) {
    return differ(what, Brief{mine}, Brief{theirs});
  }

  void assume_order() { (in_results_ ? assumed_.of_results : assumed_.of_args) = true; }

  // Runs `match` with the path one step longer, and leaves it so on failure.
  template <class Match>
  bool inside(Slot parent, size_t index, Match match) {
    const size_t length = path_.size();
    path_ += take_string(Text() << PathStep{parent, index});
    if (!match()) return false;
    path_.resize(length);
    return true;
  }

  TABI_SMALL bool slot(Slot mine, Slot theirs, Mapping& mapping) {
    if (mine->owned && !theirs->owned) callee_implies_ = false;
    if (theirs->owned && !mine->owned) trusted_ = false;
    if (mine->kind == Kind::any || theirs->kind == Kind::any) {
      callee_implies_ = callee_implies_ && mine->kind == Kind::any;
      trusted_ = trusted_ && theirs->kind == Kind::any;
      if (in_results_ && has_items(mine->kind)) lists_agree_ = false;
      if (has_ordered_names(mine)) assume_order();
      // Only a dict's values travel, and nothing on the other side would say which is which.
      return !(mine->rule.has_keys || theirs->rule.has_keys) || differ("the type", mine, theirs);
    }
    const Slot from = in_results_ ? theirs : mine;
    const Slot to = in_results_ ? mine : theirs;
    if (theirs->optional && !mine->optional) callee_implies_ = false;
    if (mine->optional && !theirs->optional) declared_implies_ = false;
    if (from->optional && !to->optional && (in_results_ || !some_calls_))
      return differ("the type", mine, theirs);
    if (from->kind == Kind::null && to->optional) return true;
    return mine->kind == Kind::either || theirs->kind == Kind::either
               ? either(mine, theirs)
               : value(mine, theirs, mapping);
  }

  TABI_SMALL bool value(Slot mine, Slot theirs, Mapping& mapping) {
    const Slot to = in_results_ ? mine : theirs;
    if (has_items(mine->kind) && has_items(theirs->kind)) return container(mine, theirs, mapping);
    if (mine->kind != theirs->kind || mine.label() != theirs.label()) {
      return differ("the type", mine, theirs);
    }

    const bool signless = signless_ && mine->dtype.code == kDLUInt &&
                          theirs->dtype == DType(kDLInt, mine->dtype.bits);
    if (signless) {
      mapping.op = Mapping::Op::reinterpret_sign;
      mapping.dtype = to->dtype;
      callee_implies_ = false;
    }
    if (mine->kind == Kind::array) return array(mine, theirs, signless);
    return signless || leaf(mine, theirs);
  }

  TABI_SMALL bool leaf(Slot mine, Slot theirs) {
    // An Extent or a OneOf has no width of its own to speak of.
    const bool integers = is_integer(mine->dtype) && is_integer(theirs->dtype) &&
                          (says_more(mine) || says_more(theirs));
    // Each overload checks a number against its own width.
    const bool widths = !in_results_ && (some_calls_ || theirs.table->overload_count != 0) &&
                        mine->kind == Kind::scalar &&
                        cell_kind_of(*mine.node) == cell_kind_of(*theirs.node);
    if ((mine->dtype != theirs->dtype && !integers && !widths) || !share_value(mine, theirs) ||
        (mine->kind == Kind::dtype && !share_element(mine, theirs))) {
      return differ("the type", mine, theirs);
    }
    if (mine->dtype != theirs->dtype && !says_more(theirs)) trusted_ = false;
    callee_implies_ = callee_implies_ && leaf_proves(theirs, mine) && by_callee_.add(mine, theirs);
    declared_implies_ =
        declared_implies_ && leaf_proves(mine, theirs) && by_declared_.add(theirs, mine);
    return true;
  }

  // Whether a value that is declared read-only could fit an alternative that the callee writes.
  static bool may_be_written(Slot sent, Slot received) {
    if (sent->kind == Kind::any) return false;
    for (u32 i = 0; received->kind == Kind::either && i < received.size(); ++i) {
      if (may_be_written(sent, received[i])) return true;
    }
    if (sent->kind == Kind::array) {
      return received->kind == Kind::array && received->options.writable &&
             !sent->options.writable && conflict_of(sent, received).in == Conflict::In::nothing;
    }
    if (!has_items(sent->kind) || !has_items(received->kind) ||
        (is_record(sent->kind) && is_record(received->kind) && sent.size() != received.size()))
      return false;
    return !for_all(is_record(sent->kind) ? sent.size() : received.size(),
                    [&](u32 i) { return !may_be_written(sent.item(i), received.item(i)); });
  }

  // Each alternative that may be sent must suit one that is received, just as it is. A slot that is
  // no Either is its only alternative.
  TABI_SMALL bool either(Slot mine, Slot theirs) {
    const auto count = [](Slot slot) { return slot->kind == Kind::either ? slot.size() : 1; };
    const size_t length = path_.size();
    const auto suits = [&](u32 i, u32 j) {
      const Slot a = mine->kind == Kind::either ? mine[i] : mine;
      const Slot b = theirs->kind == Kind::either ? theirs[j] : theirs;
      Mapping mapping;
      const AssumedOrder before = assumed_;
      const bool direct =
          (a->optional || b->optional ? value(a, b, mapping) : slot(a, b, mapping)) &&
          mapping.is_direct();
      path_.resize(length);
      cause_.clear();
      if (!direct) assumed_ = before;
      return direct;
    };
    bool in_order = mine->kind == theirs->kind && mine.size() == theirs.size();
    for (u32 i = 0; in_order && i < mine.size(); ++i) in_order = suits(i, i);
    if (in_order) return true;

    const bool was_trusted = trusted_;
    for (u32 sent = 0; sent < count(in_results_ ? theirs : mine); ++sent) {
      bool received = false;
      for (u32 i = 0; !received && i < count(in_results_ ? mine : theirs); ++i)
        received = in_results_ ? suits(i, sent) : suits(sent, i);
      if (!received || (!in_results_ &&
                        may_be_written(mine->kind == Kind::either ? mine[sent] : mine, theirs))) {
        return differ("the type", mine, theirs);
      }
    }
    // Nothing is trusted of an Either.
    trusted_ = was_trusted && (in_results_ || theirs->kind == Kind::either);
    callee_implies_ = declared_implies_ = false;
    if (in_results_ && has_items(mine->kind)) lists_agree_ = false;
    return true;
  }

  // Arrays

  TABI_SMALL bool array(Slot mine, Slot theirs, bool signless) {
    const Conflict conflict = signless ? shape_conflict(mine, theirs) : conflict_of(mine, theirs);
    const u32 axis = conflict.axis;
    switch (conflict.in) {
      case Conflict::In::nothing: break;
      case Conflict::In::element: return differ("the element type", Choices{mine}, Choices{theirs});
      case Conflict::In::rank:
        return mine->any_rank || theirs->any_rank ? differ("the shape", mine, theirs)
                                                  : differ("the rank", mine.size(), theirs.size());
      case Conflict::In::extent:
        return differ("axis " + std::to_string(axis), mine.axis(axis).constant, conflict.other);
      case Conflict::In::device:
        return differ("the device",
                      option_word(device_shift, static_cast<u64>(mine->options.device)),
                      option_word(device_shift, static_cast<u64>(theirs->options.device)));
    }
    if (mine->options.writable != theirs->options.writable &&
        mine->options.writable == in_results_) {
      return in_results_ ? differ("the array", "Writable", "read-only")
                         : differ("the array", "read-only", "Writable");
    }
    callee_implies_ = callee_implies_ && array_proves(theirs, mine) && by_callee_.add(mine, theirs);
    if (!array_proves(mine, theirs)) (in_results_ ? declared_implies_ : trusted_) = false;
    declared_implies_ = declared_implies_callee() && by_declared_.add(theirs, mine);
    arrays_.push({mine, theirs});
    return true;
  }

  // Containers

  TABI_SMALL bool container(Slot mine, Slot theirs, Mapping& mapping) {
    if (is_keyed(mine->kind) != is_keyed(theirs->kind) ||
        (mine->kind == Kind::dict_of) != (theirs->kind == Kind::dict_of)) {
      return differ("the type", mine, theirs);
    }
    if (is_record(mine->kind) && is_record(theirs->kind)) return items(mine, theirs, mapping);

    const bool open = is_open(mine->kind) && is_open(theirs->kind);
    if (is_record(mine->kind)) callee_implies_ = false;
    if (is_record(mine->kind) && in_results_) lists_agree_ = false;
    if (is_record(theirs->kind)) trusted_ = false;
    const u32 count = is_record(mine->kind) ? mine.size() : theirs.size();
    mapping.items.extend(count);
    for (u32 i = 0; i < count; ++i) {
      if (count > 1 && mine.item(i)->named) assume_order();
      if (!inside(mine, i, [&] { return slot(mine.item(i), theirs.item(i), mapping.items[i]); })) {
        return false;
      }
    }
    bool direct = true;
    for (const Mapping& item : mapping.items) direct = direct && item.is_direct();
    if (direct) {
      mapping.items = {};
      return true;
    }
    mapping.op = open ? Mapping::Op::each : Mapping::Op::gather;
    for (u32 i = 0; !open && i < count; ++i) mapping.items[i].path.push({i, count});
    return true;
  }

  // Of `all_results`, a caller that picks each by its name may leave the others out.
  TABI_SMALL bool items(Slot mine, Slot theirs, Mapping& mapping, bool all_results = false) {
    Pairing pairing{mine, theirs, mapping, names_in(theirs), {}};
    pairing.taken.extend(theirs.size());
    mapping.op = Mapping::Op::gather;
    mapping.items.extend(in_results_ ? mine.size() : theirs.size());

    Buffer<u32> rest;
    for (u32 i = 0; i < mine.size(); ++i) {
      const std::string name(mine[i].name());
      const bool flat = theirs->kind == Kind::args || theirs->kind == Kind::results;
      if (!mine[i]->named ||
          !(pairing.names.contains(name) || (flat && pairing.has_prefix(name)))) {
        rest.push(i);
      } else if (!inside(mine, i, [&] {
                   return by_name(pairing, mine[i], name, {nullptr, {i, mine.size()}},
                                  result_mapping(pairing, i));
                 })) {
        return false;
      }
    }
    const bool picks = all_results && rest.size() == 0 && mine.size() != 0;
    if (!by_position(pairing, rest) || !(picks || left_over(pairing))) return false;

    const u32 size = in_results_ ? theirs.size() : mine.size();
    bool same_order = size == mapping.items.size();
    for (u32 i = 0; same_order && i < size; ++i) {
      const Mapping& item = mapping.items[i];
      same_order = item.op == Mapping::Op::pass && item.path.size() == 1 && item.path[0].index == i;
    }
    if (same_order) {
      mapping.op = Mapping::Op::pass;
      mapping.items = {};
    }
    return true;
  }

  // Mappings belong to the side that receives: mine for results, and theirs for arguments.
  Mapping* result_mapping(Pairing& pairing, u32 index) const {
    return in_results_ ? &pairing.mapping.items[index] : nullptr;
  }

  TABI_SMALL bool pair(Pairing& pairing, Slot mine, const Steps& path, Mapping* own, u32 j) {
    if (pairing.taken[j] != 0) {
      cause_ << "the callee's " << Quoted{pairing.theirs[j].name()} << " is declared twice";
      return false;
    }
    pairing.taken[j] = 1;
    pairs_.push({mine, pairing.theirs[j]});
    Mapping& mapping = in_results_ ? *own : pairing.mapping.items[j];
    if (!slot(mine, pairing.theirs[j], mapping)) return false;
    (in_results_ ? Steps{nullptr, {j, pairing.theirs.size()}} : path).append_to(mapping.path);
    return true;
  }

  // Pairs `mine` with their `name`, or its items with their "name.0.key".
  TABI_SMALL bool by_name(Pairing& pairing, Slot mine, const std::string& name, const Steps& path,
                          Mapping* own) {
    if (const auto found = pairing.names.find(name); found != pairing.names.end()) {
      return pair(pairing, mine, path, own, found->second);
    }
    if (!pairing.has_prefix(name) || !(is_record(mine->kind) || mine->kind == Kind::list_of)) {
      return unpaired(mine, own, Text() << Quoted{name});
    }
    const auto name_of = [&](u32 i) {
      return name + '.' +
             (mine.item(i)->named ? std::string(mine.item(i).name()) : std::to_string(i));
    };
    u32 count = is_record(mine->kind) ? mine.size() : 1;
    while (is_open(mine->kind) &&
           (pairing.names.contains(name_of(count)) || pairing.has_prefix(name_of(count)))) {
      ++count;
    }
    if (in_results_) {
      own->op = Mapping::Op::gather;
      own->items.extend(count);
    }
    for (u32 i = 0; i < count; ++i) {
      Mapping* item = in_results_ ? &own->items[i] : nullptr;
      if (!inside(mine, i, [&] {
            return by_name(pairing, mine.item(i), name_of(i), {&path, {i, count}}, item);
          })) {
        return false;
      }
    }
    return true;
  }

  bool by_position(Pairing& pairing, const Buffer<u32>& rest) {
    const u32 unnamed = pairing.theirs.size() - static_cast<u32>(pairing.names.size());
    u32 j = 0;
    for (const u32 i : rest) {
      const Slot mine = pairing.mine[i];
      while (j < pairing.theirs.size() && pairing.taken[j] != 0) ++j;
      const bool paired = inside(pairing.mine, i, [&] {
        Mapping* own = result_mapping(pairing, i);
        if (j < pairing.theirs.size() && !(mine->named && pairing.theirs[j]->named)) {
          if (mine->named && unnamed > 1) assume_order();
          return pair(pairing, mine, {nullptr, {i, pairing.mine.size()}}, own, j);
        }
        if (mine->named) return unpaired(mine, own, Text() << Quoted{mine.name()});
        return unpaired(mine, own, Text() << "place for it among its " << pairing.theirs.size());
      });
      if (!paired) return false;
    }
    return true;
  }

  // What is never sent is null, if its receiver allows that.
  bool unpaired(Slot mine, Mapping* own, const Text& what) {
    if (in_results_ && mine->optional) {
      own->op = Mapping::Op::null;
      return true;
    }
    cause_ << "the callee has no " << what.view();
    return false;
  }

  bool left_over(Pairing& pairing) {
    for (u32 j = 0; j < pairing.theirs.size(); ++j) {
      if (pairing.taken[j] != 0) continue;
      if (in_results_ || !pairing.theirs[j].may_be_left_out()) {
        return inside(pairing.theirs, j, [&] {
          cause_ << "the callee's " << Brief{pairing.theirs[j]} << " is not declared";
          return false;
        });
      }
      Mapping& item = pairing.mapping.items[j];
      item.op = Mapping::Op::null;
      if (!pairing.theirs[j].has_default()) continue;
      item.op = Mapping::Op::constant;
      item.value = &pairing.theirs[j].default_cell();
      // The callee's names may be bound, or its conditions broken, by that.
      declared_implies_ = false;
    }
    return true;
  }

  const Table& declared_;
  bool signless_;
  bool some_calls_;
  bool in_results_ = false;
  bool callee_implies_ = true;
  bool declared_implies_ = true;
  bool trusted_ = true;
  bool lists_agree_ = true;
  AssumedOrder assumed_;
  Implication by_callee_;    // of the declared names
  Implication by_declared_;  // of the callee's
  Buffer<std::pair<Slot, Slot>> arrays_;
  Buffer<std::pair<Slot, Slot>> pairs_;
  std::string path_;
  Text cause_;
};

}  // namespace tabi::inline v3::detail
