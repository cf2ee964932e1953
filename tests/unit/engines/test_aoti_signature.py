"""What the exporter makes of a program. Nothing is compiled."""

import collections
import json

import pytest
import torch
from tabi import aoti
from torch.export import Dim


def module(function):
    return type("Model", (torch.nn.Module,), {"forward": function})()


def signature(function, *args, **options):
    return json.loads(aoti.signature_of(torch.export.export(module(function), args, **options)))


def test_derived_dims_are_expressions():
    n = Dim("n", min=3, max=9)
    found = signature(
        lambda _, x, y: (x[1:], torch.outer(y, y).flatten()[::2], x.nonzero()),
        torch.ones(4),
        torch.ones(9),
        dynamic_shapes=({0: n}, {0: 2 * n + 1}),
    )
    assert found["a"] == [
        ["named", "x", ["ndarray", "f32", 1, "n"]],
        ["named", "y", ["ndarray", "f32", 1, ["sum", 1, ["product", 2, "n"]]]],
        ["where", [">=", "n", 3], ["<=", "n", 9]],
    ]
    assert found["r"][0] == ["ndarray", "f32", 1, ["difference", "n", 1]]
    assert found["r"][2] == ["ndarray", "i64", 2, None, 1]


def test_an_automatic_dim_may_be_one():
    found = signature(lambda _, x: -x, torch.ones(4), dynamic_shapes=({0: Dim.AUTO},))
    name = found["a"][0][2][3]
    assert found["a"][1] == ["where", [">=", name, 1]]


def test_the_root_of_a_derived_dim_keeps_its_name_and_range():
    half = Dim("half", min=2, max=10)
    found = signature(lambda _, x: -x, torch.ones(8), dynamic_shapes=({0: 2 * half},))
    assert found["a"][0][2][3] == ["product", 2, "half"]
    assert found["a"][1][1:3] == [[">=", "half", 2], ["<=", "half", 10]]


def test_guards_are_conditions_or_else_refused():
    def forward(_, x, rest):
        n, m = x.shape[0], rest["y"].shape[0]
        return -x if n % 4 == 0 and n - m > 2 and n / m > 1.5 else x

    dims = ({0: Dim.AUTO}, {"y": {0: Dim.AUTO}})
    examples = torch.ones(16), {"y": torch.ones(6)}
    program = torch.export.export(module(forward), examples, dynamic_shapes=dims)
    with pytest.raises(ValueError, match=r"cannot check that .* > 1\.5.*allow_unchecked_guards"):
        aoti.package(program, "never.pt2")
    found = json.loads(aoti.signature_of(program, allow_unchecked_guards=True))
    n, m = found["a"][0][2][3], found["a"][1][2][1][1][3]
    assert found["a"][2][-2:] == [
        ["==", ["mod", n, 4], 0],
        [">", ["difference", n, m], 2],
    ]


def test_named_tuples_layouts_and_constants():
    pair = collections.namedtuple("pair", ["low", "high"])
    image = torch.ones(1, 3, 2, 2, dtype=torch.bfloat16).to(memory_format=torch.channels_last)
    found = signature(lambda _, x, rest: pair(x.min(), x.max() * rest[0]), image, [2, image])
    array = ["ndarray", "bf16", 4, 1, 3, 2, 2, {"order": [0, 2, 3, 1]}]
    assert found["a"] == [["named", "x", array], ["named", "rest", ["slist", None, array]]]
    assert [each[1] for each in found["r"]] == ["low", "high"]


def test_an_example_is_traced_as_one_input(monkeypatch):
    model = module(lambda self, a, b: a - 2 * b + 3 * self.w + self.c)
    model.w, model.c = torch.nn.Parameter(torch.ones(2)), torch.ones(2)
    e = torch.ones(2)
    with pytest.raises(ValueError, match=r"args\[1\]: the example .* found args\[0\] again"):
        aoti.package(torch.export.export(model, (e, e)), "never.pt2")
    with pytest.raises(ValueError, match=r"args\[0\]: the example .* found the model's w again"):
        aoti.package(torch.export.export(model, (model.w, e)), "never.pt2")

    monkeypatch.setattr(aoti, "package", lambda program, *_, **__: program.module())
    for examples in (e, e), (e, e[:]), (model.w, model.c):
        traced = aoti.export(model, examples, "never.pt2")
        assert traced(5 * e, 7 * e).tolist() == [-5, -5]


def test_what_a_package_cannot_carry_is_refused():
    with pytest.raises(ValueError, match=r"args.x: the example must be dense"):
        signature(lambda _, x: -x, torch.ones(4)[::2])
    with pytest.raises(TypeError, match=r"results\[1\]: must be a tensor, found int"):
        signature(lambda _, x: (-x, 3), torch.ones(4))
