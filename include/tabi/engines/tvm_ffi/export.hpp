// Typed functions as tvm-ffi's.
#pragma once

#include <tvm/ffi/extra/c_env_api.h>

#include <cstring>
#include <span>
#include <string>
#include <string_view>

#include "tabi/core/dlpack_allocator.hpp"
#include "tabi/engines/tvm_ffi/values.hpp"
#include "tabi/impl/dynamic/parts.hpp"

namespace tabi::inline v3::detail {

// An export's metadata is this, its reflection, and a closing brace.
TABI_HIDDEN inline constexpr std::string_view tvm_metadata_start = R"({"tabi.signature":)";

class TvmExport {
 public:
  explicit TvmExport(const Exported& exported)
      : function_(exported.function.base),
        plan_(*exported.table),
        keeps_(any_slot(args_of(*exported.table),
                        [](Slot slot) { return slot->owned || slot->kind == Kind::any; })) {}

  TABI_OUTLINE int call(const TVMFFIAny* args, i32 count, TVMFFIAny* result) const noexcept {
    TabiError* error = guarded([&] { return run({args, static_cast<size_t>(count)}, *result); });
    if (error == nullptr) return 0;
    const Ref<TabiError> named(fail_in(function_.name, error));
    TVMFFIErrorSetRaisedFromCStr(
        as_in_python<const char*>(static_cast<ErrorCode>(named->code), "TypeError", "ValueError",
                                  "RuntimeError"),
        message_of(*named.get()));
    return -1;
  }

  int metadata(TVMFFIAny* result) const noexcept {
    Text json;
    json << tvm_metadata_start << function_.signature << '}';
    const TVMFFIByteArray bytes{json.view().data(), json.view().size()};
    if (json.complete()) return TVMFFIStringFromByteArray(&bytes, result);
    return TVMFFIErrorSetRaisedFromCStr("MemoryError", "out of memory"), -1;
  }

 private:
  TabiError* run(std::span<const TVMFFIAny> args, TVMFFIAny& result) const {
    Arena arena;
    Walk walk;
    TabiValue given;
    TabiValue packed;
    TabiError* error = TvmReader{.arena = &arena, .owners = keeps_}.list(
        args, given, {"args", nullptr}, Depth(walk, -1));
    if (error == nullptr)
      error =
          Packer(plan_, arena, {}).value(args_of(plan_.table()), given, packed, {"args", nullptr});
    if (error != nullptr) return error;

    const DLDevice device = first_device(&packed, 1);
    const AllocateManaged allocate = TVMFFIEnvGetDLPackManagedTensorAllocator();
    const DLPackAllocator allocator(allocate);
    const TabiContext context =
        to_abi({device, TVMFFIEnvGetStream(device.device_type, device.device_id),
                allocate != nullptr ? &allocator : nullptr})
            .base;
    const Slot root = results_of(plan_.table());
    TabiValue results;
    if (!lay_out(root, results, arena)) return no_memory();
    error = function_.call(function_.state, &context, packed.as.list->items, packed.as.list->size,
                           results.as.list->items, root.size());
    if (error != nullptr || root.size() == 0) return error;

    const ResultGuard guard(&results, 1);
    const Trail first{nullptr, {root, 0}, nullptr};
    const ffi::Any out = root.size() == 1
                             ? to_tvm(root[0], results.as.list->items[0], {"results", &first})
                             : to_tvm(root, results, {"results", nullptr});
    result = ffi::AnyView(out).CopyToTVMFFIAny();
    if (result.type_index >= kTVMFFIStaticObjectBegin) TVMFFIObjectIncRef(result.v_obj);
    return nullptr;
  }

  TabiFunction function_;
  Plan plan_;
  bool keeps_;  // an argument, which then needs an owner
};

}  // namespace tabi::inline v3::detail

/// Exports a typed function from a shared library as tvm-ffi's own macro would, so that
/// `tvm_ffi.load_module` can call it. Write it at namespace scope. It takes the annotations of
/// `TABI_EXPORT`. Calls are checked and nothing is converted. The function's metadata has its
/// reflection, under `tabi.signature`.
#define TABI_EXPORT_TVM_FFI(function, ...) \
  TABI_EXPORT_TVM_FFI_AS(function, TABI_EXPORT_BY_NAME(function) __VA_OPT__(, ) __VA_ARGS__)

/// This is `TABI_EXPORT_TVM_FFI` under another name, which is an identifier and not a string. The
/// function follows the name, and then any annotations.
#define TABI_EXPORT_TVM_FFI_AS(name, ...)                                                         \
  static const ::tabi::detail::TvmExport tabi_tvm_export_##name(::tabi::detail::describe_export(  \
      #name, [] { return ::tabi::detail::with_notes(__VA_ARGS__); }));                            \
  extern "C" TVM_FFI_DLL_EXPORT int __tvm_ffi_##name(void*, const TVMFFIAny* args, int32_t count, \
                                                     TVMFFIAny* result) {                         \
    return tabi_tvm_export_##name.call(args, count, result);                                      \
  }                                                                                               \
  extern "C" TVM_FFI_DLL_EXPORT int __tvm_ffi__metadata_##name(void*, const TVMFFIAny*, int32_t,  \
                                                               TVMFFIAny* result) {               \
    return tabi_tvm_export_##name.metadata(result);                                               \
  }                                                                                               \
  static_assert(true)
