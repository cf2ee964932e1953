// Str, Any and Handle.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/heap.hpp"
#include "tabi/views/read.hpp"

namespace tabi::inline v3 {
namespace detail {

template <class T>
concept RefersToText = std::is_same_v<T, std::string_view> ||
                       (std::is_pointer_v<T> && std::is_convertible_v<T, const char*>);

}  // namespace detail

/// A view of bytes, which need not be text and have no terminator. A callee's parameter is valid
/// until the call returns.
class Str : public std::string_view {
 public:
  Str() = default;
  /// Views anything that converts to `std::string_view`, which must outlive the `Str`.
  template <detail::RefersToText T>
  Str(const T& text) : std::string_view(text) {}
  /// @private
  template <class T>
    requires(std::is_convertible_v<T, std::string_view> &&
             !detail::RefersToText<std::remove_cvref_t<T>> &&
             !std::is_base_of_v<Str, std::remove_cvref_t<T>>)
  Str(T&& owner TABI_LIFETIMEBOUND)  // NOLINT(*-forwarding-reference-overload)
      : std::string_view(std::forward<T>(owner)) {}
  template <detail::Hold H>
  explicit Str(detail::From<H> from) : std::string_view(detail::string_in(from.cell)) {}
};

/// A string that keeps its bytes alive. Copies share them.
template <>
class Owned<Str> {
 public:
  Owned() = default;
  /// Copies anything that converts to `std::string_view`.
  template <class T>
    requires(std::is_convertible_v<const T&, std::string_view> && !std::is_base_of_v<Owned, T>)
  Owned(const T& text) {
    TabiValue cell;
    if (!detail::new_string(cell, text)) detail::raise(detail::no_memory());
    cell_ = detail::Cell(cell);
  }
  template <detail::Hold H>
  explicit Owned(detail::From<H> from) : cell_(detail::hold<Str>(from)) {}

  /// These give a view that is valid while the owner lives.
  Str view() const& TABI_LIFETIMEBOUND {
    return cell_.raw().kind == TABI_STRING ? detail::string_in(cell_.raw()) : "";
  }
  Str view() const&& = delete;
  /// @ditto
  operator std::string_view() const& TABI_LIFETIMEBOUND { return view(); }
  operator std::string_view() const&& = delete;

  const char* data() const TABI_LIFETIMEBOUND { return view().data(); }
  std::size_t size() const { return view().size(); }
  template <class Stream>
    requires requires(Stream& out) { out.rdbuf(); }
  friend Stream& operator<<(Stream& out, const Owned& text) {
    return out << std::string_view(text), out;
  }
  friend bool operator==(const Owned& a, std::string_view b) { return a.view() == b; }

 private:
  friend detail::Access;

  detail::Cell cell_;
};

/// A value of any kind, which a call does not check. `as` checks and reads it. It is a view, so a
/// callee's parameter is valid until the call returns. As the element type of an `Ndarray`, it
/// admits every element type.
class Any {
 public:
  Any() = default;
  template <detail::Hold H>
  explicit Any(detail::From<H> from) : cell_(from.cell) {}

  ValueKind kind() const { return detail::value_kind(cell_); }

 private:
  friend detail::Access;

  TabiValue cell_{};
};

/// A value of any kind that keeps its contents alive. `as` checks and reads it.
template <>
class Owned<Any> {
 public:
  Owned() = default;
  template <detail::Hold H>
  explicit Owned(detail::From<H> from) : cell_(detail::hold<Any>(from)) {}
  /// Takes a bool, an integer or a float. To return anything else as `Any`, return a `Value`.
  template <detail::Scalar T>
  Owned(T number) {
    TabiValue cell;
    detail::set_scalar(cell, number);
    cell_ = detail::Cell(cell);
  }

  ValueKind kind() const { return detail::value_kind(cell_.raw()); }

  /// These give a view that is valid while the owner lives.
  Any view() const& TABI_LIFETIMEBOUND {
    return Any(detail::From<detail::Hold::share>{cell_.raw()});
  }
  Any view() const&& = delete;
  /// @ditto
  operator Any() const& TABI_LIFETIMEBOUND { return view(); }
  operator Any() const&& = delete;

 private:
  friend detail::Access;

  detail::Cell cell_;
};

/// A counted reference to a C++ object, such as `Handle<Cache, "cache.v1">`. The object is
/// destroyed with the last reference, and tabi does not lock it. A handle is null when
/// default-constructed or moved from, and a call refuses it then.
///
/// A call fails with `type` for a handle with another name. Only the name is checked, so change it
/// whenever the layout of `T` changes. A caller that only passes the handle along may leave `T`
/// incomplete, or write `void`.
template <class T, class Type>
class BasicHandle {
 public:
  BasicHandle() = default;

  /// Constructs a `T` from `args`, on the heap.
  template <class... A>
  static BasicHandle make(A&&... args) {
    auto* box = new detail::Box<std::remove_const_t<T>, TabiHandleObject>(std::forward<A>(args)...);
    box->handle = {Type::text, &box->value};
    BasicHandle handle;
    handle.handle_ = &box->handle;
    handle.counted_ = true;
    return handle;
  }

  BasicHandle(const BasicHandle& other) noexcept { share(other.handle_); }
  BasicHandle(BasicHandle&& other) noexcept { take(other); }
  BasicHandle& operator=(BasicHandle other) noexcept {
    if (!other.counted_) other.share(other.handle_);
    std::swap(handle_, other.handle_);
    std::swap(counted_, other.counted_);
    return *this;
  }
  TABI_INLINE ~BasicHandle() {
    if (counted_) tabi_release(object());
  }

  /// Shares the object of another handle, if `T` is `const U` or `void`.
  template <class U>
    requires(!std::is_same_v<U, T> && (std::is_same_v<const U, T> || std::is_void_v<T>))
  BasicHandle(const BasicHandle<U, Type>& other) noexcept {
    share(other.handle_);
  }

  template <detail::Hold H>
  explicit BasicHandle(detail::From<H> from)
      : handle_(from.cell.as.handle), counted_(H == detail::Hold::steal) {
    if constexpr (H == detail::Hold::share) share(handle_);
  }

  /// It is false for a null handle.
  explicit operator bool() const noexcept { return handle_ != nullptr; }
  /// These give the object. `get()` gives null for a null handle.
  T* get() const noexcept TABI_LIFETIMEBOUND {
    return handle_ != nullptr ? static_cast<T*>(handle_->pointer) : nullptr;
  }
  /// @ditto
  T* operator->() const noexcept TABI_LIFETIMEBOUND { return get(); }
  /// @ditto
  /// @show T& operator*() const noexcept
  std::add_lvalue_reference_t<T> operator*() const noexcept TABI_LIFETIMEBOUND { return *get(); }

  // A borrowed cell for it.
  /// @private
  friend TabiValue handle_cell(const BasicHandle& handle) noexcept {
    return handle ? detail::pointer_cell(TABI_HANDLE, TABI_COUNTED, handle.handle_) : TabiValue{};
  }

 private:
  template <class, class>
  friend class BasicHandle;

  TabiObject* object() const noexcept { return reinterpret_cast<TabiObject*>(handle_) - 1; }

  void share(TabiHandle* handle) noexcept {
    handle_ = handle;
    counted_ = handle != nullptr;
    if (counted_) tabi_retain(object());
  }

  void take(BasicHandle& other) noexcept {
    handle_ = std::exchange(other.handle_, nullptr);
    counted_ = std::exchange(other.counted_, false);
    if (!counted_) share(handle_);
  }

  TabiHandle* handle_ = nullptr;
  // A callee's parameter leans on the caller's reference. Whatever is made from it has its own.
  bool counted_ = false;
};

}  // namespace tabi::inline v3
