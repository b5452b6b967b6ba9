"""What `aiesimulator --profile` writes for a core: `profile_instr_*.txt` and `.xml`."""

import re
from collections.abc import Iterator

from aieplug.errors import FormatError
from aieplug.formats.code.listing import ListedBundle, ListedCode
from aieplug.formats.files import limits
from aieplug.formats.files.metadata import read_xml, refusing

_OPENING = re.compile(r"\s*(<\?xml[^>]*>\s*)?(<profile>|Profiling information|Function profiling)")
_RULER = re.compile(r"\s*-{3,}( -+){3,}\s*")
_COLUMNS = ("PC", "Instruction", "Assembly", "Exe-count", "Cycles")

_Row = tuple[str, ListedBundle]  # with its function


def is_profile(text: str) -> bool:
    return bool(_OPENING.match(text))


def read_profile(text: str) -> ListedCode:
    limits.LISTING.check(len(text))
    text = text.strip()
    with refusing("the aiesimulator profile is damaged"):
        rows = list(_xml_rows(text) if text.startswith("<") else _text_rows(text))
    if not rows:
        raise FormatError(
            "this profile lists no instructions; give the profile_instr file of a core that ran"
        )
    code = ListedCode()
    previous = None
    for function, bundle in sorted(rows, key=lambda row: row[1].address):
        if function != previous:
            code.functions[bundle.address] = previous = function
        code.bundles.append(bundle)
    return code


def _xml_rows(text: str) -> Iterator[_Row]:
    for function in read_xml(text).iter("function"):
        name = function.findtext("mangled_function_name") or function.findtext("function_name", "")
        for row in function.iter("instruction"):
            address, executions, cycles = (
                int(row.findtext(tag, "")) for tag in ("address", "execute_count", "cycle_count")
            )
            data = bytes(int(word.text or "", 16) for word in row.iter("word"))
            yield (
                name,
                ListedBundle(address, data, row.findtext("assembly", ""), executions, cycles),
            )


def _text_rows(text: str) -> Iterator[_Row]:
    """Columns vary with the options given, so each table's ruler says where they lie."""
    function = previous = ""
    columns: dict[str, slice] = {}
    for line in filter(str.strip, text.splitlines()):
        if line.startswith("Function detail:"):
            function, columns = line.split()[-1], {}
        elif function and _RULER.fullmatch(line):
            places = (slice(*dashes.span()) for dashes in re.finditer("-+", line))
            columns = {previous[place].strip(): place for place in places}
            if missing := [name for name in _COLUMNS if name not in columns]:
                raise ValueError(f"it has no {missing[0]} column")
        elif columns and line[columns["PC"]].strip().isdigit():
            address, data, assembly, executions, cycles = (line[columns[n]] for n in _COLUMNS)
            counts = int(executions), int(cycles)
            yield function, ListedBundle(int(address), bytes.fromhex(data)[::-1], assembly, *counts)
        previous = line
