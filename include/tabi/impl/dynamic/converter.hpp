// The conversions of the runtime path. docs/runtime.md has the table.
#pragma once

#include <utility>

#include "tabi/call/new_array.hpp"
#include "tabi/check/check.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/copy.hpp"
#include "tabi/impl/convert/cast.hpp"
#include "tabi/impl/convert/relayout.hpp"
#include "tabi/impl/convert/remote.hpp"
#include "tabi/impl/dynamic/nested_lists.hpp"
#include "tabi/impl/dynamic/plan.hpp"

namespace tabi::inline v3::detail {

// Whether a tensor differs from its slot in a way that a conversion mends.
TABI_INLINE bool needs_conversion(Slot slot, const TabiValue& cell) {
  const DLTensor& t = *cell.as.tensor;
  const Problem problem = type_misfit(slot, t);
  if (problem == Problem::none && !memory_misfit(*slot.node, cell) &&
      !(slot.has_own_layout() && is_misplaced(slot, t))) [[likely]] {
    return false;
  }
  // Nothing is downloaded, and an allocator cannot be told of padding.
  return problem != Problem::rank && !slot->options.writable &&
         (host_can_read(t.device) || (is_on(t.device, slot->options.device) && !is_padded(cell)));
}

// Notes the arguments that need converting, and converts them once the whole call is known to fit.
class Converter {
 public:
  explicit Converter(Arena& arena) : arena_(arena) {}

  // `source` is a tensor, a number or nested lists of numbers. Until `run`, `cell` has only its
  // shape.
  TabiError* defer(Slot slot, const TabiValue& source, TabiValue& cell, const Path& path) {
    cell = source;
    if (source.kind != TABI_TENSOR) {
      if (TabiError* error = NestedLists::measure(slot, source, cell, path, arena_)) return error;
    }
    Job* job = arena_.take<Job>();
    if (job == nullptr) return no_memory();
    *job = {slot, source, &cell, nullptr};
    *std::exchange(last_, &job->next) = job;
    cell.flags |= to_be_converted;
    return nullptr;
  }

  TABI_INLINE TabiError* run(const Side& args, const TabiContext* context) {
    return jobs_ == nullptr ? nullptr : run_jobs(args, context);
  }

  // Whether each array could be put where its slot wants it.
  TABI_SMALL TabiError* check_placement(const TabiContext* abi) const {
    const Context context = from_abi(abi);
    for (const Job* job = jobs_; job != nullptr; job = job->next) {
      const DLDevice found = job->cell->as.tensor->device;
      if (host_can_read(found)
              ? job->slot->options.device != DeviceRule::cuda || can_upload(context)
              : can_convert(context.allocator))
        continue;
      return fail(ErrorCode::device, Text() << "nothing in the Context can make " << job->slot
                                            << " of " << TensorType{*job->cell->as.tensor});
    }
    return nullptr;
  }

  // What the casts may lose, if each array were converted on its own.
  TABI_SMALL Loss loss() const {
    Loss loss;
    for (const Job* job = jobs_; job != nullptr; job = job->next) {
      if (!keeps_type(*job)) add_loss(loss, *job, least_lossy(*job, job->next));
      if (job->slot->options.device == DeviceRule::cuda &&
          host_can_read(job->cell->as.tensor->device))
        loss.add_upload();
    }
    return loss;
  }

 private:
  struct Job {
    Slot slot;
    TabiValue source;
    TabiValue* cell;
    Job* next;
  };

  struct Settled {
    u32 variable;
    DType dtype;
    const Settled* next;
  };

  TABI_OUTLINE TabiError* run_jobs(const Side& args, const TabiContext* abi) {
    values_ = arena_.take<i64>(args.slot.table->sizes.symbols);
    if (values_ == nullptr) return no_memory();
    if (TabiError* error = check(args, abi)) return error;
    Context context = from_abi(abi);
    if (!is_set(context.device)) context.device = first_device(args.cell, 1);
    Context remote = context;
    if (can_convert(context.allocator) && host_can_read(context.device)) {
      remote.device = first_device(args.cell, 1);
    }
    for (const Job* job = jobs_; job != nullptr; job = job->next) {
      if (!args.has_data) {
        if (TabiError* error = describe(*job, args, context)) return error;
        continue;
      }
      bool done = needs_only_strides(*job);
      if (done) *job->cell = job->source;
      if (TabiError* error = done ? nullptr : convert_on_device(*job, args, remote, done))
        return error;
      if (!done && !host_can_read(job->cell->as.tensor->device)) {
        // Nothing can mend it, so it is refused for what it is.
        *job->cell = job->source;
        if (TabiError* error = check(args, abi)) return error;
        continue;
      }
      if (TabiError* error = done ? nullptr : convert_on_host(*job, args, context)) return error;
      if (TabiError* error = job->slot.has_own_layout() ? lay_out(*job, args, context) : nullptr)
        return error;
    }
    return nullptr;
  }

  TabiError* check(const Side& args, const TabiContext* abi) const {
    const Side unconverted{args.label, Role::unconverted, args.slot, args.cell, args.has_data};
    Solution solution{values_};
    return check_sides({&unconverted, 1}, abi, &solution);
  }

  static bool needs_only_strides(const Job& job) {
    if (!job.slot.has_own_layout() || job.source.kind != TABI_TENSOR) return false;
    const DLTensor& t = *job.source.as.tensor;
    return job.slot.admits(t.dtype) && host_can_read(t.device) &&
           job.slot->options.device != DeviceRule::cuda && !is_padded(job.source);
  }

  // The other conversions give row-major arrays.
  TABI_SMALL TabiError* lay_out(const Job& job, const Side& args, const Context& context) {
    const DLTensor& from = *job.cell->as.tensor;
    if (!memory_misfit(*job.slot.node, *job.cell) && takes_strides(job.slot, from, values_))
      return nullptr;
    const DLTensor like = blank_tensor(
        host_can_read(from.device) && job.slot->options.device != DeviceRule::cuda ? cpu()
                                                                                   : from.device,
        from.dtype, {from.shape, static_cast<size_t>(from.ndim)});
    Cell made;
    Ref<TabiError> error(new_array(made, job.slot, context, like, values_));
    if (!error) error = Ref(relayout(context, from, *made.raw().as.tensor));
    if (error)
      return refuse(static_cast<ErrorCode>(error->code), job, args,
                    Text() << message_of(*error.get()));
    return arena_.hold(std::move(made), *job.cell) ? nullptr : no_memory();
  }

  // For `infer`: what the array would become.
  TABI_SMALL TabiError* describe(const Job& job, const Side& args, const Context& context) {
    const DLTensor& given = *job.cell->as.tensor;
    const bool remote = !host_can_read(given.device);
    const bool upload = !remote && job.slot->options.device == DeviceRule::cuda;
    if (upload && !can_upload(context)) return refuse_upload(job, args);
    if (remote && !can_convert(context.allocator)) return *job.cell = job.source, nullptr;
    auto* t = arena_.take<DLTensor>();
    i64* strides = arena_.take<i64>(static_cast<size_t>(given.ndim));
    if (t == nullptr || strides == nullptr) return no_memory();
    *t = blank_tensor(remote ? given.device : (upload ? context.device : cpu()),
                      type_for(job, args), {given.shape, static_cast<size_t>(given.ndim)});
    set_pointer(*job.cell, TABI_TENSOR, 0, t);
    if (!job.slot.has_own_layout() || element_count(*t) == 0) return nullptr;
    const Ref<TabiError> error(choose_strides(job.slot, *t, values_, strides));
    t->strides = error ? nullptr : strides;
    return nullptr;
  }

  static bool can_upload(const Context& context) {
    return cuda_can_read(context.device) && context.allocator != nullptr;
  }

  // `done` stays false if that is not for the allocator, or it cannot.
  TABI_OUTLINE TabiError* convert_on_device(const Job& job, const Side& args,
                                            const Context& context, bool& done) {
    if (job.source.kind != TABI_TENSOR || !can_convert(context.allocator)) return nullptr;
    DLTensor from = *job.source.as.tensor;
    // Work on the stream may still be writing managed memory, so the host keeps out of it.
    if (from.device.device_type == kDLCUDAManaged && job.slot->options.device == DeviceRule::cuda &&
        context.device.device_type == kDLCUDA && !is_padded(job.source)) {
      from.device = context.device;
    }
    if (host_can_read(from.device) || !same_device(from.device, context.device)) return nullptr;

    Cell made;
    const DLTensor like = blank_tensor(from.device, type_for(job, args),
                                       {from.shape, static_cast<size_t>(from.ndim)});
    if (TabiError* error = allocate(made, context, like, job.slot->options.alignment)) return error;
    DLTensor to = *made.raw().as.tensor;
    to.device = from.device;
    Inexact inexact;
    if (Ref<TabiError> error{cast_remote(context, from, to, inexact)}) {
      return error->code == TABI_ERROR_UNSUPPORTED ? nullptr : error.leak();
    }
    if (inexact.index >= 0) return refuse_element(job, args, to, inexact);
    done = true;
    return arena_.hold(std::move(made), *job.cell) ? nullptr : no_memory();
  }

  TabiError* convert_on_host(const Job& job, const Side& args, const Context& context) {
    const DLTensor& given = *job.cell->as.tensor;
    DLTensor like =
        blank_tensor(cpu(), type_for(job, args), {given.shape, static_cast<size_t>(given.ndim)});
    const size_t alignment = job.slot->options.alignment;
    const bool upload = job.slot->options.device == DeviceRule::cuda;
    if (upload && !can_upload(context)) return refuse_upload(job, args);

    Cell host = Cell::share(job.source);
    if (!upload || job.source.kind != TABI_TENSOR || DType(given.dtype) != like.dtype ||
        !is_row_major(given) || is_padded(job.source)) {
      // A copy on its way to a device is no business of the allocator's.
      if (TabiError* error = allocate(host, upload ? Context{} : context, like, alignment)) {
        return error;
      }
      const DLTensor& made = *host.raw().as.tensor;
      prefer_huge_pages(made);
      const Inexact inexact = job.source.kind == TABI_TENSOR
                                  ? cast(given, job.source.flags, made, true)
                                  : NestedLists::fill(job.source, made);
      if (inexact.index >= 0) return refuse_element(job, args, made, inexact);
    }
    if (upload) {
      Cell remote;
      like.device = context.device;
      if (TabiError* error = allocate(remote, context, like, alignment)) return error;
      if (TabiError* error = copy_tensor(context, *host.raw().as.tensor, *remote.raw().as.tensor)) {
        return error;
      }
      std::swap(host, remote);
    }
    return arena_.hold(std::move(host), *job.cell) ? nullptr : no_memory();
  }

  // Its own if the slot admits it; else its type variable's elsewhere in the call; else the choice
  // that loses least.
  DType type_for(const Job& job, const Side& args) {
    if (keeps_type(job)) return job.cell->as.tensor->dtype;
    if (!job.slot.has_variable()) return least_lossy(job, job.next);
    // Each variable is looked for once, so that a call takes linear time.
    const u32 variable = job.slot.variable();
    for (const Settled* known = settled_; known != nullptr; known = known->next) {
      if (known->variable == variable) return known->dtype;
    }
    DType dtype;
    if (!find_variable(variable, args.slot, *args.cell, dtype)) dtype = least_lossy(job, nullptr);
    if (auto* known = arena_.take<Settled>()) {
      *known = {variable, dtype, settled_};
      settled_ = known;
    }
    return dtype;
  }

  static bool keeps_type(const Job& job) {
    return job.source.kind == TABI_TENSOR && job.slot.admits(job.source.as.tensor->dtype);
  }

  // The one type that loses least of `first`, and of those with its variable from there up to
  // `end`. In a tie its own type comes first, and then the earliest choice.
  TABI_SMALL static DType least_lossy(const Job& first, const Job* end) {
    const Slot slot = first.slot;
    if (slot.choice_count() == 1) return slot.choice(0);
    const auto loss_in = [&](DType dtype) {
      Loss loss;
      for (const Job* job = &first; job != end; job = job->next) {
        if (job->slot->variable == slot->variable) add_loss(loss, *job, dtype);
      }
      return loss;
    };
    DType best = first.cell->as.tensor->dtype;
    if (!slot.admits(best)) best = slot.choice(0);
    Loss least = loss_in(best);
    // A variable with no choices admits any type, and lists have only these.
    const DType of_lists[] = {dtype_of<i64>, dtype_of<f64>};
    for (const DType other : slot.choice_count() != 0
                                 ? std::span(slot.choices(), slot.choice_count())
                                 : std::span<const DType>(of_lists)) {
      if (const Loss loss = loss_in(other); loss.is_less_than(least)) best = other, least = loss;
    }
    return best;
  }

  static void add_loss(Loss& loss, const Job& job, DType to) {
    const DLTensor& t = *job.cell->as.tensor;
    // An empty list has no type of its own.
    if (job.source.kind == TABI_TENSOR || element_count(t) != 0) loss.add(t.dtype, to);
  }

  static bool find_variable(u32 variable, Slot slot, const TabiValue& cell, DType& dtype) {
    if (slot->kind == Kind::dtype && cell.kind == TABI_INT && slot.variable() == variable)
      return dtype = dtype_in(cell), true;
    for (u32 i = 0; slot->kind == Kind::either && cell.kind == TABI_TENSOR && i < slot.size();
         ++i) {
      if (find_variable(variable, slot[i], cell, dtype)) return true;
    }
    if (slot->kind == Kind::array && cell.kind == TABI_TENSOR && slot.has_variable() &&
        slot.variable() == variable) {
      const DLTensor& t = *cell.as.tensor;
      if (!slot.admits(t.dtype) || t.data == &NestedLists::no_data_yet) return false;
      dtype = t.dtype;
      return true;
    }
    for (size_t i = 0; has_items(slot->kind) && is_container(cell) && i < cell.as.list->size; ++i) {
      if (find_variable(variable, slot.item(i), cell.as.list->items[i], dtype)) return true;
    }
    return false;
  }

  // Refusals

  TABI_COLD static TabiError* refuse(ErrorCode code, const Job& job, const Side& args,
                                     const Text& cause) {
    Text path;
    print_path(path, args, args.slot, *args.cell, {job.cell, job.slot.node, 0});
    return refuse_value(code, path, cause, job.slot, job.source);
  }

  TABI_COLD static TabiError* refuse_upload(const Job& job, const Side& args) {
    return refuse(ErrorCode::device, job, args,
                  Text() << "must be on a CUDA device, or the Context must have one and an "
                            "allocator, found it in host memory");
  }

  TABI_COLD static TabiError* refuse_element(const Job& job, const Side& args, const DLTensor& to,
                                             const Inexact& inexact) {
    i64 index[max_rank];
    i64 rest = inexact.index;
    for (int axis = to.ndim; axis-- > 0; rest /= to.shape[axis]) {
      index[axis] = rest % to.shape[axis];
    }
    Text cause;
    cause << "element " << Numbers{index, to.ndim} << ' ';
    const Number& number = inexact.number;
    if (inexact.is_rounded) {
      cause << "must be a whole number that " << DTypeText{to.dtype}
            << " holds, found a number that only rounds to " << number;
      return refuse(ErrorCode::range, job, args, cause);
    }
    if (number.imag != 0 && to.dtype.code != kDLComplex) {
      cause << "must be real";
    } else if (is_integer(to.dtype) && !is_whole(number.real)) {
      cause << "must be a whole number";
    } else {
      describe_range(cause, to.dtype);
    }
    return refuse(ErrorCode::range, job, args, cause << ", found " << number);
  }

  Arena& arena_;
  Job* jobs_ = nullptr;
  Job** last_ = &jobs_;
  const Settled* settled_ = nullptr;
  i64* values_ = nullptr;  // what the call binds, by symbol
};

}  // namespace tabi::inline v3::detail
