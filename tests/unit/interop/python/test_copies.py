"""Copying and pickling results, and handing them to PyTorch."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from extension import each_framework, k, ones, pointer, raises
from producers import CUDA, Tagged


def repickle(x):
    data = pickle.dumps(x)
    assert b"tabi" not in data
    return pickle.loads(data)


@each_framework
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, repickle])
def test_copies_of_containers_are_pythons_own(xp, clone):
    x = ones(xp, 2)
    for lazy, kind, tensor, inner in [
        (k.echo([x, [1]]), list, 0, 1),
        (k.echo({"x": x, "inner": [1]}), dict, "x", "inner"),
    ]:
        made = clone(lazy)
        assert (type(made), type(made[tensor]), made[tensor].tolist()) == (kind, type(x), [1, 1])
        made[inner].append(2)
        shallow = clone is copy.copy
        assert (pointer(made[tensor]) == pointer(x), lazy[inner] == [1, 2]) == (shallow, shallow)
        made.clear()
        assert len(lazy) == 2


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, repickle])
def test_a_copy_of_a_stored_record_is_a_dict_of_its_own(clone):
    records = k.echo_groups({"g": [{"pair": (ones(np, 1), 7), "list": (0.5, "a")}]})["g"]
    made = clone(records[0])
    del made["pair"]
    assert (type(made), list(records[0])) == (dict, ["pair", "list"])


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, repickle])
def test_copies_of_tensors_have_their_own_data(clone):
    y = k.as_f32([1, 2])
    made = clone(y)
    k.twice(made)
    assert (np.asarray(y).tolist(), np.asarray(made).tolist()) == ([1, 2], [2, 4])
    assert type(made) is (np.ndarray if clone is repickle else type(y))
    small = np.asarray(clone(k.as_f4([1, -6, 3])))
    assert (small.dtype, small.tolist()) == (ml_dtypes.float4_e2m1fn, [1, -6, 3])


def test_a_tensor_on_a_device_is_not_copied():
    with raises(TypeError, "can copy only a tensor in host memory, got f32[3] on cuda:0"):
        copy.copy(k.echo(Tagged((CUDA, 0))))


def test_torch_takes_lists_and_tensors():
    x, y = torch.ones(1), k.as_f32([2, 3])
    assert torch.cat(k.echo([x, 2 * x])).tolist() == [1, 2]
    assert torch.cat(tensors=k.echo([x]), dim=0).tolist() == [1]
    assert torch.cat([x, y]).tolist() == [1, 2, 3]
    assert torch.stack(k.echo([y, y]), 1).tolist() == [[2, 2], [3, 3]]
    assert torch.cat(k.echo([x, np.float32([2, 3])[::-1]])).tolist() == [1, 3, 2]
    assert torch.tensor(k.echo([[1, 2]])).tolist() == [[1, 2]]
    assert torch.as_tensor(y).data_ptr() == k.address(y)
