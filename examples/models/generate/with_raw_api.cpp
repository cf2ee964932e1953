// The same with ONNX Runtime's own API, to compare with.

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

#include "generate.hpp"

Generate with_raw_api(const std::string& path) {
  auto environment = std::make_shared<Ort::Env>();
  auto session = std::make_shared<Ort::Session>(*environment, path.c_str(), Ort::SessionOptions());
  std::vector<std::string> input_names{"input_ids"};
  std::vector<std::string> output_names{"logits"};
  for (int layer = 0; layer < 6; ++layer) {
    for (const char* part : {".key", ".value"}) {
      input_names.push_back("past." + std::to_string(layer) + part);
      output_names.push_back("present." + std::to_string(layer) + part);
    }
  }
  return [environment, session, input_names, output_names](std::vector<std::int64_t> ids, int count,
                                                           auto deadline) {
    std::vector<const char*> ins(input_names.size());
    std::vector<const char*> outs(output_names.size());
    std::ranges::transform(input_names, ins.begin(), &std::string::c_str);
    std::ranges::transform(output_names, outs.begin(), &std::string::c_str);
    Ort::RunOptions options;
    const std::jthread timer([&](const std::stop_token& done) {
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait_until(lock, done, deadline, [] { return false; });
      if (!done.stop_requested()) options.SetTerminate();
    });
    const auto host = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
    const std::array<std::int64_t, 4> empty{1, 12, 0, 64};
    std::vector<Ort::Value> values(1);
    while (values.size() < ins.size())
      values.push_back(Ort::Value::CreateTensor<float>(host, nullptr, 0, empty.data(), 4));
    std::vector<std::int64_t> tokens;
    while (std::ssize(tokens) < count) {
      const std::array<std::int64_t, 2> shape{1, std::ssize(ids)};
      values[0] = Ort::Value::CreateTensor(host, ids.data(), ids.size(), shape.data(), 2);
      values =
          session->Run(options, ins.data(), values.data(), ins.size(), outs.data(), outs.size());
      const auto* logits = values[0].GetTensorData<float>();
      const std::size_t size = values[0].GetTensorTypeAndShapeInfo().GetElementCount();
      ids = {std::max_element(logits, logits + size) - logits};
      tokens.push_back(ids[0]);
    }
    return tokens;
  };
}
