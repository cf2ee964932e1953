"""What goes in, and how it is refused."""

import array
import collections
import ctypes
import enum
import fractions
import gc
import itertools
import types
import weakref

import numpy as np
import pytest
import torch
from extension import each_framework, k, ones, pointer, raises, wrap
from producers import COPIED, READ_ONLY, Table, Tagged, capsule_of, exported, framework


def test_scalars_and_strings():
    given = (True, -128, 2**64 - 1, 0.25, "é\0\udcff")
    assert k.scalars(*given) == given
    assert [type(x) for x in k.scalars(*given)] == [bool, int, int, float, str]
    assert k.echo(None) is None
    assert k.scalars(False, 0, 0, 2**70, b"\xff")[3:] == (2.0**70, "\udcff")


def test_other_numbers():
    level = enum.IntEnum("Level", "low high")
    given = [np.True_, np.int8(3), np.uint64(2**63), np.float32(0.5), level.high]
    assert repr(list(k.echo(given))) == repr([True, 3, 2**63, 0.5, 2])
    assert k.echo(fractions.Fraction(1, 4)) == 0.25


@pytest.mark.parametrize(
    ("index", "value", "kind", "words"),
    [
        (0, 1, TypeError, "must be a bool, found an integer"),
        (1, 128, ValueError, "must be -128 to 127, found 128"),
        (1, 1.0, TypeError, "must be an integer, found a float"),
        (1, -(2**70), ValueError, "must be -128 to 127, found an integer of more than 64 bits"),
        (2, -1, ValueError, "must be 0 to 18446744073709551615, found -1"),
        (3, 10**400, ValueError, "must not overflow f64"),
        (3, 1j, TypeError, "must be a float; expected f64, got complex"),
        (3, np.complex64(1j), TypeError, "must be a float, found an array"),
        (
            4,
            "\ud800",
            ValueError,
            "must be text that UTF-8 can hold, but raised UnicodeEncodeError",
        ),
    ],
    ids=range(9),
)
def test_refused_scalars(index, value, kind, words):
    args = [True, 1, 1, 1.0, ""]
    args[index] = value
    with raises(kind, f"scalars: args[{index}]: {words}"):
        k.scalars(*args)


def test_keywords():
    assert k.keywords(1, third=3) == 301
    assert k.keywords(1, 2, third=3) == k.keywords(1, third=3, second=2) == 321
    assert k.keywords(1, None, {"third": 3, "lambda": 4}) == 4301
    assert k.keywords(1, **{"third": 3, "lambda": 4}) == 4301
    with raises(TypeError, 'unknown keyword "thrid" (did you mean "third"?)'):
        k.keywords(1, thrid=3)
    with raises(TypeError, 'missing keyword "third"'):
        k.keywords(1)
    with raises(TypeError, 'repeated keyword "second", which was also given by position'):
        k.keywords(1, 2, second=2, third=3)
    with raises(TypeError, "must have at most 3 positional values, found 4"):
        k.keywords(1, 2, 3, 4)
    with raises(TypeError, "args[2].third: must be an integer; expected i32, got set"):
        k.keywords(1, third=set())


def test_containers_of_every_kind():
    point = collections.namedtuple("point", "x y")(1, 2)
    given = types.MappingProxyType({"z": range(2), "a": collections.deque([point, ()])})
    assert k.echo(given) == {"a": [[1, 2], []], "z": [0, 1]}


def test_refused_containers():
    with raises(TypeError, 'args[0]["a"][1]: must be None, a number, a string, an array, a list'):
        k.echo({"a": [1, object()]})
    with raises(TypeError, "args[0]: keys must be strings, found int"):
        k.echo({1: 2})
    with raises(TypeError, 'args[0]: unknown key "lisp" (did you mean "list"?)'):
        k.echo_record({"pair": ([1], 1), "lisp": [1, ""]})
    with raises(TypeError, "args[0].pair[1]: must be an integer; expected i32, got set"):
        k.echo_record({"pair": ([1], set()), "list": [1, ""]})
    with raises(TypeError, "args[0].pair: must have 2 items, found 3"):
        k.echo_record({"pair": ([1], 1, 1), "list": [1, ""]})
    cycle = []
    cycle.append({"again": cycle})
    with raises(ValueError, "echo: args[0]: must nest at most 64 levels deep"):
        k.echo(cycle)


def test_containers_that_change_while_they_are_read():
    class Emptier:
        def __index__(self):
            given.clear()
            return 1

    given = [Emptier(), "b" * 100]
    with raises(RuntimeError, "args[0]: changed size while it was read"):
        k.echo(given)
    given = {"a": Emptier(), "b": [np.ones(2)]}
    assert k.echo(given)["b"][0].tolist() == [1, 1]


@each_framework
def test_tensors_are_not_copied(xp):
    x = ones(xp, 5)
    assert k.address(x[1:]) == pointer(x) + 4
    k.fill(x[3:], 7)
    assert x.tolist() == [1, 1, 1, 7, 7]
    assert k.score(ones(xp, 0, 4), ones(xp, 4), 1).shape == (0,)


@each_framework
def test_conversions_and_refusals_are_the_runtime_paths(xp):
    x = xp.arange(8, dtype=xp.int64).reshape(4, 2).T
    assert k.score(x, [1, 1, 1, 1], scale=2).tolist() == [24, 32]
    with raises(
        ValueError, "score: args[0]: axis 1 must be 4, found 3; expected f32[batch,4], got"
    ):
        k.score(ones(xp, 2, 3), ones(xp, 4), 1)
    with raises(ValueError, "args[0]: axis 0 must have stride 1, found 2"):
        k.fill(ones(xp, 4)[::2], 0)
    with raises(TypeError, "strict: args[0]: element type must be f32, found f64"):
        wrap("strict")(xp.ones(2, dtype=xp.float64))


@each_framework
def test_the_short_cut_agrees_with_the_runtime_path(xp):
    x = xp.arange(8, dtype=xp.float32)
    arrays = [x, x[1:], x[2::2], x[2:3], x[None], xp.arange(3, 5), [7], None, "x", Tagged((2, 0))]
    options = [(0.5, -3, True), [2, 127, False], (1e39, 0, True), (2**70, 0, True), (True, 0, True)]
    options += [(0, -129, True), (0, 128, True), (0, 1.0, True), (0, 0, 1), (0, 0), None, {}]
    tags = [{}, {"tag": None}, {"tag": "é"}, {"tag": 1}, {"tab": ""}, {"tag": "", 1: 2}]

    def outcome(*args, **keywords):
        try:
            address, *rest = k.describe(*args, **keywords)
        except (TypeError, ValueError) as error:
            return type(error), str(error).replace("collections.OrderedDict", "dict")
        return 0 <= address - pointer(x) < 32, *rest

    accepted = 0
    for vector, opts, tag in itertools.product(arrays, options, tags):
        request = {"opts": opts, "x": vector, **tag}
        # The short cut takes only a plain dict.
        wanted = outcome(collections.OrderedDict(request))
        assert outcome(request) == outcome(request=request) == wanted
        accepted += isinstance(wanted[0], bool)
    assert accepted == 6 * 3 * 3


@pytest.mark.parametrize("letter", "?bBhHiIlLqQefdFD")
def test_numpy_arrays_read_as_their_own_dlpack_says(letter):
    class Subclass(np.ndarray):
        pass

    base = np.arange(24).astype(letter).reshape(2, 3, 4)
    views = [base, base.T, base[::-1, :, ::2], base[:, None], base[:0], base[0, 0, 0, ...]]
    for x in [*views, np.broadcast_to(base, (2, 2, 3, 4)), base.reshape((1,) * 8 + (24,))]:
        direct, by_dlpack = k.echo_tensor(x), k.echo_tensor(x.view(Subclass))
        assert direct.__array_interface__ == by_dlpack.__array_interface__
        assert (pointer(direct), direct.dtype) == (pointer(x), x.dtype)
        assert direct.flags.writeable == x.flags.writeable
        assert np.array_equal(direct, x)


@pytest.mark.parametrize(
    "x",
    [
        np.array(["1"]),
        np.ones(2, "m8[s]"),
        np.ones(2, "f4,i1"),
        torch.ones(2).to_sparse(),
        torch.ones(2, device="meta"),
    ],
    ids=["text", "durations", "records", "sparse", "meta"],
)
def test_tensors_that_dlpack_cannot_describe(x):
    with raises(TypeError, "address: args[0]: must give its data as a tensor, but raised") as error:
        k.address(x)
    assert type(error.value.__cause__).__name__ in str(error.value)
    assert "\n" not in str(error.value)


def test_torch_tensors_whose_values_are_not_in_memory():
    z = torch.tensor([1 + 2j, 3 + 4j])
    with raises(ValueError, "call resolve_conj() on it"):
        k.echo_tensor(z.conj())
    for negated in (z.conj().imag, z.conj().imag[:, None], z[0].conj().imag):
        with raises(ValueError, "call resolve_neg() on it"):
            k.echo_tensor(negated)
    assert k.echo_tensor(z.imag).tolist() == [2, 4]


def test_parameters_and_high_ranks():
    weight = torch.nn.Parameter(torch.ones(3))
    assert k.address(weight) == weight.data_ptr()
    with raises(ValueError, "rank must be 1, found 9"):
        k.address(torch.ones((1,) * 9))


def test_what_is_read_only_is_not_written():
    frozen = ones(np, 2)
    frozen.flags.writeable = False
    view = memoryview(array.array("f", [1])).toreadonly()
    for x in (frozen, view, Tagged(flags=READ_ONLY), Tagged(flags=COPIED), framework()(flags=1)):
        assert k.address(x) != 0
        with raises(ValueError, "fill: args[0]: must be writable, found read-only"):
            k.fill(x, 0)


def test_array_likes():
    numbers = array.array("f", [1, 2, 3, 4])
    assert k.address(numbers) == numbers.buffer_info()[0]
    k.fill(numbers, 2)
    assert numbers.tolist() == [2] * 4

    class Series:
        def __array__(self):
            return np.full(4, 2, np.float32)

    for w in (numbers, (ctypes.c_long * 4)(2, 2, 2, 2), b"\2\2\2\2", Series(), [np.int8(2)] * 4):
        assert np.asarray(k.score([range(4)], w, 1)).tolist() == [12]
    with raises(ValueError, "must be writable"):
        k.fill(Series(), 0)
    with raises(ValueError, "args[0][1]: must be a list of 4 items like the first"):
        k.score([range(4), range(3)], numbers, 1)
    with raises(TypeError, 'must hold numbers in the host\'s byte order, found the format ">f"'):
        k.fill(memoryview(np.ones(2, ">f4")), 0)


def test_the_exchange_table_comes_first():
    full, plain = framework(), framework(without=["describe"])
    x, y = full(), plain()
    assert (k.address(x), k.address(y)) == (x.data, y.data)
    k.keep(x)
    k.keep(None)
    assert (full.log, plain.log) == (["describe", "to_managed"], ["to_managed"])
    assert x.streams == y.streams == []


def test_tables_of_other_versions():
    kind = framework()
    x = kind()
    kind.__dlpack_c_exchange_api__ = capsule_of(Table((2, 0), ctypes.addressof(kind.table)))
    assert (k.address(x), kind.log, x.streams) == (x.data, ["describe"], [])
    for unusable in (capsule_of(Table((2, 0))), capsule_of(Table((1, 3))), 5):
        kind.__dlpack_c_exchange_api__ = unusable
        assert (k.address(x), kind.log, x.streams.pop()) == (x.data, ["describe"], None)


def test_dlpack_is_asked_for_a_version_and_then_without():
    x, asked = ones(np, 2), []

    class Legacy:
        def __dlpack__(self, **keywords):
            asked.append(keywords)
            if keywords:
                raise TypeError("unexpected keyword")
            return x.__dlpack__()

    assert k.address(Legacy()) == pointer(x)
    assert asked == [{"max_version": (1, 3)}, {}]


def test_producers_that_misbehave():
    def producer(function):
        return type("Producer", (), {"__dlpack__": lambda self, **_: function()})()

    def interrupt():
        raise KeyboardInterrupt

    capsule = ones(np, 2).__dlpack__()
    k.address(producer(lambda: capsule))
    for wrong in (capsule, 5):
        with raises(TypeError, "args[0]: __dlpack__ must give a DLPack capsule that is unused"):
            k.address(producer(lambda wrong=wrong: wrong))
    with pytest.raises(KeyboardInterrupt):
        k.address(producer(interrupt))
    before = len(exported)
    with raises(RuntimeError, "args[0]: tensor: DLPack version must be 1.x, found 2.0"):
        k.address(Tagged(major=2))
    for x in (Tagged(), framework()()):
        x.data = None
        with raises(ValueError, "data must not be null with 3 elements"):
            k.address(x)
    assert len(exported) == before


def test_dispatch_is_cached_and_keeps_no_type_alive():
    lookups = []

    class Counting(type):
        def __getattribute__(cls, name):
            lookups.append(name)
            return super().__getattribute__(name)

    kind = Counting("Kind", (Tagged,), {})
    x = kind()
    for _ in range(3):
        k.address(x)
    assert lookups.count("__dlpack_c_exchange_api__") == 1
    gone = weakref.ref(kind)
    del kind, x
    gc.collect()
    assert gone() is None
    for i in range(600):
        assert k.echo(type("Number", (int if i % 2 else float,), {})(i)) == i


def test_a_date_is_no_array():
    with raises(TypeError, "datetime64"):
        k.echo_tensor(np.datetime64("2020-01-01"))


def test_a_view_of_freed_storage_is_refused():
    whole = torch.ones(8)
    part = whole[2:]
    whole.untyped_storage().resize_(0)
    with raises(ValueError, "fill: args[0]: must have storage"):
        k.fill(part, 1.0)


def test_a_kept_tensor_outlasts_a_change_of_storage():
    layer = torch.nn.Linear(4, 1)
    before = layer.weight.tolist()
    k.keep(layer.weight)
    layer.half()
    others = [torch.full((4,), 7.0) for _ in range(9)]
    assert k.fetch(others[0]).tolist() == before
    k.keep(None)
