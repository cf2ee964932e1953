#include "choose.hpp"

#include <set>
#include <string>
#include <tabi/impl/signature/rewrite.hpp>
#include <utility>

namespace tool {

using namespace tabi;
using detail::Slot;

namespace {

// The values of one option, and which of them have been found.
class Choices {
 public:
  Choices(const std::vector<std::string>& values, bool are_paths)
      : values_(values), are_paths_(are_paths) {}

  bool has(std::string_view name) {
    bool any = false;
    for (const std::string& value : values_) {
      if (name != value && !(are_paths_ && name.starts_with(value + '.'))) continue;
      found_.insert(value);
      any = true;
    }
    return any;
  }

  Result<void> check(const std::string& what) const {
    for (const std::string& value : values_) {
      if (!found_.contains(value))
        return Error(ErrorCode::not_found, "no " + what + " is named \"" + printable(value) + '"');
    }
    return {};
  }

 private:
  const std::vector<std::string>& values_;
  bool are_paths_;
  std::set<std::string> found_;
};

struct Chooser {
  Signature declared(const Signature& own) {
    const detail::Table& table = detail::table_of(own);
    detail::Builder copy = detail::copy_of(table);
    // The callee enforces its own conditions, and provides its own Outs.
    copy.conditions = {};
    for (detail::Node& node : copy.nodes) node.out = false;
    for (u32 i = 0; i < args_of(table).size(); ++i) {
      if (!writable.has(args_of(table)[i].name())) continue;
      any_slot(args_of(table)[i], [&copy](Slot slot) {
        if (slot->kind == NodeKind::array) copy.nodes[slot.index()].options.writable = true;
        return false;
      });
    }
    for (detail::Axis& axis : copy.axes) {
      const detail::Expression dim = table.expression(axis);
      for (const detail::Term& term : std::span(dim.terms, dim.size)) {
        if (term.op == detail::Op::name && !axis.is_variadic() &&
            dynamic.has(table.symbol_name(term.index)))
          axis = {};
      }
    }
    return only_results(copy.table(), wanted(results_of(table)));
  }

  // Results can be left out only if all the others have names. A null is of no use.
  std::vector<u32> wanted(Slot results) {
    std::vector<u32> all;
    std::vector<u32> named;
    for (u32 i = 0; i < results.size(); ++i) {
      const bool is_chosen = outputs.has(results[i].name()) || options.outputs.empty();
      if (is_chosen && results[i]->named && results[i]->kind != NodeKind::null) named.push_back(i);
      all.push_back(i);
    }
    const bool is_whole = options.outputs.empty() && !all_have_names(results);
    return named.empty() || is_whole ? all : named;
  }

  static bool all_have_names(Slot results) {
    return detail::for_all(results.size(), [results](u32 i) { return results[i]->named; });
  }

  const HeaderOptions& options;
  Choices outputs{options.outputs, true};
  Choices writable{options.writable, true};
  Choices dynamic{options.dynamic, false};
};

}  // namespace

Result<std::vector<Function>> as_declared(const std::vector<Function>& functions,
                                          const HeaderOptions& options) {
  Chooser chooser{options};
  std::vector<Function> declared;
  for (const auto& [name, signature] : functions) {
    // IREE gives an imported function a twin that takes fences.
    if (name.ends_with("$async") && functions.size() > 1) continue;
    declared.push_back({name, signature ? chooser.declared(*signature) : signature});
  }
  for (const Result<void>& each : {chooser.outputs.check("output"), chooser.writable.check("input"),
                                   chooser.dynamic.check("dim")}) {
    if (!each) return each.error();
  }
  return declared;
}

}  // namespace tool
