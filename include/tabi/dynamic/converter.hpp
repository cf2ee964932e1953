// The conversions of the runtime path. docs/runtime.md has the table.
#pragma once

#include <utility>

#include "tabi/check/check.hpp"
#include "tabi/convert/cast.hpp"
#include "tabi/convert/remote.hpp"
#include "tabi/core/arena.hpp"
#include "tabi/core/copy.hpp"
#include "tabi/dynamic/plan.hpp"

namespace tabi::inline v2::detail {

inline bool is_number(const TabiValue& cell) {
  return cell.kind >= TABI_BOOL && cell.kind <= TABI_FLOAT;
}

// Holds an array that is built from lists to its limit. The lists count too, since the innermost
// may be empty.
class ListedItems {
 public:
  bool add_axis(i64 extent) {
    if (static_cast<u64>(extent) > max_listed_elements / count_) return false;
    if (extent != 0) count_ *= static_cast<u64>(extent);
    return true;
  }

  // The rule, for a refusal.
  friend void print(Text& out, ListedItems /*items*/) {
    out << "must have at most " << +max_listed_elements << " items in all to be built from lists";
  }

 private:
  u64 count_ = 1;
};

// Whether a tensor differs from its slot in a way that a conversion mends.
inline bool needs_conversion(const ArrayRule& rule, const TabiValue& cell) {
  const DLDevice device = cell.as.tensor->device;
  if (rule.options.writable) return false;
  // Nothing is downloaded, and an allocator cannot be told of padding.
  if (!host_can_read(device) && (!is_on(device, rule.options.device) || is_padded(cell)))
    return false;
  const Misfit misfit = misfit_of(rule, cell, convertible_checks);
  return misfit && misfit.problem != Problem::rank;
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
      if (TabiError* error = measure(slot, source, cell, path)) return error;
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
    if (TabiError* error = check(args, abi)) return error;
    Context context = from_abi(abi);
    if (!is_set(context.device)) context.device = first_device(args.cell, 1);
    Context remote = context;
    if (can_convert(context.allocator) && host_can_read(context.device)) {
      remote.device = first_device(args.cell, 1);
    }
    for (const Job* job = jobs_; job != nullptr; job = job->next) {
      bool done = false;
      if (TabiError* error = convert_on_device(*job, args, remote, done)) return error;
      if (done) continue;
      if (host_can_read(job->cell->as.tensor->device)) {
        if (TabiError* error = convert_on_host(*job, args, context)) return error;
      } else {
        // Nothing can mend it, so it is refused for what it is.
        *job->cell = job->source;
        if (TabiError* error = check(args, abi)) return error;
      }
    }
    return nullptr;
  }

  static TabiError* check(const Side& args, const TabiContext* abi) {
    const Side unconverted{args.label, Role::unconverted, args.slot, args.cell};
    return check_sides({&unconverted, 1}, abi);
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
    if (upload && (!cuda_can_read(context.device) || context.allocator == nullptr)) {
      return refuse(ErrorCode::device, job, args,
                    Text() << "must be on a CUDA device, or the Context must have one and an "
                              "allocator, found it in host memory");
    }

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
                                  : fill(job.source, made);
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

  // Its own if the slot admits it; else its type variable's elsewhere in the call; else the first
  // choice.
  DType type_for(const Job& job, const Side& args) {
    DType dtype = job.cell->as.tensor->dtype;
    if (job.source.kind == TABI_TENSOR && job.slot.admits(dtype)) return dtype;
    if (!job.slot.admits(dtype)) dtype = job.slot.choice(0);
    return job.slot.has_variable() ? settle(job.slot.variable(), args, dtype) : dtype;
  }

  // Each variable is looked for once, so that a call takes linear time.
  DType settle(u32 variable, const Side& args, DType otherwise) {
    for (const Settled* known = settled_; known != nullptr; known = known->next) {
      if (known->variable == variable) return known->dtype;
    }
    find_variable(variable, args.slot, *args.cell, otherwise);
    if (auto* known = arena_.take<Settled>()) {
      *known = {variable, otherwise, settled_};
      settled_ = known;
    }
    return otherwise;
  }

  static bool find_variable(u32 variable, Slot slot, const TabiValue& cell, DType& dtype) {
    if (slot->kind == Kind::array && cell.kind == TABI_TENSOR && slot.has_variable() &&
        slot.variable() == variable) {
      const DLTensor& t = *cell.as.tensor;
      if (!slot.admits(t.dtype) || t.data == &no_data_yet) return false;
      dtype = t.dtype;
      return true;
    }
    for (size_t i = 0; has_items(slot->kind) && is_container(cell) && i < cell.as.list->size; ++i) {
      if (find_variable(variable, slot.item(i), cell.as.list->items[i], dtype)) return true;
    }
    return false;
  }

  // Nested lists

  // Makes `cell` a tensor with their shape, and the type that they would have by themselves.
  TabiError* measure(Slot slot, const TabiValue& source, TabiValue& cell, const Path& path) {
    auto* t = arena_.take<DLTensor>();
    i64 shape[max_rank];
    size_t rank = 0;
    for (const TabiValue* list = &source; list->kind == TABI_LIST; list = list->as.list->items) {
      if (rank == max_rank) {
        return refuse_value(ErrorCode::limit, Text() << path, Text() << TooDeep{}, slot, source);
      }
      shape[rank++] = static_cast<i64>(list->as.list->size);
      if (list->as.list->size == 0) break;
    }
    // An empty list cannot show the axes inside it.
    const bool cut_short = rank != 0 && shape[rank - 1] == 0;
    for (; cut_short && rank < slot.size(); ++rank) {
      shape[rank] = slot.axis(rank).is_static() ? slot.axis(rank).constant : 0;
    }

    i64* extents = arena_.take<i64>(rank);
    if (t == nullptr || extents == nullptr) return no_memory();
    for (size_t i = 0; i < rank; ++i) extents[i] = shape[i];
    u32 widest = TABI_NULL;
    // A shape that is sure to be refused is not worth a walk.
    bool plausible = slot->any_rank || rank == slot.size();
    for (u32 i = 0; plausible && i < slot.size(); ++i) {
      plausible = !slot.axis(i).is_static() || slot.axis(i).constant == shape[i];
    }
    if (plausible && !listable({extents, rank})) {
      return refuse_value(ErrorCode::limit, Text() << path, Text() << ListedItems(), slot, source);
    }
    if (TabiError* error =
            plausible ? survey(slot, source, {extents, rank}, widest, path) : nullptr) {
      return error;
    }
    const DType own =
        widest == TABI_BOOL
            ? dtype_of<bool>
            : (widest == TABI_INT ? dtype_of<i64>
                                  : (widest == TABI_UINT ? dtype_of<u64> : dtype_of<f64>));
    *t = blank_tensor(cpu(), own, {extents, rank});
    t->data = const_cast<char*>(&no_data_yet);
    set_pointer(cell, TABI_TENSOR, 0, t);
    return nullptr;
  }

  static bool listable(std::span<const i64> shape) {
    ListedItems items;
    return std::ranges::all_of(shape, [&](i64 extent) { return items.add_axis(extent); });
  }

  static TabiError* survey(Slot slot, const TabiValue& cell, std::span<const i64> shape,
                           u32& widest, const Path& path) {
    if (shape.empty() && is_number(cell)) {
      widest = cell.kind > widest ? cell.kind : widest;
      return nullptr;
    }
    if (shape.empty() || cell.kind != TABI_LIST ||
        cell.as.list->size != static_cast<size_t>(shape[0])) {
      Text cause;
      if (shape.empty()) cause << "must be a number";
      if (!shape.empty()) {
        cause << "must be a list of " << Count{static_cast<size_t>(shape[0]), "item"};
      }
      const bool ragged = cell.kind == TABI_LIST || is_number(cell);
      cause << (ragged ? " like the first, or the array would be ragged"
                       : " to be part of an array");
      return refuse_value(ragged ? ErrorCode::shape : ErrorCode::type, Text() << path, cause, slot,
                          cell);
    }
    const TabiValue* items = cell.as.list->items;
    for (size_t i = 0; i < cell.as.list->size; ++i) {
      // A row that is the same list as the one before needs no second look.
      if (i != 0 && shape.size() > 1 && items[i].kind == TABI_LIST &&
          items[i].as.list == items[i - 1].as.list) {
        continue;
      }
      const Trail inner{path.trail, {{}, i}, nullptr};
      if (TabiError* error =
              survey(slot, items[i], shape.subspan(1), widest, {path.label, &inner})) {
        return error;
      }
    }
    return nullptr;
  }

  static Inexact fill(const TabiValue& source, const DLTensor& to) {
    const Elements out = elements_of(to, 0);
    const auto store = codec_of(out.dtype).store;
    Inexact inexact;
    i64 done = 0;
    const auto visit = [&](const auto& self, const TabiValue& cell) -> bool {
      if (cell.kind != TABI_LIST) {
        const Number number = Number::of(cell);
        if (store(out, done, 1, &number) == 0) inexact = {done, number};
        return ++done, inexact.index < 0;
      }
      for (size_t i = 0; i < cell.as.list->size; ++i) {
        if (!self(self, cell.as.list->items[i])) return false;
      }
      return true;
    };
    if (element_count(to) != 0) visit(visit, source);
    return inexact;
  }

  // Refusals

  TABI_COLD static TabiError* refuse(ErrorCode code, const Job& job, const Side& args,
                                     const Text& cause) {
    Text path;
    print_path(path, args, args.slot, *args.cell, {job.cell, job.slot.node, 0});
    return refuse_value(code, path, cause, job.slot, job.source);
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
    if (number.imag != 0) {
      cause << "must be real";
    } else if (is_integer(to.dtype) && !is_whole(number.real)) {
      cause << "must be a whole number";
    } else {
      describe_range(cause, to.dtype);
    }
    return refuse(ErrorCode::range, job, args, cause << ", found " << number);
  }

  TABI_HIDDEN static constexpr char no_data_yet = 0;

  Arena& arena_;
  Job* jobs_ = nullptr;
  Job** last_ = &jobs_;
  const Settled* settled_ = nullptr;
};

}  // namespace tabi::inline v2::detail
