"""Telling a vehicle's shape from those of light, people and the arm, in a thumbnail.

A vehicle is made of level edges, one above another: windscreen, grille, lamps and bumper. People's
edges are mostly upright, and the arm's are too close together. Light multiplies what is already
there, so a shadow's edge is a limited step that is much the same in every colour.
"""

import cv2
import numpy as np

from bitlens.firmware_host.lanes.thumbnails import EDGE, largest

# Steps across an edge, as differences of logarithms.
_NEW_COLOUR, _STEEPER_THAN_SHADOW, _LIT_OR_SHADED = 0.4, 0.92, 0.2
# In widths of the narrowest vehicle.
_FLATTEST, _LEAST_CORE, _WIDEST_GAP, _FLANK_GAP, _NEIGHBOURHOOD = 0.3, 0.45, 0.4, 0.15, 0.5
_FLANK = 0.5  # of a core's width, on each side of it
_LEVEL_SHARE = 0.7  # level edges for each upright one, at the least
_CUT_OFF = 0.6  # the share of its width that reaches the picture's foot
_ACROSS_EDGE = np.ones((3, 1), np.uint8)


def vehicle_shapes(
    view: np.ndarray, difference: np.ndarray, edges: np.ndarray, least: float
) -> list[tuple[int, int, int, int]]:
    """Left, top, right and bottom of each that is at least `least` columns wide.

    `difference` is the view less the empty lane, and `edges` marks those that the lane lacked.
    """
    down, across = (largest(np.abs(_steps(view, x, 1 - x))) for x in (0, 1))
    level, upright = edges & (down > across), edges & (across > down)
    is_solid = _heights(level & _is_matter(difference)) >= _FLATTEST * least
    surplus = level.sum(axis=0) - _LEVEL_SHARE * upright.sum(axis=0)
    is_level = np.convolve(surplus, np.ones(round(_NEIGHBOURHOOD * least)), "same") > 0
    is_tall, shapes = _heights(edges) >= _FLATTEST * least, []
    for core in _runs(np.nonzero(is_solid & is_level)[0], _WIDEST_GAP * least):
        if len(core) < _LEAST_CORE * least:
            continue
        flank = round(_FLANK * (core[-1] - core[0]))
        start = max(0, core[0] - flank)
        tall = start + np.nonzero(is_tall[start : core[-1] + flank + 1])[0]
        parts = _runs(tall, _FLANK_GAP * least)
        whole = np.concatenate([x for x in parts if x[0] <= core[-1] and x[-1] >= core[0]])
        if whole[-1] + 1 - whole[0] >= least:
            # The legs of someone in front must not pass for its wheels.
            (rows,) = np.nonzero(level[:, whole[is_level[whole]]].any(axis=1))
            is_cut_off = (np.abs(difference[-1, whole]).max(axis=1) > EDGE).mean() > _CUT_OFF
            bottom = len(view) if is_cut_off else rows[-1] + 1
            shapes.append((whole[0], rows[0], whole[-1] + 1, bottom))
    return shapes


def _runs(columns: np.ndarray, widest_gap: float) -> list[np.ndarray]:
    return np.split(columns, np.nonzero(np.diff(columns) > widest_gap)[0] + 1)


def _steps(picture: np.ndarray, across: int, down: int) -> np.ndarray:
    return cv2.Sobel(picture, -1, across, down, ksize=1)


def _is_matter(difference: np.ndarray) -> np.ndarray:
    """Where a level edge cannot be the outline of a shadow or a beam."""
    steps = _steps(difference, 0, 1)
    up, down = largest(steps), largest(-steps)
    light = cv2.cvtColor(difference, cv2.COLOR_BGR2GRAY)
    is_lit, is_shaded = (cv2.dilate(x, _ACROSS_EDGE) > _LIT_OR_SHADED for x in (light, -light))
    is_steep = np.maximum(up, down) > _STEEPER_THAN_SHADOW
    return (up + down > _NEW_COLOUR) | is_steep | (is_lit & is_shaded)


def _heights(mask: np.ndarray) -> np.ndarray:
    """From the first marked row of each column to its last."""
    return (len(mask) - mask[::-1].argmax(axis=0) - mask.argmax(axis=0)) * mask.any(axis=0)
