"""The timeline's tracks, small enough to put in a page however long the run."""

from dataclasses import dataclass

import numpy as np

from aieplug.profile import Profile
from aieplug.profile.spans import Spells
from aieplug.profile.views.timeline import CALLS, Track, tracks

_PIECES = 100_000  # in a page
_OPEN_LANES = 24  # with more, DMA's are hidden at first
_STATES = ("compute", "memory", "lock", "stream", "cascade", "running", "starting", "idle")


@dataclass(frozen=True)
class Lanes:
    tracks: list[Track]
    layers: list[list[tuple[str, list[int]]]]  # for each track, each colour and its pieces
    end: int
    is_merged: bool

    @property
    def states(self) -> list[str]:
        """Those that a lane's own label does not name."""
        found = {x for track in self.tracks for x in track.states if x != track.name}
        return [state for state in _STATES if state in found]

    @property
    def groups(self) -> dict[str, bool]:
        """Whether each is shown at first."""
        names = sorted({track.group for track in self.tracks}, key=str.lower)
        shows_all = len(self.tracks) <= _OPEN_LANES or len(names) == 1
        return {name: shows_all or name != "DMA" for name in names}


def lanes(profile: Profile, warnings: list[str]) -> Lanes | None:
    found = tracks(profile, warnings)
    spells = [each for track in found for each in track.states.values() if len(each[0])]
    if not spells:
        return None
    counts = [len(starts) for starts, _ in spells]
    limit = _fair_limit(counts)
    layers = [
        [(_colour(state), pieces(own, limit)) for state, own in track.states.items()]
        for track in found
    ]
    end = max(int(starts[-1] + lengths[-1]) for starts, lengths in spells)
    return Lanes(found, layers, max(end, 1), max(counts) > limit)


def _fair_limit(counts: list[int]) -> int:
    """Short tracks keep all their spells, and long ones share what is left."""
    left = _PIECES
    for index, count in enumerate(sorted(counts)):
        if count > (limit := left // (len(counts) - index)):
            return limit
        left -= count
    return max(counts)


def pieces(spells: Spells, limit: int) -> list[int]:
    """For each of at most `limit`: the gap before it, its length, and the cycles of gaps in it."""
    starts, lengths = spells
    if not len(starts):
        return []
    first = np.arange(len(starts))
    if len(starts) > limit:
        width = (starts[-1] - starts[0]) // limit + 1
        first = np.flatnonzero(np.diff((starts - starts[0]) // width, prepend=-1))
    begins, ends = starts[first], np.maximum.reduceat(starts + lengths, first)
    inside = ends - begins - np.add.reduceat(lengths, first)
    numbers: list[int] = (
        np.stack([begins - np.append(0, ends[:-1]), ends - begins, inside], 1).ravel().tolist()
    )
    return numbers


def _colour(state: str) -> str:
    """A traced event takes that of the state which it names, as LOCK_STALL does."""
    if state == CALLS:
        return "compute"
    return next((each for each in _STATES if each in state.lower().partition(" ")[0]), "event")
