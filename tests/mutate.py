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
    "check/rule.hpp": [
        ("(kind == TABI_UINT || cell.as.integer >= 0)", "true"),
        ("cell.as.uinteger <= 1", "true"),
        ("value == found", "true"),
        (
            "string_in(dict.items[at - 2]) < string_in(key)",
            "string_in(dict.items[at - 2]) <= string_in(key)",
        ),
        ("!slot.admits(t.dtype)", "false"),
        ("t.ndim == slot->rule.first.rank", "true"),
        ("!is_on(t.device, options.device)", "false"),
        ("(options.writable || written != 0)", "options.writable"),
        ("options.layout != Layout::strided", "false"),
        ("(barred & TABI_READ_ONLY) != 0", "false"),
    ],
    "signature/plan.hpp": [("!has_plain_outs(table)", "false")],
    "check/arithmetic.hpp": [
        ("op == Op::divide && rest != 0", "false"),
        ("op == Op::ceil_div && rest != 0", "false"),
        ("(rest < 0) != (b < 0)", "false"),
        ("other != decisive", "true"),
    ],
    "check/pattern.hpp": [
        ("values[symbol] != rank", "false"),
        ("extents_in(values, symbol)[i] != extents[i]", "false"),
        ("axis.stride == dense", "true"),
        ("!axis.is_even", "false"),
        ("!slot.admits(found)", "false"),
    ],
    "impl/check/solver.hpp": [
        ("(found < dim.known) == (dim.factor > 0)", "false"),
        ("out.factor == 0", "false"),
    ],
    "impl/check/call_solver.hpp": [
        ("own->found != wanted", "false"),
        ("call_.values[out.variable()] < 0", "false"),
        ("value == found", "true"),
    ],
    "impl/call/new_array.hpp": [
        ("takes_strides(slot, t, values)", "true"),
        ("same_shape(t, like)", "true"),
    ],
    "impl/bind/implication.hpp": [
        ("mine.number != theirs.number", "false"),
        ("mine.others[i].negated == theirs.others[j].negated", "true"),
        ("own.is_name() != other.is_name()", "false"),
    ],
    "check/fast_dims.hpp": [
        ("wanted == found", "true"),
        ("found >= 0", "true"),
    ],
    "check/fast_leaves.hpp": [
        ("bind(values[rule.variable], dtype_value(t.dtype))", "true"),
        ("shape[i] == axis.constant", "true"),
        ("(cell.flags & rule.barred_flags) == 0", "true"),
        ("(t.byte_offset & offset_mask) != 0", "false"),
        ("(bounds_first || has_bounded_size(rule, shape))", "true"),
        ("(data & rule.alignment_mask) != 0", "false"),
        ("same_device(shared, found)", "true"),
        ("!is_empty(t, rank)", "false"),
        ("!is_known(t.dtype)", "false"),
        ("must_own && !owns_data(cell)", "false"),
        ("list.size == count", "true"),
        ("slot.label() == cell.as.handle->type", "true"),
    ],
    "impl/check/checker.hpp": [
        ("slot.label() == cell.as.handle->type", "true"),
        ("!is_result_ || is_counted(cell)", "true"),
        ("extents < rule.extent_limit", "true"),
        ("t.device.device_type != rule.usual_device", "false"),
        ("same_device(found, call_.device)", "true"),
        ("!node->owned", "true"),
        ("is_on(found, node->options.device)", "true"),
        ("(dim->constant & dim->symbol) >= 0", "dim->symbol >= 0"),
        ("(cell.flags & (TABI_COUNTED | TABI_DESTINATION)) == 0", "false"),
        ("data != 0 || !has_data_", "true"),
        ("((data & rule.alignment_mask) | t.byte_offset) == 0", "true"),
        ("(cell.flags & (rule.barred_flags | side_flags_)) == owner_flag_", "true"),
        ("has_row_major_strides(t)", "true"),
        ("t.dtype.lanes == 1", "true"),
        ("has_bounded_reach(t, t.ndim)", "true"),
        ("same_device(call_.device, found)", "true"),
        ("may_overlap_itself(t)", "false"),
        ("memory.has_several(bytes)", "false"),
    ],
    "impl/check/check.hpp": [("context->struct_size >= sizeof(TabiContext)", "true")],
    "check/compare.hpp": [("a.axis(i).constant != other.constant", "false")],
    "impl/bind/match.hpp": [
        ("theirs->owned && !mine->owned", "false"),
        ("mine->optional && !theirs->optional", "false"),
        ("!array_proves(mine, theirs)", "false"),
        ("mine.label() != theirs.label()", "false"),
    ],
    "check/fast_check.hpp": [
        ("bytes[i].meets(bytes[j])", "false"),
        ("cell.as.list->size != node.items.count", "true"),
        ("list.size == out_size_", "true"),
        ("node.options.device != DeviceRule::any", "true"),
    ],
    "call/fast_outputs.hpp": [
        ("is_apart(all[count], 0, t)", "true"),
        ("range.begin == all[i].begin", "true"),
        ("(aliases[i] & own) != 0", "true"),
        ("is_same_view(*tensors[i], t)", "true"),
        ("gap.holds(range)", "true"),
        ("!has_record(cell)", "true"),
    ],
    "core/overlap.hpp": [("next[-1].end > address", "false")],
    "impl/core/overlap.hpp": [("all[i].end <= all[i + 1].begin", "true")],
    "typed/into.hpp": [
        ("from.shape[i] == to.shape[i]", "true"),
        ("(shared >> i) % 2 == 0", "true"),
    ],
    "typed/entry.hpp": [("solution.is_whole", "true")],
    "impl/dynamic/packer.hpp": [("!name->is(key)", "false")],
    "impl/call/scratch.hpp": [
        ("workspace.size >= bytes", "true"),
        ("!are_apart_from(used, call_.args, args_of(table_).size())", "false"),
        ("excess == 0", "true"),
        ("bytes_ <= static_cast<u64>(PTRDIFF_MAX)", "true"),
    ],
    "core/threads.hpp": [
        ("around->loop->threads_ == &threads", "false"),
        ("errors_[i] != TABI_DECLINED", "true"),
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
