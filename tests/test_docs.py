"""The manual's examples run, and its links lead somewhere.

A page's Python blocks run in order, as one program, among the files of `aieplug demo --save .`.
A word may follow the fence's `python`:

    demo      the block is given the demo's `runner`, and its arrays `a`, `b` and `out`
    fragment  the block needs things that the reader brings, so it only has to parse
    NAME.py   the block is saved as that file, and pytest is run if it is a test
"""

import ast
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from aieplug.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"^```(\w*) *(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS = {
    "schedules.md": "islpy",
    "gemm.md": "islpy",
    "roofline.md": "matplotlib",
    "kernels.md": "ziglang",
}
DEMO_ARRAYS = """
import numpy as np
import aieplug
a, b = np.load("a.npy"), np.load("b.npy")
out = np.zeros_like(a)
runner = aieplug.Runner("design.xclbin")
"""


def examples(page):
    blocks = FENCED.findall(page.read_text("utf-8"))
    return [(mark, code) for language, mark, code in blocks if language == "python"]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    outcome = CliRunner().invoke(main, ["demo", "--backend=sim", "--save", str(folder)])
    assert outcome.exit_code == 0, outcome.output
    return folder


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name], reason=f"{page.name} needs {NEEDS[page.name]}")
    monkeypatch.setenv("AIEPLUG_BACKEND", "sim")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(demo, tmp_path, dirs_exist_ok=True)
    program = []
    for mark, code in examples(page):
        ast.parse(code)
        if mark.endswith(".py"):
            Path(mark).write_text(code, "utf-8")
        elif mark != "fragment":
            assert mark in ("", "demo")
            program.append(code)
    if "demo" in dict(examples(page)):
        program.insert(0, DEMO_ARRAYS)
    script = tmp_path / "page.py"  # a file, because kernels are compiled from their source
    script.write_text("\n".join(program), "utf-8")
    runpy.run_path(str(script))
    if any(Path().glob("test_*.py")):
        subprocess.run([sys.executable, "-m", "pytest", "--backend=sim"], check=True)


def test_links_and_anchors_exist():
    broken = []
    for page in PAGES:
        for path, anchor in links(page):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = {ROOT / path for path, _ in links(ROOT / "README.md")}
    assert not set(PAGES) - listed - {ROOT / "README.md"}
