// The fast path may accept only what the Checker does, and should accept all that is usual.

#include <deque>
#include <numeric>
#include <random>

#include "support/support.hpp"
#include "tabi/impl/check/solver.hpp"

namespace test::fast_check_test {
namespace {

using namespace tabi::detail;

// Makes values that fit a signature, but for a slip now and then.
class Forger {
 public:
  // A dim is its symbol's number, from 1 up, and a Dims is [2,3].
  Forger(const Table& table, unsigned seed) : random_(seed), values_(table.sizes.symbols) {
    std::iota(values_.begin(), values_.end(), 1);
    for (u32 i = 0; i < table.sizes.symbols; ++i) {
      if (table.symbols[i].sort != Symbol::Sort::dims) continue;
      values_[i] = std::ssize(leading);
      values_[i + 1] = reinterpret_cast<std::intptr_t>(leading);
    }
  }

  TabiValue value(Slot slot) {
    if (slip()) {
      return {static_cast<u32>(pick({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10})), 0, {.record = nullptr}};
    }
    if (slot->optional && pick({0, 1}) == 0) return {};
    if (slot->kind == Kind::array) return array(slot);
    if (slot->kind == Kind::either) return value(slot[random_() % slot.size()]);
    if (slot->kind == Kind::dtype)
      return integer(maybe(dtype_value(slot.choice(0)) | 0x10000, {-1, 0x1002, 0x12002, 0x14002}));
    if (slot->kind == Kind::scalar && slot.size() != 0) return integer(number(slot, slot.axis(0)));
    if (slot->kind == Kind::string && slot->values.count != 0)
      return string(slip() ? "tex" : "text");
    if (slot->kind == Kind::scalar && is_float(slot->dtype)) {
      return {TABI_FLOAT, 0, {.real = slip() ? 1e300 : 2.5}};
    }
    if (slot->kind == Kind::scalar) {
      return {cell_kind_of(*slot.node), 0, {.integer = maybe(1, {-1, 2, 256, 1LL << 31})}};
    }
    if (slot->kind == Kind::string) return string("text");
    if (!has_items(slot->kind)) return {};

    const i64 size = is_open(slot->kind) ? pick({0, 1, 3})
                                         : maybe(slot.size(), {slot.size() - 1, slot.size() + 1});
    std::vector<TabiValue>& cells = cells_.emplace_back();
    for (i64 i = 0; i < size; ++i) {
      if (slot->kind == Kind::dict_of) {
        cells.push_back(
            string(std::string_view("abc").substr(static_cast<size_t>(maybe(i, {0})), 1)));
      }
      const bool surplus = is_record(slot->kind) && i == slot.size();
      cells.push_back(surplus ? TabiValue{} : value(slot.item(static_cast<size_t>(i))));
    }
    return {cell_kind_of(*slot.node),
            0,
            {.list = &lists_.emplace_back(TabiList{cells.data(), cells.size()})}};
  }

  bool slipped() const { return slipped_; }

 private:
  bool slip() { return random_() % 40 == 0 && (slipped_ = true); }
  i64 pick(std::initializer_list<i64> all) { return all.begin()[random_() % all.size()]; }
  i64 maybe(i64 right, std::initializer_list<i64> others) { return slip() ? pick(others) : right; }

  TabiValue string(std::string_view text) {
    return {
        TABI_STRING, 0, {.string = &strings_.emplace_back(TabiString{text.data(), text.size()})}};
  }

  i64 number(Slot slot, const Axis& axis) {
    i64 right = axis.constant == dynamic ? pick({1, 2, 5}) : axis.constant;
    if (axis.terms.count != 0) right = evaluate(slot.table->expression(axis), values_.data()).known;
    return maybe(right, {right + 1, 0, 1, -1, 1LL << 20, 1LL << 31, 1LL << 58, INT64_MAX});
  }

  // Those that the slot asks for, of a tensor that has its rank.
  void own_strides(Slot slot, const DLTensor& t, i64* strides) {
    const Pattern pattern = pattern_of(slot);
    if (pattern.has_order) return ordered_strides(pattern, t.shape, strides);
    for (u32 i = 0; i < slot.size(); ++i) {
      i64* stride = strides + pattern.axis_in(t, i);
      *stride = number(slot, slot.stride(i));
      if (i == pattern.variadic) stride[1] = std::exchange(*stride, (*stride % 1000) * leading[1]);
    }
  }

  TabiValue array(Slot slot) {
    std::vector<i64>& dims = dims_.emplace_back();
    for (u32 i = 0; i < slot.size(); ++i) {
      if (!slot.axis(i).is_variadic()) dims.push_back(number(slot, slot.axis(i)));
      for (const i64 extent : std::span(leading, slot.axis(i).is_variadic() ? 2 : 0))
        dims.push_back(maybe(extent, {0, 1, -1, 1LL << 58}));
    }
    const i64 rank = std::ssize(dims);
    dims.resize(2 * (dims.size() + 1), 1);
    DLTensor& t = tensors_.emplace_back();
    t.ndim = static_cast<int>(maybe(rank, {rank + 1, slot.has_dims() ? 0 : rank}));
    t.shape = dims.data();
    const DType usual = slot.choice_count() != 0 ? slot.choice(0) : dtype_of<f16>;
    t.dtype =
        (slip() ? DType(DLDataType{kDLFloat, 32, static_cast<u16>(pick({1, 2}))}) : usual).dl();
    if (shape_defect(t) == Defect::none && (slot.has_own_layout() ? !slip() : pick({0, 1}) == 0)) {
      i64* strides = t.shape + t.ndim;
      for (int i = 0; i < t.ndim; ++i) strides[i] = stride_of(t, i);
      if (slot.has_own_layout() && t.ndim == rank) own_strides(slot, t, strides);
      for (int i = 0; i < t.ndim; ++i)
        strides[i] = maybe(strides[i], {0, -1, 7, INT64_MAX, INT64_MIN});
      t.strides = strides;
    }
    const i64 home = slot->options.device == DeviceRule::host ? kDLCPU : kDLCUDA;
    t.device = {
        static_cast<DLDeviceType>(maybe(home, {0, kDLCPU, kDLCUDA, kDLCUDAHost, kDLOpenCL})),
        static_cast<i32>(maybe(0, {1}))};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): never read
    t.data = reinterpret_cast<void*>(maybe(4096 * std::ssize(tensors_), {0, 4096, 4097, 4100}));
    t.byte_offset = static_cast<u64>(maybe(0, {1, 4, 64, -4}));
    if (slip()) t.shape = nullptr;
    const i64 flags =
        maybe(TABI_COUNTED, {0, TABI_COUNTED | TABI_READ_ONLY, TABI_COUNTED | TABI_PADDED,
                             TABI_COUNTED | TABI_UNOWNED});
    return {TABI_TENSOR, static_cast<u32>(flags), {.tensor = &t}};
  }

  static constexpr i64 leading[] = {2, 3};

  std::mt19937 random_;
  std::vector<i64> values_;
  bool slipped_ = false;
  std::deque<std::vector<TabiValue>> cells_;
  std::deque<std::vector<i64>> dims_;
  std::deque<TabiList> lists_;
  std::deque<TabiString> strings_;
  std::deque<DLTensor> tensors_;
};

template <class... D>
void compare() {
  using Data = typename CallOf<void(D...)>::Data;
  const Table& table = Data::table;
  INFO(to_string(signature_of<void(D...)>()));
  int refused = 0;
  int unsound = 0;
  int slow = 0;
  for (unsigned seed = 0; seed < 5000; ++seed) {
    Forger forger(table, seed);
    std::vector<TabiValue> args(args_of(table).size());
    for (size_t i = 0; i < args.size(); ++i) args[i] = forger.value(args_of(table)[i]);
    FastCheck<Data> fast;
    const bool recognised = fast.args(nullptr, args.data());
    std::vector<i64> values(table.sizes.symbols);
    Solution solution{values.data()};
    const Ref<TabiError> error(check_args(table, nullptr, args.data(), args.size(), &solution));
    refused += error ? 1 : 0;
    unsound +=
        recognised && (error || !std::equal(values.begin(), values.end(), fast.bound.of)) ? 1 : 0;
    slow += !recognised && !forger.slipped() ? 1 : 0;
  }
  CHECK(unsound == 0);
  CHECK(slow == 0);
  CHECK(refused > 100);
}

}  // namespace

TEST_CASE("the compiled checks agree with the Checker") {
  using T = TypeVar<"T", f16, f32>;
  compare<i8, u32, u64, f32, bool, Str, Null>();
  compare<Ndarray<f32, B, 4>, Ndarray<f32, B, Writable>, Owned<Ndarray<i4, Dyn>>, Ndarray<f64>>();
  compare<Ndarray<T, Dyn, Dyn, Dyn, Dyn>, Ndarray<T, Dyn, 8, Dyn, 128, Aligned<64>>>();
  compare<Ndarray<f32, Dyn, Dyn, Strided>, Ndarray<f32, N, N, InnerContiguous>>();
  compare<Ndarray<Any, B, 4>, Ndarray<Any, Dims<"all">>>();
  compare<Ndarray<f32, Past + Seq>, Ndarray<f32, Seq>, Optional<Ndarray<f32, Past + 1>>>();
  compare<Ndarray<f32, 2 * N>, Ndarray<f32, N, Seq>, Ndarray<f32, N * Seq>>();
  compare<ListOf<STuple<Ndarray<f32, N, Cuda>, Ndarray<f32, N + 1, AnyDevice>>>,
          DictOf<Optional<i16>>>();
}

TEST_CASE("the compiled checks of a contract agree with the Checker, and bind the same values") {
  using T = TypeVar<"T", f16, f32>;
  constexpr auto S = Dim<"s">;
  constexpr auto Batch = Dims<"leading">;
  compare<Ndarray<f32, N, Seq>, Ndarray<f32, (B + Seq) / N, ceil_div(Seq, 3), 9 - Past>,
          Extent<max_of(N, Seq)>, Where<B, Past % 4 == 0 || one_of(N, 2, 3), N != Seq>>();
  compare<Extent<N>, DTypeOf<T>, Ndarray<T, N>, OneOf<1, 256>, Choice<"a", "text">,
          Optional<Ndarray<f32, B>>, Where<has(B) || N == 1, (N * bits_of<T> < 64)>>();
  compare<Ndarray<f32, Batch, N>, Ndarray<f32, 2, Batch, Strides<Dyn, 1>>,
          Ndarray<f32, size_of(Batch)>, Where<rank_of(Batch) <= 2>>();
  compare<Ndarray<f32, 2, 3, Strides<S, 1>>, Ndarray<f32, Batch, 2, Strides<4 * S, Dyn>>,
          Ndarray<f32, 2, N, 3, AxisOrder<1, 2, 0>>>();
  compare<Ndarray<f32, N, Seq>, Either<Ndarray<f32, N>, Ndarray<f32, Seq>, Ndarray<f16, B>, f32,
                                       STuple<i8, Ndarray<f32, N + Seq>>>>();
  compare<Ndarray<f32, N, 4, Writable, Disjoint>, Ndarray<f32, 4, Disjoint>,
          Optional<Ndarray<f32, Dyn>>>();
}

}  // namespace test::fast_check_test
