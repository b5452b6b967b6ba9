"""Every conversion, against the C library's snprintf."""

import ctypes
import platform

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.log.buffers import Program, buffer, raw

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")

FLAGS = st.text("-+ #0", max_size=4)
WIDTHS = st.one_of(st.just(""), st.integers(1, 40).map(str), st.integers(-40, 40))
PRECISIONS = st.one_of(
    st.sampled_from(["", "."]), st.integers(0, 30).map(".{}".format), st.integers(-3, 30)
)
LETTERS = "diuoxX" + ("bB" if platform.libc_ver()[1] >= "2.35" else "")
PRINTABLE = st.text(st.characters(min_codepoint=32, max_codepoint=126), max_size=12)


def check(flags, width, precision, conversion, c_value, words, program=None, c_conversion=None):
    """A width or precision that is a number is passed through a star."""
    stars = [each for each in (width, precision) if isinstance(each, int)]
    front = "<%%%" + flags + (width if isinstance(width, str) else "*")
    front += precision if isinstance(precision, str) else ".*"
    out = ctypes.create_string_buffer(1024)
    c_format = f"{front}{c_conversion or conversion}>".encode()
    if isinstance(width, int) and width < 0:  # C ignores 0 here; glibc pads 1 to 1000
        c_format = c_format.replace(f"%%%{flags}".encode(), f"%%%{flags.replace('0', '')}".encode())
    ctypes.CDLL(None).snprintf(out, ctypes.c_size_t(len(out)), c_format, *stars, c_value)
    program = program or Program()
    log = program.decode(buffer(program.record(f"{front}{conversion}>", *stars, *words)))
    assert log.texts == [out.value.decode()]


@settings(max_examples=500)
@given(FLAGS, WIDTHS, PRECISIONS, st.sampled_from(["", "h", "hh", "l", "z", "t"]), st.data())
def test_integers_of_one_word(flags, width, precision, length, data):
    letter = data.draw(st.sampled_from(LETTERS))
    value = data.draw(st.just(0) | st.integers(-(2**31), 2**31 - 1))
    on_host = letter if length in "lzt" else length + letter  # a tile's long has 32 bits
    check(flags, width, precision, length + letter, value, [value], c_conversion=on_host)


@settings(max_examples=200)
@given(FLAGS, WIDTHS, PRECISIONS, st.sampled_from(["ll", "j"]), st.data())
def test_integers_of_two_words(flags, width, precision, length, data):
    letter = data.draw(st.sampled_from(LETTERS))
    value = data.draw(st.integers(-(2**63), 2**63 - 1))
    check(flags, width, precision, length + letter, ctypes.c_longlong(value), raw("q", value))


@settings(max_examples=500)
@given(FLAGS, WIDTHS, PRECISIONS, st.sampled_from("fFeEgGaA"), st.floats(width=32))
@example("", "", ".0", "a", 1.5)
@example("", "", ".1", "a", 1.97265625)
@example("0", "9", "", "f", float("-inf"))
def test_floats(flags, width, precision, letter, value):
    words = raw("f", value)
    check(flags, width, precision, letter, ctypes.c_double(value), words)


@settings(max_examples=400)
@given(FLAGS, WIDTHS, PRECISIONS, st.sampled_from([*"fFeEgGaA", "lf"]), st.floats())
@example("", "", ".3", "a", 5e-324)
def test_doubles(flags, width, precision, letter, value):
    check(flags, width, precision, letter, ctypes.c_double(value), raw("d", value))


@given(st.sampled_from(["", "-"]), WIDTHS, PRECISIONS, PRINTABLE)
@example("", "6", "", "été")
def test_strings(flags, width, precision, text):
    program = Program()
    check(flags, width, precision, "s", text.encode(), [program.address(text)], program)


@given(st.sampled_from(["", "-"]), WIDTHS, st.integers(32, 126), st.integers(0, 0xFFFFF))
def test_characters_and_pointers(flags, width, character, address):
    check(flags, width, "", "c", character + 256, [character + 256])
    check(flags, width, "", "p", ctypes.c_void_p(address), [address])
