// The inputs and outputs of a model that has flat lists of them, and the signature that they make.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

struct PortDim {
  i64 extent = dynamic;
  // NOLINTNEXTLINE(readability-redundant-member-init): so that an initialiser may leave it out
  std::string name{};  // may be empty
  i64 least = 0;       // these two bound one that has a name
  i64 most = INT64_MAX;
};

struct Port {
  enum class Form : u8 { numbers, strings, map };

  std::string name;
  Form form = Form::numbers;
  DType dtype;                // of the numbers, or of a map's values; of no bits for strings
  bool integer_keys = false;  // of a map
  bool in_sequence = false;
  bool optional = false;
  bool any_rank = false;
  std::vector<PortDim> dims;
  std::string obstacle;  // what it is, if tabi cannot carry that
};

// Inputs that a call may leave out come last.
struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

TABI_COLD TabiError* refuse_port(const char* side, const Port& port) {
  return refuse_at(
      ErrorCode::unsupported, Text() << side << '.' << Escaped{port.name},
      Text() << "must be of a type that tabi can carry, found " << Escaped{port.obstacle});
}

// A port with an obstacle is null, which is an error only for an input that every call needs.
class PortSignature {
 public:
  // `loose` gives an Any to each port that has strings in a tensor, and to an output with an
  // obstacle.
  explicit PortSignature(bool loose = false) : loose_(loose) {}

  TABI_COLD Result<Signature> of(const Ports& ports) && {
    u32 node = out_.add_items(Builder::args_node, ports.inputs.size());
    for (const Port& port : ports.inputs) {
      if (!port.obstacle.empty() && !port.optional) return Failure{refuse_port("args", port)};
      out_.set_name(node, port.name);
      add(node++, port, false);
    }
    node = out_.add_items(Builder::results_node, ports.outputs.size());
    std::set<std::string> seen;
    for (const Port& port : ports.outputs) {
      // A graph may list an output again, but a name stands for one slot.
      if (seen.insert(port.name).second) out_.set_name(node, port.name);
      add(node++, port, true);
    }
    return Signature({}, std::move(out_));
  }

 private:
  TABI_COLD void add(u32 node, const Port& port, bool is_output) {
    const bool blocked = !port.obstacle.empty();
    out_.nodes[node].optional = port.optional && !(blocked && is_output);
    if (blocked) {
      if (loose_ && is_output) out_.nodes[node].kind = Kind::any;
      return;
    }
    if (port.in_sequence) node = contain(node, Kind::list_of);
    switch (port.form) {
      case Port::Form::numbers: array(node, port); break;
      case Port::Form::strings:
        for (size_t i = 0; !loose_ && i < port.dims.size(); ++i)
          node = contain(node, Kind::list_of);
        out_.nodes[node].kind = loose_ || port.any_rank ? Kind::any : Kind::string;
        break;
      case Port::Form::map:
        node = contain(node, Kind::dict_of);
        out_.nodes[node].kind = port.dtype.bits != 0 ? Kind::scalar : Kind::string;
        out_.nodes[node].dtype = port.dtype;
        break;
    }
  }

  // Gives the node of its items.
  u32 contain(u32 node, Kind kind) {
    out_.nodes[node].kind = kind;
    return out_.add_items(node, 1);
  }

  TABI_COLD void array(u32 index, const Port& port) {
    Node& node = out_.nodes[index];
    node.kind = Kind::array;
    node.dtype = port.dtype;
    node.any_rank = port.any_rank;
    node.items = {out_.axes.size(), static_cast<u32>(port.dims.size())};
    for (const PortDim& dim : port.dims) {
      out_.axes.push(dim.extent < 0 && is_name(dim.name)
                         ? out_.add_axis(symbol_for(dim))
                         : Axis{dim.extent < 0 ? i64{dynamic} : dim.extent, {}});
    }
  }

  // Exporters write these for an extent that they do not know.
  static bool is_name(std::string_view text) {
    return !text.empty() && text != "?" && text != "*" && text != "-1" && text != "None";
  }

  u32 symbol_for(const PortDim& dim) {
    const auto [found, is_new] = symbols_.try_emplace(dim.name);
    if (!is_new) return found->second;
    const u32 symbol = found->second = out_.add_symbol(dim.name);
    if (dim.least > 0) bound(symbol, Op::greater_equal, dim.least);
    if (dim.most != INT64_MAX) bound(symbol, Op::less_equal, dim.most);
    return symbol;
  }

  void bound(u32 symbol, Op op, i64 number) {
    const Term terms[] = {{Op::name, symbol, 0}, {Op::number, 0, number}, {op, 1, 0}};
    out_.conditions.push(out_.add_axis({terms, 3}));
  }

  bool loose_;
  Builder out_;
  std::map<std::string, u32> symbols_;
};

}  // namespace tabi::inline v3::detail
