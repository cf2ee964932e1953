// Calling a tvm-ffi function with cells.
#pragma once

#include <tvm/ffi/extra/c_env_api.h>

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tabi/engines/tvm_ffi/values.hpp"
#include "tabi/impl/dynamic/parts.hpp"

namespace tabi::inline v3::detail {

TABI_COLD TabiError* tvm_failure(TVMFFIObjectHandle error) {
  const TVMFFIErrorCell& cell = *TVMFFIErrorGetCellPtr(error);
  return fail(ErrorCode::failed,
              Text() << Escaped{view_of(cell.kind)} << ": " << EscapedLines{view_of(cell.message)});
}

// Takes the error that this thread has raised.
TABI_COLD TabiError* tvm_failure() {
  TVMFFIObjectHandle raised = nullptr;
  TVMFFIErrorMoveFromRaised(&raised);
  if (raised == nullptr)
    return new_error(ErrorCode::failed, "tvm-ffi: failed without an error", {});
  TabiError* error = tvm_failure(raised);
  TVMFFIObjectDecRef(raised);
  return error;
}

// A function that takes a Tensor refuses a DLTensor*, and any may keep one. So each argument is an
// object, and a thread uses the same ones again unless they were kept.
class LendTensors {
 public:
  TABI_INLINE LendTensors()
      : spare_(spare != nullptr ? *spare : new_spare()), first_(spare_.next) {}
  LendTensors(const LendTensors&) = delete;
  LendTensors& operator=(const LendTensors&) = delete;
  TABI_INLINE ~LendTensors() {
    if (spare_.next != first_) [[unlikely]] {
      const Ref<TabiError> ignored(settle([] { return Context{}; }, nullptr));
    }
  }

  TABI_INLINE void* object(const TabiValue& cell) {
    TensorObject& object = blank(cell.as.tensor->ndim, &cell);
    object.describe(*cell.as.tensor);
    return static_cast<ffi::Object*>(&object);
  }

  // For the caller to describe. `cell` is null for a view.
  TABI_INLINE TensorObject& blank(int rank, const TabiValue* cell) {
    Loan& loan = *spare_.next;
    if (rank > loan.rank) [[unlikely]]
      renew(loan, rank);
    loan.cell = cell;
    spare_.next = loan.next;
    return *loan.object;
  }

  // An object that the function has kept gets the argument's owner. Without one it gets a copy of
  // the data and the call fails, because a view of it would still dangle.
  // `context()` gives the call's. It gives the first error, which may be the call's own.
  template <class GetContext>
  TABI_INLINE TabiError* settle(const GetContext& context, TabiError* error) {
    for (Loan *loan = first_, *end = spare_.next; loan != end; loan = loan->next) {
      if (!loan->object->unique()) [[unlikely]]
        error = give_away(*loan, context(), error);
    }
    spare_.next = first_;
    return error;
  }

 private:
  // One with an object always has a next.
  struct Loan {
    ffi::ObjectPtr<TensorObject> object;
    int rank = -1;  // that the object has room for
    const TabiValue* cell = nullptr;
    Loan* next = nullptr;
  };
  struct Spare {
    Spare() = default;
    Spare(const Spare&) = delete;
    Spare& operator=(const Spare&) = delete;
    ~Spare() {
      while (first.next != nullptr) delete std::exchange(first.next, first.next->next);
    }

    Loan first;
    Loan* next = &first;  // the ones before it are in calls that are under way
  };

  // Behind a pointer, so that a static's destructor can still make a call.
  TABI_HIDDEN static inline constinit thread_local Spare* spare = nullptr;

  TABI_HIDDEN TABI_COLD static Spare& new_spare() {
    thread_local const struct Reaper {
      ~Reaper() { delete std::exchange(spare, nullptr); }
    } reaper;
    return *(spare = new Spare);
  }

  TABI_OUTLINE static void renew(Loan& loan, int rank) {
    if (loan.next == nullptr) loan.next = new Loan;
    loan.object = TensorObject::with_room(rank);
    loan.rank = rank;
  }

  // Gives the first error so far.
  TABI_COLD static TabiError* give_away(Loan& loan, const Context& context, TabiError* earlier) {
    const ffi::ObjectPtr<TensorObject> kept = std::move(loan.object);
    loan.rank = -1;
    if (loan.cell != nullptr && owns_data(*loan.cell))
      return kept->owner = Cell::share(*loan.cell), earlier;
    TabiError* first = earlier != nullptr ? earlier : refuse_kept(*kept);
    const Ref<TabiError> error(duplicate(kept->owner, context, *kept));
    if (error) {  // better empty than dangling
      kept->data = nullptr;
      for (int axis = 0; axis < kept->ndim; ++axis) kept->shape[axis] = 0;
    } else {
      kept->describe(*kept->owner.raw().as.tensor);
    }
    return first;
  }

  Spare& spare_;
  Loan* first_;
};

// Makes a Context's stream and allocator tvm-ffi's own, on this thread and for a time.
class TvmEnvironment {
 public:
  TvmEnvironment(const TabiContext& context, std::span<const TabiValue> args)
      : context_(from_abi(&context)) {
    if (!is_set(context_.device)) context_.device = first_device(args.data(), args.size());
    has_stream_ = context_.stream != nullptr && context_.device.device_type > 0 &&
                  context_.device.device_id >= 0 &&
                  TVMFFIEnvSetStream(context_.device.device_type, context_.device.device_id,
                                     context_.stream, &stream_) == 0;
    if (context_.allocator == nullptr) return;
    TVMFFIEnvSetDLPackManagedTensorAllocator(allocate_managed, 0, &allocator_);
    outer_ = std::exchange(current(), this);
  }
  TvmEnvironment(const TvmEnvironment&) = delete;
  TvmEnvironment& operator=(const TvmEnvironment&) = delete;
  ~TvmEnvironment() {
    if (has_stream_)
      TVMFFIEnvSetStream(context_.device.device_type, context_.device.device_id, stream_, nullptr);
    if (context_.allocator == nullptr) return;
    TVMFFIEnvSetDLPackManagedTensorAllocator(allocator_, 0, nullptr);
    current() = outer_;
  }

  // Has the host's heap serve each call that brings no allocator, unless the process has its own.
  static void provide_allocator() {
    DLPackManagedTensorAllocator own = nullptr;  // this thread's
    TVMFFIEnvSetDLPackManagedTensorAllocator(nullptr, 0, &own);
    if (TVMFFIEnvGetDLPackManagedTensorAllocator() == nullptr)
      TVMFFIEnvSetDLPackManagedTensorAllocator(allocate_managed, 1, nullptr);
    TVMFFIEnvSetDLPackManagedTensorAllocator(own, 0, nullptr);
  }

 private:
  // DLPack's allocator function has no state of its own.
  TABI_HIDDEN static const TvmEnvironment*& current() {
    thread_local const TvmEnvironment* environment = nullptr;
    return environment;
  }

  TABI_HIDDEN static int allocate_managed(DLTensor* like, DLManagedTensorVersioned** out,
                                          void* error_context,
                                          void (*set_error)(void*, const char*, const char*)) {
    Cell made;
    const DLTensor blank =
        blank_tensor(like->device, like->dtype, {like->shape, static_cast<size_t>(like->ndim)});
    // An export that passes its Context on has this function behind its allocator.
    const TvmEnvironment* self = current();
    current() = self != nullptr ? self->outer_ : nullptr;
    Ref<TabiError> error(
        allocate(made, self != nullptr ? self->context_ : Context{}, blank, host_alignment));
    current() = self;
    if (!error) *out = Access::make<Tensor>(std::move(made)).to_dlpack();
    if (!error && *out == nullptr) error = Ref(no_memory());
    if (error) set_error(error_context, "MemoryError", message_of(*error.get()));
    return error ? -1 : 0;
  }

  Context context_;
  bool has_stream_;
  void* stream_ = nullptr;
  DLPackManagedTensorAllocator allocator_ = nullptr;
  const TvmEnvironment* outer_ = nullptr;
};

class TvmFunction {
 public:
  // What to call, and what keeps that loaded.
  struct Target {
    TVMFFISafeCallType call;
    void* handle;
    Ref<> engine;
  };

  // Without a signature, it takes any values and gives one.
  TvmFunction(Target target, const std::optional<Signature>& signature)
      : target_(std::move(target)),
        signature_(signature.value_or(any_results(1))),
        plan_(table_of(signature_)),
        result_count_(signature_.result_count()),
        checked_args_(signature && !any_slot(args_of(plan_.table()),
                                             [](Slot slot) { return slot->kind == Kind::any; })) {
    if (result_count_ == 1) result_kind_ = cell_kind_of(*results_of(plan_.table())[0].node);
  }

  const Target& target() const { return target_; }

  TABI_INLINE TabiError* call(const TabiContext* context, std::span<const TabiValue> args,
                              TabiValue* results) const {
    LendTensors lend;
    TVMFFIAny sent[inline_args];
    size_t plain = 0;
    if (checked_args_ && args.size() <= inline_args) [[likely]] {
      for (TvmWriter writer(lend); plain < args.size() && writer.view(args[plain], sent[plain]);)
        ++plain;
    }
    TVMFFIAny result = tvm_value(kTVMFFINone, 0);
    TabiError* error = nullptr;
    if (plain != args.size() ||
        (context != nullptr && (context->stream != nullptr || context->allocator != nullptr))) {
      error = invoke(lend, context, args, result);
    } else if (target_.call(target_.handle, sent, static_cast<i32>(plain), &result) != 0) {
      error = tvm_failure();
    }
    if (error == nullptr && !is_plain_result(result, results))
      error = receive(result, context, args, results);
    return lend.settle([context] { return from_abi(context); }, error);
  }

 private:
  enum : u8 { inline_args = 16 };

  TABI_OUTLINE TabiError* invoke(LendTensors& lend, const TabiContext* context,
                                 std::span<const TabiValue> args, TVMFFIAny& result) const {
    const Slot root = args_of(plan_.table());
    std::vector<ffi::Any> sent;
    sent.reserve(args.size());
    for (TvmWriter writer(lend); sent.size() < args.size();) {
      const size_t i = sent.size();
      const Trail trail = step_into({}, root, i);
      sent.push_back(writer.value(inner_slot(root, i), args[i], {"args", &trail}));
    }
    std::optional<TvmEnvironment> environment;
    if (context != nullptr) environment.emplace(*context, args);
    const int failed = target_.call(target_.handle, reinterpret_cast<const TVMFFIAny*>(sent.data()),
                                    static_cast<i32>(sent.size()), &result);
    return failed != 0 ? tvm_failure() : nullptr;
  }

  TABI_INLINE bool is_plain_result(const TVMFFIAny& result, TabiValue* results) const {
    if (result_count_ == 0) return result.type_index < kTVMFFIStaticObjectBegin;
    TabiValue cell{};
    if (result_count_ != 1 || !read_plain(result, cell) || cell.kind != result_kind_) return false;
    return copy_cell(*results, cell), true;
  }

  // Several results come as one sequence.
  TABI_OUTLINE TabiError* receive(const TVMFFIAny& result, const TabiContext* context,
                                  std::span<const TabiValue> args, TabiValue* results) const {
    const struct Release {
      const TVMFFIAny& value;
      ~Release() {
        if (value.type_index >= kTVMFFIStaticObjectBegin) release_tvm(value.v_obj);
      }
    } held{result};
    const Slot root = results_of(plan_.table());
    // A function that returns an Expected gives its error as a value, which only these can hold.
    const bool opaque =
        result_count_ == 1 && (root[0]->kind == Kind::any || root[0]->kind == Kind::handle);
    if (result.type_index == kTVMFFIError && !opaque) return tvm_failure(result.v_obj);
    if (result_count_ == 0) return nullptr;
    const Trail trail{nullptr, {root, 0}, nullptr};
    const Path path{"results", result_count_ == 1 ? &trail : nullptr};
    Arena arena;
    Aliases aliases(args, context, arena);
    TabiValue read{};
    ResultGuard guard(&read, 1);
    if (TabiError* error = TvmReader{.engine = target_.engine.get(), .aliases = &aliases}.value(
            result, read, path))
      return error;
    if (result_count_ == 1 && read.kind == TABI_TENSOR)
      return guard.dismiss(), *results = read, nullptr;

    const Cells one(&read, 1);
    TabiValue packed;
    TabiError* error =
        Packer(plan_, arena, {})
            .value(root, result_count_ == 1 ? one.cell() : read, packed, {"results", nullptr});
    if (error == nullptr) error = check_value({"results", Role::item, root, &packed});
    if (error != nullptr) return error;
    const Cells wanted(results, result_count_);
    TabiValue out = wanted.cell();
    return store_owned(root, packed, out) ? nullptr : no_memory();
  }

  Target target_;
  Signature signature_;
  Plan plan_;
  size_t result_count_;
  u32 result_kind_ = TABI_NULL;
  bool checked_args_;
};

}  // namespace tabi::inline v3::detail
