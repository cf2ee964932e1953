// Whatever ONNX Runtime runs of the onnx package's own tests, tabi must run with the same result.

#include <cstring>
#include <iostream>
#include <tabi/engines/onnx.hpp>

#include "onnxruntime_support.hpp"

namespace test {
namespace {

using SessionPointer = std::shared_ptr<Ort::Session>;

std::vector<const char*> pointers_to(const std::vector<std::string>& names) {
  std::vector<const char*> all(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) all[i] = names[i].c_str();
  return all;
}

std::vector<Ort::Value> run(Ort::Session& session, const std::vector<std::string>& names,
                            const std::vector<Ort::Value>& inputs) {
  const std::vector<std::string> outputs = session.GetOutputNames();
  return session.Run(Ort::RunOptions(), pointers_to(names).data(), inputs.data(), inputs.size(),
                     pointers_to(outputs).data(), outputs.size());
}

bool same_strings(const Ort::Value& raw, const Value& value, std::span<const i64> shape,
                  std::size_t& next) {
  if (shape.empty()) return value.as<std::string>().value() == raw.GetStringTensorElement(next++);
  const List list = value.as<List>().value();
  bool same = std::ssize(list) == shape[0];
  for (const Value item : list) same = same && same_strings(raw, item, shape.subspan(1), next);
  return same;
}

bool is_same(const Ort::Value& raw, const Value& value) {
  if (raw == nullptr || !raw.HasValue()) return value.kind() == ValueKind::null;
  if (!raw.IsTensor()) {
    const List list = value.as<List>().value();
    bool same = list.size() == raw.GetCount();
    for (std::size_t i = 0; same && i < list.size(); ++i)
      same =
          is_same(raw.GetValue(static_cast<int>(i), Ort::AllocatorWithDefaultOptions()), list[i]);
    return same;
  }
  const std::vector<i64> shape = raw.GetTensorTypeAndShapeInfo().GetShape();
  if (std::size_t next = 0; value.kind() != ValueKind::tensor)
    return same_strings(raw, value, shape, next);
  const Tensor tensor = value.as<Tensor>().value();
  // Packed elements may leave spare bits in the last byte.
  const auto bytes = static_cast<std::size_t>(tensor.size() * tensor.dtype().bits / 8);
  return std::ranges::equal(tensor.shape(), shape) &&
         tensor.byte_size() == static_cast<i64>(raw.GetTensorSizeInBytes()) &&
         (bytes == 0 || std::memcmp(tensor.data(), raw.GetTensorRawData(), bytes) == 0);
}

bool allows(const TensorSpec& spec, const Ort::Value& raw) {
  return spec.rank() < 0 || spec.dtype().bits == 0 ||
         std::ranges::equal(
             spec.shape(), raw.GetTensorTypeAndShapeInfo().GetShape(),
             [](i64 inferred, i64 found) { return inferred == -1 || inferred == found; });
}

}  // namespace

TEST_CASE("the onnx package's own test models give the same bits through tabi") {
  const Ort::Env environment(ORT_LOGGING_LEVEL_FATAL);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(1).SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  int all = 0;
  int compared = 0;
  std::ifstream names(file("onnx_cases.txt"));
  for (std::string name; std::getline(names, name); ++all) {
    CAPTURE(name);
    const std::string path = file("onnx_cases/" + name);
    SessionPointer model;
    SessionPointer inputs;
    std::vector<Ort::Value> given;
    std::vector<Ort::Value> expected;
    try {
      model = std::make_shared<Ort::Session>(environment, (path + ".onnx").c_str(), options);
      if (model->GetInputCount() != 0)
        inputs = std::make_shared<Ort::Session>(environment, (path + ".inputs").c_str(), options);
      if (inputs) given = run(*inputs, {}, {});
      expected = run(*model, inputs ? inputs->GetOutputNames() : std::vector<std::string>(), given);
    } catch (const Ort::Exception&) {
      continue;
    }
    const Dict arguments =
        inputs ? wrap_onnxruntime(inputs)->get()->by_name().call()->as<Dict>().value() : Dict();
    std::vector<NamedValue> keywords;
    for (const auto& [key, value] : arguments) keywords.emplace_back(key, value);
    const DynFunction f = wrap_onnxruntime(model)->get().value();
    const NotingAllocator allocator;
    for (const Context& context : {Context{}, Context{.allocator = &allocator}}) {
      const Result<Value> results =
          f.with(context).with(Convert::never).by_name().call({}, keywords);
      CHECK(outcome(results) == "ok");
      for (std::size_t i = 0; results && i < expected.size(); ++i)
        CHECK(is_same(expected[i], results->as<Dict>().value()[model->GetOutputNames()[i]]));
    }
    CHECK(outcome(bind_function(f.callee(), read_onnx_signature(path + ".onnx").value())) == "ok");
    const std::vector<TensorSpec> specs =
        load_onnxruntime(path + ".onnx", options)->get()->infer({}, keywords).value();
    for (std::size_t i = 0; i < specs.size(); ++i) CHECK(allows(specs[i], expected[i]));
    ++compared;
  }
  std::cout << "ONNX Runtime runs " << compared << " of " << all << " cases\n";
  CHECK(compared > 1000);
}

}  // namespace test
