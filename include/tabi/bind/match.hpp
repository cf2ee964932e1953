// Matches the signature that a caller declares to a callee's. docs/binding.md has the rules.
// Throughout, "mine" is the declared slot and "theirs" is the callee's.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tabi/bind/mapping.hpp"
#include "tabi/check/compare.hpp"
#include "tabi/signature/name_index.hpp"
#include "tabi/signature/signature.hpp"

namespace tabi::inline v2::detail {

// One unnamed record as the only result, which an engine may spread over several.
inline bool is_lone_record(Slot results) {
  return results.size() == 1 && is_record(results[0]->kind) && !results[0]->named &&
         !results[0]->optional;
}

class Matcher {
 public:
  Matcher(const Table& declared, bool signless)
      : declared_(declared), signless_(signless), theirs_for_(declared.symbol_count, no_symbol) {}

  bool match(const Table& callee, Mapping& args, Mapping& results) {
    mine_for_.assign(callee.symbol_count, no_symbol);
    path_ = "args";
    if (!items(args_of(declared_), args_of(callee), args)) return false;
    path_ = "results";
    in_results_ = true;
    const Slot mine = results_of(declared_);
    const Slot theirs = results_of(callee);
    if (is_lone_record(mine) && !is_nested_form(theirs, mine[0])) {
      results.op = Mapping::Op::gather;
      return items(mine[0], theirs, results.items.emplace_back());
    }
    if (is_lone_record(theirs) && !is_nested_form(mine, theirs[0])) {
      results.hops = {{0, 1}};
      return items(mine, theirs[0], results);
    }
    return items(mine, theirs, results);
  }

  // Whether a call that fits the callee's signature is sure to fit the declared one.
  bool implied() const { return implied_; }
  // The converse.
  bool covers() const { return covers_ && vouches_; }
  // Whether a caller that vouches for the declared signature does so for the callee's.
  bool vouches() const { return vouches_; }
  // Whether a checked callee's results have their lists where, and as, the caller needs them.
  bool lists_agree() const { return lists_agree_; }

  // The arrays that were paired: mine, and theirs.
  const std::vector<std::pair<Slot, Slot>>& arrays() const { return arrays_; }

  // Of the first difference.
  std::string_view path() const { return path_; }
  std::string_view cause() const { return cause_.view(); }

 private:
  // The items of two records, being paired.
  struct Pairing {
    Slot mine;
    Slot theirs;
    Mapping& route;
    NameIndex names;          // theirs
    std::vector<bool> taken;  // theirs

    bool has_prefix(const std::string& name) const {
      const std::string prefix = name + '.';
      const auto next = names.lower_bound(prefix);
      return next != names.end() && next->first.starts_with(prefix);
    }
  };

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

  // Runs `match` with the path one step longer, and leaves it so on failure.
  template <class Match>
  bool inside(Slot parent, size_t index, Match match) {
    const size_t length = path_.size();
    path_ += take_string(Text() << PathStep{parent, index});
    if (!match()) return false;
    path_.resize(length);
    return true;
  }

  bool slot(Slot mine, Slot theirs, Mapping& route) {
    if (mine->owned && !theirs->owned) implied_ = false;
    if (theirs->owned && !mine->owned) vouches_ = false;
    if (mine->kind == Kind::any || theirs->kind == Kind::any) {
      implied_ = implied_ && mine->kind == Kind::any;
      vouches_ = vouches_ && theirs->kind == Kind::any;
      if (in_results_ && has_items(mine->kind)) lists_agree_ = false;
      // Only a dict's values travel, and nothing on the other side would say which is which.
      return !(has_keys(mine) || has_keys(theirs)) || differ("the type", mine, theirs);
    }
    const Slot from = in_results_ ? theirs : mine;
    const Slot to = in_results_ ? mine : theirs;
    if (theirs->optional && !mine->optional) implied_ = false;
    if (mine->optional && !theirs->optional) covers_ = false;
    if (from->optional && !to->optional) return differ("the type", mine, theirs);
    if (from->kind == Kind::null && to->optional) return true;
    if (has_items(mine->kind) && has_items(theirs->kind)) return container(mine, theirs, route);
    if (mine->kind != theirs->kind || mine.label() != theirs.label()) {
      return differ("the type", mine, theirs);
    }

    const bool reinterpret_sign = signless_ && mine->dtype.code == kDLUInt &&
                                  theirs->dtype == DType(kDLInt, mine->dtype.bits);
    if (reinterpret_sign) {
      route.op = Mapping::Op::reinterpret_sign;
      route.dtype = to->dtype;
      implied_ = false;
    }
    if (mine->kind == Kind::array) return array(mine, theirs, reinterpret_sign);
    return reinterpret_sign || mine->dtype == theirs->dtype || differ("the type", mine, theirs);
  }

  // Arrays

  bool array(Slot mine, Slot theirs, bool reinterpret_sign) {
    const Conflict conflict =
        reinterpret_sign ? shape_conflict(mine, theirs) : conflict_of(mine, theirs);
    const u32 axis = conflict.axis;
    switch (conflict.in) {
      case Conflict::In::nothing: break;
      case Conflict::In::element: return differ("the element type", Choices{mine}, Choices{theirs});
      case Conflict::In::rank: return differ("the rank", mine.size(), theirs.size());
      case Conflict::In::extent:
        return differ("axis " + std::to_string(axis), mine.axis(axis).constant,
                      theirs.axis(axis).constant);
      case Conflict::In::device:
        return differ("the device", option_name(mine->options.device),
                      option_name(theirs->options.device));
    }
    if (mine->options.writable != theirs->options.writable &&
        mine->options.writable == in_results_) {
      return in_results_ ? differ("the array", "Writable", "read-only")
                         : differ("the array", "read-only", "Writable");
    }
    implied_ = implied_ && array_proves(theirs, mine) && shares_names(mine, theirs, theirs_for_);
    if (!array_proves(mine, theirs)) (in_results_ ? covers_ : vouches_) = false;
    covers_ = covers() && shares_names(theirs, mine, mine_for_);
    arrays_.emplace_back(mine, theirs);
    return true;
  }

  // Whether each name in `a` stands, everywhere so far, where one in `b` does. `b` proves `a`.
  static bool shares_names(Slot a, Slot b, std::vector<i64>& partners) {
    const auto stands_for = [&partners](u32 symbol, u32 partner) {
      if (partners[symbol] == no_symbol) partners[symbol] = partner;
      return partners[symbol] == partner;
    };
    if (a.has_variable() && !(b.has_variable() && stands_for(a.variable(), b.variable()))) {
      return false;
    }
    for (u32 i = 0; i < a.size(); ++i) {
      const Axis& own = a.axis(i);
      const Axis& other = b.axis(i);
      if (own.terms.count == 0) continue;
      if (own.terms.count != other.terms.count || own.constant != other.constant) return false;
      for (u32 term = 0; term < own.terms.count; ++term) {
        if (!stands_for(a.table->term(own, term), b.table->term(other, term))) return false;
      }
    }
    return true;
  }

  // Containers

  bool container(Slot mine, Slot theirs, Mapping& route) {
    if (is_keyed(mine->kind) != is_keyed(theirs->kind) ||
        (mine->kind == Kind::dict_of) != (theirs->kind == Kind::dict_of)) {
      return differ("the type", mine, theirs);
    }
    if (is_record(mine->kind) && is_record(theirs->kind)) return items(mine, theirs, route);

    const bool open = is_open(mine->kind) && is_open(theirs->kind);
    if (is_record(mine->kind)) implied_ = false;
    if (is_record(mine->kind) && in_results_) lists_agree_ = false;
    if (is_record(theirs->kind)) vouches_ = false;
    const u32 count = is_record(mine->kind) ? mine.size() : theirs.size();
    route.items.resize(count);
    for (u32 i = 0; i < count; ++i) {
      if (!inside(mine, i, [&] { return slot(mine.item(i), theirs.item(i), route.items[i]); })) {
        return false;
      }
    }
    bool direct = true;
    for (const Mapping& item : route.items) direct = direct && item.is_direct();
    if (direct) {
      route.items.clear();
      return true;
    }
    route.op = open ? Mapping::Op::each : Mapping::Op::gather;
    for (u32 i = 0; !open && i < count; ++i) prepend({{i, count}}, route.items[i]);
    return true;
  }

  static void prepend(const std::vector<PathIndex>& hops, Mapping& route) {
    route.hops.insert(route.hops.begin(), hops.begin(), hops.end());
  }

  bool items(Slot mine, Slot theirs, Mapping& route) {
    Pairing pairing{mine, theirs, route, names_in(theirs), std::vector<bool>(theirs.size())};
    route.op = Mapping::Op::gather;
    route.items.resize(in_results_ ? mine.size() : theirs.size());

    std::vector<u32> rest;
    for (u32 i = 0; i < mine.size(); ++i) {
      const std::string name(mine[i].name());
      const bool flat = theirs->kind == Kind::args || theirs->kind == Kind::results;
      if (!mine[i]->named ||
          !(pairing.names.contains(name) || (flat && pairing.has_prefix(name)))) {
        rest.push_back(i);
      } else if (!inside(mine, i, [&] {
                   return by_name(pairing, mine[i], name, {{i, mine.size()}},
                                  result_route(pairing, i));
                 })) {
        return false;
      }
    }
    if (is_keyed(mine->kind)) {
      NameIndex sorted;
      for (const u32 i : rest) sorted.try_emplace(mine[i].name(), i);
      rest.clear();
      for (const auto& [name, i] : sorted) rest.push_back(i);
    }
    if (!by_position(pairing, rest) || !left_over(pairing)) return false;

    const u32 size = in_results_ ? theirs.size() : mine.size();
    bool same_order = size == route.items.size();
    for (u32 i = 0; same_order && i < size; ++i) {
      const Mapping& item = route.items[i];
      same_order = item.op == Mapping::Op::pass && item.hops.size() == 1 && item.hops[0].index == i;
    }
    if (same_order) {
      route.op = Mapping::Op::pass;
      route.items.clear();
    }
    return true;
  }

  // Routes belong to the side that receives: mine for results, and theirs for arguments.
  Mapping* result_route(Pairing& pairing, u32 index) const {
    return in_results_ ? &pairing.route.items[index] : nullptr;
  }

  // `hops` lead to `mine`.
  bool pair(Pairing& pairing, Slot mine, const std::vector<PathIndex>& hops, Mapping* own, u32 j) {
    if (pairing.taken[j]) {
      cause_ << "the callee's " << Quoted{pairing.theirs[j].name()} << " is declared twice";
      return false;
    }
    pairing.taken[j] = true;
    Mapping& route = in_results_ ? *own : pairing.route.items[j];
    if (!slot(mine, pairing.theirs[j], route)) return false;
    prepend(in_results_ ? std::vector<PathIndex>{{j, pairing.theirs.size()}} : hops, route);
    return true;
  }

  // Pairs `mine` with their `name`, or its items with their "name.0.key".
  bool by_name(Pairing& pairing, Slot mine, const std::string& name, std::vector<PathIndex> hops,
               Mapping* own) {
    if (const auto found = pairing.names.find(name); found != pairing.names.end()) {
      return pair(pairing, mine, hops, own, found->second);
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
      own->items.resize(count);
    }
    hops.push_back({0, count});
    for (u32 i = 0; i < count; ++i) {
      hops.back().index = i;
      Mapping* item = in_results_ ? &own->items[i] : nullptr;
      if (!inside(mine, i,
                  [&] { return by_name(pairing, mine.item(i), name_of(i), hops, item); })) {
        return false;
      }
    }
    return true;
  }

  bool by_position(Pairing& pairing, const std::vector<u32>& rest) {
    u32 j = 0;
    for (const u32 i : rest) {
      const Slot mine = pairing.mine[i];
      while (j < pairing.theirs.size() && pairing.taken[j]) ++j;
      const bool paired = inside(pairing.mine, i, [&] {
        Mapping* own = result_route(pairing, i);
        if (j < pairing.theirs.size() && !(mine->named && pairing.theirs[j]->named)) {
          return pair(pairing, mine, {{i, pairing.mine.size()}}, own, j);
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
      if (pairing.taken[j]) continue;
      if (in_results_ || !pairing.theirs[j]->optional) {
        return inside(pairing.theirs, j, [&] {
          cause_ << "the callee's " << pairing.theirs[j] << " is not declared";
          return false;
        });
      }
      pairing.route.items[j].op = Mapping::Op::null;
    }
    return true;
  }

  const Table& declared_;
  bool signless_;
  bool in_results_ = false;
  bool implied_ = true;
  bool covers_ = true;
  bool vouches_ = true;
  bool lists_agree_ = true;
  std::vector<i64> theirs_for_;  // each of my symbols
  std::vector<i64> mine_for_;
  std::vector<std::pair<Slot, Slot>> arrays_;
  std::string path_;
  Text cause_;
};

}  // namespace tabi::inline v2::detail
