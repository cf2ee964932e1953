// What the extensions of one process have in common, so that each takes the others' results. They
// may come from different versions of tabi: a change to a layout here needs a new `shared_name`.
#pragma once

#include "tabi/core/dlpack_allocator.hpp"
#include "tabi/interop/python/object.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

TABI_HIDDEN inline constexpr char shared_name[] = "tabi.shared.2";

// DLPackExchangeAPI, which headers before dlpack 1.3 lack. All but `allocate` need the GIL, and set
// an exception when they fail.
struct ExchangeTable {
  DLPackVersion version;
  const ExchangeTable* older;
  AllocateManaged allocate;
  int (*to_managed)(void* object, DLManagedTensorVersioned** out);
  int (*from_managed)(DLManagedTensorVersioned* tensor, void** object);
  int (*describe)(void* object, DLTensor* out);  // may be null
  int (*current_stream)(DLDeviceType type, i32 id, void** stream);
};

// How tensors go back to a caller. With neither pointer they are tabi's own. Both live for ever.
struct Framework {
  // JAX's `from_dlpack` is for one device, to which an array may be committed.
  enum class Kind : u8 { other, numpy, torch, cupy, jax, committed_jax };

  const ExchangeTable* table = nullptr;
  PyObject* from_dlpack = nullptr;
  Kind kind = Kind::other;

  bool is_jax() const { return kind == Kind::jax || kind == Kind::committed_jax; }

  // Of two, the higher is preferred.
  int rank() const {
    return table != nullptr || kind == Kind::torch ? 2 : (from_dlpack != nullptr ? 1 : 0);
  }
};

// A tabi.Tensor, Handle, List or Dict.
struct Wrapped {
  PyObject head;
  TabiValue cell;  // counted
  Framework framework;
  PyObject* form;  // of a container's items, as in results.hpp; a handle's history, or None
  PyObject* key;   // in Shared::wrappers; null for a tensor
};

// A container that a call is reading, and that Python must not change meanwhile.
struct Borrow {
  const TabiList* list;
  const void* borrower;
  Borrow* next;
};

// How to know the tensors that one library has imported: see importer.hpp.
struct Library {
  void (*destroy_tensor)(TabiObject*);
  const Library* next;
};

struct Shared {
  PyTypeObject* tensor_type;
  PyTypeObject* handle_type;
  PyTypeObject* list_type;
  PyTypeObject* dict_type;
  PyObject* wrappers;  // a dict of the addresses of those that are alive
  PyObject* kept;      // a set of what Frameworks refer to
  PyObject* exported;  // a dict from addresses of tensors to weak references to PyTorch's for them
  Borrow* borrows;
  const Library* libraries;
};

// This library's own.
struct State {
  Shared* shared;
  PyTypeObject* function_type;  // set last
  PyObject* dlpack_name;        // "__dlpack__"
  PyObject* version_keyword;    // ("max_version",)
  PyObject* version;            // (1, 3)
  PyObject* script;             // the globals of script.hpp, once it has run
  PyObject* torch_script;       // those of torch_script.hpp
  PyObject* gpu_script;         // those of gpu_script.hpp
  PyObject* to_jax;             // set by the package alone: an extension gives JAX a tabi.Tensor
};

TABI_HIDDEN inline State state{};

// By any call, or else by `borrower`.
inline bool is_borrowed(const TabiList* list, const void* borrower = nullptr) {
  for (const Borrow* borrow = state.shared->borrows; borrow != nullptr; borrow = borrow->next) {
    if (borrow->list == list && (borrower == nullptr || borrow->borrower == borrower)) return true;
  }
  return false;
}

inline Wrapped& wrapped(PyObject* object) { return *reinterpret_cast<Wrapped*>(object); }

}  // namespace py
}  // namespace tabi::inline v3::detail
