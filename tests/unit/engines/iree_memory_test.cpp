// Which memory an IREE function is given, and who sees what it writes there.

#include "iree_support.hpp"

namespace test {
namespace {

using One = Ndarray<f32, 1, 1>;
using Written = Ndarray<f32, 1, 1, Writable>;

alignas(64) constexpr f32 constant[] = {101};
constexpr f32 unit[] = {1};

// Two floats, which the host sees through a cache that only a flush or an invalidation brings into
// step with the device's memory.
struct Incoherent {
  Incoherent() {
    iree_hal_buffer_initialize(
        iree_hal_buffer_placement_undefined(), &buffer, 8, 0, 8,
        IREE_HAL_MEMORY_TYPE_DEVICE_LOCAL | IREE_HAL_MEMORY_TYPE_HOST_VISIBLE,
        IREE_HAL_MEMORY_ACCESS_ALL,
        IREE_HAL_BUFFER_USAGE_DEFAULT | IREE_HAL_BUFFER_USAGE_MAPPING_SCOPED |
            IREE_HAL_BUFFER_USAGE_MAPPING_PERSISTENT,
        &methods, &buffer);
    methods.recycle = methods.destroy = [](iree_hal_buffer_t*) {};
    methods.map_range = [](iree_hal_buffer_t* self, auto, auto, auto, auto,
                           iree_hal_buffer_mapping_t* mapping) {
      mapping->contents = iree_make_byte_span(of(self).cache.data(), 8);
      return iree_ok_status();
    };
    methods.unmap_range = [](auto, auto, auto, auto) { return iree_ok_status(); };
    methods.invalidate_range = [](iree_hal_buffer_t* self, auto, auto) {
      of(self).cache = of(self).memory;
      ++of(self).invalidations;
      return iree_ok_status();
    };
    methods.flush_range = [](iree_hal_buffer_t* self, auto, auto) {
      of(self).memory = of(self).cache;
      return iree_ok_status();
    };
  }

  static Incoherent& of(iree_hal_buffer_t* self) { return *reinterpret_cast<Incoherent*>(self); }

  iree_hal_buffer_t buffer{};
  iree_hal_buffer_vtable_t methods{};
  std::array<f32, 2> memory{1, 2};
  std::array<f32, 2> cache{};
  int invalidations = 0;
};

// While it lives, the device says that the host cannot map its memory, and counts imports.
struct Discrete {
  explicit Discrete(const Session& session)
      : allocator(
            reinterpret_cast<iree_hal_resource_t*>(iree_hal_device_allocator(session.device))) {
    own = static_cast<const iree_hal_allocator_vtable_t*>(allocator->vtable);
    imports = 0;
    methods = *own;
    methods.query_buffer_compatibility = [](auto self, iree_hal_buffer_params_t* params,
                                            auto size) {
      const auto compatibility = own->query_buffer_compatibility(self, params, size);
      params->usage &= ~iree_hal_buffer_usage_t{IREE_HAL_BUFFER_USAGE_MAPPING_PERSISTENT};
      return compatibility;
    };
    methods.import_buffer = [](auto... args) { return ++imports, own->import_buffer(args...); };
    allocator->vtable = &methods;
  }
  Discrete(const Discrete&) = delete;
  Discrete& operator=(const Discrete&) = delete;
  ~Discrete() { allocator->vtable = own; }

  static inline const iree_hal_allocator_vtable_t* own = nullptr;
  static inline int imports = 0;
  iree_hal_resource_t* allocator;
  iree_hal_allocator_vtable_t methods{};
};

}  // namespace

TEST_CASE("an argument that is not Writable is never written") {
  for (const Staging staging : {Staging::as_needed, Staging::always}) {
    const Module module = load(staging);
    const auto overwrite = module.get<One(One, One)>("overwrite").value();
    CHECK(overwrite(One(unit), One(constant)).value()(0, 0) == 102);

    const auto own = overwrite(One(unit), One(constant)).value();
    CHECK(overwrite(One(unit), own).value()(0, 0) == 103);
    CHECK(own(0, 0) == 102);

    const auto c = tensor_of<f32>({1, 1}, {101});
    const Value a = tensor_of<f32>({1, 1}, {1});
    CHECK(module.get("overwrite")->call({a, c})->as<Owned<One>>().value()(0, 0) == 102);
    CHECK(module.get("overwrite_items")->call({a, List{c, own}}));
    CHECK(std::pair(as<One>(c).value()(0, 0), own(0, 0)) == std::pair(101.0F, 102.0F));
  }
}

TEST_CASE("a Writable argument is written, and so is a shared one") {
  for (const Staging staging : {Staging::as_needed, Staging::always, Staging::share}) {
    const Module module = load(staging);
    const auto overwrite = module.get<One(One, Written)>("overwrite").value();
    alignas(64) f32 c[] = {101, 201};
    CHECK(overwrite(One(unit), Written(c)));
    const Tensor own = overwrite(One(unit), Written(c + 1))->tensor();
    CHECK(Floats{c[0], c[1]} == Floats{102, 202});
    CHECK(overwrite(One(unit), own));
    CHECK(as<One>(own).value()(0, 0) == 203);
  }
  alignas(64) f32 c[] = {101};
  CHECK(load(Staging::share).get<One(One, One)>("overwrite").value()(One(unit), One(c)));
  CHECK(c[0] == 102);
}

TEST_CASE("the caller's signature says what is Writable in a list of any values") {
  Sample kept({1, 1});
  Sample written({1, 1});
  const auto overwrite =
      load().get<Results<One, One>(One, SList<One, Written>)>("overwrite_items").value();
  CHECK(overwrite(One(unit), std::tuple(kept.dl, written.dl)));
  CHECK(Floats{kept.data[0], written.data[0]} == Floats{0, 1});
}

TEST_CASE("a module may keep a copy") {
  Sample x({2});
  const Module module = load();
  CHECK(module.get("keep")->call({Tensor::borrow(x.dl).value()}));
  x.data[1] = 9;
  CHECK(values_of(*module.get("kept_view")->call()->as<Owned<Vector>>()) == Floats{0, 1});
}

TEST_CASE("a view that the host cannot read is copied on its device") {
  const Session session;
  Sample x({2});
  using Anywhere = Ndarray<f32, N, AnyDevice>;
  const Tensor remote = session.tensor(x.data, IREE_HAL_BUFFER_USAGE_MAPPING_SCOPED);
  const Module module = session.wrap("module.same");
  const auto copy = module.get<Vector(Anywhere)>().value()(remote).value();
  CHECK(to_iree(copy.tensor()) != to_iree(remote));
  CHECK(values_of(copy) == Floats{0, 1});
  const auto in_place = module.get<Anywhere(Ndarray<f32, N, AnyDevice, Writable>)>().value();
  CHECK(to_iree(in_place(remote)->tensor()) == to_iree(remote));
}

TEST_CASE("memory that is not coherent is flushed for the device, and invalidated for the host") {
  const Session session;
  Incoherent both;
  const Tensor tensor = session.tensor(&both.buffer);
  CHECK(values_of(as<Vector>(tensor).value()) == Floats{1, 2});

  both.cache[0] = 3;
  CHECK(session.wrap("module.same").get<Unary>().value()(tensor));
  CHECK(both.memory == std::array{3.0F, 2.0F});

  both.cache[1] = 4;
  both.invalidations = 0;
  CHECK(session.wrap("module.add")
            .get<Vector(Ndarray<f32, N, Writable>, Vector)>()
            .value()(tensor, Floats{0, 0}));
  CHECK(both.memory == std::array{3.0F, 4.0F});
  CHECK(both.invalidations == 1);
}

TEST_CASE("a device that is not the host imports host memory only when asked to share") {
  const Session session;
  const Discrete discrete(session);
  using Update = Ndarray<f32, 4>(Ndarray<f32, 4, Writable>, Vector);
  Sample x({4});
  Sample out({4});
  CHECK(session.wrap("module.update").get<Update>().value()(x.dl, floats({8, 9})));
  CHECK(session.wrap("module.stored").get<Unary>()->into(out.dl)(x.dl));
  CHECK(Floats(out.data, out.data + 4) == Floats{16, 18, 4, 6});
  CHECK(Discrete::imports == 0);
  CHECK(session.wrap("module.same", Staging::share).get<Unary>().value()(x.dl));
  CHECK(Discrete::imports == 1);
}

}  // namespace test
