"""Shows that each check of generate.py can fail, on a copy of the sources with one change."""

import shutil
import tempfile
import unittest
from pathlib import Path

from generate import run

ROOT = Path(__file__).resolve().parents[2]
TENSOR = "include/tabi/core/tensor.hpp"
PACKAGE = "python/tabi/__init__.py"
CONTENTS = "docs/reference/contents.toml"
BEFORE_CLASS = "\nclass Tensor;\n"
MEMBER = "  Tensor() = default;\n"


def problems_after(file: str, old: str, new: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for part in "include", "python/tabi", "docs/reference":
            shutil.copytree(ROOT / part, root / part)
        text = (root / file).read_text("utf-8")
        assert old in text, f"{file} no longer has {old!r}"
        (root / file).write_text(text.replace(old, new, 1), "utf-8")
        return "\n".join(run(root, check=True))


class Check(unittest.TestCase):
    def test_each_mistake_is_reported(self) -> None:
        for file, old, new, problem in [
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
        ]:
            with self.subTest(problem):
                assert problem in problems_after(file, old, new)

    def test_private_names_pass(self) -> None:
        for old, extra in [
            (BEFORE_CLASS, "/// @private\nvoid extra();\n"),
            (BEFORE_CLASS, "#define TABI_EXTRA 1\n#undef TABI_EXTRA\n"),
            (MEMBER, "  /// @private\n  void extra();\n"),
        ]:
            with self.subTest(extra):
                assert problems_after(TENSOR, old, old + extra) == ""


if __name__ == "__main__":
    unittest.main()
