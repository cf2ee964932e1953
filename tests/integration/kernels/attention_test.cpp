#include "kernels/attention.hpp"

#include "kernels/contract.hpp"

namespace test::kernels::attention {
namespace {

void check_lean_build(const Contract& lean) {
  lean.accepts({{"causal", true}, {"window_right", 0}});
  lean.accepts({{"window_left", 4096}});
  lean.refuses({{"alibi_slopes", gpu<f32>({8}), "!has(slopes) fails"},
                {"window_left", 16, "left = 16"},
                {lean.resized(64, 160), "head = 160"}});
}

TEST_CASE("the contract of mha_varlen_fwd") {
  const Tensor flat = gpu<f16>({50, 2, 64});
  const Tensor pages = gpu<f16>({7, 256, 2, 64});
  const Contract plain(make_varlen(), {{"q", gpu<f16>({20, 8, 64})},
                                       {"k", flat},
                                       {"v", flat},
                                       {"cu_seqlens_q", gpu<i32>({4})},
                                       {"cu_seqlens_k", gpu<i32>({4})},
                                       {"max_seqlen_q", 10},
                                       {"max_seqlen_k", 30}});
  plain.allocates({{8, 20}, {2}});
  const Contract full = plain.accepts({{"out", gpu<f16>({20, 8, 64})},
                                       {"seqused_k", gpu<i32>({3})},
                                       {"leftpad_k", gpu<i32>({3})},
                                       {"alibi_slopes", gpu<f32>({8})}});
  full.accepts({{"alibi_slopes", gpu<f32>({3, 8})}, {"q", gpu<f16>({20, 8, 64}, {1536, 64, 1})}});
  full.typed({"q", "cu_seqlens_q", "cu_seqlens_k", "seqused_k", "leftpad_k", "alibi_slopes"});
  full.same_type({"k", "v", "out"});
  full.on_cuda({"q", "k", "v", "out", "cu_seqlens_q", "cu_seqlens_k", "seqused_k", "leftpad_k",
                "alibi_slopes"});
  full.inner_contiguous({"q", "k", "v", "out", "alibi_slopes"});
  full.contiguous({"cu_seqlens_q", "cu_seqlens_k", "seqused_k", "leftpad_k"});
  full.ranked({"q", "cu_seqlens_q"});
  full.sized(0, {"out"});
  plain.sized(0, {"cu_seqlens_k"});
  plain.refuses({{plain.resized(4, 1), "batch > 0 fails"},
                 {plain.resized(64, 264), "head <= 256 fails"},
                 {plain.resized(64, 60), "head % 8 == 0 fails"},
                 {"q", gpu<f16>({20, 7, 64}), "heads % kv_heads == 0 fails"},
                 {"k", pages, "has(page) == has(table) fails"},
                 {"v", pages, "has(page) == has(table) fails"},
                 {"seqused_k", gpu<i32>({5}), "batch = 5 from args.seqused_k"},
                 {"leftpad_k", gpu<i32>({5}), "pads == batch fails"},
                 {"alibi_slopes", gpu<f32>({3}), "slopes == heads fails"}});

  const Contract paged =
      plain.accepts({{"k", pages}, {"v", pages}, {"block_table", gpu<i32>({3, 5})}});
  paged.on_cuda({"block_table"});
  paged.typed({"block_table"});
  paged.inner_contiguous({"block_table"});
  paged.refuses({{paged.resized(256, 128), "page % 256 == 0 fails"},
                 {"k", flat, "has(keys) != has(table) fails"},
                 {"v", flat, "has(keys) != has(table) fails"},
                 {"block_table", gpu<i32>({6, 5}), "batch = 6 from args.block_table"},
                 {"leftpad_k", gpu<i32>({3}), "!(has(pads) && has(table)) fails"}});

  check_lean_build(plain.built_as(make_varlen<!has(Slopes), no_window<Longest>, even_heads>()));
}

TEST_CASE("the contract of mha_fwd_kvcache") {
  const Tensor cache = gpu<f16>({7, 256, 2, 64});
  const Tensor added = gpu<f16>({3, 6, 2, 64});
  const Tensor each = gpu<i32>({3});
  const Tensor angles = gpu<f16>({2000, 16});
  const Contract plain(make_kvcache(),
                       {{"q", gpu<f16>({3, 4, 8, 64})}, {"kcache", cache}, {"vcache", cache}});
  plain.allocates({{3, 8, 4}});
  plain.accepts(plain.resized(256, 100));
  plain.accepts({{"alibi_slopes", gpu<f32>({3, 8})}});
  plain.refuses({{plain.resized(3, 0), "batch > 0 fails"},
                 {plain.resized(64, 264), "head <= 256 fails"},
                 {plain.resized(8, 9), "heads % kv_heads == 0 fails"},
                 {"num_splits", 129, "splits <= 128 fails"}});

  const Contract rotated = plain.accepts(
      {{"k", added}, {"v", added}, {"seqlens_k", each}, {"cos", angles}, {"sin", angles}});
  const Contract full = rotated.accepts({{"cache_batch_idx", each},
                                         {"leftpad_k", each},
                                         {"alibi_slopes", gpu<f32>({8})},
                                         {"out", gpu<f16>({3, 4, 8, 64})}});
  full.typed({"q", "seqlens_k", "leftpad_k", "cache_batch_idx", "alibi_slopes"});
  full.same_type({"kcache", "vcache", "out", "k", "v", "cos", "sin"});
  full.on_cuda({"q", "kcache", "vcache", "out", "k", "v", "seqlens_k", "leftpad_k", "cos", "sin",
                "cache_batch_idx", "alibi_slopes"});
  full.inner_contiguous({"q", "kcache", "vcache", "out", "k", "v", "alibi_slopes"});
  full.contiguous({"seqlens_k", "leftpad_k", "cos", "sin", "cache_batch_idx"});
  full.ranked({"q", "cos"});
  full.sized(3, {"kcache", "k"});
  full.sized(1, {"vcache", "out"});
  full.refuses({{"v", nullptr, "!has(new_k) || has(new_v) fails"},
                {"seqlens_k", nullptr, "!has(new_k) || has(lens) fails"},
                {full.resized(4, 257), "queries <= page fails"},
                {"v", gpu<f16>({3, 5, 2, 64}), "new_v == new_k fails"},
                {"seqlens_k", gpu<i32>({4}), "lens == batch fails"},
                {"leftpad_k", gpu<i32>({4}), "pads == batch fails"},
                {"k", nullptr, "!has(cos) || has(new_k) fails"},
                {"sin", nullptr, "!has(cos) || has(sin) fails"},
                {full.resized(16, 40), "2 * pairs <= "},
                {full.resized(16, 12), "% 16 == 0 fails"},
                {full.resized(2000, 255), "cos >= page fails"},
                {"sin", gpu<f16>({1999, 16}), "sin == cos fails"},
                {"alibi_slopes", gpu<f32>({4, 8}), "axis 0 (batch) must be 3"}});

  const Contract paged = rotated.accepts({{"block_table", gpu<i32>({3, 5})}});
  paged.accepts(paged.resized(4, 1280));
  paged.on_cuda({"block_table"});
  paged.typed({"block_table"});
  paged.inner_contiguous({"block_table"});
  paged.sized(0, {"block_table"});
  paged.refuses({{"cache_batch_idx", each, "!(has(picks) && has(table)) fails"},
                 {"leftpad_k", each, "!(has(pads) && has(table)) fails"},
                 {paged.resized(256, 128), "page % 256 == 0 fails"},
                 {paged.resized(4, 1281), "queries <= table * page fails"},
                 {paged.resized(2000, 1279), "cos >= table * page fails"}});

  check_lean_build(plain.built_as(
      make_kvcache<!has(Slopes), has(Table) || no_window<P>, no_window<Table * P>, even_heads>()));
}

TEST_CASE("the contract of dense_attn_decode_interface") {
  const Contract plain(make_mla<Half>(), {{"q", gpu<f16>({3, 6, 16, 576})},
                                          {"kcache", gpu<f16>({7, 64, 2, 576})},
                                          {"head_size_v", 512},
                                          {"seqlens_k", gpu<i32>({3})},
                                          {"block_table", gpu<i32>({3, 5})}});
  plain.allocates({{3, 6, 16, 512}, {3, 16, 6}});
  plain.refuses({{plain.resized(576, 128), "one_of(head, 512, 576) fails"},
                 {plain.resized(576, 512), "head == 576 fails"},
                 {"head_size_v", 576, "value_head == 512 fails"},
                 {plain.resized(64, 32), "page == 64 fails"},
                 {plain.resized(3, 0), "batch > 0 fails"},
                 {plain.resized(16, 15), "heads % kv_heads == 0 fails"}});
  const Contract full =
      plain.accepts({{"schedule", gpu<i32>({66, 8})}, {"num_splits", gpu<i32>({4})}});
  full.typed({"q", "seqlens_k", "block_table", "schedule", "num_splits"});
  full.same_type({"kcache"});
  full.on_cuda({"q", "kcache", "seqlens_k", "block_table", "schedule", "num_splits"});
  full.inner_contiguous({"q", "kcache", "block_table"});
  full.contiguous({"seqlens_k", "schedule", "num_splits"});
  full.ranked({"q"});
  full.sized(0, {"seqlens_k", "block_table", "num_splits"});
  full.sized(1, {"schedule"});
  full.sized(3, {"kcache"});
  plain.accepts({{"q", gpu<bf16>({3, 6, 16, 576})}, {"kcache", gpu<bf16>({7, 64, 2, 576})}})
      .built_as(make_mla<bf16>())
      .refuses({{"q", gpu<f16>({3, 6, 16, 576}), "must be bf16, found f16"}});
}

}  // namespace
}  // namespace test::kernels::attention
