// The fast path may accept only what the Checker does, and should accept all that is usual.

#include <deque>
#include <random>

#include "support/support.hpp"

namespace test::fast_check_test {
namespace {

using namespace tabi::detail;

// Makes values that fit a signature, but for a slip now and then.
class Forger {
 public:
  explicit Forger(unsigned seed) : random_(seed) {}

  TabiValue value(Slot slot) {
    if (slip()) {
      return {static_cast<u32>(pick({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10})), 0, {.record = nullptr}};
    }
    if (slot->optional && pick({0, 1}) == 0) return {};
    if (slot->kind == Kind::array) return array(slot);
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

  TabiValue array(Slot slot) {
    std::vector<i64>& dims = dims_.emplace_back(2 * (slot.size() + 1), 1);
    DLTensor& t = tensors_.emplace_back();
    t.ndim = static_cast<int>(maybe(slot.size(), {slot.size() + 1}));
    t.shape = dims.data();
    for (u32 i = 0; i < slot.size(); ++i) {
      const Axis& axis = slot.axis(i);
      i64 extent = axis.constant == dynamic ? pick({1, 2, 5}) : axis.constant;
      const i64 values[] = {1, 2, 3, 4};
      if (axis.terms.count != 0) extent = evaluate(slot.table->expression(axis), values).known;
      dims[i] = maybe(extent, {extent + 1, 0, 1, -1, 1LL << 20, 1LL << 31, 1LL << 58, INT64_MAX});
    }
    t.dtype =
        (slip() ? DType(DLDataType{kDLFloat, 32, static_cast<u16>(pick({1, 2}))}) : slot.choice(0))
            .dl();
    if (shape_defect(t) == Defect::none && pick({0, 1}) == 0) {
      for (int i = 0; i < t.ndim; ++i) {
        t.shape[t.ndim + i] = maybe(stride_of(t, i), {0, -1, 7, INT64_MAX, INT64_MIN});
      }
      t.strides = t.shape + t.ndim;
    }
    const i64 home = slot->options.device == DeviceRule::host ? kDLCPU : kDLCUDA;
    t.device = {
        static_cast<DLDeviceType>(maybe(home, {0, kDLCPU, kDLCUDA, kDLCUDAHost, kDLOpenCL})),
        static_cast<i32>(maybe(0, {1}))};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): never read
    t.data = reinterpret_cast<void*>(maybe(4096, {0, 4097, 4100}));
    t.byte_offset = static_cast<u64>(maybe(0, {1, 4, 64, -4}));
    if (slip()) t.shape = nullptr;
    const i64 flags =
        maybe(TABI_COUNTED, {0, TABI_COUNTED | TABI_READ_ONLY, TABI_COUNTED | TABI_PADDED,
                             TABI_COUNTED | TABI_UNOWNED});
    return {TABI_TENSOR, static_cast<u32>(flags), {.tensor = &t}};
  }

  std::mt19937 random_;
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
  INFO(to_string(signature_of<void(D...)>()));
  int refused = 0;
  int unsound = 0;
  int slow = 0;
  for (unsigned seed = 0; seed < 5000; ++seed) {
    Forger forger(seed);
    std::vector<TabiValue> args;
    args.reserve(sizeof...(D));
    for (u32 i = 0; i < sizeof...(D); ++i) args.push_back(forger.value(args_of(Data::table)[i]));
    const bool recognised = FastCheck<Data>().args(nullptr, args.data());
    const Ref<TabiError> error(check_args(Data::table, nullptr, args.data(), args.size()));
    refused += error ? 1 : 0;
    unsound += recognised && error ? 1 : 0;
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
  compare<Ndarray<f32, Past + Seq>, Ndarray<f32, Seq>, Optional<Ndarray<f32, Past + 1>>>();
  compare<Ndarray<f32, 2 * N>, Ndarray<f32, N, Seq>, Ndarray<f32, N * Seq>>();
  compare<ListOf<STuple<Ndarray<f32, N, Cuda>, Ndarray<f32, N + 1, AnyDevice>>>,
          DictOf<Optional<i16>>>();
}

}  // namespace test::fast_check_test
