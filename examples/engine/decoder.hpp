// Greedy decoding, with a KV cache.
#pragma once

#include "model.hpp"
#include "passes.hpp"

namespace engine {

// What the engine asks of its plugin. Binding refuses a kernel that could never fit.
struct Kernels {
  using Rows = Ndarray<f32, Dyn, Dyn, AnyDevice>;
  using Indices = Ndarray<i32, Dyn, AnyDevice>;
  using Weights = Ndarray<Any, Dyn, Dyn, AnyDevice>;

  explicit Kernels(const Module& plugin) {
    const auto bind = [&]<class Sig>(Function<Sig>& f, const char* name) {
      f = plugin.get<Sig>(name).value();
    };
    bind(embed, "embed"), bind(rms_norm, "rms_norm"), bind(linear, "linear");
    bind(rotate, "rotate"), bind(store, "store"), bind(attend, "attend");
    bind(gate, "gate"), bind(add, "add"), bind(last_row, "last_row");
  }

  Function<Rows(Indices, Weights)> embed;
  Function<Rows(Rows, Ndarray<Any, Dyn, AnyDevice>, f32)> rms_norm;
  Function<Rows(Rows, Weights)> linear;
  Function<Rows(Rows, Indices, i64, f32)> rotate;
  Function<void(Rows, Indices, Ndarray<f32, Dyn, Dyn, AnyDevice, Writable>)> store;
  Function<Rows(Rows, Rows, Rows, Indices, i64)> attend;
  Function<Rows(Rows, Rows)> gate, add;
  Function<Rows(Rows)> last_row;
};

// Where the arrays lie and the calls run: the CPU, unless a class derives from it.
struct Device {
  explicit Device(const Context& its_context) : context(its_context) {}
  virtual ~Device() = default;

  virtual Tensor place(const Tensor& weight) const { return weight; }
  // The host writes these, and kernels read them.
  virtual Tensor indices(i64 count) const { return Tensor::empty(dtype_of<i32>, {count}).value(); }
  // Gives the logits in host memory.
  virtual const f32* run(const std::vector<PreparedCall>& step, const Tensor& logits) {
    for (const PreparedCall& call : step) call().value();
    return static_cast<const f32*>(logits.data());
  }

  Context context;
};

class Decoder {
 public:
  // It has room for a prompt of `prompt_size` tokens, and `capacity` in all.
  Decoder(const Module& plugin, const Model& model, Device& device, i64 prompt_size, i64 capacity)
      : kernels_(plugin),
        model_(model),
        device_(device),
        capacity_(capacity),
        prefill_{device.indices(prompt_size), device.indices(prompt_size), {}, {}},
        decode_{device.indices(1), device.indices(1), {}, {}} {
    model_.weights = {};
    for (const auto& [name, weight] : model.weights)
      model_.weights.set(name, device.place(weight.as<Tensor>().value()));
    Context context = device.context;
    for (int i = 0; i < 2 * model.layers; ++i) {
      const i64 width = model.weight(i / 2, "self_attn.k_proj").extent(0);
      caches_.push_back(empty<Kernels::Rows>(context, capacity, width).value().tensor());
    }

    // A step of one token needs no more than the prompt does.
    Planner plan{context, {}};
    forward(plan, prefill_);
    const std::size_t offset = round_up(plan.stack.peak);
    arena_ = empty<Ndarray<u8, Dyn, AnyDevice>>(context, offset + plan.workspace).value().tensor();
    u8* const memory = static_cast<u8*>(arena_.data());
    context.workspace = {memory + offset, plan.workspace};
    for (Step* step : {&prefill_, &decode_}) {
      Preparer prepare{context, memory, {}, {}};
      step->logits = forward(prepare, *step);
      step->calls = std::move(prepare.calls);
    }
  }

  // Each gives the most likely token to come next. Neither allocates.
  i32 start(std::span<const i32> prompt) { return length_ = 0, run(prefill_, prompt); }
  i32 next(i32 token) { return run(decode_, {&token, 1}); }

  i64 arena_bytes() const { return arena_.size(); }
  std::size_t call_count() const { return decode_.calls.size(); }

 private:
  // Tokens and positions are data, so the same calls serve each step.
  struct Step {
    Tensor ids, positions;
    std::vector<PreparedCall> calls;
    Tensor logits;
  };

  template <class Pass>
  Pass::Array forward(Pass& pass, const Step& step) const {
    const Kernels& k = kernels_;
    const Model& m = model_;
    const auto x = pass.call(k.embed, step.ids, m.embeddings());
    const std::size_t top = pass.stack.top;
    for (int layer = 0; layer < m.layers; ++layer) {
      const auto linear = [&](const auto& rows, const char* name) {
        return pass.call(k.linear, rows, m.weight(layer, name));
      };
      const auto norm = [&](const char* name) {
        return pass.call(k.rms_norm, x, m.weight(layer, name), m.epsilon);
      };
      const Tensor& keys = caches_[2 * static_cast<std::size_t>(layer)];
      const Tensor& values = (&keys)[1];

      auto h = norm("input_layernorm");
      const auto query = linear(h, "self_attn.q_proj");
      const auto key = linear(h, "self_attn.k_proj");
      pass.update(k.rotate, query, step.positions, m.head_size, m.theta);
      pass.update(k.rotate, key, step.positions, m.head_size, m.theta);
      pass.effect(k.store, key, step.positions, keys);
      pass.effect(k.store, linear(h, "self_attn.v_proj"), step.positions, values);
      h = pass.call(k.attend, query, keys, values, step.positions, m.head_size);
      pass.update(k.add, x, linear(h, "self_attn.o_proj"));
      pass.stack.top = top;

      h = norm("post_attention_layernorm");
      const auto gated = linear(h, "mlp.gate_proj");
      pass.update(k.gate, gated, linear(h, "mlp.up_proj"));
      pass.update(k.add, x, linear(gated, "mlp.down_proj"));
      pass.stack.top = top;
    }
    const auto last = pass.call(k.last_row, x);
    return pass.call(k.linear, pass.call(k.rms_norm, last, m.weight("model.norm"), m.epsilon),
                     m.head());
  }

  // A contract covers shapes, and not the values of indices. Those are checked here.
  i32 run(Step& step, std::span<const i32> ids) {
    if (std::ssize(ids) != step.ids.size() || length_ + std::ssize(ids) > capacity_)
      throw Error("the tokens must fit the room that the decoder was made with");
    for (const i32 id : ids) {
      if (id < 0 || id >= vocabulary_)
        throw Error("a token must be below " + std::to_string(vocabulary_) + ", found " +
                    std::to_string(id));
    }
    std::ranges::copy(ids, static_cast<i32*>(step.ids.data()));
    std::generate_n(static_cast<i32*>(step.positions.data()), ids.size(),
                    [&] { return length_++; });
    const f32* logits = device_.run(step.calls, step.logits);
    return static_cast<i32>(std::max_element(logits, logits + step.logits.size()) - logits);
  }

  Kernels kernels_;
  Model model_;
  Device& device_;
  i64 vocabulary_ = model_.embeddings().extent(0);
  i64 capacity_;
  i32 length_ = 0;
  std::vector<Tensor> caches_;  // each layer's keys, and then its values
  Tensor arena_;
  Step prefill_, decode_;
};

}  // namespace engine
