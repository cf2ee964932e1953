// The example engine as it would be without tabi's calls: the same kernels behind plain function
// pointers, with memory laid out by hand and nothing checked. Its weights are bf16.
#pragma once

#include <dlfcn.h>

#include "../../examples/engine/kernels.hpp"
#include "../../examples/engine/model.hpp"

namespace bench {

using namespace tabi;

struct KernelTable {
  decltype(&kernels::embed<bf16>) embed;
  decltype(&kernels::rms_norm<bf16>) rms_norm;
  decltype(&kernels::linear<bf16>) linear;
  decltype(&kernels::rotate) rotate;
  decltype(&kernels::store) store;
  decltype(&kernels::attend) attend;
  decltype(&kernels::gate) gate;
  decltype(&kernels::add) add;
};

class DirectDecoder {
 public:
  DirectDecoder(const std::string& plugin, const engine::Model& model, i64 capacity)
      : model_(model),
        table_(matrix(model.embeddings())),
        head_(matrix(model.head())),
        norm_(data(model.weight("model.norm"))),
        capacity_(capacity) {
    void* library = ::dlopen(plugin.c_str(), RTLD_NOW);
    void* fill = library != nullptr ? ::dlsym(library, "fill_table") : nullptr;
    if (fill == nullptr) throw Error(plugin + ": has no table of kernels");
    reinterpret_cast<void (*)(KernelTable&)>(fill)(k_);
    for (int i = 0; i < model.layers; ++i) {
      const auto w = [&](const std::string& name) {
        return matrix(model.weight(i, name + "_proj"));
      };
      const i64 cache = capacity * w("self_attn.k").extent(0);
      layers_.push_back({data(model.weight(i, "input_layernorm")),
                         data(model.weight(i, "post_attention_layernorm")), w("self_attn.q"),
                         w("self_attn.k"), w("self_attn.v"), w("self_attn.o"), w("mlp.gate"),
                         w("mlp.up"), w("mlp.down"), room(cache), room(cache)});
    }
    for (f32** each : {&x_, &h_, &a_, &b_}) *each = room(layers_[0].up.extent(0));
    scores_ = room(capacity);
    logits_ = room(head_.extent(0));
  }

  // Gives the token after `id`, which is at `position`.
  i32 step(i32 id, i32 position) const {
    using namespace kernels;
    const i64 width = table_.extent(1);
    const i64 size = model_.head_size;
    const Indices at(&position, 1);
    Context context;
    const auto norm = [&](const bf16* weight) {
      k_.rms_norm(Rows(x_, 1, width), Ndarray<bf16, K>(weight, width), model_.epsilon,
                  Out<Rows>(h_, 1, width));
    };
    const auto project = [&](const f32* x, const Matrix& w, f32* y) {
      k_.linear(context, Rows(x, 1, w.extent(1)), w, Out<Ndarray<f32, T, N>>(y, 1, w.extent(0)));
    };
    const auto turn = [&](f32* x, i64 n) {
      k_.rotate(Heads(x, 1, n), at, size, model_.theta, Out<Heads, MayAlias<0>>(x, 1, n), {});
    };
    const auto update = [](auto* f, f32* x, const f32* other, i64 n) {
      f(Rows(x, 1, n), Rows(other, 1, n), Out<Rows, MayAlias<0, 1>>(x, 1, n));
    };
    k_.embed(Indices(&id, 1), table_, Out<Rows>(x_, 1, width));
    for (const Layer& layer : layers_) {
      const i64 all = layer.q.extent(0);
      const i64 kv = layer.k.extent(0);
      const auto keep = [&](f32* cache) {
        k_.store(Rows(b_, 1, kv), at, Ndarray<f32, C, K, Writable>(cache, capacity_, kv));
      };
      norm(layer.first_norm);
      project(h_, layer.q, a_), turn(a_, all);
      project(h_, layer.k, b_), turn(b_, kv), keep(layer.keys);
      project(h_, layer.v, b_), keep(layer.values);
      k_.attend(context, Heads(a_, 1, all), Cache(layer.keys, capacity_, kv),
                Cache(layer.values, capacity_, kv), at, size,
                Scratch<Ndarray<f32, ThreadCount, C>>(scores_, 1, capacity_),
                Out<Heads>(b_, 1, all), {});
      project(b_, layer.o, h_), update(k_.add, x_, h_, width);
      norm(layer.second_norm);
      project(h_, layer.gate, a_), project(h_, layer.up, b_);
      update(k_.gate, a_, b_, layer.up.extent(0));
      project(a_, layer.down, h_), update(k_.add, x_, h_, width);
    }
    norm(norm_), project(h_, head_, logits_);
    return static_cast<i32>(std::max_element(logits_, logits_ + head_.extent(0)) - logits_);
  }

 private:
  using Matrix = Ndarray<bf16, kernels::N, kernels::K>;
  struct Layer {
    const bf16 *first_norm, *second_norm;
    Matrix q, k, v, o, gate, up, down;
    f32 *keys, *values;
  };

  static const bf16* data(const Tensor& t) {
    if (t.dtype() != dtype_of<bf16>) throw Error("the benchmark's weights must be bf16");
    return static_cast<const bf16*>(t.data());
  }
  static Matrix matrix(const Tensor& t) { return Matrix(data(t), t.extent(0), t.extent(1)); }
  f32* room(i64 size) { return memory_.emplace_back(empty<Ndarray<f32, Dyn>>(size)).data(); }

  engine::Model model_;
  KernelTable k_{};
  Matrix table_, head_;
  const bf16* norm_;
  i64 capacity_;
  std::vector<Layer> layers_;
  std::vector<Owned<Ndarray<f32, Dyn, Writable>>> memory_;
  f32 *x_ = nullptr, *h_ = nullptr, *a_ = nullptr, *b_ = nullptr;
  f32 *scores_ = nullptr, *logits_ = nullptr;
};

}  // namespace bench
