"""Breaks the checks one at a time, and lists those that no test then catches.

Usage: [ONLY="0 7"] mutate.py FOLDER [CMAKE_OPTION...]

A copy of the tree is built once in FOLDER, with every mutant behind a switch.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# For each header: a condition that it has once, and what takes its place.
MUTANTS = {
    "core/dlpack.hpp": [
        ("t.ndim > max_rank", "false"),
        ("t.ndim > 0 && t.shape == nullptr", "false"),
        ("t.strides[axis] == INT64_MIN", "false"),
        ("t.byte_offset > static_cast<u64>(PTRDIFF_MAX)", "false"),
        ("a.device_id == b.device_id", "true"),
    ],
    "core/context.hpp": [
        ("is_row_major(t)", "true"),
        ("misalignment(t, alignment) == 0", "true"),
    ],
    "core/limits.hpp": [("level_ >= max_depth", "level_ > max_depth")],
    "check/check.hpp": [
        ("(kind == TABI_UINT || cell.as.integer >= 0)", "true"),
        ("cell.as.uinteger <= 1", "true"),
        (
            "string_in(dict.items[at - 2]) < string_in(key)",
            "string_in(dict.items[at - 2]) <= string_in(key)",
        ),
        ("slot.label() == cell.as.handle->type", "true"),
        ("role_ != Role::result || is_counted(cell)", "true"),
        ("DType(t.dtype) == binding.origin.cell->as.tensor->dtype", "true"),
        ("options.writable || role_ == Role::output", "options.writable"),
        ("rest % unknowns != 0", "false"),
        ("extent_at(sum->at) != wanted", "false"),
        ("context->struct_size < sizeof(TabiContext)", "false"),
    ],
    "bind/match.hpp": [
        ("theirs->owned && !mine->owned", "false"),
        ("mine->optional && !theirs->optional", "false"),
        ("!array_proves(mine, theirs)", "false"),
        ("own.constant != other.constant", "false"),
        ("mine.label() != theirs.label()", "false"),
    ],
    "descriptors/fast_check.hpp": [
        ("(cell.flags & barred) != 0", "false"),
        ("MustOwn && !owns_data(cell)", "false"),
        ("(t.byte_offset & offset_mask) == 0", "true"),
        ("dynamic_extents<N>(t.shape, Indices<N>{})", "true"),
        ("data<alignment_mask(slot(N))>(t)", "true"),
        ("list.size == node.items.count", "true"),
        ("same_device(device_, found)", "true"),
    ],
}

SWITCH = """#pragma once
#include <cstdlib>
inline const int chosen_mutant = std::getenv("MUTANT") ? std::atoi(std::getenv("MUTANT")) : -1;
constexpr bool is_mutant(int n) { return !__builtin_is_constant_evaluated() && chosen_mutant == n; }
"""


def plant(tree):
    """Copies the project with all the mutants in it, and gives their descriptions."""
    shutil.copytree(ROOT, tree, ignore=shutil.ignore_patterns("build", ".git"), dirs_exist_ok=True)
    (tree / "include/mutant.hpp").write_text(SWITCH)
    names = []
    for header, changes in MUTANTS.items():
        path = tree / "include/tabi" / header
        text = path.read_text()
        for old, new in changes:
            if text.count(old) != 1:
                sys.exit(f"{header}: expected `{old}` once, found it {text.count(old)} times")
            text = text.replace(old, f"(is_mutant({len(names)}) ? ({new}) : ({old}))")
            names.append(f"{header}: `{old}` as `{new}`")
        path.write_text("#include <mutant.hpp>\n" + text)
    return names


def passes(build, mutant):
    # The slow tests run only for a mutant that the others miss.
    slow = "^limits|^fuzz"
    return all(
        subprocess.run(
            ["ctest", "--test-dir", build, "--stop-on-failure", "--timeout", "200", *which],
            env={**os.environ, "MUTANT": str(mutant)},
            capture_output=True,
        ).returncode
        == 0
        for which in (["-L", "core", "-E", slow], ["-R", slow])
    )


def main():
    tree = Path(sys.argv[1]).resolve()
    build = tree / "build"
    names = plant(tree)
    options = ["-DTABI_DOWNLOAD_DEPENDENCIES=ON", f"-DTABI_DOWNLOAD_DIR={ROOT}/build/deps"]
    subprocess.run(["cmake", "-S", tree, "-B", build, *options, *sys.argv[2:]], check=True)
    subprocess.run(["cmake", "--build", build, "-j2", "-t", "core_tests", "fuzzers"], check=True)
    if not passes(build, -1):
        sys.exit("the tests fail with no mutant")
    chosen = [int(word) for word in os.environ.get("ONLY", "").split()] or range(len(names))
    missed = 0
    for number in chosen:
        survives = passes(build, number)
        missed += survives
        print(f"{number:2} {'MISSED' if survives else 'caught'} {names[number]}", flush=True)
    print(f"{len(chosen) - missed} of {len(chosen)} caught")
    return missed


if __name__ == "__main__":
    sys.exit(main())
