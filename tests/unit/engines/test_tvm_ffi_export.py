"""TABI_EXPORT_TVM_FFI, called through tvm-ffi's own Python package."""

import json
import os

import pytest
import torch
import tvm_ffi


@pytest.fixture(scope="module")
def library():
    if "TVM_FFI_LIBRARY" not in os.environ:
        pytest.skip("tvm-ffi's library was not built")
    return tvm_ffi.load_module(os.environ["TVM_FFI_LIBRARY"])


def layer(key, value):
    return {"key": torch.tensor(key), "value": torch.tensor(value)}


def test_nested_torch_tensors_go_in_and_come_out(library):
    out = library.sums([layer([1.0, 2.0], [10.0, 20.0]), layer([3.0, 4.0], [0.0, 1.0])], 2)
    assert out["count"] == 2
    assert [torch.from_dlpack(each).tolist() for each in out["sums"]] == [[21, 42], [3, 6]]
    assert len(library.sums([])["sums"]) == 0


def test_data_is_shared_and_the_allocator_is_torch(library):
    x = torch.zeros(2)
    same, text = library.same(x, "hello")
    assert (torch.from_dlpack(same).data_ptr(), text) == (x.data_ptr(), "hello")
    assert library.fill(x) is None
    assert x.tolist() == [7, 0]
    assert library.where(x)[2]


def test_every_u64_goes_in_and_comes_out(library):
    for number in 0, 2**63 - 1, 2**63, 2**64 - 1:
        assert library.last([number]) == number
    with pytest.raises(TypeError, match=r"args\[0\]\[0\]: .*BigInt"):
        library.last([2**64])


def test_moved_objects_are_what_they_hold(library):
    assert library.last(tvm_ffi.Array([1, 2])._move()) == 2
    assert library.bump(library.counter()._move()) == 1


def test_mistakes_raise_the_message_of_tabi(library):
    with pytest.raises(ValueError, match=r"sums: args\[0\]\[0\]\.key: axis 0 \(n\) must be 1 as"):
        library.sums([layer([1.0, 2.0], [1.0])])
    with pytest.raises(TypeError, match='unknown key "kye"'):
        library.sums([{"kye": torch.zeros(1), "value": torch.zeros(1)}])
    with pytest.raises(TypeError, match="element type must be f32, found f64"):
        library.fill(torch.zeros(1, dtype=torch.float64))
    with pytest.raises(TypeError, match="args: must have 1 argument, found 2"):
        library.fill(torch.zeros(1), 1)
    with pytest.raises(RuntimeError, match="refuse: not today"):
        library.refuse()


def test_handles_round_trip_and_metadata_has_the_signature(library):
    counter = library.counter()
    assert [library.bump(counter), library.bump(counter)] == [1, 2]
    metadata = library.get_function_metadata("bump")
    assert json.dumps(metadata["tabi.signature"]["a"]) == '[["handle", "test.Counter"]]'


def test_an_out_a_default_and_a_condition(library):
    assert torch.from_dlpack(library.scaled(torch.ones(2))).tolist() == [2, 2]
    assert torch.from_dlpack(library.scaled(torch.ones(2), 3)).tolist() == [3, 3]
    with pytest.raises(ValueError, match="n % 2 == 0 fails: n = 3, from x axis 0"):
        library.scaled(torch.ones(3))
    assert library.get_function_metadata("scaled")["tabi.signature"]["doc"] == "Scales x."


def test_the_exports_of_the_manual(library):
    assert (library.first(torch.ones(4)), library.length("four")) == (1, 4)
