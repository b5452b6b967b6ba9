"""The manual's examples run, and its links lead somewhere.

A page's blocks run in order, as one program, among the files of `aieplug demo --save .`, with the
stand-in for pyxrt as the board. A block's fence says what becomes of it:

    python           it runs
    python demo      it runs, given the demo's `runner` and its arrays `a`, `b` and `out`
    python NAME.py   it is saved as that file
    python fragment  it needs things that the reader brings, so it only has to parse
    pycon            it runs, and must print what it shows
    sh run           each line runs, and must succeed
"""

import ast
import doctest
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from aieplug.drivers import stand_in

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("host/*.md")])
FENCED = re.compile(r"^```(\w*) *(.*?)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NEEDS = {
    "schedules.md": "islpy",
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
    return [block for block in blocks if block[0] in ("python", "pycon") or block[1] == "run"]


def session(text, names):
    test = doctest.DocTestParser().get_doctest(text, names, "pycon", None, 0)
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed


def as_python(language, mark, code):
    if language == "sh":
        return "\n".join(f"shell({line!r})" for line in code.splitlines())
    if language == "pycon":
        return f"session({code!r}, globals())"
    ast.parse(code)
    if mark.endswith(".py"):
        return f"Path({mark!r}).write_text({code!r}, 'utf-8')"
    return {"": code, "demo": code, "fragment": ""}[mark]


def prose(page):
    return FENCED.sub("", page.read_text("utf-8"))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, command, tmp_path, monkeypatch):
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name], reason=f"{page.name} needs {NEEDS[page.name]}")
    monkeypatch.setenv("AIEPLUG_BACKEND", "sim")
    monkeypatch.syspath_prepend(tmp_path)
    command("demo --save .")

    def shell(line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "aieplug":
            command(shlex.join(arguments))
        else:
            subprocess.run([sys.executable, "-m", program, *arguments], check=True)

    blocks = examples(page)
    program = [DEMO_ARRAYS] if any(mark == "demo" for _, mark, _ in blocks) else []
    program += [as_python(*block) for block in blocks]
    script = tmp_path / "page.py"  # a file, because kernels are compiled from their source
    script.write_text("\n".join(program), "utf-8")
    with stand_in.installed():
        runpy.run_path(str(script), {"shell": shell, "session": session, "Path": Path}, "__main__")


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
