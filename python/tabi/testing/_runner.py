"""Runs a kernel in a process of its own, which a fault or a hang may end."""

import contextlib
import ctypes
import faulthandler
import gc
import math
import mmap
import os
import resource
import signal
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing import Pipe
from typing import Any

import numpy as np

from .. import _core
from ._calls import CPU, Array, Call, mapped
from ._contract import Slot
from ._memory import WIDE_GUARD, Place, Region
from ._types import NDArray, element, epsilon, widened

NAN, LARGE = 0xFF, 0x7A  # what a float that is full of this byte is
REFUSAL = "refusal of a valid call"


@dataclass(frozen=True)
class Trial:
    """One way to make a call. Only the last two fields may change its results."""

    call: Call
    # The byte that fills "output", "scratch", "padding" or "heap", where that is not NAN.
    fills: Mapping[str, int] = field(default_factory=dict)
    is_drawn: bool = False  # whether the arrays have their drawn strides
    place: Place = Place.END
    shares: bool = False
    threads: int = 0
    backwards: bool = False
    nudge: int = 0  # one way to move each float by a few roundings; its negative is the opposite
    hidden: str = ""  # the path of an array that cannot be read

    def fill(self, source: str) -> int:
        return self.fills.get(source, NAN)


@dataclass
class Finding:
    kind: str
    text: str
    trial: Trial
    expected: "Outcome | None" = None  # what the call should give, if that is known


@dataclass
class Outcome:
    results: list[Any] = field(default_factory=list)
    written: dict[str, NDArray] = field(default_factory=dict)  # the writable arguments, by path
    trouble: tuple[str, str] | None = None  # the kind and the text of `finding`, as they are sent
    finding: Finding | None = None


def run(function: _core.Function, trials: Sequence[Trial], seconds: float) -> list[Outcome]:
    """In turn and in one process, up to the first that has a finding. Each may take `seconds`."""
    reader, writer = Pipe(duplex=False)
    with reader, writer, mmap.mmap(-1, 16) as note, tempfile.TemporaryFile() as printed:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # that other threads do not follow, as none is needed
            child = os.fork()
        if child == 0:
            try:
                _prepare_process(note, printed.fileno())
                # OpenMP would wait for the workers that the forking thread had.
                thread = threading.Thread(
                    target=_serve, args=(function, trials, seconds, writer.send)
                )
                thread.start()
                thread.join()
            finally:
                os._exit(0)
        writer.close()
        messages = []
        try:
            with contextlib.suppress(EOFError):
                while True:
                    messages.append(reader.recv())
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        outcomes = [each for each in messages if isinstance(each, Outcome)]
        if messages and isinstance(messages[-1], str):
            raise RuntimeError(f"tabi.testing could not make a call:\n{messages[-1]}")
        if len(outcomes) < len(trials) and not (outcomes and outcomes[-1].trouble):
            last = max((i for i, x in enumerate(messages) if isinstance(x, Outcome)), default=-1)
            printed.seek(0)
            words = printed.read().decode(errors="replace").strip()[-500:]
            fault = memoryview(note[:]).cast("Q")
            outcomes.append(
                Outcome(trouble=_cause(status, fault[0], fault[1], messages[last + 1 :], words))
            )
    for trial, outcome in zip(trials, outcomes, strict=False):
        outcome.finding = Finding(*outcome.trouble, trial) if outcome.trouble else None
    return outcomes


def _cause(
    status: int, address: int, access: int, regions: list[Region], words: str
) -> tuple[str, str]:
    if status == -signal.SIGALRM:
        return "hang", "the call does not return"
    for region in regions:
        if address in region:
            where, is_inside = region.locate(address)
            if is_inside:
                return "write to a read-only argument", f"writes {where}"
            return _outside(["access", "read", "write"][access], region, where)
    end = (
        f"ends with {signal.Signals(-status).name}" if status < 0 else f"exits with status {status}"
    )
    return ("crash", f"the process {end}" + (f", after printing: {words}" if words else ""))


def _outside(access: str, region: Region, where: str) -> tuple[str, str]:
    verb = "reads or writes" if access == "access" else f"{access}s"
    shape = ",".join(map(str, region.shape))
    return (f"{access} outside an array", f"{verb} {where}, and the shape is [{shape}]")


def _prepare_process(note: mmap.mmap, printed: int) -> None:
    gc.disable()
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for stream in 1, 2:
        os.dup2(printed, stream)
    _core.watch_faults(ctypes.addressof(ctypes.c_char.from_buffer(note)))


def _serve(
    function: _core.Function, trials: Sequence[Trial], seconds: float, send: Callable[[Any], None]
) -> None:
    try:
        for trial in trials:
            try:
                outcome = _Run(trial, send).call(function, seconds)
            except MemoryError:
                # A machine that cannot map so much is no fault of the kernel's.
                if not (trial.is_drawn or trial.call.is_vast):
                    raise
                outcome = (
                    _Run(Trial(trial.call), send).call(function, seconds)
                    if trial.is_drawn
                    else Outcome()
                )
            send(outcome)
            if outcome.trouble:
                return
    except Exception:
        send(traceback.format_exc())


class _Run:
    def __init__(self, trial: Trial, send: Callable[[Any], None]) -> None:
        self._trial, self._send = trial, send
        self._made: list[Region] = []  # what tabi and the kernel have asked for
        self._regions: dict[Array, Region] = {}
        arrays = trial.call.arrays
        owners = {x: x.shares if trial.shares and x.shares else x for x in arrays}
        self._writable = {owners[x] for x in arrays if x.slot.is_written}
        for array in arrays:
            if owners[array] is array:
                alignment = max(x.alignment for x in arrays if owners[x] is array)
                self._regions[array] = self._lay_out(array, alignment)
        self._own = dict(self._regions)
        self._regions = {x: self._own[owners[x]] for x in arrays}

    def call(self, function: _core.Function, seconds: float) -> Outcome:
        trial, call = self._trial, self._trial.call
        args, outs = mapped(
            [call.args, call.outs], lambda x: self._regions[x].tensor(CPU, x.slot.is_written)
        )
        args = [
            _nudged_number(call.contract.args[i], x, trial.nudge, i) for i, x in enumerate(args)
        ]
        outputs: Any = (tuple(outs), {}) if any(x is not None for x in outs) else (None, None)
        request = (function, 0, None, *outputs, tuple(args), {})
        heap = -1 if call.is_vast else trial.fill("heap")
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            returned = _core.call_watched(
                self._allocate, heap, trial.threads, trial.backwards, request
            )
        except (TypeError, ValueError, RuntimeError) as error:
            text = str(error).removeprefix(f"{function.__name__}: ")
            is_index = "is outside the shape" in text  # from TABI_CHECK_INDICES
            return Outcome(trouble=("index out of range" if is_index else REFUSAL, text))
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        if call.is_vast:
            return Outcome()
        returned = [returned] if len(outs) == 1 else returned or []
        outcome = Outcome(
            [
                _plain(value) if out is None else mapped(out, lambda x: self._regions[x].read())
                for out, value in zip(call.outs, returned, strict=True)
            ],
            {
                x.slot.path: self._regions[x].read()
                for x in call.arrays
                if "writable" in x.slot.options and not x.slot.is_out
            },
        )
        for region in [self._own[x] for x in self._own if x in self._writable] + self._made:
            if (address := region.stray_write(trial.fill("padding"))) is not None:
                return Outcome(trouble=_outside("write", region, region.locate(address)[0]))
        del args, outs, outputs, request, returned
        # The next call then has the same addresses, as a caller's often does.
        for region in [*self._own.values(), *self._made]:
            region.close()
        return outcome

    def _lay_out(self, array: Array, alignment: int) -> Region:
        trial = self._trial
        strides = array.drawn if trial.is_drawn else array.plain
        region = Region(
            array.slot.path, array.element, array.shape, strides, alignment, trial.place, WIDE_GUARD
        )
        self._send(region)
        region.fill(trial.fill("padding"))
        if array.slot.is_out:
            region.write(array.element.filled(trial.fill("output")))
        elif array.data is not None:
            region.write(_nudged(array.data, trial.nudge, len(self._regions)))
        if array not in self._writable or array.slot.path == trial.hidden:
            region.seal(is_readable=array.slot.path != trial.hidden)
        return region

    def _allocate(self, dtype: str, shape: tuple[int, ...], alignment: int) -> int:
        trial, kind = self._trial, element(dtype)
        contract = trial.call.contract
        is_scratch = contract.takes_outputs and len(self._made) < len(contract.scratch)
        name = f"scratch[{len(self._made)}]" if is_scratch else "new array"
        strides = tuple(math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape)))
        region = Region(name, kind, shape, strides, alignment, trial.place, WIDE_GUARD)
        self._send(region)
        region.fill(trial.fill("padding"))
        region.write(kind.filled(trial.fill("scratch")))
        self._made.append(region)
        return region.address


def _nudged(data: NDArray, way: int, seed: int, roundings: int = 3) -> NDArray:
    if not way or data.itemsize < 2 or not epsilon(data.dtype):
        return data
    chance = np.random.default_rng([abs(way), seed])
    steps = np.sign(way) * chance.integers(-roundings, roundings + 1, data.shape)
    return np.asarray(widened(data) * (1 + steps * epsilon(data.dtype))).astype(data.dtype)


def _nudged_number(slot: Slot, value: Any, way: int, place: int) -> Any:
    """It moves further, since a kernel may round a root of it and then use that everywhere."""
    if not way or slot.kind != "scalar" or not isinstance(value, float):
        return value
    number = np.array(value, element(slot.details[0]).dtype)
    return float(_nudged(number, way, 1000 + place, 200 if number.itemsize > 2 else 3))


def _plain(value: Any) -> Any:
    """A result as data that can leave the process."""
    if isinstance(value, _core.Tensor):
        array = np.array(value)
        return array.astype(np.int8) if array.dtype.name[-4:] in ("int2", "int4") else array
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_plain(item) for item in value]
    return None if isinstance(value, _core.Handle) else value
