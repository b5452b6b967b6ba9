"""Kernel source as people save it."""

import runpy
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import aieplug
from tests.compiler.random_kernels import on_host

PYTHON = """
import aieplug, numpy as np
\f
def make(größe):  # Größe, 大小
\tdef k(x: aieplug.InOut[np.int32]):

\t\tx[0] = größe
\t\tx[1] = len("é") +\tx[5]
\treturn k
def made(): return make(7)
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("in_a_file", [False, True])
def test_python(newline, in_a_file, tmp_path):
    text = "\ufeff" + PYTHON.replace("\n", newline)
    if in_a_file:
        (path := tmp_path / "my kérnel.py").write_bytes(text.encode())
        function = runpy.run_path(str(path))["made"]()
    else:
        function = aieplug.kernel(text + "made = made()").__wrapped__
    on_host(function, [x := np.arange(6, dtype=np.int32)], ())
    assert x[:2].tolist() == [7, 6]
    with pytest.raises(aieplug.CompileError) as caught:
        on_host(function, [x[:5]], ())
    place, line, carets, _ = str(caught.value).split("\n")
    assert (place[-3:], line[carets.index("^") :]) == (":8:", "x[5]")


def test_python_on_the_command_line():
    program = "import aieplug\n@aieplug.kernel\ndef k(x: 'aieplug.Out[int]'): x[0] = 1\nprint(k)"
    done = subprocess.run([sys.executable, "-uc", program, "-c"], capture_output=True, text=True)
    assert done.stdout == "<kernel k(x)>\n", done.stderr


@pytest.mark.skipif(not find_spec("ziglang"), reason="install aieplug[cxx]")
def test_opencl_with_accents_and_spaces_everywhere(tmp_path):
    (folder := tmp_path / "mes en-têtes").mkdir()
    (folder / "échelle 1.h").write_bytes("\ufeff#define ÉCHELLE 3\r\n".encode())
    text = '\ufeff// 大小\r\n#include "échelle 1.h"\r\n\r\n'
    text += "kernel void größe(global int *é) {\r\n\té[get_global_id(0)] *= ÉCHELLE;\r\n}"
    (path := tmp_path / "mon noyau é.CL").write_bytes(text.encode())
    kernel, x = aieplug.cpp_kernel(path, "größe", include_dirs=[folder]), np.ones(64, np.int32)
    kernel.run(x, size=64)
    assert (x == 3).all()
    assert "line 5: é[get_global_id(0)]" in kernel.explain()
