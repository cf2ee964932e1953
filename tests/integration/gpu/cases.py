"""Calls kernels.cu from PyTorch, CuPy and JAX on a GPU.

Usage: cases.py PLUGIN [PREFIX]. It prints a line for each case whose name starts so.
"""

import os
import sys
import traceback

import tabi

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
k = tabi.load(sys.argv[1])
SIZE = 4096
LATE = 200_000_000  # cycles


def require(y, value):
    assert float(y.min()) == float(y.max()) == value, f"expected {value}, found {y[:4]}"


def refused(call, words):
    found = "no refusal"
    try:
        call()
    except Exception as error:
        found = str(error)
    assert words in found, found


def ones(**options):
    return torch.ones(SIZE, device="cuda", **options)


def torch_result_is_ordinary():
    y = k.twice(ones())
    require(y, 2)
    y.resize_(2 * SIZE)


def torch_current_stream():
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        x = ones()
        assert k.stream_of(x) == int(ops.stream_of(x)) == stream.cuda_stream
        require(k.four_times(x, LATE), 4)
        require(ops.four_times(x, LATE), 4)


def torch_record_stream():
    for f, x in (k.twice, ones()), (ops.twice, ones()), (k.twice, ones(requires_grad=True)):
        y, copy, stream = f(x).detach(), ones(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(LATE)
            copy.copy_(y)
        y.record_stream(stream)
        del y
        reuse = [ones() for _ in range(4)]
        torch.cuda.synchronize()
        require(copy, 2)
        del reuse


def torch_lazy_container():
    k.twice_each([ones()])
    state = k.twice_each([ones()], LATE)
    with torch.cuda.stream(torch.cuda.Stream()):
        after = k.twice_each(state)
        del state
        require(after[0], 4)


def torch_conversions():
    for x in ones()[::2], ones().half(), ones().double(), ones().long():
        require(k.twice(x), 2)
    require(ops.twice(ones()[::2]), 2)
    refused(lambda: k.twice(ones().double() * 1e300), "element [0] must not overflow f32")


def torch_graph():
    x, y, z = ones(), ones(), ones()
    room = torch.empty(k.four_times.scratch_bytes(x), dtype=torch.uint8, device="cuda")
    call = k.four_times.with_context(workspace=room).into(z).prepare(y)
    call()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y.copy_(k.twice(x))
        call()
    x.fill_(3)
    graph.replay()
    require(z, 24)


def torch_compiled_graphs():
    for op, factor in (ops.four_times, 4), (ops.twice_and_wait, 2):
        torch.compiler.reset()
        f = torch.compile(lambda x, op=op: op(x + 1) + 1, mode="reduce-overhead", fullgraph=True)
        for i in range(4):
            require(f(ones() * i), factor * (i + 1) + 1)


def torch_no_input_on_the_gpu():
    require(ops.zeros(8), 0)
    torch.library.opcheck(ops.zeros, (8,))


def cupy_current_stream():
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x, y = cupy.ones(SIZE, "f4"), cupy.zeros(SIZE, "f4")
        assert k.stream_of(x) == stream.ptr
        k.twice_to(x, y, LATE)
        require(y, 2)
        z = k.four_times(x, LATE)
        assert isinstance(z, cupy.ndarray)
        require(z, 4)


def cupy_result_outlasts_its_stream():
    with cupy.cuda.Stream(non_blocking=True):
        state = k.twice_each([cupy.ones(SIZE, "f4")], LATE)
    require(k.twice_each(state)[0], 4)


def cupy_conversions():
    for x in cupy.ones(SIZE, "f4")[::-2], cupy.ones(SIZE, "f2"), cupy.ones(SIZE, "f8"):
        require(k.twice(x), 2)


def jax_eager():
    y = k.twice(jnp.ones(SIZE) + 1, LATE)
    assert isinstance(y, jax.Array)
    require(y, 4)
    require(k.twice_each([y], LATE)[0], 8)
    require(k.twice(jnp.ones(SIZE, jnp.bfloat16)), 2)


def jax_jit():
    for kernel, factor in (k.four_times, 4), (k.twice_and_wait, 2):
        f = tabi.jax.function(kernel)
        chain = jax.jit(lambda x, f=f: f(f(f(f(f(f(x + 1)))))))
        for i in range(3):
            require(chain(jnp.full(SIZE, float(i))), (i + 1) * factor**6)


def jax_host_kernel():
    call = tabi.jax.function(k.on_host)
    refused(lambda: call(jnp.ones(4)).block_until_ready(), "on_host: args.x: needs the CPU")


prefix = sys.argv[2] if len(sys.argv) > 2 else ""
cases = [
    (name, case)
    for name, case in list(globals().items())
    if name.startswith(prefix) and name.partition("_")[0] in ("torch", "cupy", "jax")
]
packages = {name.partition("_")[0] for name, _ in cases}
if "torch" in packages:
    import torch

    ops = tabi.torch.register(k, "cases")
if "cupy" in packages:
    import cupy
if "jax" in packages:
    import jax
    import jax.numpy as jnp

failures = 0
for name, case in cases:
    try:
        case()
        print("passed", name, flush=True)
    except Exception:
        failures += 1
        print("FAILED", name, traceback.format_exc(), flush=True)
sys.exit(failures != 0 or not cases)
