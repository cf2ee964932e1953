// Str, Any and Handle.
#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "tabi/core/heap.hpp"
#include "tabi/views/read.hpp"

namespace tabi::inline v2 {
namespace detail {

template <class T>
concept RefersToText = std::is_same_v<T, std::string_view> ||
                       (std::is_pointer_v<T> && std::is_convertible_v<T, const char*>);

}  // namespace detail

// A view of bytes, which need not be text and have no terminator.
class Str : public std::string_view {
 public:
  Str() = default;
  template <detail::RefersToText T>
  Str(const T& text) : std::string_view(text) {}
  template <class T>
    requires(std::is_convertible_v<T, std::string_view> &&
             !detail::RefersToText<std::remove_cvref_t<T>> &&
             !std::is_base_of_v<Str, std::remove_cvref_t<T>>)
  Str(T&& owner TABI_LIFETIMEBOUND)  // NOLINT(*-forwarding-reference-overload)
      : std::string_view(std::forward<T>(owner)) {}
  template <detail::Hold H>
  explicit Str(detail::From<H> from) : std::string_view(detail::string_in(from.cell)) {}
};

template <>
class Owned<Str> {
 public:
  Owned() = default;
  // Copies the bytes.
  template <class T>
    requires(std::is_convertible_v<const T&, std::string_view> && !std::is_base_of_v<Owned, T>)
  Owned(const T& text) {
    TabiValue cell;
    if (!detail::new_string(cell, text)) detail::raise(detail::no_memory());
    cell_ = detail::Cell(cell);
  }
  template <detail::Hold H>
  explicit Owned(detail::From<H> from) : cell_(detail::hold<Str>(from)) {}

  Str view() const& TABI_LIFETIMEBOUND {
    return cell_.raw().kind == TABI_STRING ? detail::string_in(cell_.raw()) : "";
  }
  Str view() const&& = delete;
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

// A view of a value that has not been checked. `as<D>` checks and reads it.
// As an array's element type, any at all.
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

template <>
class Owned<Any> {
 public:
  Owned() = default;
  template <detail::Hold H>
  explicit Owned(detail::From<H> from) : cell_(detail::hold<Any>(from)) {}
  // Return a Value for anything else.
  template <detail::Scalar T>
  Owned(T number) {
    TabiValue cell;
    detail::set_scalar(cell, number);
    cell_ = detail::Cell(cell);
  }

  ValueKind kind() const { return detail::value_kind(cell_.raw()); }

  Any view() const& TABI_LIFETIMEBOUND {
    return Any(detail::From<detail::Hold::share>{cell_.raw()});
  }
  Any view() const&& = delete;
  operator Any() const& TABI_LIFETIMEBOUND { return view(); }
  operator Any() const&& = delete;

 private:
  friend detail::Access;

  detail::Cell cell_;
};

// Spelled `Handle<T, "type">`. A counted reference to a T, which only slots with the same `Type`
// name accept. A caller that just passes it along may leave T incomplete, or void. It is null when
// default-constructed or moved from.
template <class T, class Type>
class BasicHandle {
 public:
  BasicHandle() = default;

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

  // To the same object as const, or as void.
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

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  T* get() const noexcept TABI_LIFETIMEBOUND {
    return handle_ != nullptr ? static_cast<T*>(handle_->pointer) : nullptr;
  }
  T* operator->() const noexcept TABI_LIFETIMEBOUND { return get(); }
  std::add_lvalue_reference_t<T> operator*() const noexcept TABI_LIFETIMEBOUND { return *get(); }

  // A borrowed cell for it.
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

}  // namespace tabi::inline v2
