#pragma once

#include <variant>

#include "tabi/views/read.hpp"

namespace tabi::inline v3 {
namespace detail {

// The cell fits one of them. Its kind is usually enough to say which.
TABI_INLINE u32 alternative_for(Slot either, const TabiValue& cell) {
  const u32 kind = cell.kind == TABI_UINT ? u32{TABI_INT} : cell.kind;
  u32 candidates = 0;
  u32 last = 0;
  for_all(either.size(), [&](u32 i) TABI_INLINE_LAMBDA {
    if (either[i]->kind == Kind::any || cell_kind_of(*either[i].node) == kind)
      ++candidates, last = i;
    return true;
  });
  return candidates > 1 ? first_fit(either, cell) : last;
}

}  // namespace detail

/// A value that fits one of the descriptors. The callee gets the first that fits, and a refusal
/// says why each one failed. It has the constructors of `std::variant`. An `Either` cannot be
/// inside another.
/// @members -Either
template <class... D>
class Either : public std::variant<D...> {
  using Base = std::variant<D...>;

 public:
  using Base::Base;
  using Base::operator=;
  Either() = default;
  Either(Base value) : Base(std::move(value)) {}

  template <detail::Hold H>
  TABI_INLINE explicit Either(detail::From<H> from)
      : Base(read<0>(from, from.alternative >= 0
                               ? from.alternative
                               : detail::alternative_for(detail::slot_of<Either>(), from.cell))) {}

 private:
  template <std::size_t I, detail::Hold H>
  TABI_INLINE static Base read(detail::From<H> from, i64 chosen) {
    if constexpr (I + 1 < sizeof...(D)) {
      if (chosen != I) return read<I + 1>(from, chosen);
    }
    return Base(std::in_place_index<I>,
                detail::read<std::variant_alternative_t<I, Base>>(detail::From<H>{from.cell}));
  }
};

}  // namespace tabi::inline v3
