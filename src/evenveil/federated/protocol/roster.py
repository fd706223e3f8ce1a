"""Who takes part, and how many of them may cheat or go missing."""

import functools
import re
from collections.abc import Collection
from dataclasses import dataclass

from evenveil._base import InputError, check_number

MAX_SITES = 10_000


@dataclass(frozen=True)
class Roster:
    """The sites' `names`, and their public X25519 `keys` in hexadecimal, in one fixed order.

    Up to `colluders` sites may share all that they know with the server. Sums go on without up to
    `dropouts` of them.
    """

    names: tuple[str, ...]
    keys: tuple[str, ...]
    colluders: int
    dropouts: int

    def __post_init__(self) -> None:
        sites = len(self.names)
        if not 2 <= sites <= MAX_SITES:
            raise InputError(f"A federation needs from 2 to {MAX_SITES:,} sites, not {sites:,}.")
        if len(set(self.names)) < sites or not all(0 < len(name) <= 200 for name in self.names):
            raise InputError("Each site needs a name of its own, of at most 200 letters.")
        for name, key in zip(self.names, self.keys, strict=True):
            if not re.fullmatch("[0-9a-f]{64}", key):
                raise InputError(
                    f"The key of the site {name!r} is not what evenveil federate key prints."
                )
        if len(set(self.keys)) < sites:
            raise InputError("Each site needs a key of its own.")
        check_number("colluders", self.colluders, 0, sites - 1)
        check_number("dropouts", self.dropouts, 0, most_dropouts(sites, self.colluders))

    @functools.cached_property
    def places(self) -> dict[str, int]:
        """Each site's place, by its key."""
        return {key: place for place, key in enumerate(self.keys)}

    def honest(self, absent: Collection[int]) -> int:
        """Return the fewest honest sites that a sum without the `absent` can hold."""
        return len(self.names) - len(absent) - self.colluders

    def neighbours(self, place: int, absent: Collection[int]) -> list[int]:
        """Return the sites with which this one shares a mask: the nearest on a ring of those there.

        With k on each side, it takes 2k sites to cut the ring (Harary 1962). So the honest sites
        stay connected whoever colludes, and a site's work does not grow with their number.
        """
        sites, found = len(self.names), set()
        for direction in (1, -1):
            ring = ((place + direction * step) % sites for step in range(1, sites))
            there = (other for other in ring if other not in absent)
            found |= {
                other for _, other in zip(range(self.colluders // 2 + 1), there, strict=False)
            }
        return sorted(found)


def most_dropouts(sites: int, colluders: int) -> int:
    """A sum needs two sites, and one that is honest."""
    return sites - max(colluders + 1, 2)


def usual_dropouts(sites: int, colluders: int) -> int:
    """Go on while most sites are there."""
    return max(min((sites - 1) // 2, most_dropouts(sites, colluders)), 0)
