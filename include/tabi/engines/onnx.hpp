// The signature in an ONNX file, read without any engine.
#pragma once

#include <fstream>
#include <set>
#include <string>
#include <utility>

#include "tabi/core/path.hpp"
#include "tabi/engines/onnx/types.hpp"
#include "tabi/engines/onnx/wire.hpp"

namespace tabi::inline v3 {
namespace detail {

struct OnnxGraph {
  std::string name;
  Ports ports;
};

// The numbers are those of the fields in onnx.proto.
class OnnxReader {
 public:
  OnnxReader(std::istream& in, u64 size) : wire_(in, size) {}

  TABI_COLD Result<OnnxGraph> read() && {
    u64 version = 0;
    bool has_graph = false;
    bool has_opset = false;
    wire_.each(wire_.whole_file(), [&](const Field& field) {
      if (field.number == 1) version = field.value;
      if (field.number == 7) has_graph = true, graph(field);
      if (field.number == 8) has_opset = true;
    });
    if (!has_graph || (!has_opset && version >= 3)) {
      wire_.refuse(has_graph
                       ? "the file ends with no list of operator sets, so it is truncated"
                       : "the file ends with no graph, so it is empty, truncated or no ONNX model");
    }
    if (TabiError* error = wire_.take_error()) return Failure{error};

    // An initializer that is listed as an input may be overridden, from version 4 on.
    std::vector<Port> overridable;
    for (Port& port : std::exchange(graph_.ports.inputs, {})) {
      const bool has_value = initializers_.contains(port.name);
      port.optional = port.optional || has_value;
      if (!has_value || version >= 4)
        (has_value ? overridable : graph_.ports.inputs).push_back(std::move(port));
    }
    graph_.ports.inputs.insert(graph_.ports.inputs.end(), overridable.begin(), overridable.end());
    return std::move(graph_);
  }

 private:
  using Field = WireReader::Field;

  void graph(const Field& message) {
    wire_.each(message, [&](const Field& field) {
      if (field.number == 2) graph_.name = wire_.text(field);
      if (field.number == 5) initializer(field);
      if (field.number == 15) with(field, 1, [&](const Field& values) { initializer(values); });
      if (field.number == 11) port(field, graph_.ports.inputs);
      if (field.number == 12) port(field, graph_.ports.outputs);
    });
  }

  template <class Visit>
  void with(const Field& message, u64 number, const Visit& visit) {
    wire_.each(message, [&](const Field& field) {
      if (field.number == number) visit(field);
    });
  }

  void initializer(const Field& tensor) {
    with(tensor, 8, [&](const Field& name) { initializers_.insert(wire_.text(name)); });
  }

  // One with no type, which an engine would infer, is any array.
  void port(const Field& message, std::vector<Port>& all) {
    if (all.size() == max_args)
      return wire_.refuse("the graph has more than 65536 inputs or outputs");
    Port& made = all.emplace_back();
    made.any_rank = true;
    wire_.each(message, [&](const Field& field) {
      if (field.number == 1) made.name = wire_.text(field);
      if (field.number == 2) type(field, made);
    });
  }

  void type(const Field& message, Port& port) {
    wire_.each(message, [&](const Field& field) {
      const bool nests = field.number == 4
                             ? set_sequence(port)
                             : field.number == 9 && !port.optional && set_optional(port);
      if (nests) with(field, 1, [&](const Field& inner) { type(inner, port); });
      if (field.number == 1) tensor(field, port);
      if (field.number == 5) map(field, port);
      if (field.number == 7) port.obstacle = "an opaque value";
      if (field.number == 8) port.obstacle = "a sparse tensor";
    });
  }

  void tensor(const Field& message, Port& port) {
    u64 element = 0;
    wire_.each(message, [&](const Field& field) {
      if (field.number == 1) element = field.value;
      if (field.number != 2) return;
      port.any_rank = false;
      with(field, 1, [&](const Field& each) {
        if (port.dims.size() <= max_rank) dim(each, port.dims.emplace_back());
      });
    });
    set_tensor(port, element);
  }

  void dim(const Field& message, PortDim& made) {
    wire_.each(message, [&](const Field& field) {
      if (field.number == 1) made.extent = static_cast<i64>(field.value);
      if (field.number == 2) made.name = wire_.text(field);
    });
  }

  void map(const Field& message, Port& port) {
    u64 key = 0;
    u64 value = 0;
    wire_.each(message, [&](const Field& field) {
      if (field.number == 1) key = field.value;
      if (field.number != 2) return;
      with(field, 1, [&](const Field& values) {
        with(values, 1, [&](const Field& element) { value = element.value; });
      });
    });
    set_map(port, key, value);
  }

  WireReader wire_;
  OnnxGraph graph_;
  std::set<std::string> initializers_;
};

inline Result<OnnxGraph> read_onnx(const std::string& path) {
  const Result<LocatedFile> located = locate_file(path);
  if (!located) return failure_of(located);
  std::ifstream file(native_path(path), std::ios::binary);
  if (!file) return refuse_missing("it is not readable");
  return OnnxReader(file, static_cast<u64>(located->stamp.size)).read();
}

}  // namespace detail

/// Reads the inputs and outputs that an `.onnx` file declares, as `load_onnxruntime` would show
/// them. It needs no engine, and the file need not be trusted. Fails with `parse` if the file is
/// not a well-formed model.
inline Result<Signature> read_onnx_signature(const std::string& path) {
  using namespace detail;
  const Result<OnnxGraph> graph = read_onnx(path);
  Result<Signature> signature = graph ? PortSignature().of(graph->ports) : failure_of(graph);
  if (!signature) return Failure{fail_in(path, failure_of(signature).error)};
  return signature;
}

}  // namespace tabi::inline v3
