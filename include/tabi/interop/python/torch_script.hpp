// What tabi says to PyTorch in Python: all that a usual call does not need.
#pragma once

#include "tabi/interop/python/script.hpp"

namespace tabi::inline v3::detail {
namespace py TABI_HIDDEN {

TABI_HIDDEN inline constexpr char torch_script_source[] = R"(
import contextlib, functools, weakref
import torch
from torch import _C
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.utils.weak import WeakIdKeyDictionary

def entry(function):
    """Keeps torch.compile out of it. That watches every frame after a graph break."""
    frames = _C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))
    return function

# Tracers

@entry
def watchers():
    """The bits of the dispatch keys that tracers turn on, and then a dict, a key, and its value
    while there is no forward-mode level."""
    keys = _C.DispatchKey.Python, _C.DispatchKey.PreDispatch, _C._parse_dispatch_key("Tracer")
    bits = sum(_C.DispatchKeySet(key).raw_repr() for key in keys)
    return bits, vars(torch.autograd.forward_ad), "_current_level", -1

@entry
def is_traced():
    kinds = _C._TorchDispatchModeKey
    modes = [_C._get_dispatch_mode(kind) for kind in (kinds.PROXY, kinds.FAKE, kinds.FUNCTIONAL)]
    if _C._dispatch_tls_is_dispatch_key_included(_C.DispatchKey.PreDispatch):
        modes.append(torch._ops._get_dispatch_mode_pre_dispatch(kinds.PROXY))
    return _C._is_tracing() or any(mode is not None for mode in modes)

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
def grad_state(x):
    """A value of Autograd::State."""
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

# Written views of a kind that PyTorch lets nothing write, such as the parts from split().
parts = WeakIdKeyDictionary()

def record_write(x, subject, call):
    base, versions = base_of(x), contextlib.nullcontext()
    if is_leaf(x) or not (may_have_gradient(x) and may_have_gradient(base)):
        return bump_version(x)
    # After a new version, PyTorch would refuse even to read the other parts.
    if x in parts and base.requires_grad and x._use_count() == 1:
        base.register_hook(functools.partial(refuse_gradient, subject))
        versions = torch.autograd._unsafe_preserve_version_counter(base)
    with versions:
        TabiCall.apply(subject, [base], base, call)
        x.grad_fn  # a view takes up its base's history when asked, if the version is new

@entry
def record(name, inputs, results, writes):
    """Has a backward pass raise if it reaches what a call made or wrote."""
    usual = _C._autograd.CreationMeta.DEFAULT
    for x, _ in writes:
        if x._base is not None and not is_leaf(x) and _C._autograd._get_creation_meta(x) != usual:
            _C._autograd._set_creation_meta(x, usual)
            parts[x] = True
    outputs = [y for y in results if y._base is None and may_have_gradient(y)]
    is_transformed = _C._are_functorch_transforms_active()
    with temporarily_clear_interpreter_stack() if is_transformed else contextlib.nullcontext():
        if writes:
            outputs.append(new_history())
        if outputs:
            TabiCall.apply(f"the tabi function {name} was called eagerly", outputs, *inputs)
        for x, place in writes:
            record_write(x, f"{name}: {place} of a tabi function was written in place", outputs[-1])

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
