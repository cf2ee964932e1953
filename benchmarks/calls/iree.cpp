// IREE's lists as a peer, with views and lists kept between calls; and IREE behind tabi's adapter.

#include <tabi/engines/iree.hpp>

#include "harness.hpp"

namespace bench {
namespace {

using View = iree_hal_buffer_view_t;
using Callee = bool(iree_vm_list_t*, iree_vm_list_t*);
constexpr const char* library = "libbench_iree_callees.so";
const iree_allocator_t host = iree_allocator_system();

View* import(iree_hal_allocator_t* allocator, const void* data, iree_hal_element_type_t type,
             std::span<const iree_hal_dim_t> shape) {
  iree_hal_external_buffer_t memory{};
  memory.type = IREE_HAL_EXTERNAL_BUFFER_TYPE_HOST_ALLOCATION;
  memory.size = iree_hal_element_dense_byte_count(type);
  for (const iree_hal_dim_t extent : shape) memory.size *= extent;
  memory.handle.host_allocation.ptr = const_cast<void*>(data);
  iree_hal_buffer_t* buffer = nullptr;
  IREE_CHECK_OK(iree_hal_allocator_import_buffer(allocator, detail::iree_device_memory(), &memory,
                                                 iree_hal_buffer_release_callback_null(), &buffer));
  View* view = nullptr;
  IREE_CHECK_OK(iree_hal_buffer_view_create(buffer, shape.size(), shape.data(), type,
                                            IREE_HAL_ENCODING_TYPE_DENSE_ROW_MAJOR, host, &view));
  iree_hal_buffer_release(buffer);
  return view;
}

// Its objects last as long as the process.
struct Engine : Data {
  Engine(const Suite& suite, Staging staging) : Data(suite.data) {
    IREE_CHECK_OK(iree_runtime_instance_try_create_default_device(
        instance, iree_make_cstring_view("local-sync"), &device));
    iree_runtime_session_options_t options;
    iree_runtime_session_options_initialize(&options);
    IREE_CHECK_OK(
        iree_runtime_session_create_with_device(instance, &options, device, host, &session));
    IREE_CHECK_OK(iree_runtime_session_append_bytecode_module_from_file(
        session, suite.path("score.vmfb").c_str()));
    IREE_CHECK_OK(iree_runtime_session_lookup_function(
        session, iree_make_cstring_view("module.score"), &function));
    context = iree_runtime_session_context(session);
    allocator = iree_hal_device_allocator(device);
    score = wrap_iree(context, device, function, staging)->get<Score>().value();
  }

  iree_runtime_instance_t* instance = detail::iree_instance().value();
  iree_hal_device_t* device = nullptr;
  iree_runtime_session_t* session = nullptr;
  iree_vm_context_t* context = nullptr;
  iree_hal_allocator_t* allocator = nullptr;
  iree_vm_function_t function{};
  Function<Score> score;
};

iree_vm_list_t* new_list(iree_host_size_t size, iree_vm_list_t* parent = nullptr,
                         iree_host_size_t index = 0) {
  iree_vm_list_t* list = nullptr;
  IREE_CHECK_OK(iree_vm_list_create(iree_vm_make_undefined_type_def(), size, host, &list));
  IREE_CHECK_OK(iree_vm_list_resize(list, size));
  if (parent == nullptr) return list;
  iree_vm_ref_t ref = iree_vm_list_retain_ref(list);
  IREE_CHECK_OK(iree_vm_list_set_ref_move(parent, index, &ref));
  return list;
}

struct Peer {
  Peer(const Suite& suite, const Engine& engine)
      : kept(suite.data,
             [&](const DLTensor& t) {
               return import(engine.allocator, t.data, detail::iree_element(t.dtype),
                             std::vector<iree_hal_dim_t>(t.shape, t.shape + t.ndim));
             }),
        scalars(suite.symbol<Callee>(library, "scalars")),
        tensors(suite.symbol<Callee>(library, "tensors")),
        nested(suite.symbol<Callee>(library, "nested")),
        kv_cache(suite.symbol<Callee>(library, "kv_cache")) {
    for (std::size_t i = 0; i < layers; ++i) pairs.push_back(new_list(2, cache, i));
  }

  Kept<View*> kept;
  Callee *scalars, *tensors, *nested, *kv_cache;
  iree_vm_list_t *three = new_list(3), *out = new_list(2), *nested_in = new_list(1),
                 *request = new_list(3, nested_in), *opts = new_list(2, request, 2),
                 *cache_in = new_list(1), *cache = new_list(layers, cache_in);
  std::vector<iree_vm_list_t*> pairs;
};

void set(iree_vm_list_t* list, iree_host_size_t i, iree_vm_value_t value) {
  IREE_CHECK_OK(iree_vm_list_set_value(list, i, &value));
}
void set(iree_vm_list_t* list, iree_host_size_t i, View* view) {
  IREE_CHECK_OK(iree_vm_list_set_buffer_view_retain(list, i, view));
}
i64 integer_at(iree_vm_list_t* list, iree_host_size_t i) {
  iree_vm_value_t value;
  IREE_CHECK_OK(iree_vm_list_get_value(list, i, &value));
  return value.i64;
}

i64 scalars(const Peer& peer, i64 n) {
  set(peer.three, 0, iree_vm_value_make_i32(static_cast<i32>(n)));
  set(peer.three, 1, iree_vm_value_make_f32(2.5F));
  set(peer.three, 2, iree_vm_value_make_i64(n));
  return peer.scalars(peer.three, peer.out) ? integer_at(peer.out, 0) : -1;
}

i64 tensors(const Peer& peer, i64 n) {
  for (std::size_t i = 0; i < 3; ++i) set(peer.three, i, peer.kept.rows[set_for(n)][i]);
  return peer.tensors(peer.three, nullptr) ? 0 : -1;
}

i64 nested(const Peer& peer, i64 n) {
  for (std::size_t i = 0; i < 2; ++i) set(peer.request, i, peer.kept.ids[set_for(n)][i]);
  set(peer.opts, 0, iree_vm_value_make_f32(2.5F));
  set(peer.opts, 1, iree_vm_value_make_i32(7));
  if (!peer.nested(peer.nested_in, peer.out)) return -1;
  return static_cast<i64>(
             iree_hal_buffer_view_shape_dim(iree_vm_list_get_buffer_view_assign(peer.out, 0), 0)) +
         integer_at(peer.out, 1);
}

i64 kv_cache(const Peer& peer, i64 n) {
  const std::vector<View*>& views = peer.kept.cache[set_for(n)];
  for (std::size_t i = 0; i < views.size(); ++i) set(peer.pairs[i / 2], i % 2, views[i]);
  return peer.kv_cache(peer.cache_in, nullptr) ? 0 : -1;
}

// The engine

i64 by_hand(const Engine& engine, i64 n) {
  alignas(16) u8 room[2][256];
  iree_vm_list_t* in = nullptr;
  iree_vm_list_t* out = nullptr;
  IREE_CHECK_OK(iree_vm_list_initialize({room[0], 256}, nullptr, 2, &in));
  IREE_CHECK_OK(iree_vm_list_initialize({room[1], 256}, nullptr, 1, &out));
  const iree_hal_dim_t x[] = {rows_of(n), 4};
  const iree_hal_dim_t w[] = {weights_of(n)};
  for (View* view : {import(engine.allocator, engine.rows[0], IREE_HAL_ELEMENT_TYPE_FLOAT_32, x),
                     import(engine.allocator, engine.rows[1], IREE_HAL_ELEMENT_TYPE_FLOAT_32, w)}) {
    iree_vm_ref_t ref = iree_hal_buffer_view_move_ref(view);
    IREE_CHECK_OK(iree_vm_list_push_ref_move(in, &ref));
  }
  i64 result = -1;
  if (iree_status_consume_code(iree_vm_invoke(
          engine.context, engine.function, IREE_VM_INVOCATION_FLAG_NONE, nullptr, in, out, host)) ==
      IREE_STATUS_OK) {
    View* y = iree_vm_list_get_buffer_view_assign(out, 0);
    iree_hal_buffer_mapping_t mapping;
    IREE_CHECK_OK(
        iree_hal_buffer_map_range(iree_hal_buffer_view_buffer(y), IREE_HAL_MAPPING_MODE_PERSISTENT,
                                  IREE_HAL_MEMORY_ACCESS_READ, 0, IREE_HAL_WHOLE_BUFFER, &mapping));
    result = last_of(mapping.contents.data, static_cast<i64>(iree_hal_buffer_view_shape_dim(y, 0)));
  }
  iree_vm_list_deinitialize(in);
  iree_vm_list_deinitialize(out);
  return result;
}

// IREE's samples copy their data in and out, and make their lists for each call.
i64 sample(const Engine& engine, i64 n) {
  iree_runtime_call_t call;
  IREE_CHECK_OK(iree_runtime_call_initialize(engine.session, engine.function, &call));
  const auto push = [&](const f32* data, std::initializer_list<iree_hal_dim_t> shape,
                        iree_hal_dim_t size) {
    View* view = nullptr;
    IREE_CHECK_OK(iree_hal_buffer_view_allocate_buffer_copy(
        engine.device, engine.allocator, shape.size(), shape.begin(),
        IREE_HAL_ELEMENT_TYPE_FLOAT_32, IREE_HAL_ENCODING_TYPE_DENSE_ROW_MAJOR,
        detail::iree_device_memory(), iree_make_const_byte_span(data, size * sizeof(f32)), &view));
    IREE_CHECK_OK(iree_runtime_call_inputs_push_back_buffer_view(&call, view));
    iree_hal_buffer_view_release(view);
  };
  push(engine.rows[0], {rows_of(n), 4}, 4 * rows_of(n));
  push(engine.rows[1], {weights_of(n)}, weights_of(n));
  i64 result = -1;
  if (iree_status_consume_code(iree_runtime_call_invoke(&call, 0)) == IREE_STATUS_OK) {
    View* y = nullptr;
    IREE_CHECK_OK(iree_runtime_call_outputs_pop_front_buffer_view(&call, &y));
    f32 numbers[8];
    IREE_CHECK_OK(iree_hal_device_transfer_d2h(engine.device, iree_hal_buffer_view_buffer(y), 0,
                                               numbers, iree_hal_buffer_view_byte_length(y),
                                               IREE_HAL_TRANSFER_BUFFER_FLAG_DEFAULT,
                                               iree_infinite_timeout()));
    result = last_of(numbers, static_cast<i64>(iree_hal_buffer_view_shape_dim(y, 0)));
    iree_hal_buffer_view_release(y);
  }
  iree_runtime_call_deinitialize(&call);
  return result;
}

}  // namespace
}  // namespace bench

void add_variants(bench::Suite& suite) {
  using namespace bench;
  const auto engine = std::make_shared<Engine>(suite, Staging::share);
  const auto peer = std::make_shared<Peer>(suite, *engine);
  u64* sum = suite.symbol<u64*(iree_vm_instance_t*, View*)>(library, "start")(
      iree_runtime_instance_vm_instance(engine->instance), peer->kept.rows[set_for(3)][0]);
  suite.add<scalars>("scalars", "IREE, kept lists", peer);
  suite.add<tensors>("tensors", "IREE, kept lists and views", peer, sum);
  suite.add<nested>("nested", "IREE, kept lists and views", peer, sum);
  suite.add<kv_cache>("kv-cache", "IREE, kept lists and views", peer, sum);
  suite.add<by_hand>("IREE", "by hand", engine);
  suite.add<sample>("IREE", "as in its samples", engine);
  suite.add<score_adapted<Engine>>("IREE", "tabi's adapter", engine);
  suite.add<score_adapted<Engine>>("IREE", "tabi's adapter, copying",
                                   std::make_shared<Engine>(suite, Staging::as_needed));
}
