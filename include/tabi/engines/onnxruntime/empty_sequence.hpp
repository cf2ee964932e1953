// ONNX Runtime's API cannot make an empty sequence, but its operator SequenceEmpty can.
#pragma once

#include <string>

#include "tabi/engines/onnxruntime/session.hpp"

namespace tabi::inline v3::detail {

// The bytes of the model `() => (y) { y = SequenceEmpty<dtype>() }`, by the fields of onnx.proto.
TABI_COLD std::string empty_sequence_model(int element) {
  // Every number and length is below 128, and so one byte.
  const auto number = [](int field, int value) {
    return std::string{static_cast<char>(field << 3), static_cast<char>(value)};
  };
  const auto part = [](int field, const std::string& bytes) {
    return std::string{static_cast<char>((field << 3) | 2), static_cast<char>(bytes.size())} +
           bytes;
  };

  const std::string is_integer = "\xa0\x01\x02";  // field 20, an attribute's type
  const std::string attribute = part(1, "dtype") + number(3, element) + is_integer;
  const std::string node = part(2, "y") + part(4, "SequenceEmpty") + part(5, attribute);
  const std::string sequence = part(4, part(1, part(1, number(1, element))));
  const std::string output = part(1, "y") + part(2, sequence);
  const std::string graph = part(1, node) + part(2, "empty") + part(12, output);
  const std::string ir_version = number(1, 7);
  const std::string opset = part(8, number(2, 13));
  return ir_version + part(7, graph) + opset;
}

// A session without inputs, whose output "y" is the sequence. Null for an element type that the
// operator lacks.
TABI_COLD Ort::Session empty_sequence_session(const Ort::Env& environment, int element) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  const std::string model = empty_sequence_model(element);
  OrtSession* session = nullptr;
  const Ort::Status ignored(Ort::GetApi().CreateSessionFromArray(environment, model.data(),
                                                                 model.size(), options, &session));
  return Ort::Session(session);
}

}  // namespace tabi::inline v3::detail
