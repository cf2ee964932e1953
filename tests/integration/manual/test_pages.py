"""Follows the pages of the manual that have commands, each from an empty folder.

A block whose first line names a file is saved as that file. A `console` block's commands and a
`pycon` block's statements are run, and must print what the page shows. `...` matches any text.
"""

import doctest
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

ROOT = Path(__file__).parents[3]
PAGES = {
    page.stem: re.findall(r"^```(\w*) ?(\S*)\n(.*?)^```$", page.read_text(), re.M | re.S)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
WITH_COMMANDS = [
    name for name, blocks in PAGES.items() if {"console", "pycon"} & {kind for kind, *_ in blocks}
]


def install_tabi(folder):
    """What the second tutorial's set-up does, with the command that is already built."""
    install = [os.environ["CMAKE"], "--install", os.environ["BUILD"], "--prefix", folder / "env"]
    subprocess.run(install, check=True)
    (folder / "env" / "bin").mkdir(exist_ok=True)
    shutil.copy(os.environ["TABI"], folder / "env" / "bin")


def record_scores(folder):
    (folder / "calls").mkdir()
    tensors = {"x": np.float32([[1, 2, 3, 4], [5, 6, 7, 8]]), "w": np.ones(4, "f")}
    for name, y in ("a", [10, 26]), ("b", [10, 26.25]):
        tensors["y"] = np.float32(y)
        x, w, y = ({"tensor": k, "dtype": "f32", "shape": v.shape} for k, v in tensors.items())
        call = {"function": "score", "nanoseconds": 1, "args": [x, w, 1.0], "results": [y]}
        metadata = {"tabi.version": "1", "tabi.call": json.dumps(call)}
        save_file(tensors, folder / "calls" / f"{name}.safetensors", metadata)


def prepare(page, folder):
    """Provides the files that the page says are from the examples."""
    plugins = {"frameworks": "NORM_PLUGIN", "pytorch": "NORM_PLUGIN"}
    plugins |= {"python": "SCORE_PLUGIN", "tool": "SCORE_PLUGIN"}
    if page in plugins:
        shutil.copy(os.environ[plugins[page]], folder / "libkernels.so")
    if page in ("tool", "tutorial-model", "install"):
        install_tabi(folder)
    if page == "tool":
        script = ROOT / "examples" / "models" / "decode" / "make_decoder.py"
        subprocess.run([sys.executable, script], cwd=folder, check=True)
        record_scores(folder)
    if page == "install":
        shutil.copytree(ROOT / "examples" / "score", folder, dirs_exist_ok=True)
        (folder / "tabi").symlink_to(ROOT)
        (folder / "dlpack").symlink_to(Path(os.environ["DLPACK"]).parent)


def run_commands(text, folder):
    env = os.environ | {
        "PATH": f"{folder}/env/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "CMAKE_PREFIX_PATH": f"{folder}/env:{Path(os.environ['DLPACK']).parent}:{sys.prefix}",
    }
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
        done = subprocess.run(
            command, shell=True, cwd=folder, env=env, text=True, capture_output=True
        )
        printed = done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        assert shown or done.returncode == 0, command


@pytest.mark.parametrize("page", WITH_COMMANDS)
def test_a_page_prints_what_it_shows(page, tmp_path, monkeypatch):
    prepare(page, tmp_path)
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, name, text in PAGES[page]:
        if "." in name:
            Path(name).write_text(text)
        elif kind == "console":
            run_commands(text, tmp_path)
        elif kind == "pycon":
            block = doctest.DocTestParser().get_doctest(text, names, page, None, 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert runner.run(block, clear_globs=False).failed == 0
            names = block.globs


@pytest.mark.parametrize("page", PAGES)
def test_no_block_of_code_goes_unrun(page):
    """snippets.cmake sees to the blocks of C++ that are no files."""
    builds = "".join(file.read_text() for file in ROOT.glob("tests/**/CMakeLists.txt"))
    for kind, name, text in PAGES[page]:
        if "." in name:
            assert page in WITH_COMMANDS or f"{page}.{name}" in builds, text
        else:
            assert kind in ("console", "pycon", "cpp", "sh", "text"), text


def test_troubleshooting_has_messages_that_exist():
    sources = [*ROOT.glob("include/**/*.hpp"), *ROOT.glob("python/tabi/**/*.py")]
    code = re.sub(r'"\s+"', "", "".join(file.read_text() for file in sources))
    keys = re.findall(r"^\| `(.*?)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert keys
    assert [key for key in keys if key not in code] == []


def anchors_of(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), ROOT / "examples" / "README.md", *ROOT.glob("docs/**/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken, "\n".join(broken)
