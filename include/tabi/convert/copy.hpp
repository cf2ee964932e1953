#pragma once

#include "tabi/core/context.hpp"
#include "tabi/marshal/marshal.hpp"

namespace tabi::inline v3 {
namespace detail {

TABI_API TabiError* copy_cells(const Context& context, const TabiValue& from, const TabiValue& to);

template <class A, class B>
concept BothArrays = ArrayLike<unnamed_t<A>> && ArrayLike<unnamed_t<B>>;

}  // namespace detail

/// Copies each element of `from` to the same index in `to`. Each is an `Ndarray`, an `Owned` one, a
/// `Tensor` or a `DLTensor`, with any strides. They may overlap, and `to` then gets what `from`
/// held before. Only that can need memory for a copy in between. If the host cannot read one of
/// them, the context's allocator does the work.
///
/// Fails with `type` or `shape` unless they have one element type and one shape, and with `access`
/// if `to` is read-only. An `Ndarray` that is not `Writable` does not compile there. Fails with
/// `layout` if `to` overlaps itself or either has padded elements, with `malformed` if either
/// breaks DLPack's rules, and with `unsupported` if a device needs an allocator that can copy.
// With the context last, std::copy would match too.
template <class From, class To>
  requires detail::BothArrays<From, To>
Result<void> copy(const Context& context, const From& from, const To& to) {
  using namespace detail;
  TabiValue cells[2];
  bool ok = true;
  const ArgStorage<AnyArray, const unnamed_t<From>> source(cells[0], without_name(from), ok);
  const ArgStorage<writable_t<AnyArray>, const unnamed_t<To>> target(cells[1], without_name(to),
                                                                     ok);
  return Failure{ok ? copy_cells(context, cells[0], cells[1]) : no_memory()};
}
template <class From, class To>
  requires detail::BothArrays<From, To>
Result<void> copy(const From& from, const To& to) {
  return tabi::copy(Context{}, from, to);
}

}  // namespace tabi::inline v3

#ifndef TABI_COMPILED
#include "tabi/impl/convert/copy.hpp"
#endif
