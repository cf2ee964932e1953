// A signature laid over a function of tvm-ffi's that takes its outputs as arguments.
#pragma once

#include <atomic>
#include <mutex>
#include <type_traits>
#include <utility>

#include "tabi/engines/tvm_ffi/call.hpp"
#include "tabi/marshal/as.hpp"

namespace tabi::inline v3::detail {

// The view that a parameter is, without its name or its part in the contract.
template <class P>
struct PassedAs : std::type_identity<P> {};
template <class K, class P>
struct PassedAs<BasicNamed<K, P>> : PassedAs<P> {};
template <class D, class Aliases>
struct PassedAs<Out<D, Aliases>> : std::type_identity<typename OutOf<D>::view> {};
template <class D>
struct PassedAs<Scratch<D>> : std::type_identity<typename ScratchOf<D>::view> {};

template <class P>
TABI_INLINE const typename PassedAs<P>::type& passed_view(const P& value) {
  if constexpr (std::is_convertible_v<const P*, const typename PassedAs<P>::type*>) {
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
  } else {
    return *value;
  }
}

// One parameter of a call, which adds itself to the arguments.
template <class View, Form = form_of<View>>
class TvmArgument {
 public:
  TABI_INLINE TvmArgument(const View& value, LendTensors& lend, TVMFFIAny*& next)
      : storage_(cell_, value, ok_) {
    constexpr Slot slot = slot_of<View>();
    TvmWriter writer(lend);
    if (!ok_) raise(no_memory());
    if (slot->kind == Kind::dtype && cell_.kind != TABI_NULL) {
      *next = ffi::AnyView(dtype_in(cell_).dl()).CopyToTVMFFIAny();
    } else if (!writer.view(cell_, *next)) {
      held_ = writer.value(slot, cell_, {"args", nullptr});
      *next = ffi::AnyView(held_).CopyToTVMFFIAny();
    }
    ++next;
  }

  // A container would seem to have kept the tensors in it.
  TABI_INLINE void release() { held_.reset(); }

 private:
  TabiValue cell_;
  bool ok_ = true;
  ArgStorage<View, const View> storage_;
  ffi::Any held_;
};

template <class View>
  requires(!IsOwned<View>::value)
class TvmArgument<View, Form::array> {
 public:
  TABI_INLINE TvmArgument(const View& value, LendTensors& lend, TVMFFIAny*& next) {
    TensorObject& t = lend.blank(static_cast<int>(value.rank()), nullptr);
    if constexpr (OpenRank<typename Descriptor<View>::Extents>) {
      t.describe(Described<View>(value).tensor);
    } else {
      describe_array(value, t, bytes_behind<i64>(&t));
      t.strides = bytes_behind<i64>(&t) + value.rank();
      for_all(value.rank(), [&](auto axis) TABI_INLINE_LAMBDA {
        return t.strides[axis] = value.stride(axis), true;
      });
    }
    *next++ =
        tvm_value(kTVMFFITensor, reinterpret_cast<std::uintptr_t>(static_cast<ffi::Object*>(&t)));
  }
  void release() {}
};

template <class View>
class TvmArgument<View, Form::where> {
 public:
  TABI_INLINE TvmArgument(const View& /*value*/, LendTensors& /*lend*/, TVMFFIAny*& /*next*/) {}
  void release() {}
};

// `Find` gives a TvmFunction::Target, or throws. The first call that it succeeds in is its last.
template <class Sig, class Find>
class TvmKernel {
  static_assert(never<Sig>, "tabi: a signature is a function type, such as void(Out<Rows>, Rows)");
};

template <class R, class... P, class Find>
class TvmKernel<R(P...), Find> {
  static_assert(std::is_void_v<R> || std::is_arithmetic_v<R>,
                "tabi: such a kernel returns nothing or a number; make each array an Out");
  static_assert(!CallOf<R(P...)>::wants_context,
                "tabi: leave out the Context; the function gets its stream and allocator anyway");

 public:
  explicit TvmKernel(Find find) : find_(std::move(find)) {}
  TvmKernel(const TvmKernel& other) : find_(other.find_) {}
  TvmKernel(TvmKernel&& other) noexcept : find_(std::move(other.find_)) {}
  TvmKernel& operator=(const TvmKernel&) = delete;
  ~TvmKernel() = default;

  TABI_INLINE Result<R> operator()(Context& context, P... values) const {
    if (!is_found_.load(std::memory_order_acquire)) [[unlikely]] {
      find();
    }
    LendTensors lend;
    TVMFFIAny sent[sizeof...(P) + 1];
    TVMFFIAny* next = sent;
    TVMFFIAny result = tvm_value(kTVMFFINone, 0);
    TabiError* error = nullptr;
    const auto run = [&](auto&&... arguments) TABI_INLINE_LAMBDA {
      error = call(context, sent, static_cast<i32>(next - sent), result);
      (arguments.release(), ...);
      error = lend.settle(
          [&] { return Context{context.device, context.stream, context.allocator}; }, error);
    };
    InOrder{run, Argument<P>(passed_view(values), lend, next)...};
    if (error != nullptr) return Failure{error};
    if constexpr (std::is_void_v<R>) {
      return {};
    } else {
      TabiValue number{};
      if (!read_plain(result, number)) {
        return Failure{refuse_at(ErrorCode::type, Text() << "results[0]",
                                 Text() << "must be a number, found tvm-ffi's "
                                        << ffi::TypeIndexToTypeKey(result.type_index))};
      }
      error = verify<R>(number, "results[0]", Role::argument);
      return error != nullptr ? Failure{error} : read_checked<R>(number);
    }
  }

 private:
  template <class T>
  using Argument = TvmArgument<typename PassedAs<std::remove_cvref_t<T>>::type>;

  // A call whose arguments are made in order, as braces have them.
  struct InOrder {
    template <class F, class... A>
    TABI_INLINE explicit InOrder(const F& function, A&&... arguments) {
      function(std::forward<A>(arguments)...);
    }
  };

  TABI_INLINE TabiError* call(const Context& context, const TVMFFIAny* sent, i32 count,
                              TVMFFIAny& result) const {
    const int failed =
        context.stream != nullptr || context.allocator != nullptr
            ? call_in({context.device, context.stream, context.allocator}, sent, count, &result)
            : target_.call(target_.handle, sent, count, &result);
    return failed != 0 || result.type_index >= kTVMFFIStaticObjectBegin
               ? drop_result(failed, result)
               : nullptr;
  }

  TABI_OUTLINE int call_in(const Context& context, const TVMFFIAny* sent, i32 count,
                           TVMFFIAny* result) const {
    const TabiContextEx2 abi = to_abi(context);
    const TvmEnvironment environment(abi.base, {});
    return target_.call(target_.handle, sent, count, result);
  }

  // An object that it returns may be one of the arguments, or its error.
  TABI_COLD static TabiError* drop_result(int failed, const TVMFFIAny& result) {
    if (failed != 0) return tvm_failure();
    TabiError* error = result.type_index == kTVMFFIError ? tvm_failure(result.v_obj) : nullptr;
    return release_tvm(result.v_obj), error;
  }

  TABI_COLD void find() const {
    const std::lock_guard lock(mutex_);
    if (is_found_) return;
    target_ = find_();
    TvmEnvironment::provide_allocator();
    is_found_ = true;
  }

  Find find_;
  mutable std::mutex mutex_;
  mutable std::atomic<bool> is_found_ = false;
  mutable TvmFunction::Target target_{};
};

}  // namespace tabi::inline v3::detail
