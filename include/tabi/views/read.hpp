// From cells that have been checked to C++ values. Each descriptor has a constructor for this.
#pragma once

#include "tabi/call/store_owned.hpp"
#include "tabi/core/cell.hpp"
#include "tabi/descriptors/descriptor.hpp"
#include "tabi/descriptors/function_type.hpp"

namespace tabi::inline v3::detail {

template <class D>
concept HasView =
    form_of<D> == Form::array || form_of<D> == Form::string || form_of<D> == Form::any ||
    form_of<D> == Form::list_of || form_of<D> == Form::dict_of;

template <HasView D>
struct Expiring<Owned<D>> : ExpiringBase<Owned<D>> {
  using ExpiringBase<Owned<D>>::ExpiringBase;

  TABI_VIEW_OF_TEMPORARY auto view() const { return Owned<D>::view(); }
  TABI_VIEW_OF_TEMPORARY auto rows() const { return Owned<D>::rows(); }
  auto flat() const { return RetainedSpan(Owned<D>::flat(), Owned<D>(owner())); }
  auto shape() const { return RetainedSpan(Owned<D>::shape(), Owned<D>(owner())); }

 private:
  const Owned<D>& owner() const { return *this; }
};

// What becomes of the cell's reference.
enum class Hold : u8 {
  lend,   // as `share`, but for a parameter: it dies before the cell, so a Handle need not count
  share,  // an owning value takes a reference of its own
  steal,  // the value takes it over; nothing inside may throw
};

template <Hold H>
struct From {
  From item(size_t i) const { return {cell.as.list->items[i]}; }

  const TabiValue& cell;
  i64 alternative = -1;  // that an Either parameter took
};

template <class T, Hold H>
TABI_INLINE T read(From<H> from) {
  if constexpr (Descriptor<T>::marshalled && !IsOwned<T>::value) {
    using D = typename Marshal<T>::descriptor;
    constexpr bool unpacks = requires { Marshal<T>::unpack(read<D>(from)); };
    static_assert(unpacks,
                  "tabi: to receive this type, give its Marshal a `static T unpack(descriptor)`");
    if constexpr (unpacks) return Marshal<T>::unpack(read<D>(from));
  } else if constexpr (Scalar<T>) {
    return scalar_in<T>(from.cell);
  } else if constexpr (std::is_same_v<T, Null>) {
    return {};
  } else if constexpr (form_of<T> != Form::none) {
    return T(from);
  } else {
    std::abort();  // lowering has refused the type already
  }
}

template <class T>
TABI_INLINE T read_shared(const TabiValue& cell) {
  return read<T>(From<Hold::share>{cell});
}

// The cell of an owning leaf: D's strings and lists are copied if they are borrowed.
template <class D, Hold H>
TABI_INLINE Cell hold(From<H> from) {
  if constexpr (H == Hold::steal) {
    if (form_of<D> == Form::array) TABI_ASSUME(is_counted(from.cell));
    return Cell(from.cell);
  } else if constexpr (form_of<D> == Form::array) {
    return Cell::share(from.cell);
  } else {
    TabiValue kept{};
    const bool whole = store_owned(slot_of<D>(), from.cell, kept);
    Cell cell(kept);
    if (!whole) raise(no_memory());
    return cell;
  }
}

template <class D>
constexpr bool runs_user_code();
template <class... D>
constexpr bool any_runs_user_code(TypeList<D...> /*items*/) {
  return (runs_user_code<D>() || ...);
}

// Whether reading a D calls a Marshal at once. Open containers read their items later.
template <class D>
constexpr bool runs_user_code() {
  if constexpr (Descriptor<D>::marshalled) {
    return true;
  } else if constexpr (form_of<D> == Form::record || form_of<D> == Form::either) {
    return any_runs_user_code(typename Descriptor<D>::Items{});
  } else if constexpr (form_of<D> == Form::optional || form_of<D> == Form::named) {
    return runs_user_code<typename Descriptor<D>::Item>();
  } else {
    return false;
  }
}

}  // namespace tabi::inline v3::detail
