// What tabi says to PyTorch in Python: all that a usual call does not need.
#pragma once

#include "tabi/interop/python/script.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

TABI_HIDDEN inline constexpr char torch_script_source[] = R"(
import contextlib, functools, gc, weakref
import torch
from torch import _C
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

def entry(function):
    """Keeps torch.compile out of it. That watches every frame after a graph break."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function

# Tracers

@entry
def watchers():
    """The bits of the dispatch keys that tracers and transforms turn on, and then a dict, a key,
    and its value while there is no forward-mode level."""
    keys = "Python", "PreDispatch", "Tracer", "FuncTorchDynamicLayerFrontMode"
    bits = sum(_C.DispatchKeySet(_C._parse_dispatch_key(key)).raw_repr() for key in keys)
    return bits, vars(torch.autograd.forward_ad), "_current_level", -1

@entry
def is_traced():
    kinds = _C._TorchDispatchModeKey
    modes = [_C._get_dispatch_mode(kind) for kind in (kinds.PROXY, kinds.FAKE, kinds.FUNCTIONAL)]
    if _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch):
        modes.append(torch._ops._get_dispatch_mode_pre_dispatch(kinds.PROXY))
    return _C._is_tracing() or any(mode is not None for mode in modes)

@entry
def suspend_transforms():
    """For as long as the result lives. torch.func's would wrap what the allocator makes."""
    guard = _C._DisableFuncTorch()
    guard.__enter__()
    return guard

# Autograd

def base_of(x):
    return x if x._base is None else x._base

def is_leaf(x):
    """Whether autograd allows no write to it."""
    base = base_of(x)
    return x.requires_grad and (base.is_leaf or not base.requires_grad)

def may_have_gradient(x):
    return (x.is_floating_point() or x.is_complex()) and not x.is_inference()

@entry
def grad_state(x, is_written):
    """A value of Autograd::State."""
    if is_written and x.is_inference() and not torch.is_inference_mode_enabled():
        return 4
    if torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        return 3
    return 1 + is_leaf(x) if x.requires_grad and torch.is_grad_enabled() else 0

@entry
def bump_version(x):
    if not x.is_inference():
        torch.autograd.graph.increment_version(x)

def refuse_gradient(subject, *gradients):
    raise RuntimeError(
        f"{subject}, and that has no gradient; give it one with tabi.torch.register or a "
        "torch.autograd.Function, or turn off grad mode")

class TabiCall(torch.autograd.Function):
    """Makes `outputs` depend on `inputs`, by a node that raises."""

    @staticmethod
    def forward(context, subject, outputs, *inputs):
        context.subject = subject
        if outputs[0] is inputs[0]:
            context.mark_dirty(inputs[0])
        return tuple(outputs)

    @staticmethod
    def backward(context, *gradients):
        refuse_gradient(context.subject)

@entry
def new_history():
    """A tensor that is only there to be given a node."""
    with _C._DisableFuncTorch():
        return torch.empty(0, device="cpu")

def is_usual(x):
    """False for a view that PyTorch refuses even to read once its base has a new history, such as
    a part from split()."""
    usual = _C._autograd.CreationMeta.DEFAULT
    return x._base is None or _C._autograd._get_creation_meta(x) == usual

def tensors_in(generation):
    return [x for x in gc.get_objects(generation) if issubclass(type(x), torch.Tensor)]

@functools.lru_cache(1)
def old_unusual_views(collections):
    """Only a collection adds to the oldest generation, which is slow to search."""
    return [weakref.ref(x) for x in tensors_in(2) if not is_usual(x)]

def unusual_views(x):
    """Those of its base. PyTorch only counts them, so the garbage collector finds them."""
    base = base_of(x)
    found, count = {id(base): base, id(x): x}, base._use_count()
    for generation in 0, 1:
        if len(found) < count:
            found.update((id(y), y) for y in tensors_in(generation) if y._base is base)
    if len(found) < count:
        old = old_unusual_views(sum(each["collections"] for each in gc.get_stats()[1:]))
        found.update((id(y), y) for ref in old if (y := ref()) is not None and y._base is base)
    return [y for y in found.values() if not is_usual(y)]

def make_usual(view, subject):
    with contextlib.suppress(RuntimeError):  # from one that PyTorch refuses already
        is_later_output = view.output_nr != 0 and view.grad_fn is not None
        _C._autograd._set_creation_meta(view, _C._autograd.CreationMeta.DEFAULT)
        if is_later_output:  # which only a write makes the first output of a node
            with torch.autograd._unsafe_preserve_version_counter(view):
                TabiCall.apply(subject, [view], view)

def takes_history(x):
    return not is_leaf(x) and may_have_gradient(x) and may_have_gradient(base_of(x))

def prepare_write(x, subject):
    if takes_history(x) and not (x.requires_grad and is_usual(x)):
        with _C.DisableTorchFunction():
            views = unusual_views(x)
        for view in views:
            make_usual(view, subject)

def record_write(x, subject, call):
    bump_version(x)  # past any version that make_usual has shown to a view
    if takes_history(x):
        TabiCall.apply(subject, [base_of(x)], base_of(x), call)

@entry
def record(name, inputs, results, writes):
    """Has a backward pass raise if it reaches what a call made or wrote."""
    writes = [(x, f"{name}: {at} of a tabi function was written in place") for x, at in writes]
    outputs = [y for y in results if y._base is None and may_have_gradient(y)]
    is_transformed = _C._are_functorch_transforms_active()
    with temporarily_clear_interpreter_stack() if is_transformed else contextlib.nullcontext():
        for x, subject in writes:
            prepare_write(x, subject)
        if writes:
            outputs.append(new_history())
        if outputs:
            TabiCall.apply(f"the tabi function {name} was called eagerly", outputs, *inputs)
        for x, subject in writes:
            record_write(x, subject, outputs[-1])

# Shared memory

@entry
def alias(source, made, is_view):
    """`made`, as a view of `source` if it may be one, or else with the same version counter."""
    with _C.DisableTorchFunction():
        storage = source.untyped_storage()
        start = made.data_ptr() - storage.data_ptr()
        if made.device != source.device or not 0 <= start < storage.nbytes():
            return made
        offset, rest = divmod(start, made.element_size())
        if is_view and made.dtype == source.dtype and rest == 0:
            base = source if torch.is_grad_enabled() else source.detach()
            layout = made.shape, made.stride(), offset
            is_whole = layout == (base.shape, base.stride(), base.storage_offset())
            return base[...] if is_whole else base.as_strided(*layout)
        if made.is_inference() or source.is_inference():
            return made
        twin = source.detach()
        twin.data = made
        return twin

@entry
def remember(table, key, x):
    table[key] = weakref.ref(x, functools.partial(table.pop, key))

@entry
def torch_function(function, args, keywords, tensor_type, list_type):
    def convert(x):
        if isinstance(x, tensor_type):
            return x._as_torch()
        if isinstance(x, (list, list_type)):
            return [convert(item) for item in x]
        return tuple(map(convert, x)) if type(x) is tuple else x

    return function(*convert(args), **{k: convert(v) for k, v in (keywords or {}).items()})
)";

// As `run_script`.
template <class... Args>
TABI_COLD Object run_torch_script(const char* name, const char* format, Args... args) {
  return call_in(state.torch_script, torch_script_source, name, format, args...);
}

}  // namespace py
}  // namespace tabi::inline v3::detail
