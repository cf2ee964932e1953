// The callees written with nanobind, whose array types make most of the checks.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/pair.h>
#include <cstdlib>
#include <new>

#include <cstdint>
#include <utility>

#include "work.hpp"

namespace nb = nanobind;

namespace {
struct Half {
  std::uint16_t bits;
};
}  // namespace

template <>
struct nanobind::detail::dtype_traits<Half> {
  static constexpr dlpack::dtype value{static_cast<std::uint8_t>(dlpack::dtype_code::Float), 16, 1};
  static constexpr auto name = const_name("float16");
};

namespace {

template <class T, nb::ssize_t... Dims>
using Array = nb::ndarray<const T, nb::shape<Dims...>, nb::c_contig, nb::device::cpu>;
using Rows = Array<float, -1, 4>;
using Ids = Array<std::int64_t, -1, -1>;
using Heads = Array<Half, -1, 8, -1, 128>;

void require(bool condition, const char* message) {
  if (!condition) throw nb::value_error(message);
}

template <class... T>
void require_aligned(const T&... arrays) {
  require(((reinterpret_cast<std::uintptr_t>(arrays.data()) % sizeof *arrays.data() == 0) && ...),
          "data must be aligned");
}

void tensors(const Rows& a, const Rows& b, const Rows& c) {
  require(a.shape(0) == b.shape(0) && a.shape(0) == c.shape(0), "batch sizes must agree");
  require_aligned(a, b, c);
  peer::tensors(a, b, c);
}

// Made once, and never freed.
struct Keys {
  static nb::handle key(const char* text) { return PyUnicode_InternFromString(text); }
  nb::handle ids = key("ids"), mask = key("mask"), opts = key("opts"), a = key("a"), b = key("b");
};

// nanobind fixes the type of a result when it binds, so there is one of these for each framework.
template <class Framework>
nb::dict nested(const nb::dict& request) {
  static const Keys keys;
  require(request.size() == 3, "must have 3 keys");
  const auto ids = nb::cast<Ids>(request[keys.ids], false);
  const auto mask = nb::cast<Ids>(request[keys.mask], false);
  const auto [scale, count] = nb::cast<std::pair<float, std::int32_t>>(request[keys.opts]);
  require_aligned(ids, mask);
  nb::dict reply;
  reply[keys.a] = nb::ndarray<Framework, float, nb::shape<-1, 4>>(peer::existing, {3, 4})
                      .cast(nb::rv_policy::reference);
  reply[keys.b] = peer::nested(ids, mask, scale, count);
  return reply;
}

void kv_cache(const nb::list& cache) {
  for (const nb::handle layer : cache) {
    const auto [key, value] = nb::cast<std::pair<Heads, Heads>>(layer, false);
    require_aligned(key, value);
    peer::layer(key, value);
  }
}

template <class Framework>
nb::ndarray<Framework, float, nb::ndim<1>> returned(const Rows& x) {
  require_aligned(x);
  void* y = std::aligned_alloc(64, ((4 * x.shape(0)) + 63) & ~std::size_t{63});
  if (y == nullptr) throw std::bad_alloc();
  peer::write_column(x, y);
  return {y, {x.shape(0)}, nb::capsule(y, [](void* data) noexcept { std::free(data); })};
}

}  // namespace

NB_MODULE(with_nanobind, module) {  // NOLINT(performance-unnecessary-value-param)
  module.def("tensors", tensors);
  module.def("nested_torch", nested<nb::pytorch>);
  module.def("nested_numpy", nested<nb::numpy>);
  module.def("kv_cache", kv_cache);
  module.def("returned_torch", returned<nb::pytorch>);
  module.def("returned_numpy", returned<nb::numpy>);
  module.def("take_checksum", peer::take_checksum);
}
