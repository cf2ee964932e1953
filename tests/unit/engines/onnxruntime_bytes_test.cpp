// Models that are loaded from memory.

#include "in_place_checks.hpp"
#include "onnxruntime_support.hpp"

namespace test::bytes_test {
namespace {

Floats look_up(const Result<Module>& table) {
  const auto gather = table.value().get<Vector(Ndarray<i64, N>)>().value();
  return values_of(gather(std::vector<i64>{1999, 3}).value());
}

std::vector<i64> inferred(const Result<Module>& table) {
  return table.value().get()->infer({TensorSpec(dtype_of<i64>, {7})}).value()[0].shape();
}

// The working folder, while this lives.
struct Within {
  explicit Within(const std::string& folder) { std::filesystem::current_path(folder); }
  Within(const Within&) = delete;
  Within& operator=(const Within&) = delete;
  ~Within() { std::filesystem::current_path(before); }

  std::filesystem::path before = std::filesystem::current_path();
};

}  // namespace

TEST_CASE("a model in memory runs, infers and works in place as its file does") {
  for (const Result<Module>& table :
       {load_bytes(file("table.onnx")), load_onnxruntime(file("table.onnx"))}) {
    CHECK(look_up(table) == Floats{1999, 3});
    CHECK(inferred(table) == std::vector<i64>{7});
  }
  const DynFunction stale = load_bytes(file("stale.onnx"))->get().value();
  CHECK(stale.infer({TensorSpec(dtype_of<f32>, {3, 2})}).value()[0].shape() ==
        std::vector<i64>{3, 2});
  check_in_place([](const std::string& name) {
    return load_bytes(file(name + ".onnx")).value().functions()[0];
  });
}

TEST_CASE("bytes that are no model are refused") {
  CHECK(says(load_onnxruntime(std::span<const std::byte>()), "ONNX model: ONNX Runtime: "));
  CHECK(says(load_bytes(truncated("table.onnx", 5000)), "ONNX model: ONNX Runtime: "));
  CHECK(says(load_bytes(lfs_pointer("pointer.onnx")), "ONNX model: is a Git LFS pointer"));
  const std::size_t size = std::size_t{1} << 31U;
  const std::unique_ptr<std::byte[]> untouched(new std::byte[size]);
  CHECK(
      says(load_onnxruntime(std::span(untouched.get(), size)), "must be at most 2147483647 bytes"));
}

TEST_CASE("external data comes from the options, and never from the working folder") {
  const Within within(file(""));
  CHECK(look_up(load_onnxruntime("external.onnx")) == Floats{1999, 3});
  Ort::SessionOptions options;
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_FATAL);
  CHECK(says(load_bytes("external.onnx", options), "the model has external data"));

  Floats weights(2000, 5);
  Ort::SessionOptions given = options.Clone();
  given.AddExternalInitializersFromFilesInMemory({"external.bin"},
                                                 {reinterpret_cast<char*>(weights.data())}, {8000});
  CHECK(look_up(load_bytes("external.onnx", given)) == Floats{5, 5});

  options.AddConfigEntry("session.model_external_initializers_file_folder_path", file("").c_str());
  CHECK(look_up(load_bytes("external.onnx", options)) == Floats{1999, 3});
  CHECK(inferred(load_bytes("external.onnx", options)) == std::vector<i64>{7});
}

TEST_CASE("a model in ONNX Runtime's own format does not keep the bytes, whatever its options") {
  const std::string path = file("table.ort");
  Ort::SessionOptions saving;
  saving.SetGraphOptimizationLevel(ORT_DISABLE_ALL).SetOptimizedModelFilePath(path.c_str());
  REQUIRE(load_onnxruntime(file("table.onnx"), saving));
  Ort::SessionOptions options;
  options.AddConfigEntry("session.use_ort_model_bytes_directly", "1");
  options.AddConfigEntry("session.use_ort_model_bytes_for_initializers", "1");
  CHECK(look_up(load_bytes(path, options)) == Floats{1999, 3});
}

}  // namespace test::bytes_test
