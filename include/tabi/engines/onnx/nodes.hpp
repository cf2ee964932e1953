// The nodes in an ONNX file, in its subgraphs and functions too.
#pragma once

#include <string>
#include <vector>

#include "tabi/engines/onnx/source.hpp"
#include "tabi/engines/onnx/wire.hpp"

namespace tabi::inline v3::detail {

struct OnnxNode {
  std::string name;
  std::string domain;
  std::string op_type;
  std::vector<std::string> attributes;  // their names
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool in_main_graph = false;
};

// The numbers are those of the fields in onnx.proto.
template <class Visit>
class OnnxNodeReader {
 public:
  OnnxNodeReader(std::istream& in, u64 size, const Visit& visit) : wire_(in, size), visit_(visit) {}

  void read() {
    wire_.each(wire_.whole_file(), [&](const Field& field) {
      if (field.number == 7) nodes(field, 1, 0);
      if (field.number == 25) nodes(field, 7, 1);
    });
  }

 private:
  using Field = WireReader::Field;

  void nodes(const Field& holder, u64 number, int depth) {
    wire_.each(holder, [&](const Field& field) {
      if (field.number == number && depth < max_depth) node(field, depth);
    });
  }

  void node(const Field& message, int depth) {
    OnnxNode made;
    made.in_main_graph = depth == 0;
    wire_.each(message, [&](const Field& field) {
      if (field.number == 1) made.inputs.push_back(wire_.text(field));
      if (field.number == 2) made.outputs.push_back(wire_.text(field));
      if (field.number == 3) made.name = wire_.text(field);
      if (field.number == 4) made.op_type = wire_.text(field);
      if (field.number == 7) made.domain = wire_.text(field);
      if (field.number != 5) return;
      wire_.each(field, [&](const Field& part) {
        if (part.number == 1) made.attributes.push_back(wire_.text(part));
        if (part.number == 6 || part.number == 11) nodes(part, 1, depth + 1);
      });
    });
    visit_(made);
  }

  WireReader wire_;
  const Visit& visit_;
};

// It stops in silence at what it cannot read, which is for an engine to judge.
template <class Visit>
void each_onnx_node(const OnnxSource& source, const Visit& visit) {
  OnnxStream stream(source);
  OnnxNodeReader(stream.in(), source.size(), visit).read();
}

}  // namespace tabi::inline v3::detail
