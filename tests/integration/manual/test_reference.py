"""Each check of the reference's generator can fail, on a copy of the sources with one change."""

import runpy
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
TENSOR = "include/tabi/core/tensor.hpp"
PACKAGE = "python/tabi/__init__.py"
CONTENTS = "docs/reference/contents.toml"
BEFORE_CLASS = "\nclass Tensor;\n"
MEMBER = "  Tensor() = default;\n"


@pytest.fixture
def problems_after(tmp_path):
    def change(file, old, new):
        for part in "include", "python/tabi", "docs/reference":
            shutil.copytree(ROOT / part, tmp_path / part)
        text = (tmp_path / file).read_text("utf-8")
        assert old in text
        (tmp_path / file).write_text(text.replace(old, new, 1), "utf-8")
        run = runpy.run_path(str(ROOT / "docs/reference/generate.py"))["run"]
        return "\n".join(run(tmp_path, check=True))

    return change


@pytest.mark.parametrize(
    ("file", "old", "new", "problem"),
    [
        (TENSOR, "int rank() const", "long rank() const", "tensors.md is out of date"),
        (TENSOR, MEMBER, MEMBER + "  void extra();\n", "tensors.md is out of date"),
        (TENSOR, BEFORE_CLASS, "\nvoid extra();\n", "extra is neither in"),
        (TENSOR, BEFORE_CLASS, "\n#define TABI_EXTRA 1\n", "TABI_EXTRA is neither in"),
        (TENSOR, MEMBER, MEMBER + "  detail::Cell extra();\n", "shows a name from detail"),
        (TENSOR, MEMBER, "  /// @show void other()\n" + MEMBER, "@show of something else"),
        (TENSOR, "class Tensor {", "class Tensor : public detail::Cell {", "from Cell"),
        (TENSOR, "class Tensor {", "class Tensor;\nclass Tensor {", "has no /// comment"),
        (CONTENTS, '"dtype_of"', '"dtype_of", "extra"', "extra is in no header"),
        (CONTENTS, '"Batches"', '"Stack"', "two headings have the anchor stack"),
        (PACKAGE, "Loads a plugin", "Opens a plugin", "python.md is out of date"),
        (CONTENTS, '"load", ', "", "tabi.load is not in contents.toml"),
    ],
)
def test_a_mistake_is_reported(problems_after, file, old, new, problem):
    assert problem in problems_after(file, old, new)


@pytest.mark.parametrize(
    ("old", "extra"),
    [
        (BEFORE_CLASS, "/// @private\nvoid extra();\n"),
        (BEFORE_CLASS, "#define TABI_EXTRA 1\n#undef TABI_EXTRA\n"),
        (MEMBER, "  /// @private\n  void extra();\n"),
    ],
)
def test_a_private_name_passes(problems_after, old, extra):
    assert problems_after(TENSOR, old, old + extra) == ""
