// Between cells and tvm-ffi's values. Containers are rebuilt, and tensors share their data.
#pragma once

#include <tvm/ffi/any.h>
#include <tvm/ffi/container/array.h>
#include <tvm/ffi/container/map.h>
#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/string.h>

#if __has_include(<tvm/ffi/big_int.h>)
#include <tvm/ffi/big_int.h>
#endif

#include <cstring>
#include <string>
#include <utility>

#include "tabi/engines/aliases.hpp"
#include "tabi/engines/support.hpp"

namespace tabi::inline v3::detail {

namespace ffi = ::tvm::ffi;

inline std::string_view view_of(const TVMFFIByteArray& bytes) { return {bytes.data, bytes.size}; }

inline void release_tvm(TVMFFIObject* object) { TVMFFIObjectDecRef(object); }
using TvmTensor = EngineTensor<TVMFFIObject, release_tvm>;

// Whatever else tvm-ffi has, as the object of a Handle.
struct TvmObject {
  TvmObject(ffi::AnyView shared, TabiObject* its_engine)
      : engine(its_engine), value(shared), type(shared.GetTypeKey()) {
    if (its_engine != nullptr) tabi_retain(its_engine);
  }

  Ref<> engine;
  ffi::Any value;
  std::string type;
};
using TvmHandle = Box<TvmObject, TabiHandleObject>;

// An integer above i64's range travels as a BigInt, in the versions that have those.
#if __has_include(<tvm/ffi/big_int.h>)
inline ffi::Any unsigned_to_tvm(const TabiValue& cell, const Path& /*path*/) {
  return ffi::BigInt(cell.as.uinteger);
}

// False for any other value, and for an integer that no cell can hold.
inline bool read_big_unsigned(const TVMFFIAny& from, TabiValue& to) {
  if (from.type_index != kTVMFFIBigInt) return false;
  const TVMFFIByteArray bytes = TVMFFIBigIntGetContentByteArray(&from);
  u64 words[2];  // the second is the sign
  if (bytes.size != sizeof words) return false;
  std::memcpy(words, bytes.data, sizeof words);
  return words[1] == 0 && (set_scalar(to, words[0]), true);
}
#else
inline ffi::Any unsigned_to_tvm(const TabiValue& cell, const Path& path) {
  raise_if(check_signed(cell, path));
  return cell.as.integer;
}

inline bool read_big_unsigned(const TVMFFIAny& /*from*/, TabiValue& /*to*/) { return false; }
#endif

// tabi's values as tvm-ffi's objects

class HandleObject : public ffi::Object {
 public:
  explicit HandleObject(Cell its_cell) : cell(std::move(its_cell)) {}

  TVM_FFI_DECLARE_OBJECT_INFO_FINAL("tabi.Handle", HandleObject, ffi::Object);

  Cell cell;
};

// Its shape and strides lie behind it.
class TensorObject : public ffi::TensorObj {
 public:
  static ffi::ObjectPtr<TensorObject> with_room(int rank) {
    return ffi::make_inplace_array_object<TensorObject, i64>(2 * static_cast<size_t>(rank));
  }

  // Kernels take strides for granted, and often ignore an offset.
  TABI_INLINE void describe(const DLTensor& t) { set_canonical(*this, t, bytes_behind<i64>(this)); }

  Cell owner;
};

TABI_INLINE TVMFFIAny tvm_value(i32 type, u64 bits) {
  TVMFFIAny value;
  value.type_index = type;
  value.zero_padding = 0;
  value.v_uint64 = bits;
  return value;
}

// `Lend::object(cell)` gives the object for a tensor, which lasts until the Writer's next use. It
// throws what it refuses.
template <class Lend>
class TvmWriter {
 public:
  explicit TvmWriter(Lend& lend) : lend_(lend) {}

  // For all that needs no object of its own; false for the rest.
  TABI_INLINE bool view(const TabiValue& cell, TVMFFIAny& out) {
    if (cell.kind == TABI_TENSOR) [[likely]] {
      const TvmTensor* own = TvmTensor::in(cell);
      void* object = own != nullptr ? static_cast<void*>(own->object) : lend_.object(cell);
      return out = tvm_value(kTVMFFITensor, reinterpret_cast<std::uintptr_t>(object)), true;
    }
    switch (cell.kind) {
      case TABI_INT: return out = tvm_value(kTVMFFIInt, cell.as.uinteger), true;
      case TABI_FLOAT: return out = tvm_value(kTVMFFIFloat, cell.as.uinteger), true;
      case TABI_BOOL: return out = tvm_value(kTVMFFIBool, cell.as.uinteger), true;
      case TABI_NULL: return out = tvm_value(kTVMFFINone, 0), true;
      default: return false;
    }
  }

  TABI_OUTLINE ffi::Any value(Slot slot, const TabiValue& cell, const Path& path,
                              Depth depth = Walk()) {
    if (slot->kind == Kind::any) raise_if(check_loose(cell, path, depth));
    if (cell.kind == TABI_TENSOR && is_padded(cell)) {
      raise(refuse_at(ErrorCode::layout, path,
                      Text() << "elements must be packed, found them padded to whole bytes"));
    }
    if (TVMFFIAny plain; view(cell, plain)) return ffi::AnyView::CopyFromTVMFFIAny(plain);
    if (cell.kind == TABI_UINT) return unsigned_to_tvm(cell, path);
    if (cell.kind == TABI_STRING) return string(string_in(cell));
    if (cell.kind == TABI_HANDLE) {
      if (const auto* handle = TvmHandle::in(cell)) return handle->value.value;
      return ffi::ObjectRef(ffi::make_object<HandleObject>(Cell::share(cell)));
    }
    slot = resolved(slot, cell);
    if (cell.kind == TABI_DICT || is_keyed(slot->kind)) return map(slot, cell, path, depth);
    ffi::Array<ffi::Any> items;
    items.reserve(static_cast<i64>(cell.as.list->size));
    for (size_t i = 0; i < cell.as.list->size; ++i) {
      const Trail trail = step_into(path, slot, i);
      items.push_back(
          value(inner_slot(slot, i), cell.as.list->items[i], {path.label, &trail}, depth.inner()));
    }
    return items;
  }

 private:
  static ffi::String string(std::string_view text) {
    return text.empty() ? ffi::String() : ffi::String(text.data(), text.size());
  }

  ffi::Any map(Slot slot, const TabiValue& cell, const Path& path, Depth depth) {
    const TabiList& list = *cell.as.list;
    const bool open = cell.kind == TABI_DICT;
    ffi::Map<ffi::Any, ffi::Any> entries;
    for (size_t i = 0; i < list.size; ++i) {
      if (open && !is_next_key(list, i)) {
        raise(refuse_at(ErrorCode::malformed, path,
                        Text() << "keys must be strings in ascending order, each once"));
      }
      const TabiValue* key = open ? &list.items[i++] : nullptr;
      const Trail trail{path.trail, {slot, i}, key};
      entries.Set(string(open ? string_in(*key) : slot[i].name()),
                  value(inner_slot(slot, i), list.items[i], {path.label, &trail}, depth.inner()));
    }
    return entries;
  }

  Lend& lend_;
};

// For values that outlive their cells.
struct ShareTensors {
  void* object(const TabiValue& cell) {
    last = TensorObject::with_room(cell.as.tensor->ndim);
    last->describe(*cell.as.tensor);
    last->owner = Cell::share(cell);
    return static_cast<ffi::Object*>(last.get());
  }

  ffi::ObjectPtr<TensorObject> last;
};

inline ffi::Any to_tvm(Slot slot, const TabiValue& cell, const Path& path) {
  ShareTensors share;
  return TvmWriter(share).value(slot, cell, path);
}

// tvm-ffi's values as cells

TABI_INLINE bool read_plain(const TVMFFIAny& from, TabiValue& to) {
  switch (from.type_index) {
    case kTVMFFIInt: return set_scalar(to, from.v_int64), true;
    case kTVMFFIFloat: return set_scalar(to, from.v_float64), true;
    case kTVMFFIBool: return set_scalar(to, from.v_int64 != 0), true;
    case kTVMFFINone: return set_null(to), true;
    default: return false;
  }
}

// It leaves what it has read for the caller to release, also when it fails.
struct TvmReader {
  TABI_OUTLINE TabiError* value(const TVMFFIAny& from, TabiValue& to, const Path& path,
                                Depth depth = Walk()) const {
    if (read_plain(from, to) || read_big_unsigned(from, to)) return nullptr;
    switch (from.type_index) {
      case kTVMFFITensor: return tensor(from.v_obj, to, path);
      case kTVMFFIDLTensorPtr:
        if (arena == nullptr) {
          return refuse_at(
              ErrorCode::access, path,
              Text() << "must have an owner, because it outlives the call, found a DLTensor*");
        }
        return set_pointer(to, TABI_TENSOR, 0, from.v_ptr), nullptr;
      case kTVMFFIObjectRValueRef: return offered(from, to, path, depth);
      case kTVMFFIRawStr: return string(from.v_c_str, to);
      case kTVMFFISmallStr:
      case kTVMFFISmallBytes:
        return string(view_of(TVMFFISmallBytesGetContentByteArray(&from)), to);
      case kTVMFFIStr:
      case kTVMFFIBytes: return string(view_of(*TVMFFIBytesGetByteArrayPtr(from.v_obj)), to);
      case kTVMFFIByteArrayPtr:
        return string(view_of(*static_cast<const TVMFFIByteArray*>(from.v_ptr)), to);
      case kTVMFFIArray:
      case kTVMFFIList: {
        const auto* items = reinterpret_cast<const TVMFFISeqCell*>(from.v_obj + 1);
        return list({static_cast<const TVMFFIAny*>(items->data), static_cast<size_t>(items->size)},
                    to, path, depth);
      }
      case kTVMFFIShape: return shape(*TVMFFIShapeGetCellPtr(from.v_obj), to);
      case kTVMFFIMap:
      case kTVMFFIDict:
        return dict(*reinterpret_cast<const ffi::MapBaseObj*>(from.v_obj), to, path, depth);
      default: return handle(ffi::AnyView::CopyFromTVMFFIAny(from), to), nullptr;
    }
  }

  TabiError* list(std::span<const TVMFFIAny> items, TabiValue& to, const Path& path,
                  Depth depth) const {
    if (!depth.admits(items.size())) return refuse_at(ErrorCode::limit, path, Text() << TooDeep{});
    if (!container(to, TABI_LIST, items.size())) return no_memory();
    for (size_t i = 0; i < items.size(); ++i) {
      const Trail trail{path.trail, {{}, i}, nullptr};
      if (TabiError* error =
              value(items[i], to.as.list->items[i], {path.label, &trail}, depth.inner()))
        return error;
    }
    return nullptr;
  }

  Arena* arena = nullptr;        // for what is borrowed for one call; else all is counted
  bool owners = true;            // whether tensors are counted even so
  TabiObject* engine = nullptr;  // keeps the code of the objects' deleters loaded
  Aliases* aliases = nullptr;

 private:
  // An object that its sender allows to be taken. It is left with the sender, to outlast the call.
  TabiError* offered(const TVMFFIAny& from, TabiValue& to, const Path& path, Depth depth) const {
    TVMFFIObject* object = *static_cast<TVMFFIObject* const*>(from.v_ptr);
    if (object == nullptr) {
      return refuse_at(ErrorCode::malformed, path,
                       Text() << "must be an object, found one that has been moved from");
    }
    return value(tvm_value(object->type_index, reinterpret_cast<std::uintptr_t>(object)), to, path,
                 depth);
  }

  // Hands what was made to the arena, if there is one.
  TabiError* hold(TabiValue& cell) const {
    return arena == nullptr || arena->hold(Cell(std::exchange(cell, TabiValue{})), cell)
               ? nullptr
               : no_memory();
  }

  bool container(TabiValue& to, u32 kind, size_t size) const {
    return arena != nullptr ? arena->container(to, kind, 0, size) != nullptr
                            : new_shared_container(to, kind, size);
  }

  TabiError* string(std::string_view text, TabiValue& to) const {
    return new_string(to, text) ? hold(to) : no_memory();
  }

  TabiError* tensor(TVMFFIObject* object, TabiValue& to, const Path& path) const {
    DLTensor* t = TVMFFITensorGetDLTensorPtr(object);
    const TabiValue borrowed = pointer_cell(TABI_TENSOR, 0, t);
    if (!owners) return to = borrowed, nullptr;
    if (TabiError* error = check_loose(borrowed, path, Walk())) return error;
    TVMFFIObjectIncRef(object);
    if (TabiError* error = TvmTensor::make(to, *t, 0, object, engine)) return error;
    if (aliases == nullptr) return hold(to);
    return aliases->separate(to, [](const TabiValue& arg) {
      return TvmTensor::in(arg) != nullptr && (arg.flags & TABI_READ_ONLY) == 0;
    });
  }

  TabiError* shape(const TVMFFIShapeCell& extents, TabiValue& to) const {
    if (!container(to, TABI_LIST, extents.size)) return no_memory();
    for (size_t i = 0; i < extents.size; ++i) set_scalar(to.as.list->items[i], extents.data[i]);
    return nullptr;
  }

  TabiError* dict(const ffi::MapBaseObj& map, TabiValue& to, const Path& path, Depth depth) const {
    if (!depth.admits(2 * map.size()))
      return refuse_at(ErrorCode::limit, path, Text() << TooDeep{});
    if (!container(to, TABI_DICT, 2 * map.size())) return no_memory();
    TabiValue* key = to.as.list->items;
    for (const auto& [name, item] : map) {
      if (TabiError* error = value(ffi::AnyView(name).CopyToTVMFFIAny(), *key, path, depth.inner()))
        return error;
      if (key->kind != TABI_STRING) {
        return refuse_at(ErrorCode::type, path,
                         Text() << "keys must be strings, found " << Summary{*key});
      }
      const Trail trail{path.trail, {}, key};
      if (TabiError* error = value(ffi::AnyView(item).CopyToTVMFFIAny(), key[1],
                                   {path.label, &trail}, depth.inner()))
        return error;
      key += 2;
    }
    sort_by_key(*to.as.list);
    for (size_t i = 0; i < to.as.list->size; i += 2) {
      if (is_next_key(*to.as.list, i)) continue;
      return refuse_at(ErrorCode::arity, path,
                       Text() << "repeated key " << Quoted{string_in(to.as.list->items[i])});
    }
    return nullptr;
  }

  void handle(ffi::AnyView from, TabiValue& to) const {
    if (const auto* own = from.as<HandleObject>()) {
      Cell(own->cell).leak_to(to);
    } else {
      auto* made = new TvmHandle(from, engine);
      made->handle = {made->value.type.c_str(), &made->value.value};
      set_pointer(to, TABI_HANDLE, TABI_COUNTED, &made->handle);
    }
    raise_if(hold(to));
  }
};

}  // namespace tabi::inline v3::detail
