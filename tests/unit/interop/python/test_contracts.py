"""The functions of contracts.cpp."""

import inspect
import pydoc

import ml_dtypes
import numpy as np
import pytest
import torch
from extension import each_framework, k, ones, pointer, raises


@each_framework
def test_an_out_is_a_result_in_the_callers_framework(xp):
    y = k.scale_rows(ones(xp, 2, 3, 2), [2, 4])
    assert type(y) is type(ones(xp, 1))
    assert (tuple(y.shape), y[1, 2].tolist()) == ((2, 3, 2), [2, 4])
    assert tuple(k.scale_rows(ones(xp, 0, 2)).shape) == (0, 2)


@each_framework
def test_an_out_may_be_a_list(xp):
    assert [each["first"].tolist() for each in k.firsts([ones(xp, 2), [3, 4]])] == [[1], [3]]
    assert len(k.firsts([])) == 0


def test_what_is_left_out_takes_its_default():
    x = np.ones(2, np.float32)
    assert k.scale_rows(x).tolist() == [0.5, 0.5]
    assert k.scale_rows(way="down", x=x).tolist() == [2, 2]
    assert np.asarray(k.scale_rows([1, 1], 3)).tolist() == [3, 3]
    with raises(TypeError, "args.by: must fit an alternative"):
        k.scale_rows(x, None)


def test_help_has_names_defaults_and_the_doc_string():
    parameters = inspect.signature(k.scale_rows).parameters
    assert {name: each.default for name, each in parameters.items()} == {
        "x": inspect.Parameter.empty,
        "by": 0.5,
        "way": "up",
    }
    assert inspect.signature(k.zeros).parameters["dtype"].default == "f32"
    text = pydoc.plain(pydoc.render_doc(k.scale_rows))
    assert "Scales each row." in text
    assert "where n % 2 == 0" in text


@each_framework
def test_refusals_are_in_the_words_of_cpp(xp):
    with raises(ValueError, "scale_rows: n % 2 == 0 fails: n = 3, from x axis 1"):
        k.scale_rows(ones(xp, 2, 3))
    with raises(ValueError, "as f32[n], axis 0 (n) must be 2 as in args.x axis 0, found 3"):
        k.scale_rows(ones(xp, 2), ones(xp, 3))
    with raises(ValueError, 'args.way: must be one of "up", "down", found "left"'):
        k.scale_rows(ones(xp, 2), way="left")
    x = ones(xp, 4)
    k.apart(x[:2], x[2:])
    with raises(ValueError, "overlap"):
        k.apart(x[:2], x[1:3])


def test_scalars_are_held_to_their_values():
    assert k.block(np.int32(32)) == 32
    with raises(ValueError, "must be one of 16, 32, found 8"):
        k.block(8)
    with raises(ValueError, "args.n: value (n) must be at least 0, found -1"):
        k.zeros(-1)


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (torch.bfloat16, "bf16"),
        (torch.float8_e4m3fn, "f8e4m3fn"),
        (torch.bool, "bool"),
        (np.uint8, "u8"),
        (np.dtype("float32"), "f32"),
        (ml_dtypes.bfloat16, "bf16"),
        (bool, "bool"),
        ("u8", "u8"),
    ],
)
def test_an_element_type_is_any_frameworks_or_a_name(dtype, name):
    y = k.zeros(3, dtype)
    assert (y.dtype, y.shape) == (name, (3,))


def test_a_wrong_element_type_is_refused():
    with raises(TypeError, "found f64"):
        k.zeros(1, torch.float64)
    for wrong in object(), dict, 1.5, None, np.dtype("U3"), torch.ones(1), np.floating, 5:
        with raises(TypeError, "args.dtype: "):
            k.zeros(1, wrong)


@each_framework
def test_a_layout_is_shared_or_converted_but_never_for_writing(xp):
    rows = xp.arange(6, dtype=xp.float32).reshape(2, 3)
    address, y = k.copy_columns(rows.T)
    assert (address, y.tolist()) == (pointer(rows), rows.T.tolist())
    address, y = k.copy_columns(rows)
    assert address != pointer(rows)
    assert (y.tolist(), np.asarray(y).flags.f_contiguous) == (rows.tolist(), True)
    k.write_columns(rows.T)
    assert rows[1, 0] == 7
    with raises(ValueError, "must have stride 1"):
        k.write_columns(rows)


@each_framework
def test_an_either_takes_what_fits_before_it_converts(xp):
    x = ones(xp, 2)
    given = [(x, x), xp.ones(2, dtype=xp.float64), x, 1, 1.5, "a", {"k": 1}, None]
    assert [k.which(each) for each in given] == list(range(8))
    assert (k.which(xp.ones(2, dtype=xp.int32)), k.which([1, 2, 3]), k.which([1, 2])) == (1, 1, 1)
    assert (k.which(np.float32(1.5)), k.which(np.int8(1)), k.which([[1], [2]])) == (4, 3, 0)
    with raises(TypeError, "args[0]: "):
        k.which(object())


def test_an_either_can_be_a_result():
    assert (k.reply(0).shape, dict(k.reply(1)), k.reply(2)) == ((2,), {"k": 2}, "text")
