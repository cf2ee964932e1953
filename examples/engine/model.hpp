// A model's weights and settings: those in a folder from Hugging Face, or made up.
#pragma once

#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>
#include <tabi/tabi.hpp>

namespace engine {

using namespace tabi;

struct Model {
  Tensor weight(const std::string& name) const {
    return weights.get<Tensor>(name + ".weight").value();
  }
  Tensor weight(int layer, const std::string& name) const { return weight(path(layer) + name); }
  Tensor embeddings() const { return weight("model.embed_tokens"); }
  Tensor head() const {
    return weights.contains("lm_head.weight") ? weight("lm_head") : embeddings();
  }
  static std::string path(int layer) { return "model.layers." + std::to_string(layer) + '.'; }

  Dict weights;
  int layers;
  i64 head_size;
  f32 epsilon;
  f32 theta;
};

inline Model load_model(const std::filesystem::path& folder) {
  const std::string file = (folder / "config.json").string();
  std::ostringstream text;
  if (!(text << std::ifstream(file).rdbuf())) throw Error(file + ": cannot be read");
  const auto setting = [config = text.str()](const std::string& key) {
    const std::size_t at = config.find('"' + key + '"');
    const std::size_t start = config.find_first_not_of(" \t\r\n:\"", at + key.size() + 2);
    if (at == std::string::npos || start == std::string::npos) return std::string();
    return config.substr(start, config.find_first_of(" \t\r\n,\"}", start) - start);
  };
  const auto number = [&](const std::string& key) {
    f32 value = 0;
    if (std::istringstream(setting(key)) >> value && value > 0 && value < 1e9F) return value;
    throw Error(file + ": " + key + " must be a positive number, found \"" + setting(key) + '"');
  };
  const bool is_scaled = setting("rope_type").empty() ? setting("rope_scaling").starts_with('{')
                                                      : setting("rope_type") != "default";
  if (setting("model_type") != "llama" || setting("hidden_act") != "silu" || is_scaled ||
      setting("attention_bias") == "true" || setting("mlp_bias") == "true")
    throw Error(file + ": must describe a Llama model with SiLU, no bias and no RoPE scaling");

  const std::filesystem::path index = folder / "model.safetensors.index.json";
  const bool has_size = !setting("head_dim").empty() && setting("head_dim") != "null";
  return {load_safetensors((exists(index) ? index : folder / "model.safetensors").string()).value(),
          static_cast<int>(number("num_hidden_layers")),
          static_cast<i64>(has_size ? number("head_dim")
                                    : number("hidden_size") / number("num_attention_heads")),
          number("rms_norm_eps"), number("rope_theta")};
}

// The same on every machine.
inline Model small_model() {
  Model model{{}, 2, 16, 1e-5F, 10000};
  std::mt19937 random(1);
  const auto add = [&](const std::string& name, std::initializer_list<i64> shape) {
    const Tensor weight = Tensor::empty(dtype_of<bf16>, shape).value();
    auto* first = static_cast<bf16*>(weight.data());
    const f32 middle = shape.size() == 1 ? 1 : 0;
    for (bf16& x : std::span(first, first + weight.size()))
      x = bf16(middle + (static_cast<f32>(random() % 1001) / 2000) - 0.25F);
    model.weights.set(name + ".weight", weight);
  };
  add("model.embed_tokens", {256, 64});
  add("model.norm", {64});
  for (int layer = 0; layer < model.layers; ++layer) {
    const std::string path = Model::path(layer);
    for (const char* name : {"input", "post_attention"}) add(path + name + "_layernorm", {64});
    for (const char* name : {"q", "o"}) add(path + "self_attn." + name + "_proj", {64, 64});
    for (const char* name : {"k", "v"}) add(path + "self_attn." + name + "_proj", {32, 64});
    for (const char* name : {"gate", "up"}) add(path + "mlp." + name + "_proj", {128, 64});
    add(path + "mlp.down_proj", {64, 128});
  }
  return model;
}

}  // namespace engine
