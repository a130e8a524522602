"""Whether two spellings name one Latin plate.

A list keeps a plate's accents, and a dash for a gap among its first letters: B-AB123 and BA-B123
are two cars. O and 0 print alike, so they never tell two plates apart.
"""

import re

from bitlens.edge.plates.region import Region

DASH = "-"
_UNACCENTED = str.maketrans("ÄÖÜÅÆØČĆŠŽĐO", "A0UAA0CCSZD0", DASH)
_ALIKE = str.maketrans("O", "0", DASH)
_FIRST_WORD = re.compile(r"\W*([^\W\d_]+)[\W_]+[^\W\d_]")


def listed_form(region: Region, plate: str, typed: str) -> str:
    """`plate` is the typed text as reads have it."""
    if not (region.is_open and (found := _FIRST_WORD.match(typed))):
        return plate
    split = len(region.normalise(found[1]))
    return f"{plate[:split]}{DASH}{plate[split:]}"


def likeness(plate: str) -> str:
    """The same for all spellings that may name one plate."""
    return plate.translate(_UNACCENTED)


def are_one_plate(listed: str, other: str, may_lack_accents: bool) -> bool:
    """Of two listed forms. One without a gap fits any, since it may only have been left out."""
    table = _UNACCENTED if may_lack_accents else _ALIKE
    gaps = {x.index(DASH) for x in (listed, other) if DASH in x}
    return listed.translate(table) == other.translate(table) and len(gaps) < 2
