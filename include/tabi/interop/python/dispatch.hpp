// How objects of a type are read, worked out once for each type.
#pragma once

#include <cstdint>

#include "tabi/interop/python/formats.hpp"
#include "tabi/interop/python/state.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

// What a Python type is read as.
enum class Category : u8 {
  unknown,
  none,
  boolean,
  integer,
  floating,
  str,
  bytes,
  list_or_tuple,
  dict,
  sequence,  // any other
  mapping,   // any other
  wrapped,
  // Tensors:
  exchange,
  numpy,
  numpy_subclass,
  masked,
  dlpack,
  capsule,
  buffer,
  array_method,
};

struct Dispatch {
  Category category = Category::unknown;
  Framework framework;

  bool is_torch() const { return framework.kind == Framework::Kind::torch; }
};

// Null unless the type has a complete one of a version that tabi knows.
inline const ExchangeTable* exchange_table_of(PyTypeObject* type) {
  const char* name = "dlpack_exchange_api";
  const Object capsule = find_attribute(as_object(type), "__dlpack_c_exchange_api__");
  if (PyCapsule_IsValid(capsule.get(), name) == 0) return nullptr;
  const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(capsule.get(), name));
  while (table != nullptr && table->version.major != DLPACK_MAJOR_VERSION) table = table->older;
  const bool complete = table != nullptr && table->allocate != nullptr &&
                        table->to_managed != nullptr && table->from_managed != nullptr &&
                        table->current_stream != nullptr;
  return complete ? table : nullptr;
}

inline bool derives_from(PyTypeObject* type, const Object& base) {
  const int found = base ? PyObject_IsSubclass(as_object(type), base.get()) : 0;
  PyErr_Clear();
  return found > 0;
}

// For a package that has no exchange table.
inline Framework framework_of(const char* package, Framework::Kind kind) {
  const Object function = find_loaded(package, "from_dlpack");
  const bool kept = function && PySet_Add(state.shared->kept, function.get()) == 0;
  PyErr_Clear();
  return {nullptr, kept ? function.get() : nullptr, kind};
}

inline Category builtin_category(PyTypeObject* type) {
  const Shared& shared = *state.shared;
  if (type == shared.tensor_type || type == shared.handle_type || type == shared.list_type ||
      type == shared.dict_type) {
    return Category::wrapped;
  }
  const auto is = [type](PyTypeObject& base) { return PyType_IsSubtype(type, &base) != 0; };
  if (type == &PyCapsule_Type) return Category::capsule;
  if (type == Py_TYPE(Py_None)) return Category::none;
  if (type == &PyBool_Type) return Category::boolean;
  if (is(PyLong_Type)) return Category::integer;
  if (is(PyFloat_Type)) return Category::floating;
  if (is(PyUnicode_Type)) return Category::str;
  if (is(PyBytes_Type)) return Category::bytes;
  if (is(PyList_Type) || is(PyTuple_Type)) return Category::list_or_tuple;
  return is(PyDict_Type) ? Category::dict : Category::unknown;
}

TABI_COLD Dispatch classify(PyTypeObject* type) {
  // Any lookup gives the type its version tag, so this comes first.
  const ExchangeTable* table = exchange_table_of(type);
  if (const Category category = builtin_category(type); category != Category::unknown)
    return {category, {}};
  const auto has = [type](const char* name) {
    return static_cast<bool>(find_attribute(as_object(type), name));
  };
  const auto is = [type](const char* module, const char* name) {
    return derives_from(type, imported(module, name));
  };

  using Family = Framework::Kind;
  const bool is_torch = derives_from(type, find_loaded("torch", "Tensor"));
  if (table != nullptr)
    return {Category::exchange, {table, nullptr, is_torch ? Family::torch : Family::other}};
  if (is_torch) return {Category::dlpack, framework_of("torch", Family::torch)};
  if (const Object ndarray = find_loaded("numpy", "ndarray"); derives_from(type, ndarray)) {
    Category category =
        ndarray.get() == as_object(type) ? Category::numpy : Category::numpy_subclass;
    if (!is_known_numpy()) category = Category::dlpack;
    if (derives_from(type, find_loaded("numpy.ma", "MaskedArray"))) category = Category::masked;
    return {category, framework_of("numpy", Family::numpy)};
  }

  if (derives_from(type, find_loaded("cupy", "ndarray")))
    return {Category::dlpack, framework_of("cupy", Family::cupy)};
  if (derives_from(type, find_loaded("jax", "Array")))
    return {Category::dlpack, {nullptr, nullptr, Family::jax}};

  // NumPy's scalars also look like arrays.
  Category category = Category::unknown;
  if (derives_from(type, find_loaded("numpy", "bool_"))) {
    category = Category::boolean;
  } else if (is("numbers", "Real")) {
    category = is("numbers", "Integral") ? Category::integer : Category::floating;
  } else if (derives_from(type, find_loaded("numpy", "generic")) && !is("numbers", "Number")) {
    category = Category::unknown;  // a date would give its bytes
  } else if (has("__dlpack__")) {
    category = Category::dlpack;
  } else if (type->tp_as_buffer != nullptr && type->tp_as_buffer->bf_getbuffer != nullptr) {
    category = Category::buffer;
  } else if (has("__array__")) {
    category = Category::array_method;
  } else if (has("__index__")) {
    category = Category::integer;
  } else if (is("collections.abc", "Mapping")) {
    category = Category::mapping;
  } else if (is("collections.abc", "Sequence")) {
    category = Category::sequence;
  } else if (has("__float__") && !has("__len__")) {
    category = Category::floating;
  }
  return {category, {}};
}

// It keeps no type alive. A type's version tag is never reused, and changes when the type does.
class DispatchCache {
 public:
  // Valid until Python code runs.
  TABI_INLINE const Dispatch& of(PyTypeObject* type) {
    if (last_->type != type) last_ = &entries_[place_of(type)];
    const bool known = last_->type == type && last_->version == type->tp_version_tag;
    return known && last_->version != 0 ? last_->dispatch : add(type);
  }

 private:
  struct Entry {
    PyTypeObject* type = nullptr;
    unsigned version = 0;
    Dispatch dispatch;
  };
  enum : size_t { capacity = 256 };

  // That of its entry, or a free one.
  TABI_INLINE size_t place_of(PyTypeObject* type) const {
    size_t at = (reinterpret_cast<std::uintptr_t>(type) >> 5U) % capacity;
    while (entries_[at].type != type && entries_[at].type != nullptr) at = (at + 1) % capacity;
    return at;
  }

  TABI_COLD const Dispatch& add(PyTypeObject* type) {
    const Dispatch dispatch = classify(type);
    if (++added_ > capacity / 2) {
      for (Entry& entry : entries_) entry = {};
      added_ = 1;
    }
    Entry& entry = entries_[place_of(type)];
    entry = {type, type->tp_version_tag, dispatch};
    return entry.dispatch;
  }

  Entry entries_[capacity];
  const Entry* last_ = entries_;
  size_t added_ = 0;
};

TABI_HIDDEN inline constinit DispatchCache dispatch_cache;

}  // namespace py
}  // namespace tabi::inline v3::detail
