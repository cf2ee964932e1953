// The old signature stands for what a caller declares. The binder says whether that still binds,
// and the checker whether a call that the old one took is still taken.

#include "diff.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <string>
#include <tabi/impl/bind/match.hpp>
#include <vector>

#include "sampler.hpp"

namespace tool {

using namespace tabi;

namespace {

constexpr int sampled_calls = 2000;

using Losses = std::vector<std::string>;

void add_loss(Losses& losses, const detail::Text& text) {
  if (std::ranges::count(losses, text.view()) == 0) losses.push_back(take_string(text));
}

// A function with that signature, for `infer` alone.
Callee stand_in(const Signature& signature) {
  const std::string json = to_json(signature);
  const TabiCall refuse = [](void*, const TabiContext*, const TabiValue*, size_t, TabiValue*,
                             size_t) { return detail::unbound(); };
  return Callee::adopt({sizeof(TabiFunction), "", json.c_str(), refuse, nullptr,
                        signature.result_count(), 0, nullptr})
      .value();
}

std::string default_of(detail::Slot slot) {
  detail::Text text;
  if (slot.has_default()) print_default(text, slot);
  return slot.has_default() ? take_string(text).substr(3) : "null";
}

// What no `infer` of a whole call shows.
void compare_args(detail::Slot was, detail::Slot now, const std::string& path, Losses& losses) {
  using detail::Text;
  if (was.may_be_left_out() && !now.may_be_left_out()) {
    add_loss(losses,
             Text() << "callers that leave out " << path << " are refused: it has no default now");
  } else if (was.may_be_left_out() && default_of(was) != default_of(now)) {
    add_loss(losses, Text() << "callers that leave out " << path << " get " << default_of(now)
                            << " in place of " << default_of(was));
  }
  const auto is_new = [&](const auto& has) { return any_slot(now, has) && !any_slot(was, has); };
  if (is_new([](detail::Slot slot) { return slot->options.disjoint; }))
    add_loss(losses, Text() << "callers whose " << path
                            << " overlaps another argument are refused: it is Disjoint now");
  if (is_new([](detail::Slot slot) { return slot->owned; }))
    add_loss(losses, Text() << "callers that lend " << path << " are refused: it is Owned now");
}

// A result must still say all that it did, whatever the arguments.
void compare_results(detail::Slot was, detail::Slot now, const std::string& path, Losses& losses) {
  using detail::Text;
  const auto is_open = [](const detail::Axis& axis) {
    return !axis.is_static() && axis.terms.count == 0;
  };
  if (was->kind != detail::Kind::array || now->kind != detail::Kind::array) return;
  bool says_less = (now->any_rank && !now.has_dims() && (!was->any_rank || was.has_dims())) ||
                   now->options.layout > was->options.layout ||
                   now->options.alignment < was->options.alignment;
  for (u32 i = 0; i < was.size() && was.size() == now.size(); ++i)
    says_less = says_less || (is_open(now.axis(i)) && !is_open(was.axis(i)));
  if (says_less)
    add_loss(losses,
             Text() << "callers may refuse " << path << ": it was " << was << ", and is " << now);
  if (const u64 lost = was->aliases & ~now->aliases)
    add_loss(losses, Text() << "callers that prepare " << path << " over argument "
                            << std::countr_zero(lost) << " are refused: no MayAlias lists it now");
}

void compare_slots(const detail::Matcher& matcher, const Signature& before, Losses& losses) {
  const detail::Table& table = detail::table_of(before);
  for (const auto side : {detail::args_of, detail::results_of}) {
    for (u32 i = 0; i < side(table).size(); ++i) {
      const bool is_arg = side == detail::args_of;
      const std::string path = take_string(detail::Text() << (is_arg ? "args" : "results")
                                                          << detail::PathStep{side(table), i});
      for (const auto& [was, now] : matcher.pairs()) {
        if (!any_slot(side(table)[i],
                      [node = was.node](detail::Slot slot) { return slot.node == node; }))
          continue;
        (is_arg ? compare_args : compare_results)(was, now, path, losses);
        const u32 place = now.index() - side(*now.table)->items.first;
        if (was.node == side(table)[i].node && place != i && place < side(*now.table).size())
          add_loss(losses, detail::Text() << "callers by position get it wrong: " << path
                                          << " has moved from place " << i << " to " << place);
      }
    }
  }
}

// For each place that is blamed, it keeps the shortest refusal.
void compare_calls(const Signature& before, const Signature& after, bool is_implied,
                   Losses& losses) {
  const DynFunction old = bind_function(stand_in(before)).value().with(Convert::never);
  const Result<DynFunction> bound = bind_function(stand_in(after), before, UncheckedNames::allow);
  if (!bound)
    return add_loss(losses, detail::Text()
                                << "callers no longer bind: " << bound.error().message());
  const DynFunction now = bound->with(Convert::never);
  Sampler sampler(before, after);
  std::map<std::string, std::string> refusals;
  bool has_call = false;
  for (int i = 0; i < sampled_calls; ++i) {
    const std::vector<Value> args = sampler.next();
    if (!old.infer(args)) continue;
    has_call = true;
    const Result<std::vector<TensorSpec>> outcome = now.infer(args);
    if (outcome) continue;
    const std::string message = outcome.error().message();
    std::string& kept = refusals[message.substr(0, message.find(':'))];
    if (kept.empty() || std::pair(message.size(), message) < std::pair(kept.size(), kept))
      kept = message;
  }
  for (const auto& [place, message] : refusals)
    add_loss(losses, detail::Text() << "some calls are refused: " << message);
  if (!has_call && !is_implied)
    add_loss(losses,
             detail::Text()
                 << "some calls may be refused: no call of the old signature was found to try");
}

Losses losses_of(const Signature& before, const Signature& after) {
  Losses losses;
  const std::vector<Signature> overloads = before.overloads();
  for (const Signature& each : overloads.empty() ? std::vector{before} : overloads) {
    detail::Matcher matcher(detail::table_of(each), false);
    detail::Mapping args;
    detail::Mapping results;
    if (!matcher.match(detail::table_of(after), args, results)) {
      add_loss(losses, detail::Text() << "callers no longer bind: " << matcher.path() << ": "
                                      << matcher.cause());
      continue;
    }
    if (matcher.assumed_order().of_args || matcher.assumed_order().of_results)
      add_loss(
          losses,
          detail::Text() << "callers that give names no longer bind: the callee has none to check");
    if (after.result_count() > each.result_count())
      add_loss(losses, detail::Text()
                           << "callers that take all the results get " << after.result_count()
                           << " in place of " << each.result_count());
    compare_slots(matcher, each, losses);
    compare_calls(each, after, matcher.declared_implies_callee() && after.overloads().empty(),
                  losses);
  }
  return losses;
}

}  // namespace

bool print_differences(std::span<const Function> before, std::span<const Function> after,
                       std::ostream& out) {
  std::size_t broken = 0;
  for (const Function& was : before) {
    const auto now = std::ranges::find(after, was.name, &Function::name);
    Losses losses;
    const bool has_both = now != after.end() && was.signature && now->signature;
    const bool is_same = has_both && *was.signature == *now->signature;
    if (now == after.end()) {
      losses = {"callers no longer find it"};
    } else if (!has_both) {
      losses = {"it cannot be compared: " +
                (was.signature ? now->signature : was.signature).error().message()};
    } else if (!is_same) {
      losses = losses_of(*was.signature, *now->signature);
    }
    out << printable(was.name) << ": "
        << (is_same ? "same" : (losses.empty() ? "compatible" : "BREAKS")) << '\n';
    if (has_both && !is_same) {
      for (const auto& [label, function] : {std::pair("old", &was), std::pair("new", &*now)})
        out << "  " << label << ": "
            << take_string(detail::Text()
                           << detail::Brief{args_of(detail::table_of(*function->signature)), true})
            << '\n';
    }
    for (const std::string& loss : losses) out << "  " << loss << '\n';
    broken += losses.empty() ? 0U : 1U;
  }
  for (const Function& now : after) {
    if (std::ranges::count(before, now.name, &Function::name) == 0)
      out << printable(now.name) << ": new\n";
  }
  out << before.size() - broken << " of " << before.size() << " keep their callers\n";
  return broken == 0;
}

}  // namespace tool
