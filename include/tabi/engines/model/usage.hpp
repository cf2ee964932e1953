// What a caller's signature asks of a model that has flat lists of inputs and outputs.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tabi/engines/model/ports.hpp"
#include "tabi/impl/bind/match.hpp"

namespace tabi::inline v3::detail {

struct Usage {
  // `json` is the caller's signature, or nothing for a caller that takes the model as it is.
  TABI_COLD static Result<Usage> of(const Signature& model, std::string_view json) {
    Usage usage;
    usage.args.resize(model.arg_count());
    usage.results.resize(model.result_count());
    if (!json.empty()) {
      const Result<Signature> parsed = parse_signature(json);
      if (!parsed) return failure_of(parsed);
      usage.pair(*parsed, table_of(model));
    }
    for (u32 i = 0; i < usage.results.size(); ++i) {
      if (!usage.declared || usage.results[i].node != nullptr) usage.wanted.push_back(i);
    }
    return usage;
  }

  // An output that tabi cannot carry is null, and may not be declared as anything else.
  TABI_COLD TabiError* check_obstacles(const Ports& ports) const {
    for (size_t i = 0; i < results.size(); ++i) {
      const bool is_typed = results[i].node != nullptr && results[i]->kind != Kind::null &&
                            results[i]->kind != Kind::any;
      if (is_typed && !ports.outputs[i].obstacle.empty())
        return refuse_port("results", ports.outputs[i]);
    }
    return nullptr;
  }

  // The caller's arrays in the places of the model's, with only the outputs that it wants.
  TABI_COLD std::optional<Signature> declared_arrays() const {
    if (!declared) return std::nullopt;
    Builder copy = copy_of(table_of(*declared));
    const auto put = [&copy](u32 node, Slot slot) {
      const bool is_array = slot.node != nullptr && slot->kind == Kind::array;
      copy.nodes[node] = is_array ? *slot.node : any_node;
      copy.nodes[node].out = false;
    };
    u32 node = copy.add_items(Builder::args_node, args.size());
    for (const Slot slot : args) put(node++, slot);
    node = copy.add_items(Builder::results_node, wanted.size());
    for (const u32 output : wanted) put(node++, results[output]);
    return Signature({}, std::move(copy));
  }

  bool agrees = true;
  std::optional<Signature> declared;  // none unless there is one, and it agrees
  // The declared slot for each input and output; its node is null if there is none.
  std::vector<Slot> args;
  std::vector<Slot> results;
  std::vector<u32> wanted;  // of the outputs

 private:
  TABI_COLD void pair(const Signature& mine, const Table& model) {
    Matcher matcher(table_of(mine), false);
    Mapping to_args;
    Mapping to_results;
    agrees = matcher.match(model, to_args, to_results);
    if (!agrees) return;
    declared = mine;
    for (const auto& [own, theirs] : matcher.pairs()) {
      const u32 input = theirs.index() - args_of(model)->items.first;
      const u32 output = theirs.index() - results_of(model)->items.first;
      if (input < args.size()) args[input] = own;
      if (output < results.size()) results[output] = own;
    }
  }
};

}  // namespace tabi::inline v3::detail
