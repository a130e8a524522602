"""What shows that a valid text is not the whole plate, whichever method read it."""

import numpy as np

from bitlens.edge.geometry import within
from bitlens.edge.plates.region import Region
from bitlens.edge.plates.sighting import Sighting
from bitlens.edge.plates.styles import Layout

CONTRADICTED = 0.45  # the most confidence that such a read keeps
# Of a character's height, above and below. Corners are not exact, and a crop of a whole plate may
# end where its ink does.
_UPWARD_LEEWAY = 0.16


def confidence_of(sighting: Sighting, region: Region, height: int, width: int) -> float:
    """A read's own confidence, unless its colour or its place in the frame speaks against it."""
    if _has_another_colours_length(sighting, region) or _is_cut_off(
        sighting, region, height, width
    ):
        return min(sighting.confidence, CONTRADICTED)
    return sighting.confidence


def _has_another_colours_length(sighting: Sighting, region: Region) -> bool:
    """Such as seven characters on a green plate, which has eight."""
    lengths = region.lengths_by_colour.get(sighting.colour or "")
    return bool(lengths and len(sighting.text) not in lengths)


def _is_cut_off(sighting: Sighting, region: Region, height: int, width: int) -> bool:
    """Whether the plate's proportions put some of its text outside the picture."""
    if all(0 <= x <= width and 0 <= y <= height for x, y in sighting.quad.tolist()):
        return False
    layout = region.layout_of(sighting.text, sighting.folding)
    points = within(sighting.quad, text_edges(layout, sighting.corner_error))
    return bool((points < 0).any() or (points > (width, height)).any())


def text_edges(layout: Layout, corner_error: float) -> np.ndarray:
    """Points that must be in sight, on each side of each character, in fractions of the plate."""
    starts, sizes = np.hsplit(np.array(layout.cells), 2)
    leeway = np.array([corner_error, _UPWARD_LEEWAY])
    middles, reaches = starts + sizes / 2, sizes * (0.5 - leeway)
    edges = np.vstack([middles + reaches * way for way in ((1, 0), (-1, 0), (0, 1), (0, -1))])
    return (edges / layout.size).astype(np.float32)
