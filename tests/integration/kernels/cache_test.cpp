#include "kernels/cache.hpp"

#include "kernels/contract.hpp"

namespace test::kernels::cache {
namespace {

TEST_CASE("the contract of paged_attention_v1") {
  const Contract c(
      make_function(paged_attention, "paged_attention_v1", "out"_a, "query"_a, "key_cache"_a,
                    "value_cache"_a, "num_kv_heads"_a, "scale"_a = 1.0F, "block_tables"_a,
                    "seq_lens"_a, "block_size"_a, "max_seq_len"_a = 100, "alibi_slopes"_a,
                    "kv_cache_dtype"_a = "auto", "k_scale"_a, "v_scale"_a, "tp_rank"_a = 0,
                    "local_blocks"_a = 0, "vert_stride"_a = 0, "sparse_block_size"_a = 64,
                    "head_sliding_step"_a = 0),
      {{"out", gpu<f16>({3, 6, 96})},
       {"query", gpu<f16>({3, 6, 96})},
       {"key_cache", gpu<f16>({7, 2, 12, 16, 8})},
       {"value_cache", gpu<f16>({7, 2, 96, 16})},
       {"num_kv_heads", 2},
       {"block_tables", gpu<i32>({3, 5})},
       {"seq_lens", gpu<i32>({3})},
       {"block_size", 16},
       {"k_scale", gpu<f32>({1})},
       {"v_scale", gpu<f32>({1})}});
  c.accepts({{"alibi_slopes", gpu<f32>({6})},
             {"kv_cache_dtype", "fp8"},
             {"key_cache", gpu<u8>({7, 2, 6, 16, 16})},
             {"value_cache", gpu<u8>({7, 2, 96, 16})}});
  c.typed({"query", "block_tables", "seq_lens"});
  c.refuses({{"kv_cache_dtype", "int4", "args.kv_cache_dtype: must be one of"},
             {c.resized(16, 64, {{"block_size", 64}}), "one_of(page, 8, 16, 32) fails"},
             {c.resized(96, 95), "head % max"},
             {c.resized(96, 94), "one_of(head, "}});
}

TEST_CASE("the contract of reshape_and_cache_flash") {
  const Tensor added = gpu<f16>({5, 2, 64});
  const Tensor cache = gpu<f16>({7, 16, 2, 64});
  const Tensor spaced = gpu<f16>({7, 16, 2, 64}, {4096, 128, 64, 1});
  const Contract c(
      make_function(reshape_and_cache, "reshape_and_cache_flash", "key"_a, "value"_a, "key_cache"_a,
                    "value_cache"_a, "slot_mapping"_a, "kv_cache_dtype"_a = "auto",
                    "k_scale"_a = 1.0F, "v_scale"_a = 1.0F),
      {{"key", added},
       {"value", added},
       {"key_cache", cache},
       {"value_cache", cache},
       {"slot_mapping", gpu<i64>({5})}});
  c.accepts({{"key_cache", spaced}, {"value_cache", spaced}});
  c.typed({"key", "slot_mapping"});
  c.refuses({{"value_cache", spaced, "stride 0 (s0) must be 2048"},
             {"kv_cache_dtype", "int4", "args.kv_cache_dtype: must be one of"}});
}

TEST_CASE("the contract of append_paged_kv_cache") {
  const Tensor added = gpu<f16>({5, 2, 64});
  const Tensor cache = gpu<f16>({7, 16, 2, 64});
  const Tensor heads_first = gpu<f16>({7, 2, 16, 64});
  const Contract c(make_function(append, "append_paged_kv_cache", "key"_a, "value"_a,
                                 "batch_indices"_a, "positions"_a, "k_cache"_a, "v_cache"_a,
                                 "indices"_a, "indptr"_a, "last_page_len"_a, "layout"_a = 0),
                   {{"key", added},
                    {"value", added},
                    {"batch_indices", gpu<i32>({5})},
                    {"positions", gpu<i32>({5})},
                    {"k_cache", cache},
                    {"v_cache", cache},
                    {"indices", gpu<i32>({6})},
                    {"indptr", gpu<i32>({4})},
                    {"last_page_len", gpu<i32>({3})}});
  c.accepts({{"k_cache", heads_first}, {"v_cache", heads_first}, {"layout", 1}});
  c.inner_contiguous({"key", "value", "k_cache", "v_cache"});
  c.on_cuda(
      {"batch_indices", "positions", "k_cache", "v_cache", "indices", "indptr", "last_page_len"});
  c.contiguous({"batch_indices", "positions", "indices", "indptr", "last_page_len"});
  c.ranked({"key", "value", "batch_indices", "positions", "k_cache", "v_cache", "indices", "indptr",
            "last_page_len"});
  c.on_one_device({"value", "k_cache", "v_cache", "indices", "indptr", "last_page_len"});
  c.sized(0, {"indptr", "batch_indices", "positions"});
  c.sized(1, {"value"});
  c.sized(2, {"value"});
  c.typed({"k_cache"});
  c.refuses(
      {{"v_cache", gpu<f16>({7, 16, 2, 64}, {2048, 64, 1024, 1}), "stride 1 (s1) must be 128"},
       {"layout", 1, "heads == outer fails"},
       {{{"k_cache", heads_first}, {"v_cache", heads_first}}, "heads == inner fails"},
       {"key", gpu<f16>({5, 2, 128}), "(head) must be 128 as in args.key axis 2"},
       {c.resized(64, 96), "one_of(head, 64, 128, 256, 512) fails"}});
}

}  // namespace
}  // namespace test::kernels::cache
