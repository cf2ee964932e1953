// The workload with a contract: the signature of a paged attention kernel.
#pragma once

#include "workloads.hpp"

namespace bench::paged {

constexpr auto S = Dim<"seqs">;
constexpr auto H = Dim<"kv_heads">;
constexpr auto G = Dim<"group">;
constexpr auto D = Dim<"head">;
constexpr auto P = Dim<"page_size">;
constexpr auto Pages = Dim<"pages">;
constexpr auto Most = Dim<"max_pages">;
constexpr auto Length = Dim<"max_length">;
constexpr auto Row = Dim<"q_stride">;

using T = TypeVar<"T", f16, bf16>;
using Output = Ndarray<T, S, H * G, D, Writable>;
using Queries = Ndarray<T, S, H * G, D, Strides<Row, D, 1>>;
using Keys = Ndarray<T, Pages, H, D / 8, P, 8>;
using Values = Ndarray<T, Pages, H, D, P>;
using Table = Ndarray<i32, S, Most>;
using Lengths = Ndarray<i32, S>;
using Slopes = Ndarray<f32, H * G>;
using Conditions =
    Where<G, one_of(D, 64, 128, 256), one_of(P, 8, 16, 32), Row % 8 == 0, Length <= Most * P>;

using Call = void(Output, Queries, Keys, Values, Table, Lengths, f32, Extent<Length>,
                  Optional<Slopes>);
using Direct = int(const DLTensor* out, const DLTensor* q, const DLTensor* k, const DLTensor* v,
                   const DLTensor* table, const DLTensor* lengths, f32 scale, i64 max_length,
                   const DLTensor* slopes);

}  // namespace bench::paged
