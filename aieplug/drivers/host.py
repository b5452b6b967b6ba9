"""What Linux shows of a board, without asking XRT."""

from pathlib import Path

ROOT = Path("/")

_AMD, _NPUS = "0x1022", ("0x1502", "0x17f0")  # the PCI IDs of NPU1 and NPU2


def read_text(path: Path) -> str:
    """Empty if the file cannot be read."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def npus(root: Path = ROOT) -> list[Path]:
    """The sysfs folder of each NPU on the PCI bus, whether or not a driver has taken it."""
    return [
        folder
        for folder in sorted(root.glob("sys/bus/pci/devices/*"))
        if read_text(folder / "device") in _NPUS and read_text(folder / "vendor") == _AMD
    ]


def has_versal(root: Path = ROOT) -> bool:
    """Whether an embedded board's kernel has an AI Engine array."""
    return any(root.glob("sys/class/aie/*"))


def driver_versions(index: int, root: Path = ROOT) -> dict[str, str]:
    found = {"driver": read_text(root / "sys/module/amdxdna/version")}
    for folder in npus(root)[index : index + 1]:
        found["firmware"] = read_text(folder / "fw_version")
        found["kernel"] = read_text(root / "proc/sys/kernel/osrelease")
    return {name: version for name, version in found.items() if version}
