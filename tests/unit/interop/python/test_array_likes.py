"""What stands for an array, a number or a list."""

import array
import collections
import decimal
import itertools
import types
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import torch
from alone import run_alone
from extension import each_framework, k, ones, pointer, raises, wrap
from producers import CUDA, Tagged


class Indexed:
    """It has no end but its length."""

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return index + 1


def interface(x, **more):
    return types.SimpleNamespace(__array_interface__=x.__array_interface__ | more, owner=x)


PAIR = np.array([1.0, 2.0])
VECTORS = {
    "swapped": PAIR.astype(">f4"),
    "swapped buffer": memoryview(PAIR.astype(">i2")),
    "field": np.array([(1, 0), (2, 0)], "f4,i1")["f0"],
    "objects": np.array([True, Fraction(2)], object),
    "long double": PAIR.astype("g"),
    "long complex": PAIR.astype("G"),
    "interface": interface(PAIR),
    "struct": types.SimpleNamespace(__array_struct__=PAIR.__array_struct__),
    "complex": [1, 2 + 0j],
    "complex and fraction": [Fraction(1), np.complex64(2)],
    "0-d": [np.array(1), torch.tensor(2.0)],
    "odd numbers": [decimal.Decimal(1), ml_dtypes.bfloat16(2)],
    "odd strides of bfloat16": np.array([(1, 0), (2, 0)], [("a", "bfloat16"), ("b", "b")])["a"],
}


@pytest.mark.parametrize("x", VECTORS.values(), ids=VECTORS)
def test_what_numpy_makes_numbers_of_is_an_array(x):
    for call in (k.as_f32, k.as_i64):
        assert np.asarray(call(x)).tolist() == [1, 2]
        assert np.asarray(call([x, x])).tolist() == [[1, 2], [1, 2]]
    for call in (k.twice, wrap("strict")):
        with pytest.raises((TypeError, ValueError), match=r"args\[0\]"):
            call(x)


@each_framework
def test_arrays_in_lists_are_stacked(xp):
    x = ones(xp, 2)
    y = k.as_f32([[x, 2 * x], ([3, 4], array.array("b", [5, 6]))])
    assert (type(y), y.tolist()) == (type(x), [[[1, 1], [2, 2]], [[3, 4], [5, 6]]])
    assert k.as_f32(k.echo([x, 2 * x])).tolist() == [[1, 1], [2, 2]]
    assert k.echo_tensor([x, x]).dtype == x.dtype
    assert k.as_f32([x[:0]]).shape == (1, 0)
    for other in (ones(xp, 3), ones(xp, 2, 1), [1], 1):
        with raises(ValueError, "args[0][1]: must have the shape [2] like the first, or the array"):
            k.as_f32([x, other])
    with raises(TypeError, "args[0][1]: must hold numbers to be part of an array"):
        k.as_f32([x, "12"])


def test_unaligned_elements_are_gathered():
    x = np.frombuffer(b"\0" + PAIR.tobytes(), "d", offset=1)
    assert k.as_f32(x).tolist() == k.echo_tensor(x).tolist() == [1, 2]


def test_no_integer_is_rounded_on_the_way():
    odd = 2**62 + 1
    for x in (np.array([odd], object), [np.array([odd]), np.ones(1)], [np.array(odd), 1.0]):
        assert np.asarray(k.as_i64(x)).flat[0] == odd
    with raises(ValueError, "element [1] must be real"):
        k.as_f32([1, 2j])
    assert np.asarray(k.as_f32([2**70, -(2**64)])).tolist() == [2**70, -(2**64)]
    with raises(ValueError, "args[0][0]: must be -9223372036854775808 to"):
        k.as_i64([2**70])


@pytest.mark.skipif(np.finfo("g").nmant < 63, reason="needs a long double wider than a double")
def test_no_long_double_is_rounded_to_an_integer():
    odd = np.array([2**62 + 1], "g")
    assert np.asarray(k.as_i64(odd)).tolist() == [2**62 + 1]
    with raises(ValueError, "element [0] must be a whole number that i64 holds"):
        k.as_i64(odd / 2)


def test_objects_that_are_no_numbers():
    for x in (np.array([1, None]), np.array([1, "2"], object)):
        with raises(TypeError, "args[0][1]: must be a number to be part of an array"):
            k.as_f32(x)
    with raises(TypeError, "its __array_interface__ has a mask"):
        k.as_f32(interface(PAIR, mask=PAIR > 1))
    with raises(TypeError, "args[0]: must be an array; expected owned f32[...], got set"):
        k.as_f32({1})
    with raises(TypeError, "args[0]: must be an array; expected owned f32[...], got type"):
        k.as_f32(np.ndarray)
    for shape in ((), (1,)):
        endless = np.empty(shape, object)
        endless[(0,) * len(shape)] = endless
        with raises(ValueError, "must nest at most 64 levels deep"):
            k.as_f32(endless)
        endless.fill(0)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e5m2", "float4_e2m1fn", "int4"])
def test_ml_dtypes_arrays_are_not_copied(name):
    x = np.array([[1, -2], [3, 4]]).astype(name).T
    same = k.echo(x)
    x[0, 0] = 6
    assert np.asarray(same).dtype == x.dtype
    for given in (same, list(x)):
        assert np.asarray(k.as_f32(given)).tolist() == [[6, 3], [-2, 4]]


@each_framework
def test_an_array_of_rank_0_is_a_number(xp):
    given = (True, -3, 2**64 - 1, 0.25)
    kinds = (xp.bool, xp.int16, xp.uint64, xp.float16)
    arrays = [xp.asarray(x, dtype=kind) for x, kind in zip(given, kinds, strict=True)]
    assert k.scalars(*arrays, bytearray(b"text")) == (*given, "text")
    with raises(TypeError, "args.b: must be an integer, found a float"):
        k.gap(b=xp.asarray(2.0))
    with raises(TypeError, "args.b: must be an integer, found an array"):
        k.gap(b=xp.asarray([2]))
    assert k.gap(np.array(1, object), k.as_i64(2)) == 12


def test_any_sequence_is_a_list():
    numbers = [
        np.array([1, 2]),
        torch.tensor([1, 2]),
        Indexed(2),
        array.array("b", [1, 2]),
        b"\1\2",
    ]
    assert [k.swap(x) for x in numbers] == [(2, 1)] * 5
    rows = np.ones((2, 3), "f")
    k.twice_each(rows)
    assert rows.sum() == 12
    assert np.asarray(k.as_f32(Indexed(3))).tolist() == [1, 2, 3]
    for x in (range(10**15), Indexed(10**15)):
        with raises(TypeError, "args[0]: must have 2 items, found 1000000000000000; expected"):
            k.swap(x)
    for x in ("ab", np.array(1), {1, 2}, collections.UserDict({0: 1, 1: 2})):
        with pytest.raises(TypeError, match=r"args\[0\]: (must be a list|keys must be)"):
            k.swap(x)


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_bare_capsule_is_taken_once(version):
    x = ones(np, 2)
    capsule = x.__dlpack__(max_version=version)
    assert k.address(capsule) == pointer(x)
    with raises(TypeError, "args[0]: must be a DLPack capsule that is unused"):
        k.address(capsule)
    assert wrap("pinned")(Tagged((CUDA, 1)).__dlpack__())[:3] == (CUDA, 1, 77)


@pytest.mark.parametrize("implicit", [False, True])
def test_irees_arrays_are_not_copied(implicit):
    pytest.importorskip("iree")
    # IREE lists at exit what its own mappings leak.
    run_alone(f"""
        import iree.runtime as rt, numpy as np
        device = rt.get_device("local-sync")
        x = rt.asdevicearray(device, np.float32([1, 2]), implicit_host_transfer={implicit})
        assert k.address(x) == x.to_host().ctypes.data
        y = k.echo(x)
        del x
        assert y.tolist() == [1, 2]
    """)


def test_torchs_pairs_of_f4_are_spread():
    raw = torch.tensor([[0x21, 0x43], [0x65, 0xA7]], dtype=torch.uint8)
    x = raw.view(torch.float4_e2m1fn_x2)
    assert k.as_f32(x).tolist() == [[0.5, 1, 1.5, 2], [3, 4, 6, -1]]
    assert k.as_f32(x[:, 1:]).tolist() == [[1.5, 2], [6, -1]]
    assert (k.as_f4(x.flatten()).shape, k.as_f4(x[0, 0]).shape) == ((8,), (2,))
    with raises(ValueError, "the last axis of packed elements must have stride 1"):
        k.as_f4(x.T)


def test_a_result_of_a_type_that_torch_lacks_is_tabis_own():
    made = [blank(torch.ones(1), 5) for blank in (k.blank_i4, k.blank_f4, k.blank_f8)]
    assert list(map(repr, made)) == [f"<tabi.Tensor {t}[5]>" for t in ("i4", "f4e2m1fn", "f8e3m4")]
    assert np.asarray(k.as_f4(torch.tensor([1.0, -6, 3]))).tolist() == [1, -6, 3]


@pytest.mark.parametrize("kind", [Fraction, decimal.Decimal])
def test_a_number_with_more_digits_than_a_float_is_not_rounded(kind):
    big = 2**53 + 1
    assert np.from_dlpack(k.as_i64([kind(big), kind(2)])).tolist() == [big, 2]
    assert np.from_dlpack(k.as_i64(np.array([kind(big)]))).tolist() == [big]


@pytest.mark.parametrize("kind", [Fraction, decimal.Decimal])
@pytest.mark.parametrize("text", ["0.99999999999999999999", "1e-400", f"{2**60}.5", -(2**63) - 1])
def test_a_number_that_only_rounds_to_an_integer_does_for_floats_alone(kind, text):
    number = kind(text)
    for given in [number, 0], [number, 0j], [number, np.zeros(())], np.array([number, 0]):
        with raises(ValueError, "element [0] must be"):
            k.as_i64(given)
        with raises(ValueError, "element [0] must be"):
            k.as_first(np.int64([]), given)
        assert np.from_dlpack(k.as_first(np.ones(0), given)).tolist() == [float(number), 0]
    with raises(ValueError, "found a number that only rounds to"):
        k.sum_either([number, 0])


def test_an_integer_is_not_rounded_for_a_variable_whose_first_choice_is_a_float():
    assert np.from_dlpack(k.as_first_wide(np.uint64([]), [2**63 + 1])).tolist() == [2**63 + 1]
    assert np.from_dlpack(k.as_first_wide(np.float32([]), [2**63, 2**70])).tolist() == [
        2**63,
        2**70,
    ]
    with raises(ValueError, "element [0] must be a whole number that i64 holds"):
        k.as_first_wide(np.int64([]), [-(2**63) - 1])


def test_an_alternative_of_integers_gets_no_rounded_one():
    assert k.sum_either([decimal.Decimal(2**53), np.float32(1)]) == 2**53 + 1
    with raises(ValueError, f"found a number that only rounds to {2**53}"):
        k.sum_either([decimal.Decimal(2**53 + 1), 0])


@pytest.mark.parametrize("by_variable", [False, True])
def test_an_integer_is_not_rounded_by_its_neighbours_or_its_own_type(by_variable):
    big = 2**53 + 1
    lists = [
        [big, 0j],
        [Fraction(big), 0j],
        [decimal.Decimal(big), 0],
        [np.int64(big), np.complex64(0)],
        [np.array(big, object), np.array(0j)],
        [torch.tensor(big), 0j],
        [[big], np.zeros(1)],
        [np.uint64([big]), np.int64([0])],
        [np.int64([big]), np.complex128([0])],
        np.array([big, 0j], object),
    ]
    if np.longdouble(big) != np.longdouble(big - 1):
        lists += [[np.longdouble(big), 0], np.longdouble([big, 0]), [np.longdouble(big), 0j]]
    for given in lists:
        got = k.as_first(np.int64([]), given) if by_variable else k.as_i64(given)
        assert np.from_dlpack(got).ravel().tolist() == [big, 0], given
    with pytest.raises(ValueError, match=r"element \[1\]"):
        k.as_i64([big, 1j])


def test_a_slot_of_any_type_gets_numpys_whatever_the_values():
    big = 2**53 + 1
    for given in [big, 0j], [np.uint64([big]), np.uint8([1])], [np.int64([-1]), np.uint64([2**63])]:
        assert np.from_dlpack(k.echo_tensor(given)).dtype == np.asarray(given).dtype
    assert np.from_dlpack(k.as_first(np.ones(0), [Fraction(2**64 + 1)])).tolist() == [2.0**64]


def test_rows_of_two_types_keep_their_values():
    small = ["float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu", "bfloat16", "int4"]
    kinds = [getattr(ml_dtypes, name) for name in small] + [np.int8, np.uint8, np.float16]
    for first, second in itertools.product(kinds, kinds):
        limits = (ml_dtypes.iinfo if "int" in first.__name__ else ml_dtypes.finfo)(first)
        rows = [np.array([limits.min, limits.max], first), np.ones(2, second)]
        expected = [[float(limits.min), float(limits.max)], [1, 1]]
        assert np.from_dlpack(k.as_f32(rows)).tolist() == expected, (first, second)
        assert np.from_dlpack(k.as_f32([rows])).tolist() == [expected], (first, second)


@pytest.mark.parametrize("kind", [np.longdouble, decimal.Decimal, Fraction])
def test_a_number_beyond_any_float_is_refused(kind):
    for huge in kind("1e400"), kind("-1e400"):
        if abs(huge) == np.inf:
            pytest.skip("a long double is a double here")
        for given in [huge], np.array([huge]), [np.array([huge])], np.array(huge):
            with pytest.raises(ValueError, match="must not overflow"):
                k.as_f32(given)
        with pytest.raises(ValueError, match=r"args\[3\]: must not overflow f64"):
            k.scalars(True, 1, 1, huge, "")
    if kind is not Fraction:
        assert np.from_dlpack(k.as_f32(np.array([kind("-inf")]))).tolist() == [-np.inf]
        assert k.scalars(True, 1, 1, kind("inf"), "")[3] == np.inf


def test_objects_that_have_only_dlpack_are_stacked():
    class Only:
        def __dlpack__(self, **options):
            return np.arange(2.0).__dlpack__(**options)

        def __dlpack_device__(self):
            return 1, 0

    assert np.from_dlpack(k.as_f32([Only(), Only()])).tolist() == [[0, 1], [0, 1]]


@pytest.mark.parametrize("dtype", ["U", "S", "T", "O"])
def test_an_array_of_strings_is_nested_lists(dtype):
    words = np.array([["a", "bc"], ["", "def"]], dtype)
    assert k.echo(words.T) == [["a", ""], ["bc", "def"]]
    assert k.echo({"a": [words[0], words[:, :0]]}) == {"a": [["a", "bc"], [[], []]]}
    assert k.scalars(True, 1, 1, 1.0, words[1, 1, ...])[4] == "def"
    assert k.which(words[0, 0, ...]) == k.which("a")
    with pytest.raises(TypeError):
        k.as_f32(words)
