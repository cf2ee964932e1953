// An ONNX model without the shapes that it declares but that no run is held to.
#pragma once

#include <string>

#include "tabi/engines/onnx/source.hpp"
#include "tabi/engines/onnx/wire.hpp"

namespace tabi::inline v3::detail {

// The numbers are those of the fields in onnx.proto.
class ShapeEraser {
 public:
  explicit ShapeEraser(const OnnxSource& source)
      : stream_(source), bytes_(static_cast<size_t>(source.size()), '\0') {}

  // Empty if the file is no ONNX model, or has a node whose run may not agree with inference.
  TABI_COLD std::string model() && {
    stream_.in().read(bytes_.data(), std::ssize(bytes_)).seekg(0, std::ios::beg);
    wire_.each(wire_.whole_file(), [&](const Field& field) {
      if (field.number == 7) graph(field, 0);
      if (field.number != 25) return;
      wire_.each(field, [&](const Field& part) {
        if (part.number == 7) node(part, 0);
        if (part.number == 12) erase(part);
      });
    });
    return Ref(wire_.take_error()) ? std::string() : std::move(bytes_);
  }

 private:
  using Field = WireReader::Field;

  // None of these messages has a field 3, so a reader skips it.
  void erase(const Field& field) { bytes_[field.start] = (3 << 3) | 2; }

  void graph(const Field& message, int depth) {
    wire_.each(message, [&](const Field& field) {
      if (field.number == 1) node(field, depth);
      if (field.number == 13) erase(field);
      if (field.number != 11 && field.number != 12) return;
      const bool is_enforced = field.number == 11 && depth == 0;
      each(field, 2, depth, [&](const Field& its_type) { type(its_type, is_enforced, depth); });
    });
  }

  void node(const Field& message, int depth) {
    bool dilates = false;
    bool pads_to_same = false;
    each(message, 5, depth, [&](const Field& attribute) {
      std::string name;
      wire_.each(attribute, [&](const Field& field) {
        if (field.number == 1) name = wire_.text(field);
        if (field.number == 4 && name == "auto_pad")
          pads_to_same = wire_.text(field).starts_with("SAME");
        if (field.number == 6) graph(field, depth + 1);
        // Packed integers are taken not to be 1.
        if (field.number == 8 && name == "dilations" && (field.has_bytes || field.value != 1))
          dilates = true;
      });
    });
    // ONNX Runtime's kernels then pad as if there were no dilation.
    if (dilates && pads_to_same) wire_.refuse("a dilated window has SAME padding");
  }

  void type(const Field& message, bool is_enforced, int depth) {
    wire_.each(message, [&](const Field& kind) {
      if (kind.number == 1 && !is_enforced)
        each(kind, 2, depth, [&](const Field& shape) { erase(shape); });
      if (kind.number == 4 || kind.number == 9)
        each(kind, 1, depth,
             [&](const Field& item) { type(item, is_enforced && kind.number == 9, depth + 1); });
    });
  }

  template <class Visit>
  void each(const Field& message, u64 number, int depth, const Visit& visit) {
    if (depth >= max_depth) return wire_.refuse("the model is nested too deeply");
    wire_.each(message, [&](const Field& field) {
      if (field.number == number) visit(field);
    });
  }

  OnnxStream stream_;
  std::string bytes_;
  WireReader wire_{stream_.in(), bytes_.size()};
};

}  // namespace tabi::inline v3::detail
