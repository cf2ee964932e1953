"""What `check` finds in wrong.cpp, and leaves alone in right.cpp."""

import os
import subprocess
import sys

import numpy as np
import pytest
import tabi
from tabi.testing import CannotCheck, Failure, check

PLUGIN = os.environ["KERNELS"]
kernels = tabi.load(PLUGIN)
IDS = {"ids": lambda dims: (0, dims["k"] - 1)}


def add_to(x, residual):
    residual += x


# The start of each message after the function's name, the smallest dims, and any options.
WRONG = {
    "dropped_tail": ("output left unwritten: y[0] ", {"n": 1}),
    "dropped_last_tile": ("output left unwritten: y[256] ", {"n": 257}),
    "unmasked_load": ("read outside an array: reads x[1], and the shape is [1]", {"n": 1}),
    "unmasked_store": ("write outside an array: writes y[1],", {"n": 1}),
    "missing_halo": ("read outside an array", {"n": 1}),
    "empty_row_max": ("read outside an array: reads x[0,0],", {"m": 1, "n": 0}),
    "swapped_extents": ("write outside an array: writes y[", {"m": 1, "n": 2}),
    "fixed_width_copy": ("read outside an array: reads x[1],", {"n": 1}),
    "odd_nibble": ("output left unwritten: y[0] ", {"n": 1}),
    "bias_by_row": ("read outside an array: reads bias[1],", {"m": 2, "n": 1}),
    "small_scratch": ("write outside an array: writes scratch[0][1],", {"n": 1}),
    "one_bad_overload": ("output left unwritten: results[0][32] ", {"n": 64}),
    "ignored_row_stride": ("results change with the layout: y[1,0] ", {"m": 2, "n": 1}),
    "ignored_inner_stride": ("results change with the layout: y[0] ", {"m": 1, "n": 2}),
    "ignored_output_stride": ("write outside an array: writes y", {"m": 2, "n": 1}),
    "borrowed_stride": (("results change with the layout", "read outside"), {"m": 2, "n": 1}),
    "forwards_only": ("results change with the layout: y[1] ", {"n": 2}),
    "narrow_row_offset": ("read outside an array: reads x at offset -2147483648", {"m": 2, "n": 1}),
    "narrow_table_offset": (
        "read outside an array: reads table[-",
        None,
        {"values": IDS, "examples": 5},
    ),
    "assumed_alignment": (("results change with the layout", "read outside"), {"n": 1}),
    "reversed_in_place": ("results change when arrays share memory: y[1] ", {"n": 2}),
    "uncleared_sum": ("read of an uninitialised output: y[0] ", {"m": 1, "n": 1}),
    "zero_times_output": ("read of an uninitialised output: y[0] ", {"n": 1}),
    "uncleared_counts": ("read of uninitialised scratch: y[0] ", {"n": 1}),
    "no_depth": ("output left unwritten: y[0,0] ", {"m": 1, "k": 0, "n": 1}),
    "positives_only": ("output left unwritten: y[", None),
    "short_result": ("output left unwritten: results[0][0] ", {"n": 1}),
    "sorted_input": ("write to a read-only argument: writes x[", {"n": 2}),
    "piece_from_zero": ("results change with the threads: y[1] ", {"n": 2}),
    "idle_part": ("results change with the threads: results[0] is nan", {"n": 1}),
    "static_total": ("results change with the call before: results[0] ", None),
    "stale_weights": ("results change with the call before: y[0] ", {"n": 1}),
    "stale_count": ("results change with the call before: results[0] is 2, but 1 ", {"n": 1}),
    "unseeded_noise": ("results change from run to run: y[0] ", {"n": 1}),
    "last_piece_wins": ("results change with the threads: y ", {"n": 1025}),
    "half_cleared": ("output left unwritten: counts[64] ", {"n": 0}),
    "undeclared_limit": ("refusal of a valid call: at most 1024 elements", {"n": 1025}),
    "failed_assertion": ("crash: the process ends with SIGABRT", {"n": 1}),
    "narrow_counter": ("hang", {"n": 256}, {"timeout": 2}),
    "maximum_from_zero": (
        "results differ from the reference: y[0] is 0.0,",
        {"m": 1, "n": 1},
        {"reference": lambda x: x.max(1)},
    ),
    "sum_without_tail": ("results differ from the reference", {"n": 65}, {"reference": np.sum}),
    "ignored_scale": (
        "results differ from the reference: y[0] ",
        {"n": 1},
        {"reference": np.multiply},
    ),
    "interleaved_groups": (
        "results differ from the reference: y[1] ",
        {"m": 2, "k": 2},
        {"reference": lambda q, k: q * k.repeat(len(q) // max(len(k), 1))},
    ),
    "narrow_accumulator": (
        "results differ from the reference",
        None,
        {"reference": lambda a, b: a.astype(int) @ b},
    ),
    "one_block_softmax": (
        "results differ from the reference",
        None,
        {"reference": lambda x: np.exp(x.astype("f8")) / np.exp(x.astype("f8")).sum()},
    ),
    "overwritten_residual": (
        "results differ from the reference: residual[0] ",
        {"n": 1},
        {"reference": add_to},
    ),
}

RIGHT = {
    "locked_sum": {"reference": lambda x: x.sum(dtype="f8")},
    "rough_sum": {},
    "exact_sum": {"reference": np.sum, "dims": {"n": (1000, 4000)}},
    "divide": {"values": {"b": (1, 9)}},
    "log_product": {"reference": lambda x: np.log(x) * np.cumprod(3 * x.astype("f8"))},
    "normalise": {"reference": lambda x: x / x.sum()},
    "argmax": {"reference": np.argmax, "values": {"x": (1, 1.1)}},
    "nonzero": {"reference": lambda mask: (mask.sum(), np.flatnonzero(mask)), "examples": 5},
    "gather": {"reference": lambda ids, table: table[ids], "values": IDS},
    "scatter": {"reference": lambda x, ids, table: np.add.at(table, ids, x), "values": IDS},
    "checked_root": {"reference": np.sqrt, "values": {"x": (0, 100)}},
    "wide_rows": {"reference": lambda x: x},
    "quantise": {"reference": lambda x: np.round(3 * x)},
    "compact": {"reference": lambda x: ((x > 0).sum(), x[x > 0]), "examples": 8},
    "ragged": {"examples": 8},
    "masked": {
        "values": {"mask": lambda d: np.arange(d["n"]) < d["m"] if d["m"] <= d["n"] else None},
        "dims": {"n": (1, 50)},
    },
    "running_sums": {"values": {"offsets": lambda d: [0, d["n"]]}, "dims": {"m": 1}},
    "search_sorted": {"values": {"xs": lambda d: np.arange(d["n"]), "least": 0, "most": (1, 9)}},
    "angles": {
        "reference": lambda positions, base: np.sin(positions * base**-0.01),
        "values": {"positions": (30000, 60000)},
    },
    "max_pool": {},
    "layers": {},
}


def failure_of(name, **options):
    with pytest.raises(Failure) as caught:
        check(getattr(kernels, name), **options)
    return caught.value


def test_each_kernel_is_listed():
    # Whether a race shows depends on timing, so the tests leave that kernel out.
    assert sorted([*WRONG, *RIGHT, "shared_scratch"]) == sorted(kernels.__all__)


@pytest.mark.parametrize("name", WRONG)
def test_a_bug_is_found_and_shrunk(name):
    start, dims, *options = WRONG[name]
    failure = failure_of(name, **dict(*options))
    assert str(failure).removeprefix(f"{name}: ").startswith(start)
    assert dims in (None, failure.dims)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_kernel_passes(name):
    done = []
    options = {"examples": 20} | RIGHT[name]
    check(getattr(kernels, name), **options, progress=done.append)
    assert done[-1] == options["examples"]


@pytest.mark.parametrize(
    ("name", "argument", "values"),
    [
        ("gather", "ids", {}),
        ("scatter", "ids", {}),
        ("checked_root", "x", {}),
        ("divide", "a", {}),
        ("masked", "mask", {}),
        ("running_sums", "offsets", {}),
        ("search_sorted", "least", {}),
        ("search_sorted", "xs", {"least": 0, "most": 1}),
    ],
)
def test_it_asks_for_values_that_it_cannot_know(name, argument, values):
    with pytest.raises(CannotCheck, match=f"give values={{'{argument}'"):
        check(getattr(kernels, name), values=values)


def test_it_does_not_pass_what_it_has_not_tried():
    with pytest.raises(ValueError, match=r"values\['x'\]: expected values for some dims"):
        check(kernels.unmasked_load, values={"x": (2, -2)}, examples=10)
    for name, reference in (
        ("overwritten_residual", lambda *_: None),
        ("quantise", lambda x: x * np.nan),
    ):
        with pytest.raises(CannotCheck, match="expected the reference to give a number"):
            check(getattr(kernels, name), reference, examples=10)


def test_a_dim_that_divides_others_makes_no_huge_call():
    sizes = []
    check(kernels.max_pool, values={"x": lambda d: sizes.append(d["m"] * d["n"]) or 0}, examples=60)
    assert 100 < max(sizes) <= 2**20


@pytest.mark.parametrize("values", [{}, {"x": lambda d: np.random.rand(d["n"])}])
def test_a_seed_gives_the_same_calls(values):
    def calls(seed):
        seen = []
        options = {"examples": 5, "seed": np.int64(seed), "values": values}
        check(kernels.wide_rows, lambda x: seen.append(x.tobytes()) or x, **options)
        return seen

    assert calls(1) == calls(1) != calls(2)


def test_dims_and_tolerances_are_obeyed():
    check(kernels.dropped_tail, dims={"n": range(0, 65, 8)}, examples=10)
    assert failure_of("dropped_tail", dims={"n": (16, 5000)}).dims == {"n": 17}
    nearly = {"reference": lambda x: 1.01 * x, "examples": 10}
    check(kernels.wide_rows, **nearly, rtol=0.02, atol=0)
    assert failure_of("wide_rows", **nearly).kind == "results differ from the reference"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": {"idx": (0, 1)}}, r"values: expected one of \['ids', 'table'\], got 'idx'"),
        ({"values": {"ids": "few"}}, r"values\['ids'\]: expected .* fits i32\[\d+\], got 'few'"),
        ({"values": {"ids": lambda d: d["rows"]}}, r"values\['ids'\]: .* dims \['k', 'm', 'n'\]"),
        (
            {"values": {"ids": lambda: 0}},
            r"values\['ids'\]: .* takes the dims {.* raises TypeError",
        ),
        ({"values": {"table": (0, np.inf)}}, r"values\['table'\]: expected a finite tuple"),
        ({"dims": {"rows": 1}}, r"dims: expected one of \['k', 'm', 'n'\], got 'rows'"),
        ({"dims": {"m": -1}}, r"dims\['m'\]: expected a whole number from 0 up.* got -1"),
        ({"dims": {"m": 1, "k": 0}, "values": IDS}, "found no call that fits"),
        ({"examples": 0}, "examples: expected a whole number from 1 up, got 0"),
        ({"rtol": -1}, "rtol: expected a number from 0 up, got -1"),
        ({"reference": lambda ids: 0, "values": IDS}, "the reference fails: TypeError"),
        ({"reference": lambda ids, table: table.numel(), "values": IDS}, "given NumPy's arrays"),
        ({"reference": lambda ids, table: None, "values": IDS}, "expected it to give"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check(kernels.gather, **options)


@pytest.mark.parametrize(
    ("name", "options", "fixed"),
    [
        ("ignored_row_stride", {}, "narrow_row_offset"),
        ("ignored_inner_stride", {}, None),
        ("ignored_scale", {"reference": np.multiply}, None),
        ("overwritten_residual", {"reference": add_to}, None),
        ("dropped_tail", {}, None),
    ],
)
def test_a_failure_replays(name, options, fixed, tmp_path):
    failure_of(name, **options).save(tmp_path / "call.safetensors")
    command = [os.environ["TABI"], "replay", PLUGIN, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, f"FAILED\n  {name}: " in done.stdout) == (1, True), done
    assert fixed is None or subprocess.run([*command, "--function", fixed]).returncode == 0


def test_the_command_sums_up(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "tabi", "check", PLUGIN, *words, "--examples", "10"]
        done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        return done.returncode, done.stdout + done.stderr

    status, printed = run("failed_assertion", "gather", "wide_rows", "--save", "calls")
    assert status == 1
    assert "[3/3] wide_rows: passed\n" in printed
    assert printed.endswith("  passed\n1 FAILED, 1 not checked, 1 passed\n")
    assert [each.name for each in tmp_path.rglob("*")] == ["calls", "failed_assertion.safetensors"]
    assert run("gather")[0] == 3
    (tmp_path / "own.py").write_text('gather = {"values": {"ids": lambda d: (0, d["k"] - 1)}}')
    assert run("gather", "--options", "own.py")[0] == 0
    assert run("nothing")[0] == 2
    for text, words in [
        ('gathr = {"examples": 1}', "such as 'gather', or one that starts with _, got 'gathr'"),
        ("gather = (", "expected a Python file that runs, got SyntaxError"),
        ('gather = {"dims": {"rows": 1}}', "\n1 bad options, 1 passed\n"),
    ]:
        (tmp_path / "own.py").write_text(text)
        status, printed = run("gather", "--options", "own.py", "wide_rows")
        assert (status, words in printed) == (2, True), printed
