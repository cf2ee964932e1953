// Three Python modules: `kernels` and `unlocked` of the exports, and `by_hand` of to_python's.
#include <atomic>
#include <chrono>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <tabi/interop/python.hpp>
#include <thread>
#include <utility>

namespace {

using namespace tabi;

constexpr auto B = Dim<"batch">;
using Vector = Ndarray<f32, Dyn>;
using Anywhere = Ndarray<f32, Dyn, AnyDevice>;
using Whatever = Ndarray<Any, AnyRank, Strided, AnyDevice>;

u64 number_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// Arguments

Owned<Ndarray<f32, B>> score(Ndarray<f32, B, 4> x, Ndarray<f32, 4> w, Named<"scale", f32> scale) {
  auto y = empty<Ndarray<f32, B>>(x.extent(0));
  for (f32& sum : y.flat()) sum = 0;
  for (i64 at = 0; at < x.size(); ++at) y(at / 4) += *scale * x.data()[at] * w(at % 4);
  return y;
}

Results<bool, i8, u64, f64, Owned<Str>> scalars(bool flag, i8 small, u64 large, f64 real,
                                                Owned<Str> text) {
  return {flag, small, large, real, std::move(text)};
}

i32 keywords(i32 first, Named<"second", Optional<i32>> second,
             Kwargs<Field<"third", i32>, Field<"lambda", Optional<i32>>> rest) {
  return first + (10 * second->value_or(0)) + (100 * get<"third">(rest)) +
         (1000 * get<"lambda">(rest).value_or(0));
}

u64 address(Vector x) { return number_of(x.data()); }

void fill(Ndarray<f32, Dyn, Writable> x, f32 value) {
  for (f32& element : x.flat()) element = value;
}

void twice(Ndarray<f32, Dyn, Writable, Strided> x) {
  for (i64 i = 0; i < x.size(); ++i) x(i) *= 2;
}

void twice_each(ListOf<Ndarray<f32, Dyn, Writable, Strided>> all) {
  for (const auto x : all) twice(x);
}

void add_to(Ndarray<f32, Dyn, Writable, Strided> sum, Vector x) {
  for (i64 i = 0; i < x.size(); ++i) sum(i) += x(i);
}

// Doubles the first element of the first tensor, though no signature says so.
void twice_first(const TabiValue* cell) {
  while (cell->kind == TABI_LIST) cell = cell->as.list->items;
  *static_cast<f32*>(cell->as.tensor->data) *= 2;
}

template <auto... Options>
i64 count_true(Ndarray<bool, Dyn, Strided, Options...> flags) {
  i64 count = 0;
  for (i64 i = 0; i < flags.size(); ++i) count += flags(i) ? 1 : 0;
  return count;
}

i32 gap(Named<"a", Optional<i32>> a, Named<"b", i32> b) { return (10 * a->value_or(0)) + *b; }

using Request = SDict<Field<"x", Ndarray<f32, Dyn, Aligned<8>>>,
                      Field<"opts", STuple<f32, i8, bool>>, Field<"tag", Optional<Str>>>;

Results<u64, f32, f32, i8, bool, u64> describe(Named<"request", Request> request) {
  const auto& [x, opts, tag] = *request;
  return {number_of(x.data()), x(0),         get<0>(opts),
          get<1>(opts),        get<2>(opts), tag ? tag->size() : 99};
}

// Results

using Pair = STuple<Vector, i32>;
using Record = SDict<Field<"pair", Pair>, Field<"list", SList<f32, Str>>>;
using Cache = ListOf<STuple<Vector, Vector>>;
using Groups = DictOf<ListOf<Record>>;

template <class D>
Owned<D> echo(Owned<D> value) {
  return value;
}

Owned<Ndarray<f32, B>> doubled(Ndarray<f32, B> x) {
  auto y = empty<Ndarray<f32, B>>(x.size());
  for (i64 i = 0; i < x.size(); ++i) y(i) = 2 * x(i);
  return y;
}

Owned<Cache> doubled_cache(Cache cache) {
  Owned<Cache> made;
  for (const auto [key, value] : cache) made.push_back({doubled(key), doubled(value)});
  return made;
}

// A tensor of its own in the memory of `x`: all but the first element, by `step`.
Value tail(Owned<Vector> x, i64 step, bool as_integers) {
  i64 size = x.size() - 1;
  const DType dtype = as_integers ? dtype_of<i32> : dtype_of<f32>;
  auto* first = const_cast<f32*>(&x(step > 0 ? 1 : size));
  const DLTensor part{first, {kDLCPU, 0}, 1, dtype.dl(), &size, &step, 0};
  const auto drop = [](void* whole) { delete static_cast<Owned<Vector>*>(whole); };
  return Tensor::adopt(part, new Owned<Vector>(std::move(x)), drop).value();
}

Value kept;

void keep(Value value) { kept = std::move(value); }
Value fetch(Optional<Any> /*framework*/) { return kept; }
void push(const Value& list, Value item) { list.as<List>()->push_back(std::move(item)); }

using Counter = Handle<int, "counter">;
using Total = Handle<f32, "total">;

// The Context

// The device's type and index, the stream, and whether there is an allocator.
using Seen = Results<i32, i32, u64, bool>;

template <class... D>
Seen where(Context& context, D... /*args*/) {
  return {context.device.device_type, context.device.device_id, number_of(context.stream),
          context.allocator != nullptr};
}

// It never touches the memory, so that need not be there.
Result<Owned<ListOf<Anywhere>>> allocate(Context& context, Any /*like*/, i64 size) {
  auto made = empty<Anywhere>(context, size);
  if (!made) return made.error();
  Owned<ListOf<Anywhere>> list;
  list.push_back(*made);
  return list;
}

template <class T>
Result<Owned<Ndarray<T, Dyn>>> blank(Context& context, Any /*like*/, i64 size) {
  return empty<Ndarray<T, Dyn>>(context, size);
}

// Errors and threads

Result<void> fail_with(i32 code) { return Error(static_cast<ErrorCode>(code), "as asked"); }

std::atomic<int> stage;

// Moves on to stage 1, and says whether another thread moved on to 2.
bool wait_for_python(Any /*lent*/) {
  stage = 1;
  for (int i = 0; i < 20'000 && stage != 2; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return stage.exchange(0) == 2;
}

// Callees as engines give them

// It returns its first argument, though no signature marks that as owned.
TabiError* first_argument(void* /*state*/, const TabiContext* /*context*/, const TabiValue* args,
                          std::size_t count, TabiValue* results, std::size_t /*result_count*/) {
  if (count == 0 || (args->kind >= TABI_STRING && (args->flags & TABI_COUNTED) == 0)) {
    return Error("expected a counted argument").to_abi();
  }
  results[0] = args[0];
  if ((args->flags & TABI_COUNTED) != 0) tabi_retain(tabi_object_of(args));
  return nullptr;
}

TabiError* writes_first(void* /*state*/, const TabiContext* /*context*/, const TabiValue* args,
                        std::size_t /*count*/, TabiValue* results, std::size_t /*result_count*/) {
  twice_first(args);
  results[0] = {};
  return nullptr;
}

// The kinds of its first argument, of that one's first item, and so on, as decimal digits.
TabiError* kinds(void* /*state*/, const TabiContext* /*context*/, const TabiValue* args,
                 std::size_t /*count*/, TabiValue* results, std::size_t /*result_count*/) {
  i64 digits = args->kind;
  while (args->kind == TABI_LIST && args->as.list->size != 0) {
    args = args->as.list->items;
    digits = (10 * digits) + args->kind;
  }
  results[0] = {TABI_INT, 0, {digits}};
  return nullptr;
}

DynFunction bind(const char* name, const char* signature, TabiCall call) {
  TabiFunction record{};
  record.struct_size = sizeof record;
  record.name = name;
  record.signature = signature;
  record.call = call;
  record.result_count = 1;
  return bind_function(Callee::adopt(record).value()).value();
}

DynFunction named(const std::string& name) {
  const char* identity =
      R"({"a": [["ndarray", "f32", 1, null]], "r": [["ndarray", "f32", 1, null]]})";
  if (name == "engine") return bind("engine", identity, first_argument);
  if (name == "unreflected") return bind("unreflected", nullptr, first_argument);
  if (name == "writes_any")
    return bind("writes", R"({"a": ["unknown"], "r": [null]})", writes_first);
  if (name == "writes_unreflected") return bind("writes", nullptr, writes_first);
  if (name.starts_with('{')) return bind("reflected", name.c_str(), kinds);
  if (name == "strict_count") {
    return DynFunction(make_function(count_true<>, name.c_str())).with(Convert::never);
  }
  if (name == "kinds") return bind("kinds", nullptr, kinds);
  if (name == "strict")
    return DynFunction(make_function(address, name.c_str())).with(Convert::never);
  if (name == "pinned") {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const Context context{{kDLCUDA, 1}, reinterpret_cast<void*>(77), nullptr};
    return DynFunction(make_function(where<Anywhere>, name.c_str())).with(context);
  }
  if (name == "into") {
    return DynFunction(make_function(echo<Vector>, name.c_str()))
        .into({Tensor::empty(dtype_of<f32>, {2}).value()});
  }
  return {};
}

PyObject* wrap(PyObject* /*module*/, PyObject* args) {
  const char* name = nullptr;
  int release = 0;
  if (PyArg_ParseTuple(args, "s|p", &name, &release) == 0) return nullptr;
  return to_python(named(name), release != 0 ? Gil::release : Gil::hold);
}

}  // namespace

TABI_EXPORT(scalars);
TABI_EXPORT(keywords);
TABI_EXPORT(address);
TABI_EXPORT(fill);
TABI_EXPORT(twice);
TABI_EXPORT(twice_each);
TABI_EXPORT(add_to);
TABI_EXPORT_AS("add_to_each", [](ListOf<Ndarray<f32, Dyn, Writable, Strided>> sums, Vector x) {
  for (const auto sum : sums) add_to(sum, x);
});
TABI_EXPORT(doubled);
TABI_EXPORT(doubled_cache);
TABI_EXPORT(tail);
TABI_EXPORT_AS("doubled_twins", [](Ndarray<f32, B> x) {
  const auto y = doubled(x);
  return Results<Owned<Ndarray<f32, B>>, Owned<Ndarray<f32, B>>>{y, y};
});
TABI_EXPORT_AS("count_true", count_true<>);
TABI_EXPORT_AS("count_writable", count_true<Writable>);
TABI_EXPORT(gap);
TABI_EXPORT_AS("swap", [](STuple<i32, i32> pair) -> Results<i32, i32> {
  return {get<1>(pair), get<0>(pair)};
});
TABI_EXPORT(describe);
TABI_EXPORT_AS("as_f32", echo<Ndarray<f32, AnyRank>>);
TABI_EXPORT_AS("as_i64", echo<Ndarray<i64, AnyRank>>);
TABI_EXPORT_AS("as_first", [](Ndarray<TypeVar<"T">, Dyn>, Owned<Ndarray<TypeVar<"T">, AnyRank>> x) {
  return x;
});
using Wide = Ndarray<TypeVar<"T", f32, i64, u64>, Dyn>;
TABI_EXPORT_AS("as_first_wide", [](Wide, Owned<Wide> x) { return x; });
TABI_EXPORT_AS("sum_either", [](Either<Str, Ndarray<i64, 2>> x) {
  return x.index() == 0 ? 0 : get<1>(x)(0) + get<1>(x)(1);
});
TABI_EXPORT_AS("as_f4", echo<Ndarray<f4e2m1fn, AnyRank>>);
TABI_EXPORT_AS("blank_f32", blank<f32>);
TABI_EXPORT_AS("blank_i4", blank<i4>);
TABI_EXPORT_AS("blank_f4", blank<f4e2m1fn>);
TABI_EXPORT_AS("blank_f8", blank<f8e3m4>);
TABI_EXPORT_AS("echo", echo<Any>);
TABI_EXPORT_AS("echo_tensor", echo<Whatever>);
TABI_EXPORT_AS("echo_record", echo<Record>);
TABI_EXPORT_AS("echo_list", echo<ListOf<Vector>>);
TABI_EXPORT_AS("echo_cache", echo<Cache>);
TABI_EXPORT_AS("echo_groups", echo<Groups>);
TABI_EXPORT(keep);
TABI_EXPORT(fetch);
TABI_EXPORT(push);
TABI_EXPORT_AS("new_counter", [] { return Counter::make(0); });
TABI_EXPORT_AS("count", [](const Counter& counter) { return ++*counter; });
TABI_EXPORT_AS("new_total", [](Vector x) { return Total::make(x(0)); });
TABI_EXPORT_AS("add_total", [](const Total& total, Ndarray<f32, B> x) {
  auto y = empty<Ndarray<f32, B>>(x.size());
  for (i64 i = 0; i < x.size(); ++i) y(i) = *total += x(i);
  return y;
});
TABI_EXPORT_AS("where", where<Any>);
TABI_EXPORT_AS("where_typed", where<ListOf<Anywhere>, Named<"last", Optional<Anywhere>>>);
TABI_EXPORT(allocate);
TABI_EXPORT(fail_with);
TABI_EXPORT_AS("throws", [] { throw std::runtime_error("oops"); });
TABI_EXPORT_AS("holds_gil", [] { return PyGILState_Check() != 0; });
TABI_EXPORT_AS("drop_on_thread", [] { std::thread([] { kept = {}; }).join(); });
TABI_EXPORT(wait_for_python);
TABI_EXPORT_AS("nap",
               [](Any /*lent*/) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); });
TABI_EXPORT_AS("stage", [] { return stage.load(); });
TABI_EXPORT_AS("resume", [] { stage = 2; });

#include <snippets/python.module.inc>  // exports `score`, and makes `kernels`
TABI_PYTHON_MODULE(unlocked, tabi::Gil::release);
TABI_PYTHON_MODULE(strict, tabi::Convert::never, tabi::Gil::release);

PyMODINIT_FUNC PyInit_by_hand() {
  static PyMethodDef methods[] = {{"wrap", wrap, METH_VARARGS, nullptr}, {}};
  static PyModuleDef module{PyModuleDef_HEAD_INIT, "by_hand", nullptr, -1, methods, {}, {}, {}, {}};
  return PyModule_Create(&module);
}
